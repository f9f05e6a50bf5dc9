//! Sets of registers.

use std::{fmt, ops};

use sass_isa::{Register, RegisterFile};

pub(crate) const STACK_POINTER: Register = Register::new(RegisterFile::General, 1);

/// Where each file starts among the bits of a set, and where the last one ends.
const STARTS: [usize; 5] = [0, 255, 262, 517, 524];

/// The number of registers in all files together, constant ones aside.
pub(crate) const REGISTERS: usize = STARTS[4];

/// A number below [`REGISTERS`] for each register that can hold a value.
pub(crate) fn number(register: Register) -> Option<usize> {
    let file = register.file as usize;
    Some(STARTS[file] + usize::from(register.index)).filter(|&number| number < STARTS[file + 1])
}

pub(crate) fn register(number: usize) -> Register {
    let file = STARTS.partition_point(|&start| start <= number) - 1;
    Register::new(RegisterFile::ALL[file], (number - STARTS[file]) as u8)
}

/// A set of registers of any files. `RZ`, `PT` and their uniform twins are never members.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegisterSet([u64; REGISTERS.div_ceil(64)]);

impl RegisterSet {
    /// Every register that any architecture has.
    pub fn all() -> Self {
        let mut all = Self([u64::MAX; _]);
        all.0[REGISTERS / 64] = (1 << (REGISTERS % 64)) - 1;
        all
    }

    /// Adds `register`.
    pub fn insert(&mut self, register: Register) {
        if let Some(number) = number(register) {
            self.0[number / 64] |= 1 << (number % 64);
        }
    }

    /// Takes `register` out.
    pub fn remove(&mut self, register: Register) {
        if let Some(number) = number(register) {
            self.0[number / 64] &= !(1 << (number % 64));
        }
    }

    /// Whether `register` is a member.
    pub fn contains(&self, register: Register) -> bool {
        number(register).is_some_and(|number| self.0[number / 64] >> (number % 64) & 1 == 1)
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The number of members in `file`.
    pub fn count(&self, file: RegisterFile) -> usize {
        let below = |end: usize| {
            let whole: u32 = self.0[..end / 64].iter().map(|word| word.count_ones()).sum();
            (whole + (self.0[end / 64] & ((1 << (end % 64)) - 1)).count_ones()) as usize
        };
        below(STARTS[file as usize + 1]) - below(STARTS[file as usize])
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    /// The members, by file and then by number.
    pub fn iter(&self) -> impl Iterator<Item = Register> + use<> {
        self.0.into_iter().enumerate().flat_map(|(index, word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            let bits = rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros);
            bits.map(move |bit| register(64 * index + bit as usize))
        })
    }

    fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| combine(self.0[index], other.0[index])))
    }
}

impl ops::BitOr for RegisterSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }
}

impl ops::BitAnd for RegisterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }
}

impl ops::Sub for RegisterSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a & !b)
    }
}

impl Extend<Register> for RegisterSet {
    fn extend<I: IntoIterator<Item = Register>>(&mut self, registers: I) {
        registers.into_iter().for_each(|register| self.insert(register));
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        let mut set = Self::default();
        set.extend(registers);
        set
    }
}

impl fmt::Debug for RegisterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
