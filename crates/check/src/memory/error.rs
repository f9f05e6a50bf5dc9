//! An access or a free that went wrong.

use std::fmt;

use sass_pass_sdk::ledger::{self, Allocator, Fault, attempt};
use serde::Serialize;

use crate::findings::{Hex, Origin};

#[derive(Clone, Debug, Serialize)]
pub struct MemoryError {
    pub kind: Kind,
    pid: u32,
    #[serde(flatten)]
    pub origin: Origin,
    operation: Operation,
    bytes: Option<u64>,
    space: Space,
    /// In global memory an address, and elsewhere an offset within `allocation`.
    address: Hex,
    allocation: Option<Allocation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "&str")]
pub enum Kind {
    OutOfBounds,
    UseAfterFree,
    DoubleFree,
    InvalidFree,
    UninitializedRead,
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::OutOfBounds => "out-of-bounds",
            Kind::UseAfterFree => "use-after-free",
            Kind::DoubleFree => "double-free",
            Kind::InvalidFree => "invalid-free",
            Kind::UninitializedRead => "uninitialized-read",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Operation {
    Read,
    Write,
    Atomic,
    Free,
    TensorMap,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Space {
    Global,
    Shared,
    Local,
    Constant,
}

/// What the address was held to.
#[derive(Clone, Debug, Serialize)]
struct Allocation {
    kind: &'static str,
    start: Hex,
    size: u64,
    freed: bool,
}

impl MemoryError {
    /// A site is reported once, however many processes load its code and however often.
    pub fn repeats(&self, other: &Self) -> bool {
        let is_in_kernel = matches!(self.origin, Origin::Device { .. });
        self.kind == other.kind
            && self.origin.is_same_place(&other.origin)
            && (is_in_kernel || (self.pid, self.address) == (other.pid, other.address))
    }

    /// The same place, as the start of a tensor map that spans this many `bytes`.
    pub fn of_tensor_map(self, bytes: u64) -> Self {
        let is_freed = self.allocation.as_ref().is_some_and(|it| it.freed);
        let kind = if is_freed { Kind::UseAfterFree } else { Kind::OutOfBounds };
        Self { kind, operation: Operation::TensorMap, bytes: Some(bytes), ..self }
    }

    pub fn new(pid: u32, origin: Origin, fault: &Fault) -> Self {
        let has = |flag| fault.attempt & flag != 0;
        let operation = match (has(attempt::READS), has(attempt::WRITES)) {
            (true, true) => Operation::Atomic,
            (true, false) => Operation::Read,
            (false, true) => Operation::Write,
            (false, false) => Operation::Free,
        };
        let (space, held_to) = match fault.attempt & attempt::SPACE {
            attempt::GLOBAL => (Space::Global, Allocator::of(fault.state).map(name_of)),
            attempt::SHARED => (Space::Shared, Some("shared memory")),
            attempt::LOCAL => (Space::Local, Some("stack")),
            _ => (Space::Constant, Some("constant memory")),
        };
        let freed = fault.state & ledger::FREED != 0;
        let kind = match operation {
            Operation::Free if freed && fault.address == fault.start => Kind::DoubleFree,
            Operation::Free => Kind::InvalidFree,
            _ if has(attempt::READ_POISON) => Kind::UninitializedRead,
            _ if freed => Kind::UseAfterFree,
            _ => Kind::OutOfBounds,
        };
        // Outside global memory a record holds offsets, which are narrow and may be negative.
        let (start, size) = (Hex(fault.start), fault.end.wrapping_sub(fault.start));
        let address = match space {
            Space::Global => fault.address,
            Space::Shared | Space::Local => {
                ((fault.address << 40).cast_signed() >> 40).cast_unsigned()
            }
            Space::Constant => i64::from(fault.address as i32).cast_unsigned(),
        };
        Self {
            kind,
            pid,
            origin,
            operation,
            bytes: (operation != Operation::Free)
                .then_some((fault.attempt & attempt::BYTES).into()),
            space,
            address: Hex(address),
            allocation: held_to.map(|kind| Allocation { kind, start, size, freed }),
        }
    }
}

fn name_of(allocator: Allocator) -> &'static str {
    match allocator {
        Allocator::Device => "device allocation",
        Allocator::Pinned => "pinned allocation",
        Allocator::Managed => "managed allocation",
        Allocator::StreamOrdered => "stream-ordered allocation",
        Allocator::Heap => "in-kernel allocation",
        Allocator::Variable => "variable",
        Allocator::Mapped => "mapping",
        Allocator::Graph => "graph allocation",
        Allocator::Slice => "slice of a pool",
    }
}

impl fmt::Display for MemoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            Kind::OutOfBounds => "out of bounds",
            Kind::UseAfterFree => "use after free",
            Kind::DoubleFree => "double free",
            Kind::InvalidFree => "invalid free",
            Kind::UninitializedRead => "uninitialized memory",
        })?;
        let operation = match self.operation {
            Operation::Read => "read",
            Operation::Write => "write",
            Operation::TensorMap => "tensor map",
            _ => "atomic",
        };
        self.bytes.iter().try_for_each(|bytes| write!(f, ": {bytes}-byte {operation}"))?;
        if self.space == Space::Global {
            write!(f, " at {:#x}", self.address.0)?;
        }
        f.write_str("\n  ")?;
        match &self.allocation {
            Some(allocation) => self.write_place_in(allocation, f)?,
            None => f.write_str("which is in no allocation")?,
        }
        let comma = if matches!(self.origin, Origin::Device { .. }) { "," } else { "" };
        write!(f, "\n  by {}{comma} in process {}", self.origin, self.pid)
    }
}

impl MemoryError {
    fn write_place_in(&self, allocation: &Allocation, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Allocation { kind, start, size, freed } = allocation;
        let distance = self.address.0.wrapping_sub(start.0);
        match distance.cast_signed() {
            ..0 => write!(f, "{} bytes before", distance.wrapping_neg())?,
            _ if distance >= size => write!(f, "{} bytes past", distance - size)?,
            _ => write!(f, "{distance} bytes into")?,
        }
        write!(f, " the {}{size}-byte {kind}", if freed { "freed " } else { "" })?;
        if self.space == Space::Global { write!(f, " at {:#x}", start.0) } else { Ok(()) }
    }
}
