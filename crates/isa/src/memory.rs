//! What an instruction touches in memory: where, how many bytes, and how it is ordered.
//!
//! The widths are in `opcode-tables/accesses.toml`, and the spaces in `semantics.toml`.

use std::{collections::HashMap, sync::LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use smallvec::SmallVec;

use crate::{
    Address, Constant, Guard, Instruction, Operand, OperandKind, Symbol,
    semantics::{Kind, Scope, Semantics, Set, Space},
};

const ROWS_OF_MATRIX: u32 = 8;

/// One address of a memory instruction. A copy between two memories has two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess<'a> {
    /// The operand that holds the address.
    pub operand: Operand<'a>,
    /// Where the bytes are.
    pub location: Location<'a>,
    /// Whether they are read, written or both.
    pub direction: Direction,
    /// How many one thread touches.
    pub bytes: u32,
    /// How other threads' accesses are ordered with it.
    pub ordering: Ordering,
    /// How many of a warp's first lanes give an address, where the warp loads or stores matrices.
    pub rows: Option<u32>,
    /// The predicate after a load's address. Where it is false, the load gives zeros and reads nothing.
    pub condition: Option<Guard>,
    /// Whether the bytes are an mbarrier.
    pub is_barrier: bool,
    /// Whether the address's remainder by `bytes` counts the bytes at the end that are not read.
    pub is_partial: bool,
    /// Whether it may fail, so that the code tries it again until its result is not zero.
    pub is_retried: bool,
}

/// Where a [`MemoryAccess`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location<'a> {
    /// An address in a memory.
    Memory(Space, Address<'a>),
    /// A place in a constant bank.
    Constant(Constant),
}

/// What a [`MemoryAccess`] does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// It reads them.
    Read,
    /// It writes them.
    Write,
    /// It reads and writes them in one step, as an atomic does.
    Update,
}

/// The strength of an access, in the words of PTX's memory model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ordering {
    /// It races with any other thread's write to the same bytes.
    Weak,
    /// It is volatile, relaxed or atomic, for the threads of this scope where the word names one.
    Strong(Option<Scope>),
}

impl Instruction {
    /// Its accesses, in the order of its operands, or `None` where any is not understood.
    ///
    /// A constant counts only for the instructions that do nothing but load it.
    pub fn memory_accesses(&self) -> Option<SmallVec<[MemoryAccess<'_>; 2]>> {
        let semantics = Semantics::of(self)?;
        let loads_constant = semantics.is(Kind::Constant);
        if !semantics.accesses_memory() && !loads_constant {
            return Some(SmallVec::new());
        }
        let bytes = WIDTHS.of(self)?;
        let ordering =
            if semantics.strong { Ordering::Strong(semantics.scope) } else { Ordering::Weak };
        let matrices = self.modifiers.iter().filter_map(|it| WIDTHS.matrices.get(it));
        let rows =
            semantics.is(Kind::Collective).then(|| ROWS_OF_MATRIX * matrices.product::<u32>());
        let mut accesses = SmallVec::new();
        for operand in self.operands() {
            let (location, direction) = match operand.kind() {
                OperandKind::Constant(constant) if loads_constant => {
                    (Location::Constant(constant), Direction::Read)
                }
                OperandKind::Address(address) => {
                    let (spaces, direction) = role(&semantics, accesses.is_empty());
                    (Location::Memory(only(spaces)?, address), direction)
                }
                _ => continue,
            };
            let is_load = direction == Direction::Read;
            accesses.push(MemoryAccess {
                operand,
                location,
                direction,
                bytes,
                ordering,
                rows,
                condition: self.last_predicate().filter(|_| is_load),
                is_barrier: WIDTHS.barriers.contains(&self.row.mnemonic),
                is_partial: is_load && self.modifiers.contains(&WIDTHS.partial),
                is_retried: self.modifiers.contains(&WIDTHS.retried),
            });
        }
        (!accesses.is_empty()).then_some(accesses)
    }

    fn last_predicate(&self) -> Option<Guard> {
        let last = self.operands().last()?;
        let predicate = last.terms[0].register().filter(|it| it.file.is_predicate())?;
        Some(Guard { predicate, negated: last.is_negated() })
    }
}

/// Whether `modifier` only says how an access is cached or ordered.
pub fn is_hint(modifier: Symbol) -> bool {
    WIDTHS.hints.contains(&modifier)
}

/// What an address is used for. A copy names its destination first.
fn role(semantics: &Semantics, is_first: bool) -> (Set<Space>, Direction) {
    if semantics.is(Kind::Atomic) {
        (semantics.writes, Direction::Update)
    } else if is_first && !semantics.writes.is_empty() {
        (semantics.writes, Direction::Write)
    } else {
        (semantics.reads, Direction::Read)
    }
}

fn only(spaces: Set<Space>) -> Option<Space> {
    use Space::*;
    [Global, Shared, Cluster, Local, Tensor, Generic].into_iter().find(|&it| spaces == [it].into())
}

struct Widths {
    hints: FxHashSet<Symbol>,
    operations: FxHashSet<Symbol>,
    barriers: FxHashSet<Symbol>,
    partial: Symbol,
    retried: Symbol,
    matrices: FxHashMap<Symbol, u32>,
    stated: FxHashMap<Symbol, u32>,
    plain: FxHashMap<Symbol, u32>,
}

impl Widths {
    fn of(&self, instruction: &Instruction) -> Option<u32> {
        let mut bytes = *self.plain.get(&instruction.row.mnemonic)?;
        for modifier in &instruction.modifiers {
            if !self.hints.contains(modifier) && !self.operations.contains(modifier) {
                bytes = *self.stated.get(modifier)?;
            }
        }
        Some(bytes)
    }
}

static WIDTHS: LazyLock<Widths> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        hints: String,
        operations: String,
        barriers: String,
        partial: String,
        retried: String,
        matrices: HashMap<String, String>,
        widths: HashMap<String, String>,
        plain: HashMap<String, String>,
    }
    let text = include_str!("../../../opcode-tables/accesses.toml");
    let file: File = toml::from_str(text).expect("the built-in widths parse");
    let symbols = |list: &str| list.split_ascii_whitespace().map(Symbol::from).collect();
    let by_name = |lists: HashMap<String, String>| {
        let entries = lists.into_iter().flat_map(|(bytes, list)| {
            let (bytes, names): (u32, FxHashSet<_>) =
                (bytes.parse().expect("a key is a number"), symbols(&list));
            names.into_iter().map(move |name| (name, bytes))
        });
        entries.collect()
    };
    Widths {
        hints: symbols(&file.hints),
        operations: symbols(&file.operations),
        barriers: symbols(&file.barriers),
        partial: file.partial.as_str().into(),
        retried: file.retried.as_str().into(),
        matrices: by_name(file.matrices),
        stated: by_name(file.widths),
        plain: by_name(file.plain),
    }
});
