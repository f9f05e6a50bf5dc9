//! Indirect branches: what `.nv.info` lists for them, and where their tables stand in constant banks.

use sass_common::ByteOffset;

use crate::{
    AttributeKind, Cubin, Function, FunctionKind, Relocation, Section, SectionIndex, bytes::words,
};

/// Once a linker has placed a table, the instruction that reads it holds its offset minus this.
pub(crate) const BIAS: usize = 0x8000;
/// What a list has in place of a target that it does not give.
const BLANK: ByteOffset = ByteOffset(0);

/// A branch through a register, with the places that the compiler says it can reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndirectBranch {
    /// Where the branch is.
    pub offset: ByteOffset,
    /// Its targets, in the order of its jump table.
    pub targets: Vec<ByteOffset>,
}

impl IndirectBranch {
    /// Whether it leaves a target open. For sm_90, ptxas 11.8 lists some or all as zero.
    pub(crate) fn has_blanks(&self) -> bool {
        self.targets.contains(&BLANK)
    }

    /// Whether `table` is as long as the list, and has each target that the list gives.
    pub fn agrees_with(&self, table: &[ByteOffset]) -> bool {
        self.targets.len() == table.len()
            && self
                .targets
                .iter()
                .zip(table)
                .all(|(listed, real)| listed == real || *listed == BLANK)
    }
}

/// The place in a constant bank at which a jump table starts.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TableSite<'a> {
    /// The bank.
    pub bank: &'a Section<'a>,
    /// Bytes from its start.
    pub start: usize,
}

impl<'a> TableSite<'a> {
    /// Where `branch` has its table, if its target is read from `bank` at `offset` plus a register.
    ///
    /// The register may hold the linker's bias, so in a large bank the list picks one of two places.
    pub fn of_read(bank: &'a Section<'a>, offset: i64, branch: &IndirectBranch) -> Self {
        let [low, high] = [0, BIAS].map(|bias| Self { bank, start: offset as usize % BIAS + bias });
        let agrees = |site: Self| {
            branch.agrees_with(&Vec::from_iter(site.entries().take(branch.targets.len())))
        };
        if !agrees(low) && agrees(high) { high } else { low }
    }

    /// The table whose place `relocation` will put into an instruction.
    pub fn of_relocation(cubin: &'a Cubin<'a>, relocation: &Relocation) -> Option<Self> {
        let symbol = cubin.symbol(relocation.symbol)?;
        let start =
            symbol.value.checked_add(relocation.addend.unwrap_or(0) as u64 % BIAS as u64)?;
        Some(Self {
            bank: cubin.sections.get(symbol.section?.get())?,
            start: start.try_into().ok()?,
        })
    }

    /// The words from there to the end of the bank, since nothing marks the end of a table.
    pub fn entries(self) -> impl Iterator<Item = ByteOffset> {
        words(self.bank.data.get(self.start..).unwrap_or_default()).map(ByteOffset)
    }
}

impl<'a> Function<'a> {
    /// The indirect branches that the compiler lists. Nothing makes a file tell the truth here.
    pub fn indirect_branches(self) -> Vec<IndirectBranch> {
        let mut branches = Vec::new();
        for list in self.attributes().filter(|it| it.kind == AttributeKind::INDIRECT_BRANCH_TARGETS)
        {
            let mut words = list.words();
            while let (Some(offset), Some(count)) = (words.next(), words.nth(1)) {
                let targets = words.by_ref().take(count as usize).map(ByteOffset).collect();
                branches.push(IndirectBranch { offset: ByteOffset(offset), targets });
            }
        }
        branches
    }

    /// The constant banks that may hold its jump tables: its own, and those of the kernels that run
    /// it, into which a linker moves them.
    pub fn table_banks(self) -> Vec<&'a Section<'a>> {
        let attached = self.cubin.calls().with_kernels(self).into_iter().flat_map(Self::attached);
        let is_data = |it: &&Section| !it.is_table() && self.cubin.function_in(it.index).is_none();
        attached.filter(|it| it.constant_bank().is_some()).filter(is_data).collect()
    }

    /// Whether `word`, which follows its table at `site`, looks like one more entry and like nothing
    /// else that such a bank holds: a pointer to a subroutine, or another function's table.
    pub fn may_extend(self, site: TableSite, word: ByteOffset) -> bool {
        let is_instruction = word.0 != 0
            && word.0.is_multiple_of(ByteOffset::STEP)
            && (word.0 as usize) < self.code().len();
        let starts_subroutine =
            || self.subroutines_from(word).next().is_some_and(|it| it.offset == word);
        let shares_bank = |other: Self| {
            let owns_bank = other.section().index == SectionIndex(site.bank.info());
            other.index != self.index && (owns_bank || other.kind() != FunctionKind::Kernel)
        };
        let starts_other_table = || {
            let all = self.cubin.first_targets.get_or_init(|| first_targets(self.cubin));
            // A blank could stand for any word.
            [word, BLANK].into_iter().any(|first| {
                let rest = all[all.partition_point(|it| it.0 < first)..].iter();
                let listing = rest.take_while(|it| it.0 == first);
                listing.filter_map(|it| self.cubin.function(it.1)).any(shares_bank)
            })
        };
        is_instruction && !starts_subroutine() && !starts_other_table()
    }
}

/// The first target of each listed branch, with the index of its function, in order.
fn first_targets(cubin: &Cubin) -> Vec<(ByteOffset, usize)> {
    let of_function = |function: Function| {
        let (branches, index) = (function.indirect_branches().into_iter(), function.index);
        branches.filter_map(move |branch| Some((*branch.targets.first()?, index)))
    };
    let mut all: Vec<_> = cubin.functions().flat_map(of_function).collect();
    all.sort_unstable();
    all.dedup();
    all
}
