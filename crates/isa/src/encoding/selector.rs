//! What picks one entry of a list.

use std::{fmt, str::FromStr};

use super::{Bits, parse_number};
use crate::Word;

/// Sorts the numbers in some bits into a few classes, for text that depends on a wide field: the
/// `.MOV` of an `IMAD` by `RZ`, or its `.SHL` by a power of two.
///
/// Class 0 is every number that no other class lists. `32-63=0/1/2,4,8` has four classes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Classifier {
    /// Where the number is.
    pub bits: Bits,
    /// The members of each class from 1 on.
    pub classes: Vec<Vec<u64>>,
}

impl Classifier {
    /// The class of the number in `word`.
    #[inline]
    pub fn class(&self, word: Word) -> usize {
        let number = self.bits.gather(word);
        self.classes.iter().position(|members| members.contains(&number)).map_or(0, |at| at + 1)
    }
}

/// Makes an index from a word: plain bits count fastest, then each classifier in turn.
///
/// It reads as `73-74&24-31=255`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    /// The bits that are taken as they are.
    pub bits: Bits,
    /// The fields of which only the class counts.
    pub classifiers: Vec<Classifier>,
}

impl Selector {
    /// How many indices there are, unless that overflows.
    pub fn choices(&self) -> Option<usize> {
        let plain = 1usize.checked_shl(self.bits.width())?;
        self.classifiers.iter().try_fold(plain, |count, it| count.checked_mul(it.classes.len() + 1))
    }

    /// The index that `word` selects.
    #[inline(always)]
    pub fn index(&self, word: Word) -> usize {
        let plain = self.bits.gather(word) as usize;
        if self.classifiers.is_empty() {
            plain
        } else {
            self.classes(word) << self.bits.width() | plain
        }
    }

    /// The part of the index that the classifiers give, before it is moved above the plain bits.
    #[inline]
    pub(crate) fn classes(&self, word: Word) -> usize {
        let classifiers = self.classifiers.iter().rev();
        classifiers.fold(0, |index, it| index * (it.classes.len() + 1) + it.class(word))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = Some(self.bits.to_string()).filter(|text| !text.is_empty());
        let classifiers = self.classifiers.iter().map(|Classifier { bits, classes }| {
            let class = |members: &Vec<u64>| {
                members.iter().map(u64::to_string).collect::<Vec<_>>().join(",")
            };
            format!("{bits}={}", classes.iter().map(class).collect::<Vec<_>>().join("/"))
        });
        f.write_str(&plain.into_iter().chain(classifiers).collect::<Vec<_>>().join("&"))
    }
}

impl FromStr for Selector {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut selector = Self::default();
        for (index, part) in text.split('&').enumerate() {
            match part.split_once('=') {
                None if index == 0 => selector.bits = part.parse()?,
                None => return Err(()),
                Some((bits, classes)) => {
                    let class = |members: &str| members.split(',').map(parse_number).collect();
                    let classes = classes.split('/').map(class).collect::<Option<_>>().ok_or(())?;
                    selector.classifiers.push(Classifier { bits: bits.parse()?, classes });
                }
            }
        }
        Ok(selector)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_bits_count_fastest() {
        let text = "0-1&8-15=255&16-23=0/2,4";
        let selector: Selector = text.parse().unwrap();
        assert_eq!(selector.to_string(), text);
        assert_eq!(selector.choices(), Some(4 * 2 * 3));
        assert_eq!(selector.index(Word(0x07_01_03)), 3);
        assert_eq!(selector.index(Word(0x04_ff_01)), 1 + 4 * (1 + 2 * 2));
    }
}
