//! The jump tables and call tables in constant banks, which no relocation points out.

use std::collections::BTreeSet;

use memchr::memmem;

use crate::{
    Function, IndirectBranch, Section,
    edit::{Refusal, moves::Moves},
    jump_table::BIAS,
};

/// The bank in which the compiler keeps tables of its own.
const BANK: u8 = 2;
/// The most bytes of a bank that an instruction can address.
const LARGEST_BANK: usize = 2 * BIAS;

/// A word of a constant bank that has to change.
pub(in crate::edit) struct TableEntry<'a> {
    pub bank: &'a Section<'a>,
    pub position: usize,
    pub target: u32,
}

/// The entries of all tables that point into `function`, with their new targets.
pub(in crate::edit) fn tables<'a>(
    function: Function<'a>,
    moves: &Moves,
    reads: &[i64],
) -> Result<Vec<TableEntry<'a>>, Refusal> {
    let mut entries = call_table(function);
    entries.extend(jump_tables(function, moves, reads)?);
    entries.iter_mut().for_each(|entry| entry.target = moves.entry(entry.target));
    Ok(entries)
}

/// The entries of each copy of the table of each indirect branch that is left.
fn jump_tables<'a>(
    function: Function<'a>,
    moves: &Moves,
    reads: &[i64],
) -> Result<Vec<TableEntry<'a>>, Refusal> {
    let (mut branches, mut entries) = (function.indirect_branches(), Vec::new());
    branches.retain(|branch| moves.instruction(branch.offset.0).is_some());
    if branches.is_empty() {
        return Ok(entries);
    }
    if let Some(IndirectBranch { offset, .. }) = branches.iter().find(|branch| branch.has_blanks())
    {
        return Err(Refusal::new(format_args!("a target of {offset} is listed as zero")));
    }
    let mut banks = function.table_banks();
    banks.retain(|bank| bank.constant_bank() == Some(BANK));
    let starts = reads.iter().map(|&offset| offset as usize % BIAS);
    let starts: BTreeSet<_> = starts.flat_map(|start| [start, start + BIAS]).collect();
    let mut tables = BTreeSet::new();
    for branch in branches.iter().filter(|branch| tables.insert(&branch.targets)) {
        let targets: Vec<_> = branch.targets.iter().map(|target| target.0).collect();
        let table: Vec<_> = targets.iter().flat_map(|target| target.to_le_bytes()).collect();
        let mut copies = copies_at(&table, &banks, &starts);
        // Functions from one template have equal tables, which may lie side by side in a caller's
        // bank. So a search by content alone is only good in the function's own.
        if let Some(bank) = own_bank(function).filter(|_| copies.is_empty()) {
            let starts = memmem::find_iter(&bank.data[..bank.data.len().min(LARGEST_BANK)], &table)
                .filter(|start| start % 4 == 0);
            copies.extend(starts.map(|start| (bank, start)));
        }
        if copies.is_empty() {
            let offset = branch.offset;
            return Err(Refusal::new(format_args!("the jump table of {offset} was not found")));
        }
        for (bank, start) in copies {
            let positions = (start..).step_by(size_of::<u32>()).zip(&targets);
            entries.extend(positions.map(|(position, &target)| TableEntry {
                bank,
                position,
                target,
            }));
        }
    }
    Ok(entries)
}

fn own_bank<'a>(function: Function<'a>) -> Option<&'a Section<'a>> {
    let is_data = |it: &&Section| !it.is_table() && function.cubin.function_in(it.index).is_none();
    function.attached().filter(is_data).find(|section| section.constant_bank() == Some(BANK))
}

/// The entries of the table behind calls through pointers, which holds 64-bit offsets of subroutines. They
/// are found by value: the compiler would make any other constant that small an immediate.
fn call_table(function: Function) -> Vec<TableEntry> {
    let Some(bank) = own_bank(function) else { return Vec::new() };
    let starts: BTreeSet<_> = function.subroutines().map(|it| u64::from(it.offset.0)).collect();
    let values = bank.data.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes));
    let entries = (0..).step_by(size_of::<u64>()).zip(values).filter(|(_, it)| starts.contains(it));
    entries.map(|(position, target)| TableEntry { bank, position, target: target as u32 }).collect()
}

/// Each of `starts`, in each of `banks`, at which `table` stands.
fn copies_at<'a>(
    table: &[u8],
    banks: &[&'a Section<'a>],
    starts: &BTreeSet<usize>,
) -> Vec<(&'a Section<'a>, usize)> {
    let places = banks
        .iter()
        .flat_map(|&bank| starts.range(..bank.data.len()).map(move |&start| (bank, start)));
    places.filter(|(bank, start)| bank.data[*start..].starts_with(table)).collect()
}
