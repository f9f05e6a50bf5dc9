//! Puts values into SSA form.
//!
//! Blocks are translated once, in order. A read of something that the block has not written makes a
//! phi with no inputs yet. Filling those in makes more in the blocks before, and in the end every
//! phi with a single distinct input gives way to it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Input, Op, Role, Site, Value, ValueId, Values};
use crate::{
    Body, Budget, Node,
    control::Control,
    graph::{Lists, UnionFind},
    registers::{self, REGISTERS},
};

/// The most values and inputs that one body may have together, which bounds the memory.
const MOST_ITEMS: usize = 1 << 22;
/// Each round removes the needless phis of one more level of loops. Those left over do no harm.
const MOST_ROUNDS: usize = 16;

/// A register by its number, or a word of the stack from [`REGISTERS`] up.
pub(super) type Location = usize;

pub(super) struct Builder<'a> {
    pub body: &'a Body<'a>,
    pub block: usize,
    /// The address that the linker adds to the number in the instruction being translated.
    pub link: Option<ValueId>,
    pub values: Vec<Value>,
    inputs: Vec<Input>,
    pub sites: Vec<Option<Site>>,
    /// What each location holds, and the block for which that is true.
    current: Vec<(usize, ValueId)>,
    touched: Vec<Location>,
    at_end: FxHashMap<(usize, Location), ValueId>,
    phis: Vec<(ValueId, Location)>,
    constants: FxHashMap<(u8, u32), ValueId>,
    /// The stack pointer at the end of each block, in bytes from where it began.
    pub stack_depths: Vec<i64>,
    slots: FxHashMap<i64, Location>,
    pub reloaded: FxHashSet<Location>,
    pub spills: Vec<(Node, Location)>,
}

impl<'a> Builder<'a> {
    pub fn new(body: &'a Body<'a>) -> Self {
        Self {
            body,
            block: 0,
            link: None,
            values: Vec::new(),
            inputs: Vec::new(),
            sites: vec![None; body.nodes().len()],
            current: vec![(usize::MAX, 0); REGISTERS],
            touched: Vec::new(),
            at_end: FxHashMap::default(),
            phis: Vec::new(),
            constants: FxHashMap::default(),
            stack_depths: vec![0; body.graph().len()],
            slots: FxHashMap::default(),
            reloaded: FxHashSet::default(),
            spills: Vec::new(),
        }
    }

    pub fn check_size(&self) -> Option<()> {
        (self.values.len() + self.inputs.len() <= MOST_ITEMS).then_some(())
    }

    pub fn add(&mut self, op: Op, inputs: &[Input]) -> ValueId {
        let start = self.inputs.len() as u32;
        self.inputs.extend(inputs);
        let inputs = start..self.inputs.len() as u32;
        self.values.push(Value { op, is_predicate: false, block: self.block, node: None, inputs });
        self.values.len() - 1
    }

    pub fn inputs(&self, value: ValueId) -> &[Input] {
        let range = &self.values[value].inputs;
        &self.inputs[range.start as usize..range.end as usize]
    }

    pub fn constant(&mut self, bank: u8, offset: u32) -> ValueId {
        if let Some(&known) = self.constants.get(&(bank, offset)) {
            return known;
        }
        let value = self.add(Op::Constant { bank, offset }, &[]);
        self.values[value].block = 0;
        self.constants.insert((bank, offset), value);
        value
    }

    /// The word of the stack at `offset` from the stack pointer as it is now.
    pub fn slot(&mut self, offset: i64) -> Location {
        let address = self.stack_depths[self.block].wrapping_add(offset);
        let slot = *self.slots.entry(address).or_insert(self.current.len());
        self.current.resize(self.current.len().max(slot + 1), (usize::MAX, 0));
        slot
    }

    pub fn read(&mut self, location: Location) -> ValueId {
        if self.current[location].0 != self.block {
            let phi = self.phi(self.block, location);
            self.write(location, phi);
        }
        self.current[location].1
    }

    pub fn write(&mut self, location: Location, value: ValueId) {
        if std::mem::replace(&mut self.current[location], (self.block, value)).0 != self.block {
            self.touched.push(location);
        }
    }

    pub fn end_block(&mut self) {
        let ends = self.touched.drain(..).map(|at| ((self.block, at), self.current[at].1));
        self.at_end.extend(ends);
    }

    fn phi(&mut self, block: usize, location: Location) -> ValueId {
        let register = (location < REGISTERS).then(|| registers::register(location));
        let op = match block {
            0 if register == Some(super::translate::STACK_POINTER) => Op::StackPointer,
            0 => Op::Entry,
            _ => Op::Phi,
        };
        let value = self.add(op, &[]);
        self.values[value].block = block;
        self.values[value].is_predicate = register.is_some_and(|it| it.file.is_predicate());
        self.phis.extend((op == Op::Phi).then_some((value, location)));
        value
    }

