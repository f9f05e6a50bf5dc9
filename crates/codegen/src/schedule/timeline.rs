//! Fixed latencies: the cycles that must lie between instructions that depend on each other.

use sass_isa::{Register, semantics};

use crate::{
    function::Function,
    machine::{LatencyClass, MACHINE},
    op::Op,
    registers::{Effects, PREDICATES},
};

/// What the timing of an instruction depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Issue {
    effects: Effects,
    guard: Option<Register>,
    class: LatencyClass,
    /// Whether it takes its sources from a queue, as a load does.
    is_queued: bool,
    is_intact: bool,
}

impl Issue {
    pub fn of(op: &Op, mut effects: Effects) -> Self {
        let class = op.latency_class(&effects);
        if op.timing().merges {
            effects.add(&Effects { reads: *PREDICATES, writes: *PREDICATES });
        }
        let is_queued = op.semantics().is_some_and(|it| {
            it.variable_latency && class != LatencyClass::Slow && !it.is(semantics::Kind::Tensor)
        });
        let guard = op.guard().and_then(|it| it.physical());
        Self { effects, guard, class, is_queued, is_intact: op.is_intact }
    }

    /// The cycles that must pass from this until `later`.
    fn latency_to(&self, later: &Self) -> i32 {
        let results = later.effects.all() & self.effects.writes;
        if results.is_empty() {
            let overwrites = !(later.effects.writes & self.effects.reads).is_empty();
            return if overwrites { self.class.cycles().source } else { 0 };
        }
        let is_quick = later.class == LatencyClass::Quick;
        let is_forwarded = match (results & *PREDICATES).is_empty() {
            true => is_quick || later.is_queued,
            false => is_quick && !later.guard.is_some_and(|it| results.contains(it)),
        };
        if is_forwarded { self.class.cycles().result } else { self.latency() }
    }

    /// The cycles that must pass from this until any instruction.
    fn latency(&self) -> i32 {
        let class = if self.class == LatencyClass::Slow { self.class } else { LatencyClass::Usual };
        if self.effects.writes.is_empty() { class.cycles().source } else { class.cycles().result }
    }
}

/// The instructions that have issued and may not be done.
#[derive(Clone, Default)]
pub struct Timeline {
    /// Each with the cycles since its issue.
    issued: Vec<(Issue, i32)>,
    /// The cycles until the scoreboard of the compiler's latest op can be waited for.
    unsettled: i32,
}

impl Timeline {
    /// That of a place which any of the compiler's ops may have just led to.
    pub fn unknown(function: &Function) -> Self {
        let issue = |class| (Issue { class, is_intact: true, ..Issue::default() }, 0);
        let mut issued = [LatencyClass::Usual, LatencyClass::Slow].map(issue).to_vec();
        for op in function.ops().filter(|op| op.is_intact) {
            let is_slow = op.timing().class == LatencyClass::Slow;
            issued[usize::from(is_slow)].0.effects.add(&op.effects());
        }
        issued.retain(|(it, _)| !it.effects.is_empty());
        Self { issued, unsettled: MACHINE.scoreboard_delay.into() }
    }

    /// Adds what another edge brings to the same place.
    pub fn merge(&mut self, other: &Self) {
        for &(issue, age) in &other.issued {
            match self.issued.iter_mut().find(|(known, _)| *known == issue) {
                Some((_, known)) => *known = age.min(*known),
                None => self.issued.push((issue, age)),
            }
        }
        self.unsettled = self.unsettled.max(other.unsettled);
    }

    /// How long `next` must still wait. The compiler has seen to the distances among its own ops.
    pub fn cycles_until(&self, next: &Issue, has_new_wait: bool) -> u32 {
        let latency =
            |it: &Issue| if it.is_intact && next.is_intact { 0 } else { it.latency_to(next) };
        let settled = if has_new_wait { self.unsettled } else { 0 };
        self.longest(latency).max(settled.unsigned_abs())
    }

    /// The cycles until all new instructions are done.
    pub fn new_done(&self) -> u32 {
        self.longest(|it| if it.is_intact { 0 } else { it.latency() })
    }

    /// The cycles until all instructions are done.
    pub fn all_done(&self) -> u32 {
        self.longest(Issue::latency)
    }

    fn longest(&self, latency: impl Fn(&Issue) -> i32) -> u32 {
        self.issued.iter().map(|(it, age)| latency(it) - age).fold(0, i32::max).unsigned_abs()
    }

    pub fn issue(&mut self, issue: Issue, stall: u8) {
        if !issue.effects.is_empty() {
            self.issued.push((issue, 0));
        }
        // The compiler stalls less after an op whose scoreboard nothing waits for at once. Any of its
        // ops may also be given one when all is scheduled.
        if issue.is_intact {
            self.unsettled = MACHINE.scoreboard_delay.into();
        }
        self.wait(stall.into());
    }

    pub fn wait(&mut self, cycles: u32) {
        if cycles > 0 {
            self.unsettled = (self.unsettled - cycles.cast_signed()).max(0);
            self.issued.iter_mut().for_each(|(_, age)| *age += cycles.cast_signed());
            self.issued.retain(|(it, age)| *age < it.latency());
        }
    }
}
