//! Latencies and spellings. The facts are in `opcode-tables/codegen.toml`.

use std::sync::LazyLock;

use sass_common::Sm;
use sass_isa::{
    Instruction,
    semantics::{Kind, Semantics},
};
use serde::Deserialize;

pub static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let text = include_str!("../../../opcode-tables/codegen.toml");
    toml::from_str(text).expect("the built-in latencies parse")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Machine {
    pub scoreboard_delay: u8,
    pub steering_stall: u8,
    cycles: Classes,
    group: Vec<Group>,
    spelling: Vec<Spelling>,
}

#[derive(Deserialize)]
struct Classes {
    quick: Cycles,
    usual: Cycles,
    slow: Cycles,
}

/// How long after an instruction's issue its registers are free, scoreboards aside.
#[derive(Clone, Copy, Deserialize)]
pub struct Cycles {
    pub result: i32,
    pub source: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LatencyClass {
    Quick,
    #[default]
    Usual,
    Slow,
}

impl LatencyClass {
    pub fn cycles(self) -> Cycles {
        match self {
            Self::Quick => MACHINE.cycles.quick,
            Self::Usual => MACHINE.cycles.usual,
            Self::Slow => MACHINE.cycles.slow,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Group {
    mnemonics: String,
    class: LatencyClass,
    unless: String,
    unless_carry: bool,
    may_be_fixed: bool,
    has_no_results: bool,
    accumulates: bool,
    merges: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelling {
    before: u16,
    mnemonic: String,
    new: String,
    old: String,
}

/// What the data says of one instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub class: LatencyClass,
    pub is_usual_with_carry: bool,
    /// Whether some architectures need no scoreboard for it, though others do.
    pub may_be_fixed: bool,
    pub has_no_results: bool,
    /// Whether it may read the predicate that it writes.
    pub accumulates: bool,
    /// Whether it reads and writes back the predicates that it does not change.
    pub merges: bool,
}

impl Machine {
    pub fn timing(&self, instruction: &Instruction, semantics: &Semantics) -> Timing {
        let names = |group: &&Group| {
            group.mnemonics.split(' ').any(|it| it == instruction.mnemonic())
                && !group.unless.split(' ').any(|it| instruction.has_modifier(it))
        };
        let group = self.group.iter().find(names);
        let class = match semantics.is(Kind::Tensor) && !semantics.is(Kind::Async) {
            true => LatencyClass::Slow,
            false => group.map(|it| it.class).unwrap_or_default(),
        };
        Timing {
            class,
            is_usual_with_carry: group.is_some_and(|it| it.unless_carry),
            may_be_fixed: class == LatencyClass::Slow || group.is_some_and(|it| it.may_be_fixed),
            has_no_results: group.is_some_and(|it| it.has_no_results),
            accumulates: group.is_some_and(|it| it.accumulates),
            merges: group.is_some_and(|it| it.merges),
        }
    }

    /// `line` as `sm` spells it, if that differs from the newest architectures.
    pub fn respell(&self, line: &str, sm: Sm) -> Option<String> {
        let mnemonic = line.split([' ', '.']).find(|word| !word.starts_with('@'))?;
        let applies = |it: &&Spelling| sm.number < it.before && it.mnemonic == mnemonic;
        self.spelling.iter().find(applies).map(|it| line.replace(&it.new, &it.old))
    }
}
