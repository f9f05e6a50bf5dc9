//! Chooses registers for new values. The compiler's values keep theirs.
//!
//! A value that lives within one block takes a register that is dead there. One that lives longer
//! takes a register that nothing else in the function uses, which also carries it through calls of
//! subroutines. The register count grows only where nothing below it is free, and where it cannot
//! grow, a live register is borrowed.

use std::{collections::BTreeMap, ops::Range};

use sass_analysis::{Liveness, RegisterSet, Transfer};
use sass_cubin::FunctionKind;
use sass_isa::{Register, RegisterFile, Table};

use super::{
    classes::Classes,
    in_flight::{Flights, Touch, WARPGROUP},
    original::Original,
    routines::Routines,
    spill::{self, Loan, STACK_POINTER},
};
use crate::{
    Error, Result,
    body::{Body, Op, Value},
    form::Kind,
};

/// The hardware keeps the top two of a thread's registers for itself.
pub const RESERVED_REGISTERS: u32 = 2;
/// A thread's registers are allotted in multiples of this.
const REGISTER_STEP: u32 = 8;
/// The calling convention gives every function at least this many.
const FEWEST_REGISTERS: u32 = 16;

/// The registers that may be handed out.
pub struct Budget {
    /// Those that cost nothing.
    allotted: RegisterSet,
    /// Those too that the register count can grow to.
    reachable: RegisterSet,
    /// The count that it can grow to.
    limit: u32,
    /// A kernel has no caller whose registers it could disturb.
    is_kernel: bool,
}

/// The stack pointer is left out: debuggers and traps read it even where no instruction does.
fn up_to(table: &Table, count: u32) -> RegisterSet {
    let general = count.saturating_sub(RESERVED_REGISTERS);
    let of_file = |file| (0..table.registers(file)).map(move |index| Register::new(file, index));
    let fits = |it: &Register| it.file != RegisterFile::General || u32::from(it.index) < general;
    RegisterFile::ALL
        .into_iter()
        .flat_map(of_file)
        .filter(|it| fits(it) && *it != STACK_POINTER)
        .collect()
}

impl Budget {
    pub fn unlimited(table: &Table) -> Self {
        let all = up_to(table, u8::MAX.into());
        Self { allotted: all, reachable: all, limit: u8::MAX.into(), is_kernel: true }
    }

    pub fn of(table: &Table, source: sass_cubin::Function) -> Self {
        let limit = source.safe_register_limit();
        let count = source.register_count().map_or(limit, |it| it.next_multiple_of(REGISTER_STEP));
        Self {
            allotted: up_to(table, count.min(limit)),
            reachable: up_to(table, limit),
            limit,
            is_kernel: source.kind() == FunctionKind::Kernel,
        }
    }

    /// The budget of a function that is given `registers` in any case.
    pub fn holding(self, table: &Table, registers: RegisterSet) -> Self {
        let needed = registers.iter().map(|it| u32::from(it.index) + 1 + RESERVED_REGISTERS).max();
        let count = needed.unwrap_or(0).next_multiple_of(REGISTER_STEP).min(self.limit);
        Self { allotted: self.allotted | up_to(table, count), ..self }
    }
}

/// The registers of a function, by what it costs to use them.
#[derive(Clone, Copy)]
pub struct Tiers {
    /// Nothing.
    pub allotted: RegisterSet,
    /// A higher register count.
    pub reachable: RegisterSet,
    /// Those that exist whoever calls, and so can be borrowed.
    pub present: RegisterSet,
}

/// A class of values that has no register yet.
struct Need {
    root: Value,
    file: RegisterFile,
    /// Each value's distance from the root.
    distances: Range<i32>,
    /// The distance at which each wide operand starts, with its alignment.
    alignments: Vec<(i32, i32)>,
    /// From the op that first defines a member to the last that uses one.
    ops: Range<usize>,
    /// The block that holds all of these, if one does.
    block: Option<usize>,
}

impl Need {
    /// The lowest number for the root that puts the whole class in `free`.
    fn fit(&self, free: RegisterSet) -> Option<i32> {
        let is_free = |number: i32| {
            u8::try_from(number).is_ok_and(|it| free.contains(Register::new(self.file, it)))
        };
        (0..u8::MAX.into()).find(|root| {
            self.distances.clone().all(|distance| is_free(root + distance))
                && self.alignments.iter().all(|(distance, step)| (root + distance) % step == 0)
        })
    }

