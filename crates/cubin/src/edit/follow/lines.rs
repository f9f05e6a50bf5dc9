//! The line programs in `.debug_line` and `.nv_debug_line_sass`.
//!
//! Only the steps through the code are encoded anew. All else is copied, so that NVIDIA's own
//! operations for inlined code, which count rows, stay right.

use gimli::{DwLne, DwLns, LineProgramHeader, Reader as _, constants::*};

use super::{Addresses, Moved, Reader, Unreadable, reader};
use crate::{Section, bytes::put, edit::moves::Cursor, lines::program_at};

/// Where the bytes of a rewritten section went: from each old position on, they are at a new one.
#[derive(Debug, Default)]
pub(super) struct Shifts(Vec<(u64, u64)>);

impl Shifts {
    pub fn position(&self, old: u64) -> u64 {
        let before = &self.0[..self.0.partition_point(|&(from, _)| from <= old)];
        before.last().map_or(old, |&(from, to)| to.wrapping_add(old - from))
    }
}

/// The section with the rows of moved functions at their new offsets.
pub(super) fn follow(moved: &Moved, section: &Section) -> Result<(Vec<u8>, Shifts), Unreadable> {
    let whole = reader(section);
    let addresses = moved.addresses_in(section);
    let mut lines = Lines { whole, addresses, data: Vec::new(), shifts: Shifts::default() };
    let mut start = 0;
    while start < whole.len() {
        start = lines.program(program_at(section.data, start)?.header())?;
    }
    Ok((lines.data, lines.shifts))
}

struct Lines<'a> {
    whole: Reader<'a>,
    addresses: Addresses<'a>,
    data: Vec<u8>,
    shifts: Shifts,
}

/// What one operation does to the address.
enum Operation {
    Keeps,
    /// It sets the address from the field at this position.
    Sets(usize),
    EndsSequence,
    /// It steps by this much. `rest` is an operation that does all else that it did.
    Steps {
        by: u64,
        rest: Option<u8>,
    },
}

impl Lines<'_> {
    /// Rewrites one program, and returns where it ended.
    fn program(&mut self, header: &LineProgramHeader<Reader>) -> Result<usize, Unreadable> {
        if header.minimum_instruction_length() != 1 {
            let unit = header.minimum_instruction_length();
            return Err(Unreadable::Unknown("unit of steps", unit.into()));
        }
        let mut rest = header.raw_program_buf();
        let new_start = self.data.len();
        self.data.extend(&self.whole.slice()[header.offset().0..rest.offset_from(self.whole)]);
        let mut cursor: Option<Cursor> = None;
        while !rest.is_empty() {
            let start = rest.offset_from(self.whole);
            let operation = self.read_operation(header, &mut rest)?;
            let end = rest.offset_from(self.whole);
            match (operation, &mut cursor) {
                (Operation::Steps { by, rest }, Some(cursor)) if by != 0 => {
                    self.data.push(DW_LNS_advance_pc.0);
                    push_leb128(&mut self.data, i64::from(cursor.advance(by as i32)) as u64);
                    self.data.extend(rest);
                    self.shifts.0.push((end as u64, self.data.len() as u64));
                    continue;
                }
                (Operation::Sets(field), _) => cursor = self.addresses.cursor(field),
                (Operation::EndsSequence, _) => cursor = None,
                _ => {}
            }
            self.data.extend(&self.whole.slice()[start..end]);
        }
        let body = new_start + usize::from(header.format().initial_length_size());
        let (width, length) = (usize::from(header.format().word_size()), self.data.len() - body);
        put(&mut self.data, body - width, width, length as u64);
        Ok(rest.offset_from(self.whole))
    }

    #[expect(non_upper_case_globals, reason = "DWARF's own names")]
    fn read_operation(
        &self,
        header: &LineProgramHeader<Reader>,
        rest: &mut Reader,
    ) -> gimli::Result<Operation> {
        let (base, range) = (header.opcode_base(), header.line_range());
        Ok(match DwLns(rest.read_u8()?) {
            DwLns(0) => {
                let length = rest.read_uleb128()?;
                let mut extended = rest.split(length as usize)?;
                match DwLne(extended.read_u8()?) {
                    DW_LNE_set_address => Operation::Sets(extended.offset_from(self.whole)),
                    DW_LNE_end_sequence => Operation::EndsSequence,
                    _ => Operation::Keeps,
                }
            }
            DwLns(special) if special >= base => Operation::Steps {
                by: ((special - base) / range).into(),
                rest: Some(base + (special - base) % range),
            },
            DW_LNS_advance_pc => Operation::Steps { by: rest.read_uleb128()?, rest: None },
            DW_LNS_fixed_advance_pc => Operation::Steps { by: rest.read_u16()?.into(), rest: None },
            DW_LNS_const_add_pc => {
                Operation::Steps { by: ((u8::MAX - base) / range).into(), rest: None }
            }
            DwLns(standard) => {
                let operands = header.standard_opcode_lengths()[usize::from(standard) - 1];
                (0..operands).try_for_each(|_| rest.skip_leb128())?;
                Operation::Keeps
            }
        })
    }
}

fn push_leb128(data: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        data.push(value as u8 | 0x80);
        value >>= 7;
    }
    data.push(value as u8);
}
