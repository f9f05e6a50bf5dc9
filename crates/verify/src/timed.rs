//! Instructions, reduced to what their timing depends on.

use sass_analysis::{Callee, Cfg, Ending, Function, Graph};
use sass_isa::{
    Control, Guard, Instruction, Origin, Register, RegisterFile, Value, semantics::Kind,
};
use sass_latency::{Class, Latencies, Queue, Trait};
use smallvec::SmallVec;

/// The scoreboard that we pretend warpgroup operations to set. Real ones are below it.
pub(crate) const WARPGROUP: u8 = 6;

/// How many predicates a file has, the constant one aside.
const PREDICATES: u8 = 7;

/// Consecutive registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub first: Register,
    pub count: u8,
}

impl Span {
    /// The one register, unless it is constant.
    pub fn of(register: Register) -> Option<Self> {
        (!register.is_constant()).then_some(Self { first: register, count: 1 })
    }

    /// The lowest register that is in both.
    pub fn overlap(self, other: Self) -> Option<Register> {
        let end = |span: Self| span.first.index.saturating_add(span.count);
        let shared = self.first.max(other.first);
        (self.first.file == other.first.file && shared.index < end(self).min(end(other)))
            .then_some(shared)
    }

    pub fn registers(self) -> impl Iterator<Item = Register> {
        (0..self.count)
            .map(move |nth| Register::new(self.first.file, self.first.index.saturating_add(nth)))
    }

    /// A Bloom filter of its registers, with one of 64 bits for each, which tells most spans apart
    /// at once.
    pub fn bloom(self) -> u64 {
        let start = u32::from(self.first.index) + [0, 56, 24, 48][self.first.file as usize];
        (u64::MAX >> (64 - self.count.clamp(1, 64))).rotate_left(start)
    }
}

/// The registers that an instruction reads, or those that it writes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spans {
    pub list: SmallVec<[Span; 5]>,
    pub bloom: u64,
}

impl Spans {
    fn push(&mut self, first: Register, count: u8) {
        if count > 0 {
            self.list.push(Span { first, count });
            self.bloom |= Span { first, count }.bloom();
        }
    }

    pub fn overlap(&self, other: Span) -> Option<Register> {
        self.list.iter().find_map(|span| span.overlap(other))
    }

    pub fn contains(&self, register: Register) -> bool {
        self.overlap(Span { first: register, count: 1 }).is_some()
    }
}

/// Whether an instruction in one queue has read its sources before a later one in the other has.
pub(crate) fn reads_before(earlier: Queue, later: Queue) -> bool {
    earlier == later
        || [earlier, later].iter().all(|it| matches!(it, Queue::Memory | Queue::Shared))
}

#[derive(Clone, Debug)]
pub(crate) struct Timed {
    pub class: Class,
    /// Whether it is a barrier at which the warp waits.
    pub is_barrier: bool,
    /// Whether it waits there until the accesses before it have left their queue. With `DEFER_BLOCKING`
    /// arithmetic runs on meanwhile.
    pub empties_queues: bool,
    /// Whether more than its guard decides if it branches.
    has_condition: bool,
    pub guard: Guard,
    pub control: Control,
    /// The registers read, the guard aside.
    pub reads: Spans,
    pub writes: Spans,
    pub reused: SmallVec<[Register; 3]>,
    /// For a `DEPBAR`: its scoreboard, and how many of that one's latest users may still be in
    /// flight.
    pub depbar: Option<(u8, u8)>,
}

impl Timed {
    pub fn new(instruction: &Instruction) -> Option<Self> {
        let class = Class::of(instruction)?;
        let (mut reads, mut writes) = (Spans::default(), Spans::default());
        let effects = instruction.effects().filter(|it| it.origin != Origin::Guard);
        for effect in effects.filter(|_| !instruction.guard.is_never()) {
            reads.push(effect.first, effect.access.reads);
            // NVIDIA's life ranges show loads as also writing the predicate that they read.
            let is_condition = class.semantics.is(Kind::Load)
                && effect.first.file.is_predicate()
                && effect.access.reads > 0;
            writes.push(effect.first, if is_condition { 0 } else { effect.access.writes });
        }
        // It writes back the predicates outside its mask, so it reads all that are of their file.
        if let Some(merged) = writes.list.first().filter(|_| class.has(Trait::Merges)) {
            reads.push(Register::new(merged.first.file, 0), PREDICATES);
        }
        let mut control = instruction.control;
        if instruction.mnemonic().ends_with("GMMA") {
            control.write_barrier = Some(WARPGROUP);
        }
        let depbar = depbar(instruction, &mut control.wait_mask);
        let reused = instruction.terms.iter().filter(|term| term.reuse.is_some());
        let is_barrier = instruction.mnemonic() == "BAR" && !instruction.has_modifier("ARV");
        Some(Self {
            class,
            is_barrier,
            empties_queues: is_barrier && !instruction.has_modifier("DEFER_BLOCKING"),
            has_condition: instruction.terms.len() > 1 || instruction.tests_divergence(),
            guard: instruction.guard,
            control,
            reads,
            writes,
            reused: reused.filter_map(|term| term.register()).collect(),
            depbar,
        })
    }

