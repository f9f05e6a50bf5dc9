//! Decodes and re-encodes every instruction in some files and folders: `corpus PATH…`.

mod support;

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::{Result, ensure};
use sass_common::ByteOffset;
use sass_isa::{Instruction, Opcode, Table, Word};

#[derive(Default)]
struct Tally {
    functions: usize,
    instructions: usize,
    unknown: usize,
    mismatched: usize,
    /// One word that failed, for each opcode.
    failures: BTreeMap<Opcode, Word>,
}

impl Tally {
    fn visit(&mut self, table: &Table, code: &[u8]) {
        self.functions += 1;
        let mut instruction = Instruction::default();
        for (index, word) in Word::all(code).enumerate() {
            let offset = ByteOffset::of_index(index);
            self.instructions += 1;
            if !table.decode_into(word, offset, &mut instruction) {
                self.unknown += 1;
            } else if table.encode(&instruction, offset) != Ok(word) {
                self.mismatched += 1;
            } else {
                continue;
            }
            self.failures.insert(word.opcode(), word);
        }
    }

    fn add(&mut self, other: Self) {
        self.functions += other.functions;
        self.instructions += other.instructions;
        self.unknown += other.unknown;
        self.mismatched += other.mismatched;
        self.failures.extend(other.failures);
    }
}

fn main() -> Result<()> {
    let tallies =
        support::tally(env::args_os().skip(1).map(PathBuf::from), Tally::visit, Tally::add)?;
    println!("| architecture | functions | instructions | unknown | mismatched |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for (sm, Tally { functions, instructions, unknown, mismatched, failures }) in &tallies {
        println!("| {sm} | {functions} | {instructions} | {unknown} | {mismatched} |");
        failures.values().for_each(|word| eprintln!("{sm}: {word} failed"));
    }
    ensure!(!tallies.is_empty(), "no code was found");
    ensure!(tallies.values().all(|tally| tally.failures.is_empty()), "some words failed");
    Ok(())
}
