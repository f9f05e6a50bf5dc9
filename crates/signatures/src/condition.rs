//! Conditions on an instruction, as the matcher reads them.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};
use sass_analysis::{Census, Profile, Timing, Variance};
use sass_isa::{
    Symbol, Value,
    semantics::{Kind, MnemonicId, Mnemonics, Scope, Semantics, Set, Space},
};
use serde::Deserialize;

/// The index of a condition in [`Conditions`]. Its parts have lesser ones.
pub(crate) type ConditionId = usize;

/// Something that may be true of an instruction. docs/signatures.md describes each by its key.
#[derive(Clone, Debug)]
pub(crate) enum Condition {
    All(Vec<ConditionId>),
    Any(Vec<ConditionId>),
    Not(ConditionId),
    Is(Trait),
    Modifier(Vec<Symbol>),
    Operand(Vec<Value>),
    InLoop,
    LoopHas(ConditionId),
    FunctionHas(ConditionId),
    FollowedBy { among: ConditionId, is: ConditionId },
    MayFollow { among: ConditionId, is: ConditionId },
    Run { of: ConditionId, count: usize, broken_by: ConditionId },
    Value(Fact),
    LineAccessedBy(ConditionId),
    LineAccessedNextBy(ConditionId),
    Updates(ConditionId),
    ChangedBy(ConditionId),
    PartedBy(ConditionId),
}

/// What the semantics of an instruction alone decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Trait {
    Mnemonic(Mnemonics),
    Kind(Set<Kind>),
    Scope(Set<Scope>),
    Strong,
    Access { spaces: Set<Space>, reads: bool, writes: bool },
}

/// What def-use decides.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fact {
    Decides(Decision),
    Timed(Timing),
    Used,
    Masks,
    Address(Address),
    Stores(Agreement),
    RunBy(Threads),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Decision {
    LoopExit,
    TripCount,
    Branch,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Address {
    Invariant,
    Confined,
    Recurring,
    Chased,
    SameInBlock,
    SameInGrid,
}

/// The threads that agree on a value.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Agreement {
    SameInBlock,
    SameInGrid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Threads {
    EveryThread,
    OneOfEachBlock,
}

impl Fact {
    /// Whether it can only hold in a loop.
    pub fn is_about_loop(self) -> bool {
        use Address::{Chased, Confined, Invariant, Recurring};
        matches!(self, Self::Timed(_) | Self::Address(Invariant | Confined | Recurring | Chased))
    }
}

impl Agreement {
    pub fn allows(self, variance: Variance) -> bool {
        !variance.by_thread && (!variance.by_block || matches!(self, Self::SameInBlock))
    }
}

impl Trait {
    /// The memories of `semantics` that an [`Access`](Self::Access) looks at.
    pub fn spaces(semantics: &Semantics, reads: bool, writes: bool) -> Set<Space> {
        let chosen = |is_chosen, spaces| if is_chosen { spaces } else { Set::default() };
        chosen(reads, semantics.reads).union(chosen(writes, semantics.writes))
    }

    /// Whether some form of a mnemonic may have the trait.
    fn admits(self, any_form: &Semantics) -> bool {
        match self {
            Self::Mnemonic(mnemonics) => mnemonics.contains(any_form.id),
            Self::Kind(kinds) => any_form.kinds.intersects(kinds),
            Self::Scope(_) => any_form.accesses_memory() || any_form.is(Kind::Fence),
            Self::Strong => any_form.accesses_memory(),
            Self::Access { spaces, reads, writes } => Self::spaces(any_form, reads, writes)
                .intersects(spaces.union([Space::Generic].into())),
        }
    }
}

/// All conditions of a set of rules, with what lets a scan rule each out without decoding.
#[derive(Debug, Default)]
pub(crate) struct Conditions {
    entries: Vec<Entry>,
    /// Rules repeat a few traits, and listing the mnemonics of each is much of a short run.
    traits: FxHashMap<Trait, ConditionId>,
}

#[derive(Debug)]
struct Entry {
    condition: Condition,
    /// The only mnemonics that it can hold for, unless it can hold for any.
    mnemonics: Option<Mnemonics>,
    /// `mnemonics`, and also those of calls, since a callee may hold such an instruction.
    candidates: Mnemonics,
    needs: Vec<Need>,
    /// Whether it holds only for an instruction that a loop repeats.
    needs_loop: bool,
    /// Whether it asks about the loop around the instruction.
    is_about_loop: bool,
}

/// A necessary condition: a thread can run instructions of these `kinds` at least `runs` times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Need {
    kinds: Set<Kind>,
    runs: usize,
}

