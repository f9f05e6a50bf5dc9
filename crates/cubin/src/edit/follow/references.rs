//! Symbols and relocations.

use object::pod;

use super::Moved;
use crate::{
    Relocation, Section, SectionIndex,
    bytes::{LE, number, put, records},
    edit::Contents,
    symbol::RawSymbol,
};

/// The symbol table, with each symbol over the same instructions as before.
pub(super) fn symbols(moved: &Moved, table: &Section) -> Vec<u8> {
    let mut entries = records::<RawSymbol>(table.data).to_vec();
    for (entry, symbol) in entries.iter_mut().zip(&moved.cubin.symbols) {
        let start = moved.address(symbol.section, symbol.value);
        let end = moved.address(symbol.section, symbol.value.wrapping_add(symbol.size));
        entry.st_value.set(LE, start);
        entry.st_size.set(LE, end.saturating_sub(start));
    }
    pod::bytes_of_slice(&entries).to_vec()
}

/// Rewrites `table`, and the addends that the section which it fills in holds itself.
pub(super) fn relocations(moved: &Moved, table: &Section, contents: &mut Contents) {
    let index = SectionIndex(table.info());
    // A slot that was replaced has lost its relocations already.
    let Some(filled) = moved.cubin.sections.get(index.get()) else { return };
    if contents.contains_key(&table.index) {
        return;
    }
    let mut data = Vec::with_capacity(table.data.len());
    for relocation in Relocation::all(table) {
        let Some(offset) = moved.field(index, relocation.offset) else { continue };
        let old = relocation.addend_in(filled.data);
        let new = addend(moved, &relocation, old);
        // Beside an explicit addend, the compiler mostly leaves a copy of it in place.
        if let Some(width) = relocation.kind.data_width().filter(|_| new != old)
            && number(filled.data, relocation.offset as usize, width) == Some(old as u64)
            && moved.cubin.function_in(index).is_none()
        {
            let filled = contents.entry(index).or_insert_with(|| filled.data.to_vec().into());
            put(filled.to_mut(), offset as usize, width, new as u64);
        }
        let info = u64::from(relocation.symbol.0) << 32 | u64::from(relocation.kind.0);
        let fields = [offset, info].into_iter().chain(relocation.addend.map(|_| new as u64));
        data.extend(fields.flat_map(u64::to_le_bytes));
    }
    contents.insert(table.index, data.into());
}

fn addend(moved: &Moved, relocation: &Relocation, old: i64) -> i64 {
    let Some(symbol) = moved.cubin.symbol(relocation.symbol) else { return old };
    let target = moved.address(symbol.section, symbol.value.wrapping_add_signed(old));
    target.wrapping_sub(moved.address(symbol.section, symbol.value)) as i64
}
