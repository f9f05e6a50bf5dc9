//! A tool's `__device__` variables.

use std::{collections::BTreeMap, str::FromStr};

use sass_common::demangle;
use sass_cubin::{Cubin, Section, Symbol};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result};

/// The most that the variables of one process take together.
pub const MOST_BYTES: u64 = 64 << 20;

/// A variable, as a process is to have it at first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    /// Its name in the source.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// What it starts with. The rest is zero.
    pub initial: Vec<u8>,
    /// How it is shown.
    #[serde(rename = "type")]
    pub kind: Type,
}

/// The type of a variable's numbers, which a cubin does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "they are named as in Rust")]
pub enum Type {
    U8,
    U16,
    U32,
    U64,
    I32,
    I64,
    F32,
    F64,
}

impl FromStr for Type {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
        serde_json::from_value(name.into())
    }
}

impl Type {
    fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// The number with these `bits`. JSON has no numbers that are not finite, so those are strings.
    pub(crate) fn value(self, bits: u64) -> Value {
        let real = |it: f64| if it.is_finite() { it.into() } else { it.to_string().into() };
        match self {
            Self::I32 => (bits as i32).into(),
            Self::I64 => bits.cast_signed().into(),
            Self::F32 => real(f32::from_bits(bits as u32).into()),
            Self::F64 => real(f64::from_bits(bits)),
            _ => bits.into(),
        }
    }
}

impl Variable {
    /// Without a type in `types`, one that fits a register is unsigned, and any other is bytes.
    pub(crate) fn new(
        symbol: &Symbol,
        section: &Section,
        types: &BTreeMap<String, Type>,
    ) -> Result<Self> {
        let (name, size) = (demangle(symbol.name).to_string(), symbol.size);
        if size > MOST_BYTES {
            return Err(Error::TooLarge);
        }
        let stored = section.data.get(symbol.value as usize..).unwrap_or_default();
        let stored = &stored[..stored.len().min(size as usize)];
        let initial =
            stored[..stored.iter().rposition(|&it| it != 0).map_or(0, |it| it + 1)].into();
        let whole =
            [Type::U16, Type::U32, Type::U64].into_iter().find(|it| it.bytes() as u64 == size);
        let kind = types.get(&name).copied().or(whole).unwrap_or(Type::U8);
        Ok(Self { name, size, initial, kind })
    }

    /// The index of this variable among `known`, or None if it is new. It fails if one of them has
    /// the same name and another size, or if there is no room for a new one.
    pub fn find<'a>(&self, known: impl Iterator<Item = &'a Self> + Clone) -> Result<Option<usize>> {
        match known.clone().enumerate().find(|(_, it)| it.name == self.name) {
            Some((index, it)) if it.size == self.size => Ok(Some(index)),
            Some(_) => Err(Error::Namesakes(self.name.clone())),
            None if known.map(|it| it.size).fold(self.size, u64::saturating_add) > MOST_BYTES => {
                Err(Error::TooLarge)
            }
            None => Ok(None),
        }
    }

    /// The numbers in `bytes`.
    pub(crate) fn values(&self, bytes: &[u8]) -> Vec<Value> {
        let bits =
            |bytes: &[u8]| bytes.iter().rfold(0, |bits, &it| bits << u8::BITS | u64::from(it));
        bytes.chunks(self.kind.bytes()).map(|it| self.kind.value(bits(it))).collect()
    }
}

/// The symbols of the `__device__` variables in `cubin`, each with its section.
pub fn symbols<'a>(cubin: &'a Cubin) -> impl Iterator<Item = (&'a Symbol<'a>, &'a Section<'a>)> {
    cubin.symbols().iter().filter(|it| it.size > 0).filter_map(|symbol| {
        let section = cubin.sections().get(symbol.section?.0 as usize)?;
        section.is_global_memory().then_some((symbol, section))
    })
}
