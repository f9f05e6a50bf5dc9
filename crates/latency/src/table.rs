//! Reads `latencies.toml`.

use std::{collections::BTreeMap, sync::LazyLock};

use rustc_hash::FxHashMap;
use sass_isa::{Instruction, RegisterFile, Symbol};
use serde::Deserialize;

use crate::{Tie, Trait, file_named};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    Table::new(toml::from_str(include_str!("../latencies.toml")).expect("the latencies parse"))
});

/// The number of a pipe, in the order of their names.
pub type Pipe = u8;

#[derive(Deserialize)]
struct File {
    targets: Vec<u16>,
    rows: String,
    pipes: BTreeMap<String, String>,
    unions: BTreeMap<String, String>,
    stalls: BTreeMap<String, String>,
    traits: BTreeMap<Trait, String>,
}

#[derive(Clone, Copy)]
pub enum Fact {
    Pipe(Pipe),
    Stall(u8),
    Trait(Trait),
}

pub struct Table {
    file: File,
    /// By mnemonic, each with the modifier that it needs. Those that need none come first.
    facts: FxHashMap<Symbol, Vec<(Option<Symbol>, Fact)>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub cycles: u8,
    pub is_exact: bool,
}

/// One column of the rows, for each pair of pipes.
#[derive(Debug, Default)]
pub struct Matrix(FxHashMap<(Tie, RegisterFile, Option<Pipe>, Option<Pipe>), Cell>);

impl Matrix {
    pub fn get(
        &self,
        tie: Tie,
        file: RegisterFile,
        earlier: Option<Pipe>,
        later: Option<Pipe>,
    ) -> Option<Cell> {
        self.0.get(&(tie, file, earlier, later)).copied()
    }
}

impl Table {
    fn new(file: File) -> Self {
        let stall = |cycles: &str| Fact::Stall(cycles.parse().expect("a stall is a number"));
        let lists = (file.pipes.values().zip((0..).map(Fact::Pipe)))
            .chain(file.stalls.iter().map(|(cycles, list)| (list, stall(cycles))))
            .chain(file.traits.iter().map(|(&it, list)| (list, Fact::Trait(it))));
        let mut facts = FxHashMap::<_, Vec<_>>::default();
        for (list, fact) in lists {
            for name in list.split_ascii_whitespace() {
                let mut parts = name.split('.').map(Symbol::from);
                facts
                    .entry(parts.next().unwrap_or_default())
                    .or_default()
                    .push((parts.next(), fact));
            }
        }
        facts.values_mut().for_each(|list| list.sort_by_key(|(modifier, _)| modifier.is_some()));
        Self { file, facts }
    }

    /// What holds for `instruction`. A later fact overrides an earlier one of its kind.
    pub fn facts(&self, instruction: &Instruction) -> impl Iterator<Item = Fact> {
        let all = self.facts.get(&instruction.row.mnemonic).into_iter().flatten();
        all.filter(|(modifier, _)| modifier.is_none_or(|it| instruction.modifiers.contains(&it)))
            .map(|&(_, fact)| fact)
    }

    /// The latencies of the architecture with this number.
    pub fn matrix(&self, target: u16) -> Matrix {
        let column = self.file.targets.iter().rposition(|&it| it <= target).unwrap_or(0);
        let mut matrix = Matrix::default();
        for row in self.file.rows.lines().filter(|row| !row.is_empty()) {
            self.add_row(row, column, &mut matrix).unwrap_or_else(|| panic!("`{row}` is no row"));
        }
        matrix
    }

    fn add_row(&self, row: &str, column: usize, matrix: &mut Matrix) -> Option<()> {
        let words: Vec<_> = row.split_ascii_whitespace().collect();
        let &[tie, file, earlier, later, ref cells @ ..] = &words[..] else { return None };
        let cell = cells.get(column).filter(|_| cells.len() == self.file.targets.len())?;
        let cycles = cell.trim_start_matches('~').parse().ok()?;
        let cell = Cell { cycles, is_exact: !cell.starts_with('~') };
        let (tie, file, later) = (Tie::named(tie)?, file_named(file)?, self.pipes(later)?);
        for earlier in self.pipes(earlier)? {
            later
                .iter()
                .for_each(|&it| _ = matrix.0.entry((tie, file, earlier, it)).or_insert(cell));
        }
        Some(())
    }

    /// The pipes of a list of names. `*` also stands for the instructions that have none.
    fn pipes(&self, list: &str) -> Option<Vec<Option<Pipe>>> {
        let File { pipes, unions, .. } = &self.file;
        if list == "*" {
            return Some((0..pipes.len() as Pipe).map(Some).chain([None]).collect());
        }
        let names =
            list.split(',').flat_map(|it| unions.get(it).map_or(it, String::as_str).split(','));
        names
            .map(|name| pipes.keys().position(|it| it == name).map(|it| Some(it as Pipe)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use sass_isa::semantics::Semantics;

    use super::*;
    use crate::HORIZON;

    #[test]
    fn each_mnemonic_is_known() {
        for &mnemonic in TABLE.facts.keys() {
            assert!(Semantics::of_mnemonic(mnemonic).is_some(), "{mnemonic}");
        }
    }

    #[test]
    fn each_pair_has_a_latency_within_the_horizon() {
        let pipes = TABLE.pipes("*").unwrap();
        for matrix in TABLE.file.targets.iter().map(|&target| TABLE.matrix(target)) {
            let ties = [Tie::Read, Tie::Rewrite, Tie::Overwrite].len() * RegisterFile::ALL.len();
            let guards = RegisterFile::ALL.iter().filter(|it| it.is_predicate()).count();
            assert_eq!(matrix.0.len(), (ties + guards) * pipes.len() * pipes.len());
            assert!(matrix.0.values().all(|cell| cell.cycles < HORIZON));
        }
    }
}
