//! Bits of a word that together make a number.

use std::{fmt, str::FromStr};

use smallvec::SmallVec;

use crate::Word;

/// Up to 64 bits of a word, least significant first. It reads as `16-23,34-81`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bits {
    runs: SmallVec<[Run; 4]>,
    width: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Run {
    first: u8,
    width: u8,
    /// Where the run starts in the number.
    place: u8,
}

impl Run {
    fn ones(self) -> u64 {
        u64::MAX >> (64 - self.width)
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
            match bits.runs.last_mut() {
                Some(run) if run.first + run.width == position => run.width += 1,
                _ => bits.runs.push(Run { first: position, width: 1, place: bits.width }),
            }
            bits.width += 1;
        }
        Some(bits)
    }

    /// The positions of the bits that are set in `mask`, lowest first.
    pub fn positions_in(mask: u128) -> impl Iterator<Item = u8> + Clone {
        (0..128).filter(move |position| mask >> position & 1 == 1)
    }

    /// The number of bits.
    pub fn width(&self) -> u32 {
        self.width.into()
    }

    /// The greatest number that the bits can hold.
    pub fn largest(&self) -> u64 {
        u64::MAX.unbounded_shr(64 - self.width())
    }

    /// A word with just these bits set.
    pub fn mask(&self) -> u128 {
        self.scatter(u64::MAX)
    }

    /// The number that `word` holds in these bits.
    #[inline]
    pub fn gather(&self, word: Word) -> u64 {
        let part = |run: &Run| ((word.0 >> (run.first & 127)) as u64 & run.ones()) << run.place;
        self.runs.iter().fold(0, |number, run| number | part(run))
    }

    /// A word that holds `number` in these bits, and nothing else.
    #[inline]
    pub fn scatter(&self, number: u64) -> u128 {
        let part = |run: &Run| u128::from(number >> run.place & run.ones()) << (run.first & 127);
        self.runs.iter().fold(0, |word, run| word | part(run))
    }

    /// `word` with `number` in these bits.
    pub fn set(&self, word: Word, number: u64) -> Word {
        Word(word.0 & !self.mask() | self.scatter(number))
    }
}

impl fmt::Display for Bits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.runs.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { "," } else { "" }, run.first)?;
            if run.width > 1 {
                write!(f, "-{}", run.first + run.width - 1)?;
            }
        }
        Ok(())
    }
}

impl FromStr for Bits {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Some(first.parse::<u8>().ok()?..=last.parse().ok()?).filter(|run| !run.is_empty())
        };
        let runs: Option<SmallVec<[_; 4]>> = text.split(',').map(run).collect();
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