    pub fn finish(mut self, control: &Control, budget: &Budget) -> Option<Values> {
        self.fill_phis(budget)?;
        let mut same = self.find_needless_phis();
        let paths = self.add_paths(&mut same, control, budget)?;
        for &(node, slot) in &self.spills {
            self.sites[node.0]
                .iter_mut()
                .for_each(|site| site.is_spill |= self.reloaded.contains(&slot));
        }
        Some(self.compact(same, &paths))
    }

    fn fill_phis(&mut self, budget: &Budget) -> Option<()> {
        let mut next = 0;
        while let Some(&(phi, location)) = self.phis.get(next) {
            let start = self.inputs.len() as u32;
            for &before in self.body.graph().predecessors(self.values[phi].block) {
                let value = self.at_end.get(&(before, location)).copied().unwrap_or_else(|| {
                    let phi = self.phi(before, location);
                    self.at_end.insert((before, location), phi);
                    phi
                });
                self.inputs.push(Input::new(value, Role::Data));
                budget.spend(1)?;
            }
            self.values[phi].inputs = start..self.inputs.len() as u32;
            self.check_size()?;
            next += 1;
        }
        self.at_end = FxHashMap::default();
        Some(())
    }

    /// Merges each phi that has one distinct input into it, and keeps the others in `self.phis`.
    fn find_needless_phis(&mut self) -> UnionFind {
        let mut same = UnionFind::new(self.values.len());
        let mut phis = std::mem::take(&mut self.phis);
        phis.sort_unstable_by_key(|&(phi, _)| self.values[phi].block);
        for _ in 0..MOST_ROUNDS {
            let before = phis.len();
            phis.retain(|&(phi, _)| {
                let mut others =
                    self.inputs(phi).iter().map(|it| same.find(it.value)).filter(|&it| it != phi);
                let only = others.next().filter(|&first| others.all(|other| other == first));
                only.inspect(|&only| same.merge(phi, only)).is_none()
            });
            if phis.len() == before {
                break;
            }
        }
        self.phis = phis;
        same
    }

    /// Adds an [`Op::Path`] for each block that has a phi.
    fn add_paths(
        &mut self,
        same: &mut UnionFind,
        control: &Control,
        budget: &Budget,
    ) -> Option<FxHashMap<usize, ValueId>> {
        let mut joins: Vec<_> = self.phis.iter().map(|&(phi, _)| self.values[phi].block).collect();
        joins.dedup();
        let mut paths = FxHashMap::default();
        for join in joins {
            let deciders = control.deciders(self.body.graph(), join, budget)?;
            let ending = |block| self.sites[self.body.nodes_of(block).next_back()?.0]?.value;
            let branches = deciders.into_iter().filter_map(ending);
            let inputs: Vec<_> = branches.map(|branch| Input::new(branch, Role::Control)).collect();
            self.block = join;
            paths.insert(join, self.add(Op::Path, &inputs));
            same.grow();
            self.check_size()?;
        }
        Some(paths)
    }

    /// Drops the merged phis, and numbers the rest so that phis and other sources come first.
    fn compact(mut self, mut same: UnionFind, paths: &FxHashMap<usize, ValueId>) -> Values {
        let mut kept: Vec<_> = (0..self.values.len()).filter(|&it| same.find(it) == it).collect();
        kept.sort_by_key(|&it| {
            !matches!(self.values[it].op, Op::Phi | Op::Entry | Op::StackPointer)
        });
        let mut numbers = vec![0; self.values.len()];
        kept.iter().enumerate().for_each(|(number, &old)| numbers[old] = number);
        let mut renumber = |old| numbers[same.find(old)];
        let (mut values, mut inputs) = (Vec::with_capacity(kept.len()), Vec::new());
        for old in kept {
            let (value, start) = (&self.values[old], inputs.len() as u32);
            let path = paths.get(&value.block).filter(|_| value.op == Op::Phi);
            let all = self
                .inputs(old)
                .iter()
                .copied()
                .chain(path.map(|&it| Input::new(it, Role::Control)));
            inputs.extend(all.map(|input| Input { value: renumber(input.value), ..input }));
            values.push(Value { inputs: start..inputs.len() as u32, ..*value });
        }
        for site in self.sites.iter_mut().flatten() {
            site.value = site.value.map(&mut renumber);
            site.guard.iter_mut().for_each(|guard| guard.value = renumber(guard.value));
        }
        let users =
            Lists::new(values.len(), inputs.iter().enumerate().map(|(at, it)| (it.value, at)));
        Values { values, inputs, users, sites: self.sites }
    }
}
