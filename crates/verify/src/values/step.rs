//! Instructions, reduced to what they do to values.

use sass_isa::{Instruction, Origin, Register, RegisterFile, Value};
use sass_latency::{Class, Trait};
use smallvec::SmallVec;

use crate::{Location, timed::Span};

pub const STACK_POINTER: Register = Register::new(RegisterFile::General, 1);
const WORD_BYTES: i32 = 4;

#[derive(Debug)]
pub(crate) struct Step {
    operands: SmallVec<[(Span, Access); 4]>,
    /// Whether its named writes always happen. They do under a guard that the back end chose too:
    /// the threads that skip the instruction get their results from its handler.
    pub is_certain: bool,
    /// Whether the back end wrote all of it.
    pub is_added: bool,
    pub stack: Option<StackAccess>,
    /// How it copies, if it has no guard and writes scratch.
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    NamedRead,
    NamedWrite,
    ScratchWrite,
}

/// A load or a store at a fixed distance from the stack pointer.
#[derive(Clone, Copy, Debug)]
pub struct StackAccess {
    /// The offset of the first word that it touches.
    offset: i32,
    words: u8,
    pub is_store: bool,
    pub is_scratch: bool,
}

impl StackAccess {
    pub fn slots(self) -> impl Iterator<Item = i32> {
        (self.offset..).step_by(WORD_BYTES as usize).take(self.words.into())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    /// Copies this many consecutive locations.
    Copy { from: Location, to: Location, count: u8 },
    /// Puts the predicates of `mask` in the bits of a register.
    Pack { to: Register, mask: u8 },
    /// Takes them from there.
    Unpack { from: Register, mask: u8 },
}

impl Location {
    pub(crate) fn plus(self, nth: u8) -> Self {
        match self {
            Self::Register(it) => {
                Self::Register(Register::new(it.file, it.index.saturating_add(nth)))
            }
            Self::Stack(offset) => Self::Stack(offset + WORD_BYTES * i32::from(nth)),
        }
    }
}

impl Step {
    pub fn new(
        instruction: &Instruction,
        class: &Class,
        is_scratch: impl Fn(Origin) -> bool,
    ) -> Self {
        let mut operands = SmallVec::new();
        for effect in instruction.effects() {
            let (reads, writes) = (effect.access.reads, effect.access.writes);
            let accumulates = class.has(Trait::Accumulates) && effect.first.file.is_predicate();
            let reads = if accumulates { reads.max(writes) } else { reads };
            let accesses = match is_scratch(effect.origin) {
                true => [(0, Access::NamedRead), (writes, Access::ScratchWrite)],
                false => [(reads, Access::NamedRead), (writes, Access::NamedWrite)],
            };
            let accesses = accesses.into_iter().filter(|&(count, _)| count > 0);
            operands.extend(accesses.map(|(count, it)| (Span { first: effect.first, count }, it)));
        }
        let mut step = Self {
            operands,
            is_certain: instruction.guard.is_always() || is_scratch(Origin::Guard),
            is_added: is_scratch(Origin::Implicit),
            stack: stack_access(instruction, is_scratch),
            transfer: None,
        };
        let writes_scratch = step.scratch().next().is_some()
            || step.stack.is_some_and(|it| it.is_store && it.is_scratch);
        if writes_scratch && instruction.guard.is_always() {
            step.transfer = transfer(instruction, step.stack);
        }
        step
    }

    fn registers(&self, access: Access) -> impl Iterator<Item = Register> {
        self.operands.iter().filter(move |it| it.1 == access).flat_map(|it| it.0.registers())
    }

    pub fn used(&self) -> impl Iterator<Item = Register> {
        self.registers(Access::NamedRead)
    }

    pub fn defined(&self) -> impl Iterator<Item = Register> {
        self.registers(Access::NamedWrite)
    }

    /// The registers that it writes as scratch.
    pub fn scratch(&self) -> impl Iterator<Item = Register> {
        self.registers(Access::ScratchWrite)
    }

    pub fn overwrites(&self, location: Location) -> bool {
        match location {
            Location::Register(register) => self.scratch().any(|it| it == register),
            Location::Stack(offset) => (self.stack.filter(|it| it.is_store && it.is_scratch))
                .is_some_and(|it| it.slots().any(|slot| slot == offset)),
        }
    }
}

fn stack_access(
    instruction: &Instruction,
    is_scratch: impl Fn(Origin) -> bool,
) -> Option<StackAccess> {
    let is_store = instruction.mnemonic() == "STL";
    if !is_store && instruction.mnemonic() != "LDL" {
        return None;
    }
    let (address, access) =
        (instruction.addresses().next()?, *instruction.memory_accesses()?.first()?);
    let index = address.uniform.and_then(|it| it.register()).filter(|it| !it.is_constant());
    address.base?.register().filter(|&base| base == STACK_POINTER && index.is_none())?;
    Some(StackAccess {
        offset: i32::try_from(address.offset).ok()? & -WORD_BYTES,
        words: access.bytes.div_ceil(WORD_BYTES as u32).try_into().ok()?,
        is_store,
        is_scratch: is_scratch(Origin::Term(access.operand.start as u8)),
    })
}

fn transfer(instruction: &Instruction, stack: Option<StackAccess>) -> Option<Transfer> {
    let plain = |term: &sass_isa::Term| {
        term.register().filter(|_| term.prefix.is_empty() && term.suffix.is_empty())
    };
    let mask = |term: &sass_isa::Term| match term.value {
        Value::Integer(mask) if instruction.modifiers.is_empty() => u8::try_from(mask).ok(),
        _ => None,
    };
    let is_whole = || instruction.memory_accesses().is_some_and(|it| it[0].bytes % 4 == 0);
    let (register, slot) = (Location::Register, |it: StackAccess| Location::Stack(it.offset));
    Some(match (instruction.mnemonic(), &instruction.terms[..], stack) {
        ("MOV", [to, from], _) => {
            Transfer::Copy { from: register(plain(from)?), to: register(plain(to)?), count: 1 }
        }
        ("STL", [.., from], Some(stack)) if is_whole() => {
            Transfer::Copy { from: register(plain(from)?), to: slot(stack), count: stack.words }
        }
        ("LDL", [to, ..], Some(stack)) if is_whole() => {
            Transfer::Copy { from: slot(stack), to: register(plain(to)?), count: stack.words }
        }
        ("P2R", [to, _, _, bits], _) => Transfer::Pack { to: plain(to)?, mask: mask(bits)? },
        ("R2P", [_, from, bits], _) => Transfer::Unpack { from: plain(from)?, mask: mask(bits)? },
        _ => return None,
    })
}
