//! Follows an access of variable latency from its instruction, on every path, until it is waited for.

use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_isa::{Control, Scoreboard};
use sass_latency::{Latencies, Queue, Trait};

use super::{
    code::Code,
    node::{Mask, Node, Standing, mask, members, sets},
};
use crate::{in_flight::SCOREBOARDS, registers::UNIFORM};

/// The two things that an instruction of variable latency does after it has issued. Each can have a
/// scoreboard.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It writes its results.
    Write,
    /// It reads its sources.
    Read,
}

impl Access {
    pub fn barrier(self, control: &mut Control) -> &mut Option<Scoreboard> {
        match self {
            Self::Write => &mut control.write_barrier,
            Self::Read => &mut control.read_barrier,
        }
    }

    /// The scoreboard that an instruction sets for just this access.
    pub fn own(self, mut control: Control) -> Option<Scoreboard> {
        *self.barrier(&mut control)
    }

    /// The scoreboards of an instruction that are released only after this access.
    fn covers(self, control: Control) -> Mask {
        if self == Self::Write { mask(control.write_barrier) } else { sets(control) }
    }
}

/// An access that is *in flight*: its instruction has issued, and nothing has waited for it yet.
#[derive(Clone, Copy)]
pub struct Flight {
    pub from: usize,
    pub access: Access,
    registers: RegisterSet,
    /// Whether the access changes state that no register shows, as a fence does. Until it is done,
    /// only arithmetic may run, or nothing at all if its instruction [drains](Trait::Drains).
    is_signal: bool,
}

/// What is found by following a [`Flight`].
#[derive(Default)]
pub struct Trace {
    /// The nodes that it reaches, each with a guess at the cycles that the way there takes.
    pub trail: Vec<(usize, u16)>,
    /// The nodes that must wait for it, and do not.
    pub conflicts: Vec<Conflict>,
}

pub struct Conflict {
    pub at: usize,
    pub age: u16,
    /// The scoreboards that are released only after the flight. A wait for any one would do.
    pub covers: Mask,
    /// The scoreboards that are waited for on every path to this node, or at it.
    pub awaited: Mask,
}

/// What holds on all the paths so far that lead to a node.
#[derive(Clone, Copy, PartialEq)]
struct State {
    registers: RegisterSet,
    /// For each scoreboard, how many instructions have set it that finish no earlier than the
    /// flight.
    setters: [u8; SCOREBOARDS],
    awaited: Mask,
}

impl State {
    fn covers(&self) -> Mask {
        (0..SCOREBOARDS).fold(0, |all, it| all | Mask::from(self.setters[it] > 0) << it)
    }

    fn add_setter(&mut self, scoreboards: Mask) {
        members(scoreboards).for_each(|it| self.setters[it] = self.setters[it].saturating_add(1));
    }

    fn meet(self, other: Self) -> Self {
        Self {
            registers: self.registers | other.registers,
            setters: std::array::from_fn(|it| self.setters[it].min(other.setters[it])),
            awaited: self.awaited & other.awaited,
        }
    }
}

impl Flight {
    pub fn of(code: &Code, from: usize, access: Access, latencies: &Latencies) -> Option<Self> {
        let node = Some(&code.nodes[from]).filter(|it| it.is_variable(latencies))?;
        let (registers, signals) = match access {
            Access::Write => {
                let is_mute =
                    node.effects.writes.is_empty() && node.class.has(Trait::SignalsWithoutResult);
                (node.effects.writes, is_mute || node.class.has(Trait::SignalsWrite))
            }
            Access::Read => (node.queued_sources(), node.class.has(Trait::SignalsRead)),
        };
        let own = access.own(node.control);
        let is_counted = || node.class.has(Trait::Counted) && code.counted & mask(own) != 0;
        let is_signal = signals && (own.is_some() || node.old_index.is_none()) && !is_counted();
        (is_signal || !registers.is_empty()).then_some(Self { from, access, registers, is_signal })
    }