    /// The cycles from its issue to that of the next instruction, at least.
    pub fn cycles(&self) -> u8 {
        self.control.stall.max(1)
    }

    /// Whether it reads `span` only when it leaves its queue, and not at issue.
    pub fn queues(&self, span: Span) -> bool {
        let own_file = if self.class.mnemonic.starts_with('U') {
            RegisterFile::Uniform
        } else {
            RegisterFile::General
        };
        self.has_variable_latency() && span.first.file == own_file
    }

    /// Whether it needs a scoreboard on some architecture.
    pub fn has_variable_latency(&self) -> bool {
        self.class.semantics.variable_latency
    }

    /// Whether stalls alone keep other instructions away from it.
    pub fn is_timed(&self, latencies: &Latencies) -> bool {
        !self.has_variable_latency()
            || (self.sets() == 0 && !latencies.needs_scoreboard(&self.class))
    }

    pub fn guard_bloom(&self) -> u64 {
        Span::of(self.guard.predicate).map_or(0, Span::bloom)
    }

    /// The [Bloom filter](Span::bloom) of every register that it names.
    pub fn touched(&self) -> u64 {
        self.reads.bloom | self.writes.bloom | self.guard_bloom()
    }

    /// The scoreboards that it sets, as a mask.
    pub fn sets(&self) -> u8 {
        mask(self.control.write_barrier) | mask(self.control.read_barrier)
    }

    /// Whether no thread runs both this and an instruction under `other`, while the predicate stays.
    pub fn excludes(&self, other: Guard) -> bool {
        self.guard.predicate == other.predicate && self.guard.negated != other.negated
    }
}

pub(crate) fn mask(scoreboard: Option<u8>) -> u8 {
    scoreboard.map_or(0, |number| 1 << number)
}

/// What `DEPBAR.LE SB0, 0x2, {4,3}` or `WARPGROUP.DEPBAR.LE gsb0, 0x1` waits for. The scoreboards
/// in braces are waited for in full, and go into `wait_mask`.
fn depbar(instruction: &Instruction, wait_mask: &mut u8) -> Option<(u8, u8)> {
    if instruction.mnemonic() != "DEPBAR" {
        let is_warpgroup =
            instruction.mnemonic() == "WARPGROUP" && instruction.has_modifier("DEPBAR");
        *wait_mask |= mask(is_warpgroup.then_some(WARPGROUP));
        return None;
    }
    let text = instruction.to_string();
    let listed = text.split_once('{').map_or("", |(_, list)| list);
    let numbers = listed.chars().filter_map(|digit| digit.to_digit(WARPGROUP.into()));
    *wait_mask |= numbers.fold(0, |mask, number| mask | 1 << number);
    let [scoreboard, left, ..] = &instruction.terms[..] else { return None };
    let Value::Name(name) = scoreboard.value else { return None };
    let left = if let Value::Integer(left) = left.value { left.try_into().ok()? } else { 0 };
    Some((name.strip_prefix("SB")?.parse().ok().filter(|&number| number < WARPGROUP)?, left))
}

/// The instructions of a function, with the edges along which timing carries over.
pub(crate) struct Listing {
    pub ops: Vec<Timed>,
    pub cfg: Cfg,
    /// The edges of the blocks, where a call leads into its subroutine and not past it.
    pub graph: Graph,
    /// Whether each block can run.
    pub is_reachable: Vec<bool>,
}

impl Listing {
    /// Shows `visit` each instruction. Fails with the index of one that is not understood.
    pub fn new(
        function: &Function<'_>,
        mut visit: impl FnMut(usize, &Instruction, &Class),
    ) -> Result<Self, usize> {
        let mut scratch = Instruction::default();
        let op = |index| {
            let instruction = function.code.instruction(index, &mut scratch).ok_or(index)?;
            Timed::new(instruction).inspect(|it| visit(index, instruction, &it.class)).ok_or(index)
        };
        let ops = (0..function.code.count()).map(op).collect::<Result<_, _>>()?;
        let cfg = Cfg::new(function);
        let mut edges = Vec::new();
        for (from, block) in cfg.blocks().iter().enumerate() {
            if let Ending::Call(Callee::Block(entry)) = block.ending {
                edges.push((from, entry));
            }
            if block.is_conditional || !matches!(block.ending, Ending::Call(_)) {
                edges.extend(cfg.graph().successors(from).iter().map(|&to| (from, to)));
            }
        }
        let is_reachable = cfg.graph().reachable(cfg.entries().iter().copied());
        edges.retain(|&(from, _)| is_reachable[from]);
        Ok(Self { ops, graph: Graph::new(cfg.blocks().len(), &edges), cfg, is_reachable })
    }

    /// A guard that is false for each thread that goes from one block to the other.
    pub fn ruled_out(&self, from: usize, to: usize) -> Option<Guard> {
        let block = &self.cfg.blocks()[from];
        let Timed { guard, has_condition, .. } = self.ops[block.instructions.end - 1];
        match (block.ending, to == from + 1) {
            _ if guard.is_always() => None,
            (Ending::Jump(_), false) => Some(Guard { negated: !guard.negated, ..guard }),
            (Ending::Jump(target), true) if target != to && !has_condition => Some(guard),
            _ => None,
        }
    }
}
