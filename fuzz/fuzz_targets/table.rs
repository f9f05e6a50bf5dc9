//! A table that parses can decode, print, encode and assemble without a fault.
#![no_main]

use std::hint::black_box;

use sass_isa::{Table, Vector, Word};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(table) = Table::parse("table", text.into()) else { return };
    for vector in table.rows().iter().flat_map(|row| table.vectors(row)).take(16) {
        black_box(table.assemble(vector.text, Default::default(), Vector::OFFSET).is_ok());
        for change in [0, 0xff << 16, 0xff << 24, 0xffff_ffff << 32, 0xff << 64, 0x1ff << 72] {
            if let Some(instruction) = table.decode(Word(vector.word.0 ^ change), Vector::OFFSET) {
                black_box((instruction.to_string(), instruction.defs().count()));
                black_box(table.encode(&instruction, Vector::OFFSET).is_ok());
            }
        }
    }
});
