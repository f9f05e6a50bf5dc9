//! The registers that earlier instructions of variable latency may still be reading or writing.
//!
//! The compiler has placed its waits for the accesses that it knew. A new access needs its own, and
//! a register that looks dead may still be in use.

use rustc_hash::FxHashSet;
use sass_analysis::{RegisterSet, Transfer};
use sass_isa::{Symbol, Value, semantics::Kind};

use super::{original::Original, routines::Routines};
use crate::body::{Body, Op};

pub const SCOREBOARDS: usize = 6;
/// For an instruction that sets no scoreboard, because a later one of its queue vouches for it.
pub const UNCOVERED: usize = SCOREBOARDS;
/// For a warpgroup's matrix operation, which no scoreboard can wait for.
pub const WARPGROUP: usize = SCOREBOARDS + 1;

/// What an op reads and writes.
#[derive(Clone, Copy, Default)]
pub struct Touch {
    pub reads: RegisterSet,
    pub writes: RegisterSet,
}

impl Touch {
    pub fn of(body: &Body, op: &Op) -> Self {
        Self { reads: body.set_of(body.operands(op)), writes: body.set_of(body.results(op)) }
    }

    pub fn all(self) -> RegisterSet {
        self.reads | self.writes
    }

    /// The registers for which this must wait until `earlier` is done.
    pub fn conflicts(self, earlier: Self) -> RegisterSet {
        (self.all() & earlier.writes) | (self.writes & earlier.reads)
    }

    pub fn add(&mut self, other: Self) {
        *self = Self { reads: self.reads | other.reads, writes: self.writes | other.writes };
    }
}

/// What is in flight under each scoreboard, then [`UNCOVERED`] and [`WARPGROUP`].
pub type State = [Touch; SCOREBOARDS + 2];

pub struct Flights {
    /// The state at the start of each block.
    starts: Vec<State>,
    /// The mnemonics that set a scoreboard somewhere in the function.
    scoreboarded: FxHashSet<Symbol>,
}

impl Flights {
    pub fn new(body: &Body, routines: &Routines, original: &Original) -> Self {
        let has_barrier =
            |op: &&Op| op.control.is_some_and(|it| it.write_barrier.or(it.read_barrier).is_some());
        let scoreboarded =
            body.ops.iter().filter(has_barrier).filter_map(|op| op.form.kind.mnemonic());
        let mut flights = Self {
            starts: vec![State::default(); body.blocks.len()],
            scoreboarded: scoreboarded.collect(),
        };
        let everything = Touch { reads: RegisterSet::all(), writes: RegisterSet::all() };
        // A block's effect is told by what it makes of nothing and of everything.
        let ends: Vec<_> = (body.blocks.iter())
            .map(|block| {
                let mut states = [State::default(), [everything; _]];
                let ops = block.ops.clone().filter(|&op| original.is_intact[op]);
                ops.for_each(|op| flights.step(body, &body.ops[op], &mut states));
                states
            })
            .collect();
        let parts: [fn(&mut Touch) -> &mut RegisterSet; 2] =
            [|it| &mut it.reads, |it| &mut it.writes];
        for (slot, part) in (0..=WARPGROUP).flat_map(|slot| parts.map(|part| (slot, part))) {
            let sets = routines.forwards(|block| {
                let [least, most] = ends[block].map(|mut state| *part(&mut state[slot]));
                Transfer { reads: least, kills: RegisterSet::all() - most }
            });
            flights
                .starts
                .iter_mut()
                .zip(sets)
                .for_each(|(state, set)| *part(&mut state[slot]) = set);
        }
        flights
    }

    pub fn at_start(&self, block: usize) -> State {
        self.starts[block]
    }

    /// Moves each of `states` past an intact op. The others finish within their block.
    pub fn step(&self, body: &Body, op: &Op, states: &mut [State]) {
        let Some(control) = op.control else { return };
        let touch = if op.form.crosses_routines() { Touch::default() } else { Touch::of(body, op) };
        let slots = self.slots(op);
        let ends_matrix_work = waits_for_warpgroup(op);
        for state in states {
            for (slot, flight) in state.iter_mut().enumerate() {
                let is_awaited = slot < SCOREBOARDS && control.wait_mask >> slot & 1 == 1;
                if is_awaited || (slot == WARPGROUP && ends_matrix_work) {
                    *flight = Touch::default();
                } else if !op.form.is_guarded() {
                    // The compiler's own access shows that the way is clear.
                    *flight = Touch {
                        reads: flight.reads - touch.writes,
                        writes: flight.writes - touch.all(),
                    };
                }
            }
            if let Some((read, written)) = slots {
                state[read].reads = state[read].reads | touch.reads;
                state[written].writes = state[written].writes | touch.writes;
            }
        }
    }

    /// Where the reads and the writes of an intact op are in flight, unless its latency is fixed.
    pub fn slots(&self, op: &Op) -> Option<(usize, usize)> {
        let control = op.control?;
        if op.form.is(Kind::Tensor) && op.form.is(Kind::Async) && !op.runs.is_empty() {
            return Some((WARPGROUP, WARPGROUP));
        }
        let slot =
            |barrier: Option<u8>| barrier.map_or(UNCOVERED, |it| usize::from(it).min(UNCOVERED));
        let read = control.read_barrier.or(control.write_barrier);
        (read.is_some() || self.is_variable(op)).then(|| (slot(read), slot(control.write_barrier)))
    }

    /// Whether the op needs a scoreboard here. For some it depends on the architecture, and the
    /// compiler's own choice in this function tells.
    pub fn is_variable(&self, op: &Op) -> bool {
        let is_proven =
            || op.form.kind.mnemonic().is_some_and(|it| self.scoreboarded.contains(&it));
        op.form.semantics.is_some_and(|it| it.variable_latency)
            && (!is_slow_or_variable(op) || is_proven())
    }
}

/// Whether the op is `WARPGROUP.DEPBAR.LE gsb0, 0x0`, which leaves no matrix operation in flight.
fn waits_for_warpgroup(op: &Op) -> bool {
    let template = &op.form.template;
    op.form.kind.mnemonic().is_some_and(|it| it == "WARPGROUP")
        && template.has_modifier("DEPBAR")
        && !op.form.is_guarded()
        && template.terms.last().is_some_and(|term| term.value == Value::Integer(0))
}

/// Whether the op has a long fixed latency on some architectures, and a variable one on others.
pub fn is_slow_or_variable(op: &Op) -> bool {
    const EITHER: [&str; 8] = ["DADD", "DMUL", "DFMA", "DSETP", "ULDC", "R2UR", "CS2UR", "CLMAD"];
    (op.form.is(Kind::Tensor) && !op.form.is(Kind::Async))
        || op.form.kind.mnemonic().is_some_and(|it| EITHER.contains(&it.as_str()))
}
