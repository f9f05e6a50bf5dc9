//! Findings, for people.

use std::fmt;

use sass_common::{demangle, printable};

use super::{Allocation, Findings, Kind, MemoryError, Operation, Origin, Space, Unchecked};

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.errors.iter().try_for_each(|error| writeln!(f, "{error}\n"))?;
        let lists = [
            ("not instrumented", &self.not_instrumented),
            ("partly checked", &self.partly_checked),
        ];
        for (title, kernels) in lists {
            for Unchecked { kernel, reason } in kernels {
                let name = kernel.as_deref().map_or("a kernel with no name".into(), demangle);
                writeln!(f, "{title}: {}: {}", printable(&name), printable(reason))?;
            }
        }
        let mut gaps = self.gaps.iter();
        gaps.try_for_each(|gap| {
            writeln!(f, "incomplete: process {}: {}", gap.pid, printable(&gap.reason))
        })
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
        match &self.origin {
            Origin::Host { call } => {
                write!(f, "\n  by {} in process {}", printable(call), self.pid)
            }
            Origin::Device { demangled, offset, file, line, thread, block, .. } => {
                write!(f, "\n  by {} at {offset}", printable(demangled))?;
                let source = file.as_deref().zip(*line);
                source
                    .iter()
                    .try_for_each(|(file, line)| write!(f, " ({}:{line})", printable(file)))?;
                let [thread, block] = [thread, block].map(|[x, y, z]| format!("({x}, {y}, {z})"));
                write!(f, "\n  in thread {thread} of block {block}, in process {}", self.pid)
            }
        }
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
