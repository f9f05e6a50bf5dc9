//! What probing cannot tell: which instructions branch, fence, read a clock or access a memory.
//!
//! The facts are in `opcode-tables/semantics.toml`, by mnemonic, for all architectures at once.

mod kinds;

use std::{collections::HashMap, sync::LazyLock};

pub use kinds::{Kind, Scope, Set, Space};
use serde::Deserialize;
use ustr::UstrMap;

use crate::{Instruction, Symbol, Value};

/// What an instruction does, besides reading and writing registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Semantics {
    /// Everything that it does.
    pub kinds: Set<Kind>,
    /// The memories that it reads. Constant banks do not count.
    pub reads: Set<Space>,
    /// The memories that it writes.
    pub writes: Set<Space>,
    /// For a fence or a strong access, the threads for which it is ordered.
    pub scope: Option<Scope>,
    /// Whether it is a strong access in PTX's memory model: volatile, relaxed or more, or atomic.
    pub strong: bool,
    /// Whether, on some architecture, its results or sources need a scoreboard.
    pub variable_latency: bool,
    /// Whether some of the mnemonic's kinds depend on its modifiers or operands.
    pub has_forms: bool,
    /// The mnemonic's place in the table.
    number: u16,
}

/// A set of mnemonics, each given by its [`Semantics`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mnemonics([u64; 8]);

impl Mnemonics {
    /// Adds the mnemonic that `semantics` came from.
    pub fn insert(&mut self, semantics: &Semantics) {
        self.0[usize::from(semantics.number / 64)] |= 1 << (semantics.number % 64);
    }

    /// Whether the mnemonic that `semantics` came from is a member.
    pub fn contains(&self, semantics: &Semantics) -> bool {
        self.0[usize::from(semantics.number / 64)] >> (semantics.number % 64) & 1 == 1
    }

    /// Whether the two sets share a member.
    pub fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).any(|(ours, theirs)| ours & theirs != 0)
    }

    /// The members of either set.
    pub fn union(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    /// The members of both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl<'a> FromIterator<&'a Semantics> for Mnemonics {
    fn from_iter<I: IntoIterator<Item = &'a Semantics>>(members: I) -> Self {
        let mut set = Self::default();
        members.into_iter().for_each(|member| set.insert(member));
        set
    }
}

impl Semantics {
    /// What `instruction` does, or `None` where its mnemonic is not understood.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let table = &*TABLE;
        let entry = table.entries.get(&instruction.row.mnemonic)?;
        let mut semantics = entry.plain;
        for (names, kinds) in &entry.forms {
            let operands = instruction.terms.iter().filter_map(|term| match &term.value {
                Value::Name(name) => Some(name),
                _ => None,
            });
            if instruction.modifiers.iter().chain(operands).any(|name| names.contains(name)) {
                semantics.kinds = semantics.kinds.union(*kinds);
            }
        }
        if semantics.accesses_memory() {
            semantics.strong |= instruction.modifiers.iter().any(|it| table.strong.contains(it));
        }
        // Turing prints a scope on weak accesses too, where it means nothing.
        if semantics.strong || semantics.is(Kind::Fence) {
            let named = instruction.modifiers.iter().find_map(|name| table.scopes.get(name));
            semantics.scope = named.copied().or(semantics.scope);
        }
        Some(semantics)
    }

    /// As [`of`](Self::of), with every kind that any form of `mnemonic` has. Scope and strength
    /// are those of a form with no modifier.
    pub fn of_mnemonic(mnemonic: Symbol) -> Option<&'static Self> {
        TABLE.entries.get(&mnemonic).map(|entry| &entry.any_form)
    }

    /// Every mnemonic that is understood, in no particular order.
    pub fn all() -> impl Iterator<Item = (Symbol, &'static Self)> {
        TABLE.entries.iter().map(|(&mnemonic, entry)| (mnemonic, &entry.any_form))
    }

    /// The mnemonic that it came from.
    pub fn mnemonic(&self) -> Symbol {
        TABLE.names[usize::from(self.number)]
    }

    /// Whether `kind` is among the things that it does.
    pub fn is(&self, kind: Kind) -> bool {
        self.kinds.contains(kind)
    }

    /// The memories that it reads or writes.
    pub fn spaces(&self) -> Set<Space> {
        self.reads.union(self.writes)
    }

    /// Whether it reads or writes any memory.
    pub fn accesses_memory(&self) -> bool {
        !self.spaces().is_empty()
    }

    /// Whether the next instruction to run may be another than the one that follows.
    pub fn transfers_control(&self) -> bool {
        self.kinds
            .intersects([Kind::Branch, Kind::Call, Kind::Return, Kind::Exit, Kind::Trap].into())
    }

    /// Whether it only computes its results from its own thread's sources and from constants.
    pub fn is_pure(&self) -> bool {
        let pure = [Kind::Move, Kind::Add, Kind::Multiply, Kind::Compare, Kind::Constant];
        self.kinds.without(pure.into()).is_empty()
    }
}

#[derive(Deserialize)]
struct File {
    scopes: HashMap<String, Scope>,
    group: Vec<Group>,
    form: Vec<Form>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Group {
    mnemonics: String,
    kinds: Set<Kind>,
    reads: Set<Space>,
    writes: Set<Space>,
    scope: Option<Scope>,
    strong: bool,
    variable_latency: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Form {
    mnemonics: String,
    names: String,
    kinds: Set<Kind>,
}

struct Entry {
    plain: Semantics,
    any_form: Semantics,
    /// The kinds that each list of modifiers or operands adds.
    forms: Vec<(Vec<Symbol>, Set<Kind>)>,
}

struct Table {
    entries: UstrMap<Entry>,
    names: Vec<Symbol>,
    scopes: UstrMap<Scope>,
    strong: [Symbol; 2],
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = include_str!("../../../opcode-tables/semantics.toml");
    let file: File = toml::from_str(text).expect("the built-in semantics parse");
    let (mut entries, mut names) = (UstrMap::default(), Vec::new());
    for Group { mnemonics, kinds, reads, writes, scope, strong, variable_latency } in file.group {
        for mnemonic in symbols(&mnemonics) {
            let (has_forms, number) = (false, names.len() as u16);
            names.push(mnemonic);
            let plain = Semantics {
                kinds,
                reads,
                writes,
                scope,
                strong,
                variable_latency,
                has_forms,
                number,
            };
            let earlier = entries.insert(mnemonic, Entry { plain, any_form: plain, forms: vec![] });
            assert!(earlier.is_none(), "{mnemonic} is in two groups");
        }
    }
    for form in file.form {
        for mnemonic in symbols(&form.mnemonics) {
            let entry = entries.get_mut(&mnemonic).expect("a form's mnemonic is in a group");
            entry.any_form.kinds = entry.any_form.kinds.union(form.kinds);
            (entry.plain.has_forms, entry.any_form.has_forms) = (true, true);
            entry.forms.push((symbols(&form.names).collect(), form.kinds));
        }
    }
    let scopes = file.scopes.into_iter().map(|(name, scope)| (name.into(), scope)).collect();
    Table { entries, names, scopes, strong: ["STRONG".into(), "MMIO".into()] }
});

fn symbols(list: &str) -> impl Iterator<Item = Symbol> {
    list.split_ascii_whitespace().map(Symbol::from)
}
