//! Counts the instructions and functions that have a meaning in some files and folders: `meaning PATH…`.

mod support;

use std::{collections::BTreeMap, env, hash::BuildHasher, path::PathBuf};

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sass_common::ByteOffset;
use sass_isa::{Instruction, Table, Value, Word};
use sass_meaning::Meaning;

const MOST_LISTED: usize = 16;

#[derive(Default)]
struct Tally {
    functions: usize,
    whole_functions: usize,
    instructions: usize,
    known_instructions: usize,
    /// For each mnemonic, how many functions lack a meaning for it, and one such instruction.
    missing: BTreeMap<&'static str, (usize, String)>,
    is_known: FxHashMap<u64, bool>,
}

impl Tally {
    fn visit(&mut self, table: &Table, code: &[u8]) {
        let (mut instruction, mut lacking) = (Instruction::default(), FxHashSet::default());
        for (index, word) in Word::all(code).enumerate() {
            let decodes = table.decode_into(word, ByteOffset::of_index(index), &mut instruction);
            let has_meaning = || Meaning::of(&instruction).is_ok();
            self.instructions += 1;
            if decodes && *self.is_known.entry(shape(&instruction)).or_insert_with(has_meaning) {
                self.known_instructions += 1;
            } else if lacking.insert(instruction.mnemonic()) {
                self.missing
                    .entry(instruction.mnemonic())
                    .or_insert((0, instruction.to_string()))
                    .0 += 1;
            }
        }
        self.functions += 1;
        self.whole_functions += usize::from(lacking.is_empty());
    }

    fn add(&mut self, other: Self) {
        self.functions += other.functions;
        self.whole_functions += other.whole_functions;
        self.instructions += other.instructions;
        self.known_instructions += other.known_instructions;
        for (mnemonic, (functions, example)) in other.missing {
            self.missing.entry(mnemonic).or_insert((0, example)).0 += functions;
        }
    }

    fn print(&self, name: impl std::fmt::Display) {
        let (functions, whole) = (self.functions, self.whole_functions);
        let share = |part: usize, all: usize| 100.0 * part as f64 / all as f64;
        let instructions = share(self.known_instructions, self.instructions);
        println!(
            "| {name} | {functions} | {whole} | {:.1}% | {instructions:.2}% |",
            share(whole, functions)
        );
    }
}

/// All that decides whether an instruction has a meaning: not its numbers, or which registers it names.
fn shape(instruction: &Instruction) -> u64 {
    let start = FxBuildHasher.hash_one((instruction.row, &instruction.modifiers));
    instruction.terms.iter().fold(start, |so_far, term| {
        let is_kept = matches!(term.value, Value::Name(_))
            || term.register().is_some_and(|it| it.is_constant());
        FxBuildHasher.hash_one((so_far, term.prefix, term.suffix, is_kept.then_some(term.value)))
    })
}

fn main() -> Result<()> {
    let tallies =
        support::tally(env::args_os().skip(1).map(PathBuf::from), Tally::visit, Tally::add)?;
    println!(
        "| architecture | functions | with a meaning throughout | their share | share of instructions |"
    );
    println!("| --- | ---: | ---: | ---: | ---: |");
    let mut all = Tally::default();
    for (sm, tally) in tallies {
        tally.print(sm);
        all.add(tally);
    }
    all.print("all");
    let mut missing = Vec::from_iter(all.missing);
    missing.sort_by_key(|(_, (functions, _))| !functions);
    println!("\n| mnemonic | functions that lack it | example |\n| --- | ---: | --- |");
    for (mnemonic, (functions, example)) in missing.iter().take(MOST_LISTED) {
        println!("| {mnemonic} | {functions} | `{example}` |");
    }
    Ok(())
}
