//! The one pass over every word of a function.

use sass_common::ByteOffset;
use sass_isa::semantics::{Kind, MnemonicId, Mnemonics, Set};

use super::isolation::is_self_contained;
use crate::{
    Cfg, Function, Link, Obstacle,
    cfg::{Outlines, STEERING, Step},
};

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
    /// The survey is empty for a function that is self-contained and that `may_skip` allows.
    pub fn new(
        function: &Function<'_>,
        outlines: &mut Outlines,
        may_skip: impl Fn(&Profile) -> bool,
    ) -> Self {
        let mnemonics = function.code.mnemonics();
        let (mut profile, mut obstacle, mut steps) = (Profile::default(), None, Vec::new());
        // The mnemonics of which one instruction says as much as all do.
        let mut settled = Mnemonics::default();
        let steering = &*STEERING;
        for (index, &mnemonic) in mnemonics.iter().enumerate() {
            let any_form = match mnemonic {
                Some(mnemonic) if settled.contains(mnemonic) => continue,
                Some(mnemonic) => mnemonic.any_form(),
                None => {
                    let cause = match function.code.mnemonic(index) {
                        None => Obstacle::UnknownWord,
                        Some(name) if MnemonicId::of(name).is_some() => Obstacle::ReservedValue,
                        Some(name) => Obstacle::UnknownMnemonic(name),
                    };
                    obstacle.get_or_insert((ByteOffset::of_index(index), cause));
                    continue;
                }
            };
            let (mut kinds, steers) = (any_form.kinds, steering.contains(any_form.id));
            if !any_form.has_forms && !steers {
                settled.insert(any_form.id);
            } else if let Some(outline) = outlines.get(&*function.code, index) {
                kinds = outline.kinds;
                if steers {
                    steps.push(Step::of(function, index, &outline));
                }
            }
            profile.mnemonics.insert(any_form.id);
            profile.kinds = profile.kinds.union(kinds);
        }
        let disputed = || function.jump_tables.iter().find(|table| table.is_disputed);
        let obstacle = obstacle
            .or_else(|| Some((rewritten(function)?, Obstacle::Relocated)))
            .or_else(|| Some((disputed()?.branch, Obstacle::DisputedBranch)));
        if obstacle.is_none() && may_skip(&profile) && is_self_contained(function, &steps) {
            return Self::default();
        }
        Self { mnemonics, cfg: Cfg::from_steps(function, &steps), profile, obstacle }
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
