//! Keeps stored IR readable when a table is probed again.
//!
//! An op in a `.mlir` file holds the text of its word, its registers, and the bits that differ from
//! their defaults. Rows that print the same may still split the unprinted bits otherwise, or prefer
//! another of two words that print alike. Such new rows would turn stored ops into other words.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rayon::prelude::*;
use sass_common::ByteOffset;
use sass_isa::{Instruction, Opcode, Row, RowId, Table, Word};

use crate::random;

/// How many words are tried for each old form.
const WORDS_PER_FORM: usize = 20_000;
/// The length of each random walk from a form's test vector.
const WALK: usize = 16;

/// The text of `new`, but with the rows of `old` for each opcode whose stored ops `new` would
/// misread. Also returns the names of the rows kept.
pub(crate) fn merge(old: &Table, new: &Table) -> (String, Vec<RowId>) {
    let (old_text, new_text) = (Parts::of(old), Parts::of(new));
    let is_kept = |(opcode, rows): &(&Opcode, &Vec<(&Row, &str)>)| {
        let is_same = |new: &Vec<(&Row, &str)>| texts(new).eq(texts(rows));
        !new_text.rows.get(opcode).is_some_and(is_same)
            && !rows.iter().all(|(row, _)| reads_alike(old, new, row))
    };
    let kept: Vec<_> = old_text.rows.par_iter().filter(is_kept).collect();
    let names = kept.iter().flat_map(|(_, rows)| rows.iter().map(|(row, _)| row.id)).collect();

    let mut rows = new_text.rows.clone();
    rows.extend(kept.into_iter().map(|(&opcode, rows)| (opcode, rows.clone())));
    let rows: String =
        rows.values().flat_map(|it| texts(it)).map(|it| format!("\nrow {it}")).collect();
    let used: BTreeSet<_> =
        rows.split_whitespace().filter_map(|it| it.split_once(':')).map(|it| it.1).collect();
    // A list is named by the hash of its entries, so both tables mean the same by one name.
    let lists: BTreeSet<_> = old_text.lists.iter().chain(&new_text.lists).collect();
    let is_used = |line: &&&str| line.split(' ').nth(1).is_some_and(|name| used.contains(name));
    let lists: String = lists.into_iter().filter(is_used).map(|it| format!("{it}\n")).collect();
    (format!("{}\n\n{lists}{rows}", new_text.header), names)
}

/// Whether random words of `row`, decoded with `old`, encode to the same words with `new` and use
/// the same registers.
fn reads_alike(old: &Table, new: &Table, row: &Row) -> bool {
    let mut rng = Rng::with_seed(row.id.opcode.index() as u64);
    old.vectors(row).all(|vector| {
        let mut latest = vector.word;
        (0..WORDS_PER_FORM).all(|nth| {
            let word = if nth % WALK == 0 { vector.word } else { random::near(latest, &mut rng) };
            if old.recognize(word).is_none() {
                return true;
            }
            latest = word;
            reads_word_alike(old, new, word)
        })
    })
}

fn reads_word_alike(old: &Table, new: &Table, word: Word) -> bool {
    let at = ByteOffset(0);
    old.decode(word, at).zip(new.decode(word, at)).is_some_and(|(stored, decoded)| {
        // Plain text, as a pass or a `.sass` file has it, names no opcode.
        let row = RowId { opcode: Opcode::ANY, ..stored.row };
        let plain = Instruction { row, ..stored.clone() };
        // The widths of a word with a reserved value are a guess, to which no op is held.
        (stored.has_reserved_value() || stored.effects().eq(decoded.effects()))
            && new.try_encode(&stored, at) == Some(word)
            && new.try_encode(&plain, at) == old.try_encode(&plain, at)
    })
}

/// The text of a table, taken apart.
struct Parts<'a> {
    header: &'a str,
    lists: Vec<&'a str>,
    /// The rows of each opcode, each with its text from its name on.
    rows: BTreeMap<Opcode, Vec<(&'a Row, &'a str)>>,
}

impl<'a> Parts<'a> {
    fn of(table: &'a Table) -> Self {
        let mut parts = table.text().split("\nrow ");
        let start = parts.next().unwrap_or_default();
        let header = start.split("\n\n").next().unwrap_or_default().trim_end();
        let lists = start.lines().filter(|line| line.starts_with("list ")).collect();
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for (row, text) in table.rows().iter().zip(parts) {
            rows.entry(row.id.opcode).or_default().push((row, text));
        }
        Self { header, lists, rows }
    }
}

fn texts<'a>(rows: &[(&Row, &'a str)]) -> impl Iterator<Item = &'a str> {
    rows.iter().map(|&(_, text)| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: &str = r#"sass2mlir-table 1
targets sm_90
uniform-registers 63

list @signs ";-"

row NEG_0x123
form 0x000fe200000000000000000002017123 NEG R1, R2
  spare 32-71=0 73-90=0 92-104=0 126-127=0
  guard P
  , R(16-23) access "w1"
  , R(24-31) before 72:@signs access "r1"

row NOP_0x918
form 0x000fe200000000000000000000007918 NOP
  spare 16-79=0 80-90=0 92-104=0 126-127=0
  guard P
"#;

    /// The rows that are kept against a new table that has `changed` in place of `part`.
    fn kept(part: &str, changed: &str) -> Vec<String> {
        assert!(ROWS.contains(part));
        let [old, new] = [ROWS.to_owned(), ROWS.replace(part, changed)];
        let [old, new] = [old, new].map(|text| Table::parse("test", text).unwrap());
        let (text, kept) = merge(&old, &new);
        assert_eq!(text, if kept.is_empty() { new.text() } else { old.text() });
        kept.iter().map(RowId::to_string).collect()
    }

    #[test]
    fn rows_that_read_stored_ops_alike_replace_the_old() {
        assert_eq!(kept("02017123 NEG R1, R2", "04037123 NEG R3, R4"), [""; 0]);
    }

    #[test]
    fn rows_stay_where_stored_ops_would_be_misread() {
        assert_eq!(kept("80-90=0", "80-90=7"), ["NOP_0x918"]);
        assert_eq!(kept("80-90=0", "80-83=0 84-90=0"), ["NOP_0x918"]);
        assert_eq!(kept("\"w1\"", "\"w2\""), ["NEG_0x123"]);
        assert_eq!(kept("before 72:@signs", "before \"-\""), ["NEG_0x123"]);
        assert_eq!(kept(&ROWS[ROWS.find("\nrow NOP").unwrap()..], ""), ["NOP_0x918"]);
    }
}
