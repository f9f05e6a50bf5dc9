//! The units of `.debug_info`. Relocations hold their code offsets, but after linking none holds
//! the offset of a unit's line program.

use std::collections::BTreeMap;

use gimli::{
    Abbreviations, DW_AT_stmt_list, DebugAbbrev, DebugAbbrevOffset, DebugInfo, UnitHeader,
};

use super::{Moved, Reader, Unreadable, reader};
use crate::{
    Section,
    bytes::{number, put},
};

/// The entry at the root of a unit has about ten.
const MOST_ATTRIBUTES: usize = 64;

/// The section with each unit pointing at its line program still.
pub(super) fn follow(moved: &Moved, section: &Section) -> Result<Vec<u8>, Unreadable> {
    let mut by_abbreviations = BTreeMap::<usize, Vec<_>>::new();
    let mut units = DebugInfo::from(reader(section)).units();
    while let Some(unit) = units.next()? {
        // From version 4 on, code is also described by its length, which has no relocation.
        if unit.version() > 3 {
            return Err(Unreadable::Unknown("version", unit.version().into()));
        }
        by_abbreviations.entry(unit.debug_abbrev_offset().0).or_default().push(unit);
    }
    let programs = moved.cubin.section_named(".debug_line").map(|section| section.index);
    let mut unread = moved.cubin.section_named(".debug_abbrev").map_or(&[][..], |it| it.data);
    let mut data = section.data.to_vec();
    // Each table ends where the next starts, so that no byte is parsed twice.
    for (start, units) in by_abbreviations.into_iter().rev() {
        let table;
        (unread, table) = unread.split_at(start.min(unread.len()));
        let table =
            DebugAbbrev::new(table, gimli::LittleEndian).abbreviations(DebugAbbrevOffset(0))?;
        for unit in units {
            if let Some((field, width)) = program_field(&unit, &table)?
                && let Some(program) = number(section.data, field, width)
            {
                put(&mut data, field, width, moved.address(programs, program));
            }
        }
    }
    Ok(data)
}

/// The position and width of the offset of the unit's line program.
fn program_field(
    unit: &UnitHeader<Reader>,
    abbreviations: &Abbreviations,
) -> gimli::Result<Option<(usize, usize)>> {
    let mut entries = unit.entries_raw(abbreviations, None)?;
    let Some(root) = entries.read_abbreviation()? else { return Ok(None) };
    for &attribute in root.attributes().iter().take(MOST_ATTRIBUTES) {
        if attribute.name() == DW_AT_stmt_list {
            let position = entries.next_offset().to_debug_info_offset(unit);
            return Ok(position.map(|position| position.0).zip(attribute.size(unit)));
        }
        entries.read_attribute(attribute)?;
    }
    Ok(None)
}
