//! The records of `.nv.info` sections, which tell the driver about each function.

mod known;

use std::fmt;

pub(crate) use self::known::Layout;
use crate::bytes::words;

const FORMAT_NONE: u8 = 1;
const FORMAT_BYTE: u8 = 2;
const FORMAT_HALF: u8 = 3;
const FORMAT_SIZED: u8 = 4;

/// The kind of annotation that marks a spill or a refill.
pub(crate) const SPILL: u32 = 1;

/// What an [`Attribute`] is about: an `EIATTR_*` number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttributeKind(pub u8);

impl AttributeKind {
    pub(crate) const MAX_THREADS: Self = Self(0x05);
    pub(crate) const PARAM_CBANK: Self = Self(0x0a);
    pub(crate) const REQNTID: Self = Self(0x10);
    pub(crate) const FRAME_SIZE: Self = Self(0x11);
    pub(crate) const MIN_STACK_SIZE: Self = Self(0x12);
    pub(crate) const KPARAM_INFO: Self = Self(0x17);
    pub(crate) const MAXREG_COUNT: Self = Self(0x1b);
    pub(crate) const EXIT_INSTR_OFFSETS: Self = Self(0x1c);
    pub(crate) const COOP_GROUP_INSTR_OFFSETS: Self = Self(0x28);
    pub(crate) const COOP_GROUP_MASK_REGIDS: Self = Self(0x29);
    pub(crate) const REGCOUNT: Self = Self(0x2f);
    pub(crate) const INDIRECT_BRANCH_TARGETS: Self = Self(0x34);
    pub(crate) const CTA_PER_CLUSTER: Self = Self(0x3d);
    pub(crate) const MAX_CLUSTER_RANK: Self = Self(0x3f);
    pub(crate) const NUM_BARRIERS: Self = Self(0x4c);
    pub(crate) const ANNOTATIONS: Self = Self(0x55);
    pub(crate) const KPARAM_INFO_V2: Self = Self(0x45);
    pub(crate) const REG_RECONFIG: Self = Self(0x54);
    pub(crate) const RESERVED_SMEM_USED: Self = Self(0x41);

    /// A record of this kind that holds `words`, unless they are too many.
    pub(crate) fn record(self, words: &[u32]) -> Option<Vec<u8>> {
        let [low, high] = u16::try_from(size_of_val(words)).ok()?.to_le_bytes();
        let value = words.iter().flat_map(|word| word.to_le_bytes());
        Some([FORMAT_SIZED, self.0, low, high].into_iter().chain(value).collect())
    }
}

impl fmt::Debug for AttributeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attribute {:#04x}", self.0)?;
        self.name().map_or(Ok(()), |name| write!(f, " (EIATTR_{name})"))
    }
}

/// One record of a `.nv.info` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribute<'data> {
    /// What it is about.
    pub kind: AttributeKind,
    /// Its value: nothing, one byte, two bytes or any number of them.
    pub value: &'data [u8],
    /// The whole record.
    pub(crate) record: &'data [u8],
}

impl<'data> Attribute<'data> {
    /// The value as 32-bit words.
    pub fn words(&self) -> impl ExactSizeIterator<Item = u32> + Clone + use<'data> {
        words(self.value)
    }
}

/// The records of a section, up to the first one that is damaged.
#[derive(Clone, Debug)]
pub(crate) struct Attributes<'data> {
    /// What has not been read.
    pub rest: &'data [u8],
}

impl<'data> Iterator for Attributes<'data> {
    type Item = Attribute<'data>;

    fn next(&mut self) -> Option<Self::Item> {
        let &[format, kind, low, high] = self.rest.first_chunk()?;
        let value = match format {
            FORMAT_NONE => 2..2,
            FORMAT_BYTE => 2..3,
            FORMAT_HALF => 2..4,
            FORMAT_SIZED => 4..4 + usize::from(u16::from_le_bytes([low, high])),
            _ => return None,
        };
        let len = value.end.next_multiple_of(4).min(self.rest.len());
        let (record, rest) = self.rest.split_at(len);
        let value = record.get(value)?;
        self.rest = rest;
        Some(Attribute { kind: AttributeKind(kind), value, record })
    }
}
