//! What compilers leave in the bits that print nothing.
//!
//! Probing cannot tell that an unused carry is `!PT` and not `P0`, and the hardware may care. So
//! the defaults of spare fields come from real code: `opcode-tables/usual-bits.txt`, which all
//! architectures share.

use rustc_hash::FxHashMap;
use sass_isa::{RowId, Word};

pub(crate) struct UsualBits(FxHashMap<RowId, Word>);

impl UsualBits {
    pub fn builtin() -> Self {
        let entry = |line: &str| {
            let (row, word) = line.split_once(" 0x")?;
            Some((row.parse().ok()?, Word(u128::from_str_radix(word, 16).ok()?)))
        };
        Self(
            include_str!("../../../opcode-tables/usual-bits.txt")
                .lines()
                .filter_map(entry)
                .collect(),
        )
    }

    /// A word with the spare bits that are mostly set in the row. Rows never seen have none.
    pub fn of(&self, row: RowId) -> Word {
        self.0.get(&row).copied().unwrap_or_default()
    }
}
