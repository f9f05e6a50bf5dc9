//! The call frame information in `.debug_frame`.
//!
//! `gimli` cannot read NVIDIA's: its register numbers pass 16 bits, and its pointers to common
//! entries (CIEs) are wrong. Each frame description (FDE) is taken to belong to the CIE before it.

use gimli::{DwCfa, Reader as _, constants::*};

use super::{Addresses, Moved, Reader, Unreadable, reader};
use crate::{Section, bytes::put};

/// The section with each moved function's range and steps changed. Its length stays the same.
pub(super) fn follow(moved: &Moved, section: &Section) -> Result<Vec<u8>, Unreadable> {
    let whole = reader(section);
    let addresses = moved.addresses_in(section);
    let mut frames = Frames { whole, addresses, data: section.data.to_vec(), step_unit: 1 };
    let mut rest = whole;
    while !rest.is_empty() {
        let (length, format) = rest.read_initial_length()?;
        let mut entry = rest.split(length)?;
        if entry.is_empty() {
            continue;
        }
        let id = gimli::Reader::split(&mut entry, format.word_size().into())?;
        if id.iter().all(|&byte| byte == u8::MAX) {
            frames.common_entry(entry)?;
        } else {
            frames.description(entry)?;
        }
    }
    Ok(frames.data)
}

struct Frames<'a> {
    whole: Reader<'a>,
    addresses: Addresses<'a>,
    data: Vec<u8>,
    /// The bytes of code that a step of one stands for.
    step_unit: i32,
}

impl Frames<'_> {
    fn common_entry(&mut self, mut entry: Reader) -> Result<(), Unreadable> {
        let version = entry.read_u8()?;
        if version > 3 || !entry.read_null_terminated_slice()?.is_empty() {
            return Err(Unreadable::Unknown("form of version", version.into()));
        }
        self.step_unit = match entry.read_uleb128()? {
            unit @ (1 | 2 | 4 | 8 | 16) => unit as i32,
            unit => return Err(Unreadable::Unknown("unit of steps", unit)),
        };
        Ok(())
    }

    fn description(&mut self, mut entry: Reader) -> Result<(), Unreadable> {
        let start = entry.offset_from(self.whole);
        entry.skip(8)?;
        let range = entry.read_u64()?;
        if let Some(mut cursor) = self.addresses.cursor(start) {
            put(&mut self.data, start + 8, 8, u64::from(cursor.advance(range as i32) as u32));
        }
        let mut cursor = self.addresses.cursor(start);
        while !entry.is_empty() {
            let operation = DwCfa(entry.read_u8()?);
            if operation != DW_CFA_advance_loc4 {
                skip_operands(operation, &mut entry)?;
                continue;
            }
            let position = entry.offset_from(self.whole);
            let step = entry.read_i32()?.wrapping_mul(self.step_unit);
            if let Some(cursor) = &mut cursor {
                let step = cursor.advance(step) as u32 / self.step_unit as u32;
                put(&mut self.data, position, 4, step.into());
            }
        }
        Ok(())
    }
}

/// Skips the operands of an operation that does not advance. The compiler advances only with
/// `DW_CFA_advance_loc4`. The shorter forms are refused, since a longer step might not fit in them.
#[expect(non_upper_case_globals, reason = "DWARF's own names")]
fn skip_operands(operation: DwCfa, entry: &mut Reader) -> Result<(), Unreadable> {
    let with_register = DwCfa(operation.0 & 0xc0);
    let (numbers, has_block) = match operation {
        _ if with_register == DW_CFA_restore => (0, false),
        _ if with_register == DW_CFA_offset => (1, false),
        DW_CFA_nop | DW_CFA_remember_state | DW_CFA_restore_state => (0, false),
        DW_CFA_restore_extended
        | DW_CFA_undefined
        | DW_CFA_same_value
        | DW_CFA_def_cfa_register
        | DW_CFA_def_cfa_offset
        | DW_CFA_def_cfa_offset_sf => (1, false),
        DW_CFA_offset_extended
        | DW_CFA_offset_extended_sf
        | DW_CFA_register
        | DW_CFA_def_cfa
        | DW_CFA_def_cfa_sf
        | DW_CFA_val_offset
        | DW_CFA_val_offset_sf => (2, false),
        DW_CFA_def_cfa_expression => (0, true),
        DW_CFA_expression | DW_CFA_val_expression => (1, true),
        _ => return Err(Unreadable::Unknown("operation", operation.0.into())),
    };
    (0..numbers).try_for_each(|_| entry.skip_leb128())?;
    if has_block {
        let length = entry.read_uleb128()?;
        entry.skip(length as usize)?;
    }
    Ok(())
}
