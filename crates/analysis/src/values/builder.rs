//! Puts values into SSA form.
//!
//! Blocks are translated once, in order. A read of something that the block has not written makes a
//! phi with no inputs yet. Each of those then gets its inputs, or gives way to the one value that
//! reaches it.

use std::mem::{replace, take};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Input, Op, Role, Site, Value, ValueId, Values, phis};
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

/// What a location holds at the start or the end of a block.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub block: usize,
    pub location: Location,
    pub value: ValueId,
}

pub(super) struct Builder<'a> {
    pub body: &'a Body<'a>,
    pub block: usize,
    /// The address that the linker adds to the number in the instruction being translated.
    pub link: Option<ValueId>,
    pub values: Vec<Value>,
    inputs: Vec<Input>,
    pub sites: Vec<Option<Site>>,
    /// What each location holds, the block for which that is true, and whether that block wrote it.
    current: Vec<(usize, ValueId, bool)>,
    written: Vec<Location>,
    first_reads: Vec<Held>,
    last_writes: Vec<Held>,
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
            values: Vec::with_capacity((2 * body.nodes().len()).min(MOST_ITEMS)),
            inputs: Vec::with_capacity((4 * body.nodes().len()).min(MOST_ITEMS)),
            sites: vec![None; body.nodes().len()],
            current: vec![(usize::MAX, 0, false); REGISTERS],
            written: Vec::new(),
            first_reads: Vec::new(),
            last_writes: Vec::new(),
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

    pub fn set_inputs(&mut self, value: ValueId, inputs: &[Input]) {
        let start = self.inputs.len() as u32;
        self.inputs.extend(inputs);
        self.values[value].inputs = start..self.inputs.len() as u32;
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
        self.current.resize(self.current.len().max(slot + 1), (usize::MAX, 0, false));
        slot
    }

    /// How many locations there are so far.
    pub fn locations(&self) -> usize {
        self.current.len()
    }

    pub fn read(&mut self, location: Location) -> ValueId {
        if self.current[location].0 != self.block {
            let (block, value) = (self.block, self.phi(self.block, location));
            self.first_reads.push(Held { block, location, value });
            self.current[location] = (block, value, false);
        }
        self.current[location].1
    }

    pub fn write(&mut self, location: Location, value: ValueId) {
        let (block, _, is_written) =
            replace(&mut self.current[location], (self.block, value, true));
        if block != self.block || !is_written {
            self.written.push(location);
        }
    }

    pub fn end_block(&mut self) {
        let held = |location: Location| Held {
            block: self.block,
            location,
            value: self.current[location].1,
        };
        self.last_writes.extend(self.written.drain(..).map(held));
    }

    /// A value for what `location` holds at the start of `block`.
    pub fn phi(&mut self, block: usize, location: Location) -> ValueId {
        let register = (location < REGISTERS).then(|| registers::register(location));
        let op = match block {
            0 if register == Some(super::translate::STACK_POINTER) => Op::StackPointer,
            0 => Op::Entry,
            _ => Op::Phi,
        };
        let value = self.add(op, &[]);
        self.values[value].block = block;
        self.values[value].is_predicate = register.is_some_and(|it| it.file.is_predicate());
        value
    }

    pub fn finish(mut self, control: &Control, budget: &Budget) -> Option<Values> {
        let (reads, writes) = (take(&mut self.first_reads), take(&mut self.last_writes));
        let mut placed = phis::place(&mut self, (&reads, &writes), &control.dominators, budget)?;
        let mut same = UnionFind::new(self.values.len());
        placed.reads.into_iter().for_each(|(read, value)| same.merge(read, value));
        self.merge_needless_phis(&mut placed.phis, &mut same);
        let paths = self.add_paths(&placed.phis, &mut same, control, budget)?;
        for &(node, slot) in &self.spills {
            self.sites[node.0]
                .iter_mut()
                .for_each(|site| site.is_spill |= self.reloaded.contains(&slot));
        }
        Some(self.compact(same, &paths))
    }

    /// Merges each phi that has one distinct input into it, as copies leave many, and keeps the
    /// others in `phis`, by block.
    fn merge_needless_phis(&self, phis: &mut Vec<ValueId>, same: &mut UnionFind) {
        phis.sort_by_cached_key(|&phi| self.values[phi].block);
        for _ in 0..MOST_ROUNDS {
            let before = phis.len();
            phis.retain(|&phi| {
                let mut others =
                    self.inputs(phi).iter().map(|it| same.find(it.value)).filter(|&it| it != phi);
                let only = others.next().filter(|&first| others.all(|other| other == first));
                only.inspect(|&only| same.merge(phi, only)).is_none()
            });
            if phis.len() == before {
                break;
            }
        }
    }

    /// Adds an [`Op::Path`] for each block that has a phi.
    fn add_paths(
        &mut self,
        phis: &[ValueId],
        same: &mut UnionFind,
        control: &Control,
        budget: &Budget,
    ) -> Option<FxHashMap<usize, ValueId>> {
        let mut joins: Vec<_> = phis.iter().map(|&phi| self.values[phi].block).collect();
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
        let is_source =
            |&it: &ValueId| matches!(self.values[it].op, Op::Phi | Op::Entry | Op::StackPointer);
        let (mut kept, others): (Vec<_>, Vec<_>) =
            (0..self.values.len()).filter(|&it| same.find(it) == it).partition(is_source);
        kept.extend(others);
        let mut numbers = vec![0; self.values.len()];
        kept.iter().enumerate().for_each(|(number, &old)| numbers[old] = number);
        let mut renumber = |old| numbers[same.find(old)];
        let (mut values, mut inputs) =
            (Vec::with_capacity(kept.len()), Vec::with_capacity(self.inputs.len()));
        for old in kept {
            let (value, start) = (&self.values[old], inputs.len() as u32);
            let path = (value.op == Op::Phi).then(|| paths.get(&value.block)).flatten();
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
