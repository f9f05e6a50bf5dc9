//! Proves that two functions compute the same, by numbering the values of both together.
//!
//! The two must have the same blocks and edges. Each block is then run on symbols, once for each
//! function, and must apply the same operations to the same values. Memory and the state of the warp
//! are values too, so two instructions may change places only if neither can tell. Where paths meet,
//! registers of either function that were equal on every path stay equal. Loops are assumed to keep
//! all such equalities until a pass shows otherwise, as in Simpson's RPO value numbering.

mod code;
mod operation;
mod values;

use rustc_hash::FxHashMap;
use sass_analysis::{Graph, RegisterSet};
use sass_isa::Register;

use self::{
    code::{Block, Code},
    operation::Operations,
    values::{Machine, Node, Slots, Value, Values},
};
use crate::{Cause, Version};

/// The fixed point takes a few passes more than the loops are deep.
const MOST_PASSES: usize = 40;
/// The most values that the states of all blocks may hold together.
const MOST_VALUES: usize = 32 << 20;

/// The value in each slot of the old function, and then in each of the new.
type State = Vec<Value>;

/// Succeeds if both versions compute the same, provided that each result is ready when it is used.
pub fn prove(versions: [&Version<'_>; 2]) -> Result<(), Cause> {
    let mut operations = Operations::default();
    let old = Code::new(versions[0], &mut operations)?;
    let new = Code::new(versions[1], &mut operations)?;
    let slots = Slots::new(old.registers | new.registers);
    if !old.has_shape_of(&new) || 2 * slots.len() * old.blocks.len() > MOST_VALUES {
        return Err(Cause::Code);
    }
    // The count also covers the registers of callees in other sections, which the proof does not see.
    if new.calls_elsewhere && versions[1].registers < versions[0].registers {
        return Err(Cause::Code);
    }
    let is_kernel = versions.iter().all(|it| it.function.is_kernel);
    let mut proof = Proof::new([&old, &new], slots, is_kernel);
    for _ in 0..MOST_PASSES {
        // Later passes only split classes of equal values, so the first difference is final.
        if !proof.pass().ok_or(Cause::Code)? {
            return Ok(());
        }
    }
    Err(Cause::Code)
}

struct Proof<'a> {
    codes: [&'a Code; 2],
    graph: Graph,
    order: Vec<usize>,
    /// Whether each block starts from unknown registers: an entry point, or a block that no edge reaches.
    is_entry: Vec<bool>,
    /// Whether only a launch enters the first block, so that its registers hold nothing yet.
    is_launched: bool,
    slots: Slots,
    values: Values,
    /// The state at the end of each block that has been run.
    exits: Vec<Option<State>>,
}

impl<'a> Proof<'a> {
    fn new(codes: [&'a Code; 2], slots: Slots, is_kernel: bool) -> Self {
        let blocks = &codes[0].blocks;
        let edges = blocks
            .iter()
            .enumerate()
            .flat_map(|(from, it)| it.successors.iter().map(move |&to| (from, to)));
        let graph = Graph::new(blocks.len(), &Vec::from_iter(edges));
        let entries = (0..blocks.len()).filter(|&it| blocks[it].is_entry);
        let is_reached = graph.reachable(entries.clone());
        let is_entry =
            blocks.iter().zip(is_reached).map(|(it, is_reached)| it.is_entry || !is_reached);
        Self {
            codes,
            order: graph.reverse_postorder(entries.chain(0..blocks.len())),
            graph,
            is_entry: is_entry.collect(),
            is_launched: is_kernel && codes.iter().all(|it| !it.calls_start),
            slots,
            values: Values::default(),
            exits: vec![None; blocks.len()],
        }
    }

    /// Runs every block. Gives `None` if one differs, and else whether any state has changed.
    fn pass(&mut self) -> Option<bool> {
        let mut has_changed = false;
        for number in self.order.clone() {
            let mut state = self.enter(number);
            self.run(number, &mut state)?;
            has_changed |= self.exits[number].as_ref() != Some(&state);
            self.exits[number] = Some(state);
        }
        Some(has_changed)
    }

    /// The state at the start of a block, from those of the paths that have reached it so far.
    fn enter(&mut self, block: usize) -> State {
        let is_launch = block == 0 && self.is_launched;
        let given = self.is_entry[block].then(|| {
            self.by_name(|register| match is_launch && !register.file.is_uniform() {
                true => Node::Unset(register),
                false => Node::Given(block, register),
            })
        });
        let before =
            self.graph.predecessors(block).iter().filter_map(|&it| self.exits[it].as_ref());
        let paths: Vec<_> = given.iter().chain(before).collect();
        let mut classes = FxHashMap::default();
        let merge = |slot: usize| {
            if paths.iter().all(|path| path[slot] == paths[0][slot]) {
                return paths[0][slot];
            }
            let values = Vec::from_iter(paths.iter().map(|path| self.values.or_any(path[slot])));
            self.values.of(Node::Phi(block, *classes.entry(values).or_insert(slot)))
        };
        (0..2 * self.slots.len()).map(merge).collect()
    }

    /// A state in which each register of the old function equals the new one's of the same name.
    fn by_name(&mut self, node: impl Fn(Register) -> Node) -> State {
        Vec::from_iter(self.slots.registers().iter().map(|&it| self.values.of(node(it)))).repeat(2)
    }

    /// Runs the block with this number in both functions. Gives `None` if they differ there.
    fn run(&mut self, number: usize, state: &mut State) -> Option<()> {
        let blocks: [&Block; 2] = self.codes.map(|code| &code.blocks[number]);
        let (old, new) = state.split_at_mut(self.slots.len());
        let [old_work, new_work] =
            [(blocks[0], &mut *old), (blocks[1], &mut *new)].map(|(block, registers)| {
                Machine::new(number, registers, &self.slots, &mut self.values).run(&block.steps)
            });
        // Arguments and results are passed in fixed registers, so those cannot be renamed.
        let passed: RegisterSet = blocks[0].passed | blocks[1].passed;
        let mut passed = passed.iter().filter_map(|register| self.slots.of(register));
        (old_work == new_work && passed.all(|slot| old[slot] == new[slot])).then_some(())?;
        if blocks[0].calls {
            *state = self.by_name(|register| Node::Returned(number, register));
        }
        Some(())
    }
}
