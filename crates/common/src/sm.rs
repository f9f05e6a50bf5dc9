//! GPU architectures, as NVIDIA's compiler names them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const KNOWN: &[u16] = &[
    10, 11, 12, 13, 20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89,
    90, 100, 101, 103, 107, 110, 120, 121,
];
const TEGRA: &[u16] = &[32, 53, 62, 72, 87, 101, 110];
/// The former and the present number of one GPU.
const THOR: [u16; 2] = [101, 110];

/// A compilation target such as `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sm {
    /// Ten times the major version plus the minor one.
    pub number: u16,
    /// The letter after the number.
    pub variant: Variant,
}

/// Which GPUs may run code built for an [`Sm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    /// No letter: this GPU, and later ones of its major version.
    Base,
    /// `f`: this GPU, and later ones of its family.
    Family,
    /// `a`: this GPU alone.
    Specific,
}

impl Sm {
    /// The target with no letter.
    pub const fn new(number: u16) -> Self {
        Self { number, variant: Variant::Base }
    }

    /// The same number with another letter.
    pub const fn with(self, variant: Variant) -> Self {
        Self { variant, ..self }
    }

    /// The same number with no letter, and with each letter.
    pub fn variants(self) -> impl Iterator<Item = Self> {
        [Variant::Base, Variant::Family, Variant::Specific].into_iter().map(move |it| self.with(it))
    }

    /// The targets with no letter that NVIDIA's compilers have had, as far as we know.
    pub fn known() -> impl Iterator<Item = Self> {
        KNOWN.iter().copied().map(Self::new)
    }

    /// Whether its number is among the [`known`](Self::known) ones.
    pub fn is_known(self) -> bool {
        KNOWN.contains(&self.number)
    }

    /// Whether it is older than sm_75, the oldest that CUDA 13 compiles for. We have measured nothing
    /// of such a target's timing or arithmetic, so its code is at most read and scanned.
    pub const fn is_before_turing(self) -> bool {
        self.number < 75
    }

    /// Whether it is the GPU of a Tegra chip, whose cubins run on no other.
    pub fn is_tegra(self) -> bool {
        TEGRA.contains(&self.number)
    }

    /// The target under its present name. CUDA 13 renamed sm_101 to sm_110.
    pub fn renamed(self) -> Self {
        Self { number: if self.number == THOR[0] { THOR[1] } else { self.number }, ..self }
    }

    /// Each name that the target has had.
    pub(crate) fn names(self) -> impl Iterator<Item = Self> {
        let numbers = if THOR.contains(&self.number) { THOR } else { [self.number; 2] };
        numbers.into_iter().map(move |number| Self { number, ..self })
    }
}

impl fmt::Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self.variant {
            Variant::Base => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        };
        f.pad(&format!("sm_{}{letter}", self.number))
    }
}

/// The text does not name an architecture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an architecture; write one as sm_90 or sm_90a")]
pub struct ParseSmError(String);

/// `text` in lower case, without the prefix or the point of a compute capability that people may
/// or may not write.
pub(crate) fn bare_name(text: &str) -> String {
    let lower = text.trim().to_ascii_lowercase();
    let rest = ["sm_", "sm", "compute_"].iter().find_map(|prefix| lower.strip_prefix(prefix));
    rest.unwrap_or(&lower).replacen('.', "", 1)
}

impl FromStr for Sm {
    type Err = ParseSmError;

    /// Accepts `sm_90a`, `SM_90A`, `sm90a`, `compute_90a`, `9.0a` and `90a`.
    fn from_str(text: &str) -> Result<Self, ParseSmError> {
        let bare = bare_name(text);
        let (digits, variant) = match bare.as_bytes().last() {
            Some(b'a') => (&bare[..bare.len() - 1], Variant::Specific),
            Some(b'f') => (&bare[..bare.len() - 1], Variant::Family),
            _ => (&bare[..], Variant::Base),
        };
        let number = digits.parse().map_err(|_| ParseSmError(text.to_owned()))?;
        Ok(Self { number, variant })
    }
}

impl Serialize for Sm {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Sm {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_usual_spelling() {
        for text in ["sm_90a", "SM_90A", "sm90a", "90a", " sm_90a ", "compute_90a", "9.0a"] {
            assert_eq!(text.parse(), Ok(Sm::new(90).with(Variant::Specific)), "{text}");
        }
        assert_eq!("100f".parse::<Sm>().unwrap().to_string(), "sm_100f");
    }

    #[test]
    fn refuses_other_text() {
        for text in ["", "sm_", "hopper", "sm_90b", "sm_9000000"] {
            assert!(text.parse::<Sm>().is_err(), "{text}");
        }
    }
}
