//! Bits of a word that together make a number.

use std::{fmt, str::FromStr};

use smallvec::SmallVec;

use crate::Word;

/// Up to 64 bits of a word, least significant first. It reads as `16-23,34-81`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bits {
    /// Most numbers are one run, which is then read with no loop.
    lowest: Run,
    higher: Vec<Run>,
    width: u8,
    largest: u64,
}

/// Neighbouring bits in one half of a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Run {
    /// Its bits in the number.
    mask: u64,
    is_in_upper_half: bool,
    /// How far its half turns right to bring it to those bits.
    turn: u8,
}

impl Run {
    #[inline]
    fn gather(self, word: Word) -> u64 {
        let half = if self.is_in_upper_half { (word.0 >> 64) as u64 } else { word.0 as u64 };
        half.rotate_right(self.turn.into()) & self.mask
    }

    #[inline]
    fn scatter(self, number: u64) -> u128 {
        let half = u128::from((number & self.mask).rotate_left(self.turn.into()));
        if self.is_in_upper_half { half << 64 } else { half }
    }
}

impl Bits {
    /// The bits at `positions`, unless one is repeated or outside a word, or there are over 64.
    pub fn new(positions: impl IntoIterator<Item = u8>) -> Option<Self> {
        let (mut bits, mut seen) = (Self::default(), 0u128);
        for position in positions {
            let bit = 1u128.checked_shl(position.into())?;
            if seen & bit != 0 || bits.width == 64 {
                return None;
            }
            seen |= bit;
            let turn = position.wrapping_sub(bits.width) % 64;
            let new = Run { mask: 1 << bits.width, is_in_upper_half: position >= 64, turn };
            match bits.higher.last_mut().unwrap_or(&mut bits.lowest) {
                last if last.mask == 0 => *last = new,
                last if Run { mask: new.mask, ..*last } == new => last.mask |= new.mask,
                _ => bits.higher.push(new),
            }
            (bits.width, bits.largest) = (bits.width + 1, bits.largest | new.mask);
        }
        Some(bits)
    }

    /// The positions of the bits that are set in `mask`, lowest first.
    pub fn positions_in(mask: u128) -> impl Iterator<Item = u8> + Clone {
        (0..128).filter(move |position| mask >> position & 1 == 1)
    }

    /// The number of bits.
    #[inline]
    pub fn width(&self) -> u32 {
        self.width.into()
    }

    /// The greatest number that the bits can hold.
    #[inline]
    pub fn largest(&self) -> u64 {
        self.largest
    }

    /// A word with just these bits set.
    #[inline]
    pub fn mask(&self) -> u128 {
        self.scatter(u64::MAX)
    }

    /// The number that `word` holds in these bits.
    #[inline]
    pub fn gather(&self, word: Word) -> u64 {
        self.higher.iter().fold(self.lowest.gather(word), |number, run| number | run.gather(word))
    }

    /// A word that holds `number` in these bits, and nothing else.
    #[inline]
    pub fn scatter(&self, number: u64) -> u128 {
        self.higher.iter().fold(self.lowest.scatter(number), |word, run| word | run.scatter(number))
    }

    /// `word` with `number` in these bits.
    pub fn set(&self, word: Word, number: u64) -> Word {
        Word(word.0 & !self.mask() | self.scatter(number))
    }
}

impl fmt::Display for Bits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position = |place: u8| self.scatter(1 << place).trailing_zeros();
        let positions: Vec<_> = (0..self.width).map(position).collect();
        for (index, run) in positions.chunk_by(|bit, next| bit + 1 == *next).enumerate() {
            write!(f, "{}{}", if index > 0 { "," } else { "" }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

impl FromStr for Bits {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let run = |run: &str| {
            let (first, last) = run.split_once(['-']).unwrap_or((run, run));
            Some(first.parse::<u8>().ok()?..=last.parse().ok()?).filter(|run| !run.is_empty())
        };
        let runs: Option<SmallVec<[_; 4]>> = text.split([',']).map(run).collect();
        runs.and_then(|runs| Self::new(runs.into_iter().flatten())).ok_or(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scattered_runs_make_one_number() {
        let bits: Bits = "16-23,34-81".parse().unwrap();
        assert_eq!(bits.to_string(), "16-23,34-81");
        assert_eq!(bits.scatter(0x3ff), 0xff << 16 | 3 << 34);
        assert_eq!(bits.gather(Word(u128::MAX)), (1 << 56) - 1);
    }

    #[test]
    fn impossible_sets_are_refused() {
        for text in ["", "5-3", "128", "0-64", "1,1"] {
            assert_eq!(text.parse::<Bits>(), Err(()), "{text}");
        }
    }
}
