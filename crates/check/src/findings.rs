//! What `check` has found: memory errors, and whatever may have hidden some.

mod text;

use std::collections::BTreeSet;

use sass_common::{ByteOffset, demangle};
use sass_pass_sdk::ledger::{self, Allocator, Fault, attempt};
use sass_rewrite::Site;
use serde::Serialize;

/// The findings of a run. It displays as text for the user.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    errors: Vec<MemoryError>,
    not_instrumented: BTreeSet<Unchecked>,
    partly_checked: BTreeSet<Unchecked>,
    gaps: Vec<Gap>,
}

#[derive(Clone, Debug, Serialize)]
struct MemoryError {
    kind: Kind,
    pid: u32,
    #[serde(flatten)]
    origin: Origin,
    operation: Operation,
    bytes: Option<u32>,
    space: Space,
    /// In global memory an address, and elsewhere an offset within `allocation`.
    address: Hex,
    allocation: Option<Allocation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    OutOfBounds,
    UseAfterFree,
    DoubleFree,
    InvalidFree,
    UninitializedRead,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum Origin {
    Device {
        kernel: String,
        demangled: String,
        offset: ByteOffset,
        file: Option<String>,
        line: Option<u32>,
        thread: [u32; 3],
        block: [u32; 3],
    },
    Host {
        call: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Read,
    Write,
    Atomic,
    Free,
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

/// JSON's numbers cannot be trusted with 64 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Hex(u64);

impl Serialize for Hex {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Unchecked {
    kernel: Option<String>,
    reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Gap {
    pid: u32,
    reason: String,
}

impl Findings {
    /// How many sites had an error.
    pub fn errors(&self) -> usize {
        self.errors.len()
    }

    /// How many of the kernels that were launched ran unchecked.
    pub fn not_instrumented(&self) -> usize {
        self.not_instrumented.len()
    }

    /// How many of them were checked only in part.
    pub fn partly_checked(&self) -> usize {
        self.partly_checked.len()
    }

    /// Whether every access of every kernel was checked, and every fault came back.
    pub fn is_complete(&self) -> bool {
        self.not_instrumented.is_empty() && self.partly_checked.is_empty() && self.gaps.is_empty()
    }

    pub(crate) fn add_fault(&mut self, pid: u32, function: &str, site: &Site, fault: &Fault) {
        let origin = Origin::Device {
            kernel: function.to_owned(),
            demangled: demangle(function).into_owned(),
            offset: site.offset,
            file: site.source.as_ref().map(|(file, _)| file.clone()),
            line: site.source.as_ref().map(|&(_, line)| line),
            thread: fault.thread,
            block: fault.block,
        };
        self.add(MemoryError::new(pid, origin, fault));
    }

    /// `fault` is that of a free, which attempts no access.
    pub(crate) fn add_bad_free(&mut self, pid: u32, call: String, fault: &Fault) {
        self.add(MemoryError::new(pid, Origin::Host { call }, fault));
    }

    pub(crate) fn add_unchecked(&mut self, kernel: Option<&str>, reason: &str) {
        let (kernel, reason) = (kernel.map(str::to_owned), reason.to_owned());
        self.not_instrumented.insert(Unchecked { kernel, reason });
    }

    pub(crate) fn add_partly_checked(&mut self, kernel: &str, reason: &str) {
        self.partly_checked
            .insert(Unchecked { kernel: Some(kernel.into()), reason: reason.into() });
    }

    /// Notes why faults of process `pid` may have gone unseen.
    pub(crate) fn add_gap(&mut self, pid: u32, reason: &str) {
        let gap = Gap { pid, reason: reason.to_owned() };
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    /// A site is reported once, however many processes load its code and however often.
    fn add(&mut self, new: MemoryError) {
        let is_same = |old: &MemoryError| match (&old.origin, &new.origin) {
            (
                Origin::Device { kernel: a, offset: at, .. },
                Origin::Device { kernel, offset, .. },
            ) => (a, at) == (kernel, offset),
            (Origin::Host { call: a }, Origin::Host { call }) => {
                (a, old.pid, old.address) == (call, new.pid, new.address)
            }
            _ => false,
        };
        if !self.errors.iter().any(|old| old.kind == new.kind && is_same(old)) {
            self.errors.push(new);
        }
    }
}

impl MemoryError {
    fn new(pid: u32, origin: Origin, fault: &Fault) -> Self {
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
            bytes: (operation != Operation::Free).then_some(fault.attempt & attempt::BYTES),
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
    }
}