    /// A path ends at its first conflict, unless `is_excused` says that this needs no wait.
    pub fn follow(&self, code: &Code, mut is_excused: impl FnMut(usize) -> bool) -> Trace {
        let (origin, mut trace) = (&code.nodes[self.from], Trace::default());
        let mut start = State { registers: self.registers, setters: [0; _], awaited: 0 };
        start.add_setter(self.access.covers(origin.control));
        let mut paths: Vec<_> =
            code.graph.successors(self.from).iter().map(|&it| (it, start, 0u16)).collect();
        let mut joins = FxHashMap::<usize, State>::default();
        while let Some((at, mut state, age)) = paths.pop() {
            if at == self.from || code.graph.predecessors(at).len() > 1 {
                state = joins.get(&at).map_or(state, |known| known.meet(state));
                if joins.insert(at, state) == Some(state) {
                    continue;
                }
            }
            let node = &code.nodes[at];
            if node.has_code {
                trace.trail.push((at, age));
                state.awaited |= node.waits();
                if self.is_awaited(origin, node, &state) {
                    continue;
                }
                if self.conflicts(origin, node, state.registers) && !is_excused(at) {
                    let (covers, awaited) = (state.covers(), state.awaited);
                    trace.conflicts.push(Conflict { at, age, covers, awaited });
                    continue;
                }
                self.pass(origin, node, &mut state);
            }
            if self.is_signal || !state.registers.is_empty() {
                let age = age.saturating_add(duration(node));
                paths.extend(code.graph.successors(at).iter().map(|&it| (it, state, age)));
            }
        }
        trace
    }

    fn is_awaited(&self, origin: &Node, node: &Node, state: &State) -> bool {
        // Only the compiler knows which instructions finish in the order that a count relies on.
        let is_counted = node.depbar.is_some_and(|it| {
            origin.standing != Standing::Open && state.setters[it.scoreboard] > it.left
        });
        node.waits() & state.covers() != 0 || is_counted
    }

    fn conflicts(&self, origin: &Node, node: &Node, registers: RegisterSet) -> bool {
        let is_touched = match self.access {
            Access::Write => {
                !(node.effects.all() & registers).is_empty()
                    || node.guard.is_some_and(|it| registers.contains(it))
            }
            Access::Read => {
                !(node.effects.writes & registers).is_empty() && !self.precedes(origin, node)
            }
        };
        is_touched
            || (self.is_signal && (origin.class.has(Trait::Drains) || !node.class.semantics.is_pure()))
            || node.drains
            // Code that runs in line should not have to wait on account of a cold block.
            || (origin.is_cold && node.leaves_cold)
            || (node.class.has(Trait::DrainsUniform) && !(registers & *UNIFORM).is_empty())
    }

    /// Notes what follows from `node` running while the flight is under way.
    fn pass(&self, origin: &Node, node: &Node, state: &mut State) {
        let is_behind = self.precedes(origin, node);
        if is_behind {
            state.add_setter(self.access.covers(node.control));
        }
        if node.is_guarded {
            return;
        }
        // If the node touches a register, then either that access is known to be done, or the node's
        // own flight takes it over.
        let done = match self.access {
            Access::Write => node.effects.all(),
            Access::Read if is_behind => node.effects.writes | node.queued_sources(),
            Access::Read => node.effects.writes,
        };
        state.registers = state.registers - done;
    }

    /// Whether the access is done before the same access of `later`, with no wait between the two.
    fn precedes(&self, origin: &Node, later: &Node) -> bool {
        let (first, second) = (&origin.class, &later.class);
        let is_same_queue = second.semantics.variable_latency && first.queue == second.queue;
        // Where the compiler gave the access no scoreboard, or the same as `later`, it has itself
        // relied on their order.
        let is_relied_on = origin.old_index.is_some()
            && later.old_index.is_some()
            && self
                .access
                .own(origin.given)
                .is_none_or(|it| self.access.own(later.given) == Some(it));
        let are_plain = first.has(Trait::InOrder) && second.has(Trait::InOrder);
        match self.access {
            Access::Write => {
                is_same_queue && (is_relied_on || (are_plain && first.queue == Queue::Shared))
            }
            Access::Read if is_relied_on => {
                is_same_queue || (is_access(origin) && is_access(later))
            }
            Access::Read => is_same_queue && are_plain,
        }
    }
}

/// A guess at the cycles that a node takes, before its stall is known. A queue takes few at a time.
fn duration(node: &Node) -> u16 {
    match node.class.semantics.variable_latency {
        true => 4,
        false => node.has_code.into(),
    }
}

fn is_access(node: &Node) -> bool {
    matches!(node.class.queue, Queue::Memory | Queue::Shared)
}
