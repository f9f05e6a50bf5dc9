//! The one pass over every word of a function.

use sass_common::ByteOffset;
use sass_isa::{
    Instruction,
    semantics::{Kind, Mnemonics, Semantics, Set},
};

use crate::{
    Cfg, Function, Link, Obstacle,
    cfg::{Step, steers},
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

#[derive(Debug)]
pub(super) struct Survey {
    pub cfg: Cfg,
    pub profile: Profile,
    pub obstacle: Option<(ByteOffset, Obstacle)>,
}

impl Survey {
    pub fn new(function: &Function<'_>) -> Self {
        let (mut profile, mut obstacle, mut steps) = (Profile::default(), None, Vec::new());
        let mut scratch = Instruction::default();
        for index in 0..function.code.count() {
            let mnemonic = function.code.mnemonic(index);
            let Some(any_form) = mnemonic.and_then(Semantics::of_mnemonic) else {
                let cause = mnemonic.map_or(Obstacle::UnknownWord, Obstacle::UnknownMnemonic);
                obstacle.get_or_insert((ByteOffset::of_index(index), cause));
                continue;
            };
            profile.mnemonics.insert(any_form);
            let mut kinds = any_form.kinds;
            if (any_form.has_forms || steers(any_form))
                && let Some(instruction) = function.code.instruction(index, &mut scratch)
            {
                kinds = Semantics::of(instruction).map_or(kinds, |exact| exact.kinds);
                if steers(any_form) {
                    steps.extend(Step::of(function, index, instruction));
                }
            }
            profile.kinds = profile.kinds.union(kinds);
        }
        let obstacle = obstacle.or_else(|| Some((rewritten(function)?, Obstacle::Relocated)));
        Self { cfg: Cfg::from_steps(function, &steps), profile, obstacle }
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