    fn registers(&self, root: i32) -> RegisterSet {
        self.distances.clone().map(|it| Register::new(self.file, (root + it) as u8)).collect()
    }
}

/// A class, by its root, and the number of that root's register.
type Choice = (Value, i32);

/// Gives each value a register, but for those that must borrow one: these are returned.
pub fn assign(
    body: &mut Body,
    classes: &mut Classes,
    routines: &Routines,
    flights: &Flights,
    original: &Original,
    budget: &Budget,
) -> Result<(Vec<Loan>, Vec<Choice>)> {
    let mut by_block = BTreeMap::<_, Vec<_>>::new();
    needs(body, classes)?
        .into_iter()
        .for_each(|need| by_block.entry(need.block).or_default().push(need));
    let mut allocator = Allocator::new(body, routines, flights, budget);
    let (mut loans, mut borrowers) = (Vec::new(), Vec::new());
    // Those of no one block come first.
    for (block, mut needs) in by_block {
        needs.sort_by_key(|need| need.ops.start);
        let mut busy = block.map(|block| allocator.busy(block, original));
        for need in needs {
            let free = match &mut busy {
                Some(busy) => allocator.take_dead(&need, busy),
                None => allocator.take_unused(&need),
            };
            if let Some(number) = free {
                classes.fix(need.root, number);
                continue;
            }
            let borrowed = busy.as_mut().and_then(|busy| allocator.borrow(&need, busy));
            let number = borrowed.ok_or_else(|| allocator.exhausted(&need))?;
            loans.extend(
                need.registers(number)
                    .iter()
                    .map(|register| Loan { register, ops: need.ops.clone() }),
            );
            borrowers.push((need.root, number));
        }
    }
    classes.store(body).map(|()| (loans, borrowers))
}

fn needs(body: &Body, classes: &mut Classes) -> Result<Vec<Need>> {
    let mut needs = BTreeMap::<Value, Need>::new();
    for block in 0..body.blocks.len() {
        let mut note = |op: usize, values: &[Value], block: Option<usize>| {
            for (nth, &value) in
                values.iter().enumerate().filter(|(_, it)| body.register(**it).is_none())
            {
                let ((root, distance), file) = (classes.find(value), body.slots[value].file);
                let (distances, alignments, ops) = (distance..distance, Vec::new(), op..op);
                let need = needs.entry(root).or_insert(Need {
                    root,
                    file,
                    distances,
                    alignments,
                    ops,
                    block,
                });
                need.distances =
                    need.distances.start.min(distance)..need.distances.end.max(distance + 1);
                need.ops.end = op + 1;
                need.block = need.block.filter(|_| need.block == block);
                if nth == 0 && values.len() > 1 && block.is_some() {
                    need.alignments.push((distance, if values.len() == 2 { 2 } else { 4 }));
                }
            }
        };
        note(body.blocks[block].ops.start, body.arguments(block), None);
        for index in body.blocks[block].ops.clone() {
            let op = &body.ops[index];
            if op.form.kind == Kind::LiveIn && op.runs.iter().any(|run| run.first.is_none()) {
                return Err(body.error(index, "a function starts with given registers; name them"));
            }
            groups(body, op).for_each(|values| note(index, values, Some(block)));
        }
        note(body.last(block), body.passed(block), None);
    }
    Ok(needs.into_values().collect())
}

/// The values of each operand and of each destination.
fn groups<'a>(body: &'a Body, op: &'a Op) -> impl Iterator<Item = &'a [Value]> {
    let (mut operands, mut results) = (body.operands(op), body.results(op));
    let guard = op.form.has_guard_operand.then_some(1);
    let widths = guard.into_iter().chain(op.form.holes.iter().map(|&(_, width)| width));
    let read =
        widths.chain(std::iter::repeat(1)).map_while(move |width| operands.split_off(..width));
    read.chain(op.runs.iter().filter_map(move |run| results.split_off(..usize::from(run.count))))
}

/// What stands in the way of a new value, at each op of a block.
struct Busy {
    block: usize,
    /// The index of its first op.
    first: usize,
    /// What cannot be had at any price: what the op touches, and what new values are in.
    touched: Vec<RegisterSet>,
    /// What is live after the op.
    live: Vec<RegisterSet>,
    /// What could be had only by waiting.
    in_flight: Vec<RegisterSet>,
}

impl Busy {
    fn span(&self, need: &Need) -> Range<usize> {
        need.ops.start - self.first..need.ops.end - self.first
    }

