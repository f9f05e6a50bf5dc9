//! The one pass over every word of a function.

use std::sync::LazyLock;

use sass_common::ByteOffset;
use sass_isa::semantics::{Kind, MnemonicId, Mnemonics, Set};

use super::{
    Census,
    isolation::{Isolation, Linkage},
};
use crate::{
    Cfg, Code, Function, Link, Obstacle,
    cfg::{Outlines, Step},
};

/// The mnemonics whose instructions every survey must decode: their targets or their forms matter.
static NOTABLE: LazyLock<Mnemonics> =
    LazyLock::new(|| Mnemonics::all_where(|it| it.transfers_control() || it.has_forms));

/// What some code contains, whether or not it can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// Its mnemonics.
    pub mnemonics: Mnemonics,
    /// The kinds of its instructions.
    pub kinds: Set<Kind>,
}

impl Profile {
    pub(super) fn union(self, other: Self) -> Self {
        Self {
            mnemonics: self.mnemonics.union(&other.mnemonics),
            kinds: self.kinds.union(other.kinds),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    pub mnemonics: Vec<Option<MnemonicId>>,
    pub cfg: Cfg,
    pub profile: Profile,
    pub obstacle: Option<(ByteOffset, Obstacle)>,
}

impl Survey {
    /// The survey is empty for a function that is isolated and not of interest.
    pub fn new(
        function: &Function<'_>,
        linkage: Linkage,
        outlines: &mut Outlines,
        is_of_interest: impl Fn(&Profile, &Census<'_>) -> bool,
    ) -> Self {
        let (code, mnemonics) = (&*function.code, function.code.mnemonics());
        let count = mnemonics.len();
        let (present, mut notable) = NOTABLE.find_in(&mnemonics);
        let mut kinds = present.plain_kinds();
        let unknown = notable.iter().copied().find(|&index| mnemonics[index].is_none());
        if unknown.is_some() {
            notable.retain(|&index| mnemonics[index].is_some());
        }
        let mut isolation = Isolation::new(function, linkage);
        outlines.for_each(
            code,
            &notable,
            #[inline(always)]
            |index, outline| {
                kinds = kinds.union(outline.kinds);
                if outline.ends_block {
                    isolation.add(Step::of(function, count, index, outline));
                }
            },
        );
        let profile = Profile { mnemonics: present, kinds };
        let disputed = || function.jump_tables.iter().find(|table| table.is_disputed);
        let obstacle = unknown
            .map(|index| (ByteOffset::of_index(index), why_unknown(code, index)))
            .or_else(|| Some((rewritten(function)?, Obstacle::Relocated)))
            .or_else(|| Some((disputed()?.branch, Obstacle::DisputedBranch)));
        let is_isolated = obstacle.is_none() && isolation.holds();
        if is_isolated && !is_of_interest(&profile, &Census::default()) {
            return Self::default();
        }
        // A census may still rule it out, and needs the steps.
        let steps = Step::all(function, &mnemonics, outlines);
        if is_isolated && !is_of_interest(&profile, &Census::new(&mnemonics, &steps)) {
            return Self::default();
        }
        Self { cfg: Cfg::from_steps(function, &steps), mnemonics, profile, obstacle }
    }
}

fn why_unknown(code: &dyn Code, index: usize) -> Obstacle {
    match code.mnemonic(index) {
        None => Obstacle::UnknownWord,
        Some(name) if MnemonicId::of(name).is_some() => Obstacle::ReservedValue,
        Some(name) => Obstacle::UnknownMnemonic(name),
    }
}

/// An instruction in which a link fills in more than a number: its scope, a register or its opcode.
fn rewritten(function: &Function<'_>) -> Option<ByteOffset> {
    let is_harmless = |link: &&Link<'_>| {
        let index = link.at.index();
        function.code.holds_number(index, link.bits)
            || function.code.mnemonic(index).is_some_and(|it| it == "YIELD" || it == "NOP")
    };
    function.links.iter().find(|link| !is_harmless(link)).map(|link| link.at)
}
