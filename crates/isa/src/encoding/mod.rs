//! The parts that a table is made of, for programs that write tables.
//!
//! Each displays as a table spells it, and parses back. docs/tables.md describes the format.

mod bits;
mod field;
mod selector;

pub use bits::Bits;
pub(crate) use bits::Run;
pub use field::{Field, FieldKind};
pub use selector::{Classifier, Selector};

/// The version of the table format that this release reads and writes.
pub const FORMAT_VERSION: u32 = 1;

/// Parses a decimal or hexadecimal number.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}
