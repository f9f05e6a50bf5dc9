//! The registers of an op's results.

use sass_isa::{Register, RegisterFile};
use smallvec::SmallVec;

/// Consecutive registers that an op writes. It mirrors `sass::Run` in `dialect/Sass.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    pub file: RegisterFile,
    /// The lowest register's number, unless the lowering is to choose it.
    pub first: Option<u8>,
    /// The number of results, which is 0 for a constant register.
    pub count: u8,
    /// Whether it is something else than one of the instruction's first operands.
    pub is_implicit: bool,
}

pub type Runs = SmallVec<[Run; 4]>;

const UNASSIGNED: u8 = 1;
const IMPLICIT: u8 = 2;

impl Run {
    pub fn new(first: Register, count: u8, is_implicit: bool) -> Self {
        let count = if first.is_constant() { 0 } else { count };
        Self { file: first.file, first: Some(first.index), count, is_implicit }
    }

    /// Adds implicit runs for `registers`, as few as there can be.
    pub fn extend(runs: &mut Runs, registers: impl Iterator<Item = Register>) {
        for register in registers {
            match runs.last_mut() {
                Some(last) if last.is_implicit && last.is_followed_by(register) => last.count += 1,
                _ => runs.push(Self::new(register, 1, true)),
            }
        }
    }

    fn is_followed_by(self, next: Register) -> bool {
        self.file == next.file && self.first.map(|first| first + self.count) == Some(next.index)
    }

    /// The file of each result, and its number where that is chosen.
    pub fn slots(self) -> impl Iterator<Item = (RegisterFile, Option<u8>)> {
        (0..self.count).map(move |nth| (self.file, self.first.map(|first| first + nth)))
    }

    pub fn registers(self) -> impl Iterator<Item = Register> {
        self.slots().filter_map(|(file, index)| Some(Register::new(file, index?)))
    }

    pub fn pack(self) -> i32 {
        let flags =
            u8::from(self.first.is_none()) * UNASSIGNED + u8::from(self.is_implicit) * IMPLICIT;
        i32::from_le_bytes([self.first.unwrap_or(0), self.count, self.file as u8, flags])
    }

    /// The dialect's verifier has checked the file and the range.
    pub fn unpack(bits: i32) -> Self {
        let [first, count, file, flags] = bits.to_le_bytes();
        Self {
            file: RegisterFile::ALL[usize::from(file) % RegisterFile::ALL.len()],
            first: (flags & UNASSIGNED == 0).then_some(first),
            count,
            is_implicit: flags & IMPLICIT != 0,
        }
    }
}
