//! The targets of indirect branches, from the tables that the code itself reads.
//!
//! A cubin also lists the targets in `.nv.info`. The GPU ignores that list, so it may lie, but nothing else
//! gives a table's length. So the list is checked against the table, and a branch where the two differ is
//! marked as *disputed*.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use sass_analysis::{Budget, Code, JumpTable};
use sass_common::ByteOffset;
use sass_cubin::{Function, IndirectBranch, Relocation, Section, SectionIndex, TableSite};
use sass_isa::{
    Constant, Instruction, OperandKind, Value,
    semantics::{Kind, Semantics},
};
use sass_meaning::{Meaning, Term};

/// The table of each indirect branch that `source` lists, sorted by branch.
pub(crate) fn jump_tables(source: Function<'_>, code: &dyn Code) -> Vec<JumpTable> {
    let branches = source.indirect_branches();
    if branches.is_empty() {
        return Vec::new();
    }
    let reader = Reader {
        source,
        code,
        banks: source.table_banks(),
        relocations: source.relocations().map(|it| (it.offset, it)).collect(),
        constants: OnceCell::new(),
        budget: Budget::new(code.count()),
    };
    let sites: Vec<_> = branches.iter().map(|it| reader.sites(it).unwrap_or_default()).collect();
    let starts = sites.iter().flatten().map(|site| (site.bank.index, site.start)).collect();
    let table = |(listed, sites): (IndirectBranch, &Vec<TableSite>)| {
        let mut copies = sites.iter().map(|&site| reader.read(site, listed.targets.len(), &starts));
        let first = copies.next().flatten();
        let is_confirmed = first.as_ref().is_some_and(|targets| listed.agrees_with(targets))
            && copies.all(|copy| copy == first);
        let targets = first.unwrap_or(listed.targets);
        JumpTable { branch: listed.offset, targets, is_disputed: !is_confirmed }
    };
    let mut tables: Vec<_> = branches.into_iter().zip(&sites).map(table).collect();
    tables.sort_by_key(|table| table.branch);
    // A branch that is listed twice is disputed unless both lists are confirmed and agree.
    tables.dedup_by(|later, kept| {
        kept.is_disputed |= later.branch == kept.branch && later != kept;
        later.branch == kept.branch
    });
    tables
}

struct Reader<'a> {
    source: Function<'a>,
    code: &'a dyn Code,
    banks: Vec<&'a Section<'a>>,
    relocations: BTreeMap<u64, Relocation>,
    /// The constants that the code reads from fixed or relocated places, as their banks and offsets.
    constants: OnceCell<HashSet<(Value, i64)>>,
    budget: Budget,
}

impl<'a> Reader<'a> {
    /// Where each copy of the table of `branch` stands, if its code shows that.
    fn sites(&self, branch: &IndirectBranch) -> Option<Vec<TableSite<'a>>> {
        let (load, constant) = self.load_before(branch.offset)?;
        if let Some(relocation) = self.relocations.get(&load.0.into()) {
            return Some(vec![TableSite::of_relocation(self.source.cubin(), relocation)?]);
        }
        self.budget.spend(self.banks.len() * (1 + branch.targets.len()))?;
        let banks = self.banks.iter().filter(|bank| number(bank) == Some(constant.bank));
        Some(banks.map(|bank| TableSite::of_read(bank, constant.offset, branch)).collect())
    }

    /// The instruction that loads the target of the branch at `offset`, and the constant that it reads.
    fn load_before(&self, offset: ByteOffset) -> Option<(ByteOffset, Constant)> {
        let mut scratch = Instruction::default();
        let branch = self.code.instruction(offset.index(), &mut scratch)?;
        Semantics::of(branch).filter(|it| it.is(Kind::Branch))?;
        // The branch goes to its register plus this base. Entries are offsets in the section only if that is zero.
        let base = match branch.terms.last()?.value {
            Value::Integer(distance) => distance.checked_add(offset.next().0.into())?,
            _ => branch.target()?,
        };
        let mut held = branch.uses().find(|it| !it.file.is_predicate()).filter(|_| base == 0)?;
        for index in (0..offset.index()).rev() {
            self.budget.spend(4)?;
            let instruction = self.code.instruction(index, &mut scratch)?;
            if instruction.defs().all(|register| register != held) {
                continue;
            }
            match *Meaning::of(instruction).ok()?.sum(held)?.only()? {
                Term::Register(copied) => held = copied,
                Term::Constant { bank, index: register, offset } => {
                    let (bank, offset) = (Value::Integer(bank.into()), offset.cast_signed().into());
                    let constant = Constant { bank, index: register, offset };
                    return Some((ByteOffset::of_index(index), constant));
                }
                _ => return None,
            }
        }
        None
    }

    /// The first `count` entries at `site`, and any more that follow before another table starts.
    /// Gives `None` if a relocation fills one in, since its value is then unknown.
    fn read(
        &self,
        site: TableSite,
        count: usize,
        starts: &BTreeSet<(SectionIndex, usize)>,
    ) -> Option<Vec<ByteOffset>> {
        let (mut targets, mut end) = (Vec::new(), site.start);
        for target in site.entries() {
            self.budget.spend(1)?;
            let is_more = || {
                let starts_another = end != site.start && starts.contains(&(site.bank.index, end));
                !starts_another
                    && self.source.may_extend(site, target)
                    && !self.is_constant(site, end)
            };
            if targets.len() >= count && !is_more() {
                break;
            }
            targets.push(target);
            end += size_of::<u32>();
        }
        for relocation in self.source.cubin().relocations(site.bank.index) {
            self.budget.spend(1)?;
            let first = relocation.offset as usize;
            if first < end && site.start < first + size_of::<u64>() {
                return None;
            }
        }
        Some(targets).filter(|targets| !targets.is_empty())
    }

    /// Whether the code reads the word at `position` of the bank of `site` as a number. A 64-bit
    /// constant, such as 0x400, can follow a table and look like an entry.
    fn is_constant(&self, site: TableSite, position: usize) -> bool {
        let constants = self.constants.get_or_init(|| {
            let linked = self.relocations.values().filter_map(|relocation| {
                let site = TableSite::of_relocation(self.source.cubin(), relocation)?;
                Some((number(site.bank)?, site.start as i64))
            });
            let (mut scratch, mut constants) = (Instruction::default(), HashSet::from_iter(linked));
            for index in 0..self.code.count() {
                let instruction = self.code.instruction(index, &mut scratch);
                for operand in instruction.into_iter().flat_map(Instruction::operands) {
                    if let OperandKind::Constant(it @ Constant { index: None, .. }) = operand.kind()
                    {
                        constants.insert((it.bank, it.offset));
                    }
                }
            }
            constants
        });
        number(site.bank).is_some_and(|bank| constants.contains(&(bank, position as i64)))
    }
}

/// What stands for `bank` in an operand.
fn number(bank: &Section) -> Option<Value> {
    bank.constant_bank().map(|number| Value::Integer(number.into()))
}
