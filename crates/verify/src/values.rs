//! Whether each use still sees its value, after registers have been allocated and spilled.
//!
//! The idea is that of regalloc2's checker. Finished code has two kinds of operand: those that the
//! compiler or a pass named, and scratch ones that the back end chose. The named ones alone are the
//! program that was meant. A named write gives its register or stack slot a new value. A scratch write
//! loses the value, unless it brings back a copy of it. A named read of a lost value is an error.
//!
//! So the checker is told only which operands are scratch. It knows nothing of live ranges or of
//! which code is a spill, and follows the copies through a forward dataflow analysis of the words.
//! Each subroutine is summed up by what it loses, so that one caller's losses do not reach another.

mod state;
mod step;

use std::collections::BTreeSet;

use sass_analysis::{Budget, Callee, Cfg, Ending};
use sass_isa::{Register, RegisterFile};

use self::state::State;
pub(crate) use self::step::Step;
use crate::{Cause, Hazard, Location};

/// The registers in which the calling convention passes arguments and the return address.
const ARGUMENTS: std::ops::Range<u8> = 4..22;

pub(crate) fn check(steps: &[Step], cfg: &Cfg, is_kernel: bool) -> Vec<Hazard> {
    let budget = Budget::new(steps.len());
    let not_understood = || vec![Hazard::new(0, 0, Cause::NotUnderstood)];
    let Some(routines) = Routines::new(steps, cfg, &budget) else { return not_understood() };
    let blocks = cfg.blocks();
    let mut solver = Solver {
        states: vec![None; blocks.len()],
        summaries: vec![None; blocks.len()],
        pending: BTreeSet::new(),
    };
    cfg.entries().iter().for_each(|&entry| solver.flow(entry, &State::entry()));
    let named = (0..steps.len()).flat_map(|at| steps[at].defined()).collect::<BTreeSet<_>>();
    let arguments = ARGUMENTS.map(|index| Register::new(RegisterFile::General, index));
    let arguments: Vec<_> = arguments.filter(|it| named.contains(it)).collect();

    let (mut found, mut next) = (vec![None; blocks.len()], 0);
    while let Some(&block) = solver.pending.range(next..).next().or(solver.pending.first()) {
        solver.pending.remove(&block);
        next = block + 1;
        let (range, successors) =
            (blocks[block].instructions.clone(), cfg.graph().successors(block));
        let (last, callees) = (range.end - 1, routines.callees(blocks[block].ending));
        if budget.spend(range.len() + successors.len() + callees.len()).is_none() {
            return not_understood();
        }
        let mut state = solver.states[block].clone().unwrap_or_else(State::entry);
        let errors = range.filter_map(|at| Some((at, state.step(&steps[at])?)));
        let first = errors.reduce(|first, _| first);
        let at_end = match blocks[block].ending {
            // A device function must leave its caller's registers alone.
            Ending::Return if !is_kernel && routines.owners[block].contains(&0) => state.any_lost(),
            Ending::Call(Callee::Linked | Callee::Pointer) => state.lost_among(&arguments),
            _ => None,
        };
        found[block] = first.or(at_end.map(|location| (last, location)));

        for &entry in &routines.owners[block] {
            if State::merge(&mut solver.summaries[entry], &state) {
                let callers = routines.callers[entry].iter();
                solver.pending.extend(callers.filter(|&&it| solver.states[it].is_some()));
            }
        }
        for &entry in callees {
            solver.flow(entry, &state.entering());
            if let Some(summary) = &solver.summaries[entry] {
                let after = state.after_call(summary, steps[last].is_added);
                successors.iter().for_each(|&to| solver.flow(to, &after));
            }
        }
        if callees.is_empty() || blocks[block].is_conditional {
            if matches!(blocks[block].ending, Ending::Call(_)) {
                state.forget_copies();
            }
            successors.iter().for_each(|&to| solver.flow(to, &state));
        }
    }
    found.into_iter().flatten().map(|(at, location)| blame(steps, at, location)).collect()
}

/// The state does not record who lost a value, so this names the nearest instruction that can have.
fn blame(steps: &[Step], reader: usize, location: Location) -> Hazard {
    let mut earlier = (0..reader).rev().chain((reader..steps.len()).rev());
    let writer = earlier.find(|&at| steps[at].overwrites(location));
    Hazard::new(writer.unwrap_or(reader), reader, Cause::Overwritten(location))
}

struct Solver {
    /// At the start of each block that has been reached.
    states: Vec<Option<State>>,
    /// For the first block of each routine, the state at its returns, once one has been reached.
    summaries: Vec<Option<State>>,
    pending: BTreeSet<usize>,
}

impl Solver {
    fn flow(&mut self, to: usize, state: &State) {
        if State::merge(&mut self.states[to], state) {
            self.pending.insert(to);
        }
    }
}

/// The function and its subroutines, each named by its first block.
struct Routines<'a> {
    entries: &'a [usize],
    /// For each block that returns, the routines that it returns from.
    owners: Vec<Vec<usize>>,
    /// For each routine, the blocks that may call it.
    callers: Vec<Vec<usize>>,
    /// The routines that a call through a register may reach. Those that the back end added are not
    /// among them.
    pointed_to: Vec<usize>,
}

impl<'a> Routines<'a> {
    fn new(steps: &[Step], cfg: &'a Cfg, budget: &Budget) -> Option<Self> {
        let (blocks, entries) = (cfg.blocks(), cfg.entries());
        let (mut owners, mut pointed_to) = (vec![Vec::new(); blocks.len()], Vec::new());
        let mut latest = vec![None; blocks.len()];
        for &entry in entries {
            let (mut stack, mut is_added) = (vec![entry], false);
            while let Some(block) = stack.pop() {
                budget.spend(1)?;
                if latest[block].replace(entry) != Some(entry) {
                    stack.extend(cfg.graph().successors(block));
                    if blocks[block].ending == Ending::Return {
                        owners[block].push(entry);
                        is_added |= steps[blocks[block].instructions.end - 1].is_added;
                    }
                }
            }
            pointed_to.extend((entry != 0 && !is_added).then_some(entry));
        }
        let mut routines = Self { entries, owners, callers: Vec::new(), pointed_to };
        let mut callers = vec![Vec::new(); blocks.len()];
        for (call, block) in blocks.iter().enumerate() {
            let callees = routines.callees(block.ending);
            budget.spend(callees.len())?;
            callees.iter().for_each(|&entry| callers[entry].push(call));
        }
        routines.callers = callers;
        Some(routines)
    }

    fn callees(&self, ending: Ending) -> &[usize] {
        match ending {
            Ending::Call(Callee::Block(entry)) => {
                self.entries.binary_search(&entry).map_or(&[], |nth| &self.entries[nth..=nth])
            }
            Ending::Call(Callee::LocalPointer) => &self.pointed_to,
            _ => &[],
        }
    }
}
