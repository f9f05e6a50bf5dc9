//! Bits of a word that together make a number.

use std::{fmt, str::FromStr};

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
pub(crate) struct Run {
    /// Its bits in the number.
    mask: u64,
    is_in_upper_half: bool,
    /// How far its half of the word is rotated right to bring the run to `mask`.
    turn: u8,
}

impl Run {
    #[inline]
    pub fn gather(self, word: Word) -> u64 {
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
        Self::of_ranges(positions.into_iter().map(|position| Some((position, position))))
    }

    /// The bits from each first position to its last.
    fn of_ranges(ranges: impl Iterator<Item = Option<(u8, u8)>>) -> Option<Self> {
        let (mut bits, mut seen) = (Self::default(), 0u128);
        for range in ranges {
            let (first, last) = range.filter(|&(first, last)| first <= last && last < 128)?;
            let mask = u128::MAX >> (127 - (last - first)) << first;
            if seen & mask != 0 || bits.width + (last - first) >= 64 {
                return None;
            }
            seen |= mask;
            bits.push(mask as u64, false);
            bits.push((mask >> 64) as u64, true);
        }
        Some(bits)
    }

    /// Adds the neighbouring bits in `half`, if it has any.
    fn push(&mut self, half: u64, is_in_upper_half: bool) {
        if half == 0 {
            return;
        }
        let turn = (half.trailing_zeros() as u8).wrapping_sub(self.width) % 64;
        let new = Run { mask: half.rotate_right(turn.into()), is_in_upper_half, turn };
        match self.higher.last_mut().unwrap_or(&mut self.lowest) {
            last if last.mask == 0 => *last = new,
            last if Run { mask: new.mask, ..*last } == new => last.mask |= new.mask,
            _ => self.higher.push(new),
        }
        self.largest |= new.mask;
        self.width = self.largest.trailing_ones() as u8;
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

    /// The lowest position, where the others follow it in order.
    pub(crate) fn start_of_only_run(&self) -> Option<u8> {
        let start = self.scatter(1).checked_ilog2()?;
        let is_whole = self.mask() == u128::from(self.largest) << start;
        (is_whole && self.higher.is_empty()).then_some(start as u8)
    }

    /// Its runs and then empty ones, unless it has more than `N`.
    pub(crate) fn runs<const N: usize>(&self) -> Option<[Run; N]> {
        let mut runs = [self.lowest].into_iter().chain(self.higher.iter().copied());
        Some(std::array::from_fn(|_| runs.next().unwrap_or_default()))
            .filter(|_| runs.next().is_none())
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
        let range = |range: &str| {
            let (first, last) = range.split_once(['-']).unwrap_or((range, range));
            first.parse().ok().zip(last.parse().ok())
        };
        Self::of_ranges(text.split([',']).map(range)).ok_or(())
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
    fn only_bits_in_order_are_one_run() {
        let start = |text: &str| text.parse::<Bits>().unwrap().start_of_only_run();
        assert_eq!(["16-23", "0", "81,82-83"].map(start), [Some(16), Some(0), Some(81)]);
        assert_eq!(["16,18", "16,18,17", "62-63,0-1"].map(start), [None; 3]);
    }

    #[test]
    fn impossible_sets_are_refused() {
        for text in ["", "5-3", "128", "0-64", "1,1"] {
            assert_eq!(text.parse::<Bits>(), Err(()), "{text}");
        }
    }
}
