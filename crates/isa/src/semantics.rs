//! What probing cannot tell: which instructions branch, fence, read a clock or access a memory.
//!
//! The facts are in `opcode-tables/semantics.toml`, by mnemonic, for all architectures at once.

mod kinds;
mod mnemonics;

use std::{collections::HashMap, sync::LazyLock};

pub use kinds::{Kind, Scope, Set, Space};
pub use mnemonics::{MnemonicId, Mnemonics};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Deserialize;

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
    /// The mnemonic that it came from.
    pub id: MnemonicId,
}

impl Semantics {
    /// What `instruction` does, or `None` where its mnemonic is not understood.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let table = &*TABLE;
        let entry = &table.entries[MnemonicId::of(instruction.row.mnemonic)?.index()];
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
        MnemonicId::of(mnemonic).map(MnemonicId::any_form)
    }

    /// Every mnemonic that is understood, in no particular order.
    pub fn all() -> impl Iterator<Item = (Symbol, &'static Self)> {
        TABLE.entries.iter().map(|entry| (entry.name, &entry.any_form))
    }

    /// The name of its mnemonic.
    pub fn mnemonic(&self) -> Symbol {
        self.id.name()
    }

    /// Whether `kind` is among the things that it does.
    #[inline]
    pub fn is(&self, kind: Kind) -> bool {
        self.kinds.contains(kind)
    }

    /// The memories that it reads or writes.
    #[inline]
    pub fn spaces(&self) -> Set<Space> {
        self.reads.union(self.writes)
    }

    /// Whether it reads or writes any memory.
    #[inline]
    pub fn accesses_memory(&self) -> bool {
        !self.spaces().is_empty()
    }

    /// Whether the next instruction to run may be another than the one that follows.
    #[inline]
    pub fn transfers_control(&self) -> bool {
        self.kinds.transfers_control()
    }

    /// Whether it only computes its results from its own thread's sources and from constants.
    #[inline]
    pub fn is_pure(&self) -> bool {
        let pure = [Kind::Move, Kind::Add, Kind::Multiply, Kind::Compare, Kind::Constant];
        self.kinds.without(pure.into()).is_empty()
    }
}

#[derive(Deserialize)]
struct File {
    scopes: HashMap<String, Scope>,
    group: Vec<Group>,
    form: Vec<NamedKinds>,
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
struct NamedKinds {
    mnemonics: String,
    names: String,
    kinds: Set<Kind>,
}

struct Entry {
    name: Symbol,
    plain: Semantics,
    any_form: Semantics,
    /// The kinds that each list of modifiers or operands adds.
    forms: Vec<(Vec<Symbol>, Set<Kind>)>,
}

struct Table {
    entries: Vec<Entry>,
    ids: FxHashMap<Symbol, MnemonicId>,
    scopes: FxHashMap<Symbol, Scope>,
    strong: [Symbol; 2],
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = include_str!(concat!(env!("OUT_DIR"), "/semantics.json"));
    let file: File = serde_json::from_str(text).expect("the built-in semantics parse");
    let mut entries = Vec::with_capacity(Mnemonics::CAPACITY);
    let mut ids = FxHashMap::with_capacity_and_hasher(Mnemonics::CAPACITY / 2, FxBuildHasher);
    for Group { mnemonics, kinds, reads, writes, scope, strong, variable_latency } in file.group {
        for name in symbols(&mnemonics) {
            let (has_forms, id) = (false, MnemonicId::at(entries.len()));
            let plain =
                Semantics { kinds, reads, writes, scope, strong, variable_latency, has_forms, id };
            entries.push(Entry { name, plain, any_form: plain, forms: Vec::new() });
            assert!(ids.insert(name, id).is_none(), "{name} is in two groups");
        }
    }
    for form in file.form {
        for mnemonic in symbols(&form.mnemonics) {
            let entry = &mut entries[ids.get(&mnemonic).expect("it is in a group").index()];
            entry.any_form.kinds = entry.any_form.kinds.union(form.kinds);
            (entry.plain.has_forms, entry.any_form.has_forms) = (true, true);
            entry.forms.push((symbols(&form.names).collect(), form.kinds));
        }
    }
    let scopes = file.scopes.into_iter().map(|(name, scope)| (name.into(), scope)).collect();
    Table { entries, ids, scopes, strong: ["STRONG".into(), "MMIO".into()] }
});

fn symbols(list: &str) -> impl Iterator<Item = Symbol> {
    list.split_ascii_whitespace().map(Symbol::from)
}