    /// Takes the first of `choices` that has room for `need`.
    fn take(&mut self, need: &Need, choices: &[RegisterSet]) -> Option<i32> {
        let span = self.span(need);
        let touched = union(&self.touched[span.clone()]);
        let number = choices.iter().find_map(|&free| need.fit(free - touched))?;
        let registers = need.registers(number);
        self.touched[span].iter_mut().for_each(|touched| *touched = *touched | registers);
        Some(number)
    }
}

fn union(sets: &[RegisterSet]) -> RegisterSet {
    sets.iter().fold(RegisterSet::default(), |all, &set| all | set)
}

pub struct Allocator<'a> {
    body: &'a Body,
    routines: &'a Routines,
    flights: &'a Flights,
    budget: &'a Budget,
    liveness: Liveness,
    /// What the function names, and what has been handed out for good.
    used: RegisterSet,
    /// What no block may take, however dead it looks.
    kept: RegisterSet,
    /// For each block, what a warp may have given back by then.
    returned: Vec<RegisterSet>,
    stack_from: Option<usize>,
}

impl<'a> Allocator<'a> {
    pub fn new(
        body: &'a Body,
        routines: &'a Routines,
        flights: &'a Flights,
        budget: &'a Budget,
    ) -> Self {
        let used: RegisterSet =
            (0..body.slots.len()).filter_map(|value| body.register(value)).collect();
        let mut transfers: Vec<_> =
            (0..body.blocks.len()).map(|block| transfer(body, block)).collect();
        transfers.resize(routines.returning.len(), Transfer::default());
        if !budget.is_kernel {
            transfers[routines.returned()].reads = RegisterSet::all();
        }
        // Threads that have diverged share the uniform registers, so one path cannot tell what is dead.
        let is_uniform = |it: &Register| {
            matches!(it.file, RegisterFile::Uniform | RegisterFile::UniformPredicate)
        };
        let uniform: RegisterSet = RegisterSet::all().iter().filter(is_uniform).collect();
        let is_alone = budget.is_kernel && !routines.calls_out;
        let mut kept = if is_alone { used & uniform } else { uniform };
        if !budget.is_kernel {
            kept = kept | (RegisterSet::all() - used);
        }
        let liveness = Liveness::solve(&routines.returning, &transfers);
        Self {
            body,
            routines,
            flights,
            budget,
            liveness,
            used,
            kept,
            returned: returned(body, routines),
            stack_from: spill::stack_from(body, budget.is_kernel),
        }
    }

    pub fn used(&self) -> RegisterSet {
        self.used
    }

    pub fn returned(&self, block: usize) -> RegisterSet {
        self.returned[block]
    }

    pub fn has_stack_at(&self, op: usize) -> bool {
        self.stack_from.is_some_and(|first| first <= op)
    }

    pub fn tiers(&self) -> Tiers {
        let Budget { allotted, reachable, .. } = *self.budget;
        let always_there =
            |it: &Register| u32::from(it.index) < FEWEST_REGISTERS - RESERVED_REGISTERS;
        let there = self.used | allotted.iter().filter(always_there).collect();
        Tiers { allotted, reachable, present: allotted & there }
    }

    /// What may be overwritten just before each op of `block`.
    pub fn dead_before(&self, block: usize) -> Vec<RegisterSet> {
        let body = self.body;
        let mut live = self.liveness.live_out(block) | body.set_of(body.passed(block));
        let before = |op: &Op| {
            live = op_transfer(op, Touch::of(body, op)).live_before(live);
            RegisterSet::all() - live - self.kept
        };
        let ops = body.ops[body.blocks[block].ops.clone()].iter();
        let mut dead: Vec<_> = ops.rev().map(before).collect();
        dead.reverse();
        dead
    }

    fn busy(&self, block: usize, original: &Original) -> Busy {
        let (body, ops) = (self.body, self.body.blocks[block].ops.clone());
        let mut touched = Vec::with_capacity(ops.len());
        let (mut state, mut in_flight) = ([self.flights.at_start(block)], Vec::new());
        for (op, &is_intact) in body.ops[ops.clone()].iter().zip(&original.is_intact[ops.clone()]) {
            touched
                .push(Touch::of(body, op).all() | state[0][WARPGROUP].all() | self.returned[block]);
            in_flight.push(union(&state[0].map(Touch::all)));
            if is_intact {
                self.flights.step(body, op, &mut state);
            }
        }
        let mut now = self.liveness.live_out(block) | body.set_of(body.passed(block));
        let after = |op: &Op| {
            let before = op_transfer(op, Touch::of(body, op)).live_before(now);
            std::mem::replace(&mut now, before)
        };
        let mut live: Vec<_> = body.ops[ops.clone()].iter().rev().map(after).collect();
        live.reverse();
        Busy { block, first: ops.start, touched, live, in_flight }
    }

