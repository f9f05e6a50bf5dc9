//! Prints the spare bits that compilers mostly set in each row, as lines for `usual-bits.txt`:
//! `usual_bits PATH…`.

mod support;

use std::{env, path::PathBuf};

use anyhow::Result;
use rustc_hash::FxHashMap;
use sass_isa::{RowId, Table, Word, encoding::Bits};

/// How often each row was seen with each set of spare bits, and those of them that were set.
type Tally = FxHashMap<(RowId, Word, Word), i64>;

fn visit(tally: &mut Tally, table: &Table, code: &[u8]) {
    for word in Word::all(code) {
        if let (Some(row), Some(spare)) = (table.recognize(word), table.spare_bits(word)) {
            *tally.entry((table.rows()[row].id, spare, Word(word.0 & spare.0))).or_default() += 1;
        }
    }
}

fn add(tally: &mut Tally, other: Tally) {
    other.into_iter().for_each(|(key, count)| *tally.entry(key).or_default() += count);
}

fn main() -> Result<()> {
    let paths = env::args_os().skip(1).map(PathBuf::from);
    let mut votes: FxHashMap<RowId, [i64; 128]> = FxHashMap::default();
    for ((row, spare, set), count) in support::tally(paths, visit, add)?.into_values().flatten() {
        let votes = votes.entry(row).or_insert([0; 128]);
        for bit in Bits::positions_in(spare.0) {
            votes[usize::from(bit)] += if set.0 >> bit & 1 == 1 { count } else { -count };
        }
    }
    let winners = |votes: [i64; 128]| {
        votes.iter().rev().fold(0, |word, &vote| word << 1 | u128::from(vote > 0))
    };
    let mut rows: Vec<_> =
        votes.into_iter().map(|(row, votes)| (row.to_string(), winners(votes))).collect();
    rows.sort();
    for (row, word) in rows.into_iter().filter(|&(_, word)| word != 0) {
        println!("{row} {}", Word(word));
    }
    Ok(())
}
