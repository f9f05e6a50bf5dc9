//! The types of numbers, and the files that hold a buffer: raw bytes, or NumPy's `.npy`.

use std::{fs, path::Path, str::FromStr};

use npyz::{DType, Endianness, NpyHeader, TypeChar};
use sass_meaning::float::Format;

use super::Error;
use crate::Result;

/// The most that one buffer may have.
const LARGEST: u64 = 16 << 30;

/// The type of a scalar, or of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Signed(usize),
    Unsigned(usize),
    Float(Format),
}

const SCALARS: &[(&str, Scalar)] = &[
    ("bool", Scalar::Bool),
    ("i8", Scalar::Signed(1)),
    ("i16", Scalar::Signed(2)),
    ("i32", Scalar::Signed(4)),
    ("i64", Scalar::Signed(8)),
    ("u8", Scalar::Unsigned(1)),
    ("u16", Scalar::Unsigned(2)),
    ("u32", Scalar::Unsigned(4)),
    ("u64", Scalar::Unsigned(8)),
    ("f16", Scalar::Float(Format::F16)),
    ("bf16", Scalar::Float(Format::BF16)),
    ("f32", Scalar::Float(Format::F32)),
    ("f64", Scalar::Float(Format::F64)),
];

impl Scalar {
    pub fn named(name: &str) -> Option<Self> {
        SCALARS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|&(_, scalar)| scalar)
    }

    pub fn names_of_size(size: usize) -> impl Iterator<Item = &'static str> {
        SCALARS.iter().filter(move |(_, scalar)| scalar.size() == size).map(|&(name, _)| name)
    }

    fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Signed(size) | Self::Unsigned(size) => size,
            Self::Float(format) => (format.sign().ilog2() as usize + 1) / 8,
        }
    }

    /// The bytes of the number that `text` names. Hexadecimal digits give its bits, whatever the type.
    pub fn bytes(self, text: &str) -> Option<Vec<u8>> {
        let bits = 8 * self.size() as u32;
        let in_range = |number: i128, least: i128| {
            (least..least + (1 << bits)).contains(&number).then_some(number as u64)
        };
        let value = match (self, text.strip_prefix("0x")) {
            (_, Some(digits)) => in_range(u64::from_str_radix(digits, 16).ok()?.into(), 0)?,
            (Self::Bool, _) => {
                ["0", "1", "false", "true"].iter().position(|it| it.eq_ignore_ascii_case(text))?
                    as u64
                    % 2
            }
            (Self::Signed(_), _) => in_range(text.parse().ok()?, -(1 << (bits - 1)))?,
            (Self::Unsigned(_), _) => in_range(text.parse().ok()?, 0)?,
            (Self::Float(Format::F32), _) => text.parse::<f32>().ok()?.to_bits().into(),
            (Self::Float(format), _) => format.nearest(text.parse().ok()?),
        };
        Some(value.to_le_bytes()[..self.size()].into())
    }

    /// NumPy has no bfloat16, so those are saved as their bits.
    fn numpy_kind(self) -> char {
        match self {
            Self::Bool => 'b',
            Self::Signed(_) => 'i',
            Self::Unsigned(_) | Self::Float(Format::BF16) => 'u',
            Self::Float(_) => 'f',
        }
    }
}

/// The size of a new buffer: `2048` bytes, or elements as in `f32[512x512]`.
#[derive(Clone, Debug)]
pub struct Shape {
    element: Scalar,
    lengths: Vec<u64>,
    pub(super) bytes: u64,
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (element, lengths) =
            text.strip_suffix(']').and_then(|it| it.split_once('[')).unwrap_or(("u8", text));
        let lengths = lengths
            .split(['x', ','])
            .map(|it| it.trim().parse().ok())
            .collect::<Option<Vec<u64>>>();
        let (element, lengths) =
            Scalar::named(element).zip(lengths).ok_or("write a size as 2048 or f32[16x32]")?;
        let bytes = lengths
            .iter()
            .fold(element.size() as u64, |bytes, &length| bytes.saturating_mul(length));
        if bytes > LARGEST {
            return Err(too_large());
        }
        Ok(Self { element, lengths, bytes })
    }
}

impl Shape {
    /// What stands before the elements in a `.npy` file, padded as NumPy pads it.
    pub(super) fn npy_header(&self) -> Vec<u8> {
        let (kind, size) = (self.element.numpy_kind(), self.element.size());
        let lengths = String::from_iter(self.lengths.iter().map(|length| format!("{length},")));
        let text =
            format!("{{'descr': '<{kind}{size}', 'fortran_order': False, 'shape': ({lengths}), }}");
        let width = (text.len() + 11).next_multiple_of(64) - 11;
        let text = format!("{text:width$}\n");
        [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
    }
}

fn too_large() -> String {
    format!("a buffer may have at most {} GiB", LARGEST >> 30)
}

pub fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// The bytes of a buffer's file, and the `.npy` header that describes them.
pub fn read(path: &Path) -> Result<(Vec<u8>, Vec<u8>)> {
    let metadata = fs::metadata(path)?;
    let refuse = |why: String| Err(Error::Buffer(why).into());
    if metadata.len() > LARGEST {
        return refuse(too_large());
    }
    // A pipe or a device may never end, so it is read within the limit of other inputs.
    let mut bytes = if metadata.is_file() { fs::read(path)? } else { crate::read_file(path)? };
    if !is_npy(path) {
        let len = bytes.len() as u64;
        return Ok((
            bytes,
            Shape { element: Scalar::Unsigned(1), lengths: vec![len], bytes: len }.npy_header(),
        ));
    }
    let mut data = &bytes[..];
    let header = NpyHeader::from_reader(&mut data)
        .map_err(|error| Error::Buffer(format!("it is no .npy file: {error}")))?;
    if let DType::Plain(element) = header.dtype() {
        if element.endianness() == Endianness::Big {
            return refuse(
                "its numbers are big-endian; save it after `astype` to a native type".into(),
            );
        }
        if element.type_char() == TypeChar::Object {
            return refuse("it holds Python objects, and not numbers".into());
        }
    }
    let Some(element) = header.dtype().num_bytes().map(|size| size as u64) else {
        return refuse("its elements have no fixed size".into());
    };
    let expected =
        header.shape().iter().fold(element, |bytes, &length| bytes.saturating_mul(length));
    if data.len() as u64 != expected {
        return refuse(format!("its shape takes {expected} bytes, and it has {}", data.len()));
    }
    let header = bytes.drain(..bytes.len() - data.len()).collect();
    Ok((bytes, header))
}