    fn take_dead(&self, need: &Need, busy: &mut Busy) -> Option<i32> {
        let span = busy.span(need);
        let live = union(&busy.live[span.clone()]) | self.kept;
        let (allotted, reachable) = (self.budget.allotted - live, self.budget.reachable - live);
        let in_flight = busy.in_flight[span.start];
        busy.take(need, &[allotted - self.used, allotted - in_flight, allotted, reachable])
    }

    /// A register that can be saved before the value's first op and restored after its last.
    fn borrow(&self, need: &Need, busy: &mut Busy) -> Option<i32> {
        let ops = &self.body.ops[need.ops.clone()];
        let stays = |op: &Op| {
            let moves_stack =
                self.body.registers(self.body.results(op)).any(|it| it == STACK_POINTER);
            !moves_stack && !op.form.crosses_routines()
        };
        let has_stack = self.has_stack_at(need.ops.start);
        let is_inside = need.ops.end <= self.body.last(busy.block) && ops.iter().all(stays);
        if need.file != RegisterFile::General || !has_stack || !is_inside {
            return None;
        }
        let (all, in_flight) = (self.tiers().present, busy.in_flight[busy.span(need).start]);
        busy.take(need, &[all - in_flight, all])
    }

    fn take_unused(&mut self, need: &Need) -> Option<i32> {
        let free = self.budget.reachable - self.used - union(&self.returned);
        let number =
            need.fit(free).filter(|_| self.budget.is_kernel && !self.routines.calls_out)?;
        let registers = need.registers(number);
        (self.used, self.kept) = (self.used | registers, self.kept | registers);
        Some(number)
    }

    fn exhausted(&self, need: &Need) -> Error {
        let cause = match need.file {
            _ if !self.budget.is_kernel => {
                "none is dead here, and others may be its callers'".into()
            }
            _ if need.block.is_none() && self.routines.calls_out => {
                "it outlives its block, and a callee may overwrite any".into()
            }
            RegisterFile::General => {
                format!("more than {} would pass its launch bounds", self.budget.limit)
            }
            _ => "all are in use".into(),
        };
        let file = need.file.prefix();
        self.body.error(
            need.ops.start,
            format_args!("no {file} register is free for a new value: {cause}"),
        )
    }
}

/// A guard that is false leaves a register as it was, whether or not the op says so.
fn op_transfer(op: &Op, touch: Touch) -> Transfer {
    let kills = if op.form.is_guarded() { RegisterSet::default() } else { touch.writes };
    Transfer { reads: touch.reads, kills }
}

fn transfer(body: &Body, block: usize) -> Transfer {
    let ops = body.ops[body.blocks[block].ops.clone()].iter();
    let passing = Transfer { reads: body.set_of(body.passed(block)), ..Transfer::default() };
    let transfers = ops.map(|op| op_transfer(op, Touch::of(body, op))).chain([passing]);
    transfers.fold(Transfer::default(), Transfer::then)
}

/// `USETMAXREG` lets a warp give registers back to its block, after which it must not touch them.
fn returned(body: &Body, routines: &Routines) -> Vec<RegisterSet> {
    let beyond = |op: &Op| {
        op.form.kind.mnemonic().filter(|it| *it == "USETMAXREG")?;
        let count = op.form.template.terms.iter().find_map(|term| match term.value {
            sass_isa::Value::Integer(count) => u32::try_from(count).ok(),
            _ => None,
        });
        let first = count.unwrap_or(0).saturating_sub(RESERVED_REGISTERS).min(u8::MAX.into()) as u8;
        Some((first..u8::MAX).map(|index| Register::new(RegisterFile::General, index)).collect())
    };
    let within = |block: usize| -> Option<RegisterSet> {
        body.ops[body.blocks[block].ops.clone()].iter().filter_map(beyond).reduce(|a, b| a | b)
    };
    let within: Vec<_> = (0..body.blocks.len()).map(within).collect();
    let transfer = |reads| Transfer { reads, kills: RegisterSet::all() };
    let before = routines.forwards(|block| within[block].map(transfer).unwrap_or_default());
    before
        .into_iter()
        .zip(within)
        .map(|(before, within)| before | within.unwrap_or_default())
        .collect()
}