impl Conditions {
    pub fn add(&mut self, condition: Condition) -> ConditionId {
        if let Condition::Is(it) = condition {
            let id = *self.traits.entry(it).or_insert(self.entries.len());
            if id < self.entries.len() {
                return id;
            }
        }
        let (mnemonics, needs_loop) = (self.mnemonics(&condition), self.needs_loop(&condition));
        let (mut needs, mut seen) = (self.needs(&condition), FxHashSet::default());
        if needs_loop {
            needs.iter_mut().for_each(|need| need.runs = Census::UNBOUNDED);
        }
        needs.retain(|&need| seen.insert(need));
        let is_about_loop = match &condition {
            Condition::All(parts) | Condition::Any(parts) => {
                parts.iter().any(|&it| self.is_about_loop(it))
            }
            Condition::Not(part) => self.is_about_loop(*part),
            Condition::InLoop | Condition::LoopHas(_) | Condition::LineAccessedBy(_) => true,
            Condition::Value(fact) => fact.is_about_loop(),
            _ => false,
        };
        static CALLS: LazyLock<Mnemonics> =
            LazyLock::new(|| Mnemonics::all_where(|it| it.is(Kind::Call)));
        let candidates = mnemonics.map_or(Mnemonics::ALL, |own| own.union(&CALLS));
        self.entries.push(Entry {
            condition,
            mnemonics,
            candidates,
            needs,
            needs_loop,
            is_about_loop,
        });
        self.entries.len() - 1
    }

    /// Adds `condition` where it is wanted, and else its negation.
    pub fn add_or_negate(&mut self, condition: Condition, is_wanted: bool) -> ConditionId {
        let id = self.add(condition);
        if is_wanted { id } else { self.add(Condition::Not(id)) }
    }

    pub fn get(&self, id: ConditionId) -> &Condition {
        &self.entries[id].condition
    }

    /// Whether a caller's loop can change the answer for an instruction in a callee.
    pub fn is_about_loop(&self, id: ConditionId) -> bool {
        self.entries[id].is_about_loop
    }

    /// The mnemonics of the instructions that are worth asking about the condition.
    pub fn candidates(&self, id: ConditionId) -> &Mnemonics {
        &self.entries[id].candidates
    }

    /// Whether the condition can hold for some form of a mnemonic.
    pub fn admits(&self, id: ConditionId, mnemonic: MnemonicId) -> bool {
        self.entries[id].mnemonics.as_ref().is_none_or(|only| only.contains(mnemonic))
    }

    /// Whether the condition can hold anywhere in code with this profile and census.
    pub fn is_possible(&self, id: ConditionId, profile: &Profile, census: &Census<'_>) -> bool {
        let Entry { mnemonics, needs, .. } = &self.entries[id];
        needs.iter().all(|need| profile.kinds.intersects(need.kinds))
            && mnemonics.as_ref().is_none_or(|only| only.intersects(&profile.mnemonics))
            && needs.iter().all(|it| it.runs <= 1 || census.most_runs(it.kinds) >= it.runs)
    }

    fn mnemonics(&self, condition: &Condition) -> Option<Mnemonics> {
        let of = |&id: &ConditionId| self.entries[id].mnemonics;
        match condition {
            Condition::All(parts) => parts.iter().filter_map(of).reduce(|a, b| a.intersection(&b)),
            Condition::Any(parts) => {
                parts.iter().try_fold(Mnemonics::default(), |sum, part| Some(sum.union(&of(part)?)))
            }
            Condition::Run { of: first, .. } => of(first),
            Condition::Is(it) => Some(Mnemonics::all_where(|form| it.admits(form))),
            _ => None,
        }
    }

    fn needs_loop(&self, condition: &Condition) -> bool {
        let of = |&id: &ConditionId| self.entries[id].needs_loop;
        match condition {
            Condition::All(parts) => parts.iter().any(of),
            Condition::Any(parts) => parts.iter().all(of),
            Condition::InLoop | Condition::LoopHas(_) | Condition::LineAccessedBy(_) => true,
            Condition::Value(fact) => fact.is_about_loop(),
            _ => false,
        }
    }

    /// What code must be able to run for `condition` to hold. Each need is about the instruction
    /// itself, or about the clock reads in its loop.
    fn needs(&self, condition: &Condition) -> Vec<Need> {
        let of = |&id: &ConditionId| &self.entries[id].needs;
        let once = |kinds| vec![Need { kinds, runs: 1 }];
        match condition {
            Condition::All(parts) => parts.iter().flat_map(of).copied().collect(),
            Condition::Any(parts) => {
                let either = |sum: Need, part| {
                    let Need { kinds, runs } = *of(part).first()?;
                    Some(Need { kinds: sum.kinds.union(kinds), runs: sum.runs.min(runs) })
                };
                let none = Need { kinds: Set::default(), runs: Census::UNBOUNDED };
                parts.iter().try_fold(none, either).into_iter().collect()
            }
            // What a search looks for is left out: it may be in code that cannot be seen.
            Condition::Run { of: first, count, .. } => {
                let each = |it: &Need| Need { runs: it.runs.max(*count), ..*it };
                of(first).iter().map(each).collect()
            }
            Condition::Is(Trait::Kind(kinds)) => once(*kinds),
            Condition::Value(Fact::Timed(_)) => once([Kind::Clock].into()),
            _ => Vec::new(),
        }
    }
}
