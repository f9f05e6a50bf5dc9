//! The registers that an instruction reads and writes.

use crate::{Instruction, Register, Value};

/// How many registers, from the one that a term names upwards, are read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access {
    /// The number of registers read.
    pub reads: u8,
    /// The number of registers written.
    pub writes: u8,
}

/// What names the registers of an [`Effect`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The guard.
    Guard,
    /// The term with this index.
    Term(u8),
    /// An unprinted field, such as the descriptor of a global load before sm_90.
    Unprinted,
    /// `PR` or `UPR`, which stand for several predicates. NVIDIA's life ranges leave these out.
    Implicit,
}

/// A use of consecutive registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Effect {
    /// The lowest register. It is never a constant one.
    pub first: Register,
    /// How many are read and written.
    pub access: Access,
    /// What names them.
    pub origin: Origin,
}

impl Effect {
    /// The registers read.
    pub fn reads(self) -> impl Iterator<Item = Register> {
        self.run(self.access.reads)
    }

    /// The registers written.
    pub fn writes(self) -> impl Iterator<Item = Register> {
        self.run(self.access.writes)
    }

    fn run(self, count: u8) -> impl Iterator<Item = Register> {
        let Register { file, index } = self.first;
        (index..index.saturating_add(count)).map(move |index| Register { file, index })
    }
}

impl Instruction {
    /// Every use of a register that is not constant: the guard, the terms, then the implicit ones.
    ///
    /// A guarded write is listed as a write alone, though it may leave the old value in place.
    /// What a call's callee reads and writes is not listed.
    pub fn effects(&self) -> impl Iterator<Item = Effect> + '_ {
        let access = Access { reads: 1, writes: 0 };
        let guard = Effect { first: self.guard.predicate, access, origin: Origin::Guard };
        let terms = self.terms.iter().zip(0..).filter_map(|(term, index)| match term.value {
            Value::Register(first) => {
                Some(Effect { first, access: term.access, origin: Origin::Term(index) })
            }
            _ => None,
        });
        std::iter::once(guard)
            .chain(terms)
            .chain(self.implicit.iter().copied())
            .filter(|effect| !effect.first.is_constant())
    }

    /// The registers read, singly. One that several operands name is repeated.
    pub fn uses(&self) -> impl Iterator<Item = Register> + '_ {
        self.effects().flat_map(Effect::reads)
    }

    /// The registers written, singly.
    pub fn defs(&self) -> impl Iterator<Item = Register> + '_ {
        self.effects().flat_map(Effect::writes)
    }
}
