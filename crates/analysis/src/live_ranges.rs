//! The registers that are in use at each instruction, for people to read.

use sass_isa::{Guard, Instruction, RegisterFile};
use smallvec::SmallVec;

use crate::{
    Callee, Cfg, Ending, Function, Graph, Liveness, RegisterSet, Transfer, registers::STACK_POINTER,
};

/// The registers in use at each instruction of a section: those that it touches, and those that hold a
/// value which the section may still read.
///
/// Unlike [`Liveness::new`], it is an estimate, and not safe to rewrite code by. A call or a return to another
/// section is assumed to read the stack pointer and what its block has written but not read. An unknown
/// word is assumed to read nothing.
#[derive(Clone, Debug)]
pub struct LiveRanges(Vec<RegisterSet>);

/// What one instruction reads and writes.
#[derive(Clone, Copy, Default)]
struct Effects {
    guard: Guard,
    reads: RegisterSet,
    writes: RegisterSet,
}

impl LiveRanges {
    /// Decodes all of `function`.
    pub fn new(function: &Function<'_>, cfg: &Cfg) -> Self {
        let mut scratch = Instruction::default();
        let effects = |index| {
            function.code.instruction(index, &mut scratch).map_or_else(Effects::default, |it| {
                Effects { guard: it.guard, reads: it.uses().collect(), writes: it.defs().collect() }
            })
        };
        let mut code: Vec<_> = (0..function.code.count()).map(effects).collect();
        for block in cfg.blocks() {
            let returns_elsewhere = block.ending == Ending::Return && !function.is_kernel;
            if returns_elsewhere
                || matches!(block.ending, Ending::Call(Callee::Linked | Callee::Pointer))
            {
                add_passed_registers(&mut code[block.instructions.clone()]);
            }
        }
        let blocks = Vec::from_iter(cfg.blocks().iter().map(|it| &code[it.instructions.clone()]));
        let mut transfers: Vec<_> = blocks.iter().map(|block| transfer(block)).collect();
        let mut writes: Vec<_> = blocks.iter().map(|block| written_by(block)).collect();
        transfers.push(Transfer::default());
        writes.push(RegisterSet::default());

        // The caller is solved without return edges. With them, what is live after one call of a subroutine
        // would be live before all its calls.
        let [calls, calls_and_returns] = graphs(cfg);
        let [in_caller, in_callee] =
            [&calls, &calls_and_returns].map(|graph| Liveness::solve(graph, &transfers));
        let first_callee = cfg.entries().get(1).copied().unwrap_or(blocks.len());
        let written = calls_and_returns.reversed().gather(writes, |sum, more| *sum = *sum | *more);

        let mut ranges = vec![RegisterSet::default(); code.len()];
        for (number, block) in cfg.blocks().iter().enumerate() {
            let liveness = if number < first_callee { &in_caller } else { &in_callee };
            let (range, mut live) =
                (block.instructions.clone(), Live::new(liveness.live_out(number)));
            for index in range.clone().rev() {
                ranges[index] = live.any();
                live.step_back(&code[index]);
            }
            // A kernel's register holds no value until it is written. A callee's may be an argument.
            let before = calls_and_returns.predecessors(number).iter().map(|&it| written[it]);
            let given =
                if function.is_kernel { RegisterSet::default() } else { RegisterSet::all() };
            let mut held = before.fold(given, |sum, more| sum | more);
            for index in range {
                let Effects { reads, writes, .. } = code[index];
                held = held | writes;
                ranges[index] = ranges[index] & held | reads | writes;
            }
        }
        Self(ranges)
    }

    /// The registers in use at the instruction with this index.
    pub fn at(&self, index: usize) -> RegisterSet {
        self.0.get(index).copied().unwrap_or_default()
    }
}

/// Two graphs of the blocks: one with an edge for each call, and one with edges for the returns too. Those
/// lead through an extra node to every return site.
fn graphs(cfg: &Cfg) -> [Graph; 2] {
    let returned = cfg.blocks().len();
    let (mut calls, mut returns) = (Vec::from_iter(cfg.graph().edges()), Vec::new());
    for (number, block) in cfg.blocks().iter().enumerate() {
        let callees = match &block.ending {
            Ending::Call(Callee::Block(entry)) => std::slice::from_ref(entry),
            Ending::Call(Callee::LocalPointer) => &cfg.entries()[1..],
            Ending::Return => {
                returns.push((number, returned));
                continue;
            }
            _ => continue,
        };
        calls.extend(callees.iter().map(|&entry| (number, entry)));
        returns.extend(cfg.graph().successors(number).iter().map(|&next| (returned, next)));
    }
    returns.extend(&calls);
    [calls, returns].map(|edges| Graph::new(returned + 1, &edges))
}

/// Makes the call or return that ends `block` read its likely arguments or results: the registers that the
/// block writes and does not read.
fn add_passed_registers(block: &mut [Effects]) {
    let unread =
        block.iter().fold(RegisterSet::default(), |unread, it| (unread - it.reads) | it.writes);
    let general = unread.iter().filter(|it| it.file == RegisterFile::General);
    if let Some(last) = block.last_mut() {
        last.reads.extend(general.chain([STACK_POINTER]));
    }
}

fn written_by(block: &[Effects]) -> RegisterSet {
    block.iter().fold(RegisterSet::default(), |sum, it| sum | it.writes)
}

fn transfer(block: &[Effects]) -> Transfer {
    let before = |after| {
        let mut live = Live::new(after);
        block.iter().rev().for_each(|it| live.step_back(it));
        live.any()
    };
    let writes = written_by(block);
    Transfer { reads: before(RegisterSet::default()), kills: writes - before(writes) }
}

/// What is live within a block. A guarded write ends the life of a register that is read only under the
/// same guard, and two writes under opposite guards end that of any.
struct Live {
    always: RegisterSet,
    guarded: SmallVec<[(Guard, RegisterSet); 4]>,
}

impl Live {
    fn new(always: RegisterSet) -> Self {
        Self { always, guarded: SmallVec::new() }
    }

    fn any(&self) -> RegisterSet {
        self.guarded.iter().fold(self.always, |sum, (_, registers)| sum | *registers)
    }

    fn under(&mut self, guard: Guard) -> &mut RegisterSet {
        let found = self.guarded.iter().position(|(known, _)| *known == guard);
        let index = found.unwrap_or_else(|| {
            self.guarded.push((guard, RegisterSet::default()));
            self.guarded.len() - 1
        });
        &mut self.guarded[index].1
    }

    fn step_back(&mut self, &Effects { guard, reads, writes }: &Effects) {
        if guard.is_never() {
            return;
        }
        let mut always = self.always;
        self.guarded.retain(|(later, registers)| {
            let changes = writes.contains(later.predicate);
            always = if changes { always | *registers } else { always };
            !changes
        });
        self.always = always - writes;
        if guard.is_always() {
            self.guarded.iter_mut().for_each(|(_, registers)| *registers = *registers - writes);
            self.always = self.always | reads;
            return;
        }
        let skipped = self.under(Guard { negated: !guard.negated, ..guard });
        *skipped = *skipped | always & writes;
        let taken = self.under(guard);
        *taken = (*taken - writes) | reads;
        self.always.insert(guard.predicate);
    }
}
