//! The one pass over every word of a function.

use std::sync::LazyLock;

use sass_common::ByteOffset;
use sass_isa::semantics::{Kind, MnemonicId, Mnemonics, Set};

use super::{
    Census,
    isolation::{Linkage, is_self_contained},
};
use crate::{
    Cfg, Code, Function, Link, Obstacle,
    cfg::{Outlines, STEERING, Step},
};

static TRANSFERS: LazyLock<Mnemonics> =
    LazyLock::new(|| Mnemonics::all_where(|it| it.transfers_control()));
static WITH_FORMS: LazyLock<Mnemonics> = LazyLock::new(|| Mnemonics::all_where(|it| it.has_forms));
/// The mnemonics whose instructions a survey must decode: their targets or their forms matter.
static NOTABLE: LazyLock<Mnemonics> = LazyLock::new(|| STEERING.union(&WITH_FORMS));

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
    /// The survey is empty for a function that is self-contained and not of interest.
    pub fn new(
        function: &Function<'_>,
        linkage: Linkage,
        outlines: &mut Outlines,
        is_of_interest: impl Fn(&Profile, &Census<'_>) -> bool,
    ) -> Self {
        let (code, mnemonics) = (&*function.code, function.code.mnemonics());
        let (present, notable) = NOTABLE.find_in(&mnemonics);
        let profile =
            profile(code, present, notable.iter().map(|&it| (it, mnemonics[it])), outlines);
        let unknown = notable.iter().find(|&&index| mnemonics[index].is_none());
        let disputed = || function.jump_tables.iter().find(|table| table.is_disputed);
        let obstacle = unknown
            .map(|&index| (ByteOffset::of_index(index), why_unknown(code, index)))
            .or_else(|| Some((rewritten(function)?, Obstacle::Relocated)))
            .or_else(|| Some((disputed()?.branch, Obstacle::DisputedBranch)));
        let among = |set: &'static Mnemonics| {
            let mnemonics = &mnemonics;
            let is_among =
                move |&index: &usize| mnemonics[index].is_some_and(|it| set.contains(it));
            notable.iter().copied().filter(is_among)
        };
        if obstacle.is_none() && linkage != Linkage::Linked {
            let transfers = Step::each(function, among(&TRANSFERS), outlines);
            let may_skip = if is_of_interest(&profile, &Census::default()) {
                let steps: Vec<_> = transfers.collect();
                is_self_contained(function, linkage, steps.iter().copied())
                    && !is_of_interest(&profile, &Census::new(&mnemonics, &steps))
            } else {
                is_self_contained(function, linkage, transfers)
            };
            if may_skip {
                return Self::default();
            }
        }
        let steps: Vec<_> = Step::each(function, among(&STEERING), outlines).collect();
        Self { cfg: Cfg::from_steps(function, &steps), mnemonics, profile, obstacle }
    }
}

/// The profile of code with the `present` mnemonics. Where kinds depend on the form, they are read
/// from the `notable` instructions.
fn profile(
    code: &dyn Code,
    present: Mnemonics,
    notable: impl Iterator<Item = (usize, Option<MnemonicId>)>,
    outlines: &mut Outlines,
) -> Profile {
    let with_forms = &*WITH_FORMS;
    let plain = present.iter().filter(|&it| !with_forms.contains(it)).map(|it| it.any_form().kinds);
    let of_form = |(index, mnemonic): (usize, Option<MnemonicId>)| {
        let any_form = mnemonic.filter(|&it| with_forms.contains(it))?.any_form();
        Some(outlines.get(code, index).map_or(any_form.kinds, |it| it.kinds))
    };
    let kinds = plain.chain(notable.filter_map(of_form)).fold(Set::default(), Set::union);
    Profile { mnemonics: present, kinds }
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
