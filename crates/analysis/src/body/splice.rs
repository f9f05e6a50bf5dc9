//! Copies callees into their callers, as far as a budget allows.

use smallvec::{SmallVec, smallvec};

use crate::{Calls, Ending, Routine, Target};

/// A routine's budget, in instructions that may be spliced into it: a base, and so many more for each
/// instruction of its own.
const BASE_BUDGET: usize = 4096;
const BUDGET_RATE: usize = 16;
/// Up to this many routines get the whole base. More must share a total, or thousands of tiny ones could
/// each cost as much as a large one.
const FULL_BUDGETS: usize = 256;
/// How deep calls are spliced in.
const DEEPEST: usize = 64;
/// A callee above this size is left out where its copies for all other calls would together have
/// more instructions than `MOST_REPEATED`. Following it once on its own then costs far less.
const LARGE: usize = 1024;
const MOST_REPEATED: usize = 1 << 16;

/// The piece at which a body starts, and the one at which it ends. Neither has instructions.
pub(super) const START: usize = 0;
pub(super) const END: usize = 1;

/// One copy of a block, or an empty place where edges meet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Piece {
    /// The function and the block in it.
    pub source: Option<(usize, usize)>,
    /// Where control goes if the block's conditional ending is skipped.
    pub skipped: Option<usize>,
    /// What the block calls, where that was not spliced in.
    pub call: Option<Target>,
}

/// One copy of a routine.
#[derive(Clone, Copy)]
struct Instance {
    routine: usize,
    caller: Option<usize>,
    /// The piece that its returns lead to. Its blocks follow.
    returned: usize,
}

pub(super) struct Splicer<'a> {
    calls: &'a Calls<'a>,
    instances: Vec<Instance>,
    budget: usize,
    pub pieces: Vec<Piece>,
    pub edges: Vec<(usize, usize)>,
}

impl<'a> Splicer<'a> {
    /// Expands `root` breadth first, so that the budget goes to the nearest callees.
    pub fn expand(calls: &'a Calls<'a>, root: usize) -> Self {
        let routine = &calls.routines()[root];
        let size = match calls.is_kernel(root) {
            true => calls.program().functions[routine.function].code.count(),
            false => routine.size,
        };
        let sharers = if calls.is_kernel(root) { calls.kernels } else { calls.routines().len() };
        let base =
            BASE_BUDGET.min((FULL_BUDGETS * BASE_BUDGET + BUDGET_RATE * calls.size) / sharers);
        let (budget, pieces) = (base + BUDGET_RATE * size, vec![Piece::default(); 2]);
        let mut splicer = Self { calls, instances: Vec::new(), budget, pieces, edges: Vec::new() };
        let first = splicer.instantiate(root, None);
        splicer.edges.extend([(START, splicer.entry(first)), (first.returned, END)]);
        let mut next = 0;
        while let Some(&Instance { routine, .. }) = splicer.instances.get(next) {
            calls.routines()[routine].blocks.iter().for_each(|&block| splicer.connect(next, block));
            next += 1;
        }
        splicer
    }

    fn instantiate(&mut self, routine: usize, caller: Option<usize>) -> Instance {
        let instance = Instance { routine, caller, returned: self.pieces.len() };
        let routine = &self.calls.routines()[routine];
        let sources = routine.blocks.iter().map(|&block| Some((routine.function, block)));
        self.pieces.extend(
            [None].into_iter().chain(sources).map(|source| Piece { source, ..Piece::default() }),
        );
        self.budget -= routine.size;
        self.instances.push(instance);
        instance
    }

    fn piece(&self, instance: Instance, block: usize) -> usize {
        let blocks = &self.calls.routines()[instance.routine].blocks;
        // Most routines are one stretch of blocks, which needs no search.
        let guess = Some(block - blocks[0]).filter(|&at| blocks.get(at) == Some(&block));
        instance.returned + 1 + guess.unwrap_or_else(|| blocks.partition_point(|&it| it < block))
    }

    fn entry(&self, instance: Instance) -> usize {
        self.piece(instance, self.calls.routines()[instance.routine].entry)
    }

    /// Adds the edges that leave `block` in the instance with this number.
    fn connect(&mut self, number: usize, block: usize) {
        let instance = self.instances[number];
        let function = self.calls.routines()[instance.routine].function;
        let (cfg, from) = (self.calls.cfg(function), self.piece(instance, block));
        let source = &cfg.blocks()[block];
        let next =
            if block + 1 < cfg.blocks().len() { self.piece(instance, block + 1) } else { END };
        let mut targets: SmallVec<[_; 4]> =
            match (source.ending, self.calls.target(function, block)) {
                (_, Some(_)) if self.calls.never_returns(function, block) => smallvec![END],
                (_, Some(target)) => smallvec![self.call(number, from, target, next)],
                (Ending::Return, _) => smallvec![instance.returned],
                (Ending::Exit | Ending::Trap | Ending::Lost, _) => smallvec![END],
                _ => cfg
                    .graph()
                    .successors(block)
                    .iter()
                    .map(|&to| self.piece(instance, to))
                    .collect(),
            };
        if source.is_conditional {
            self.pieces[from].skipped = Some(next);
            targets.push(next);
        }
        // With the farthest successor first, reverse postorder follows the order of the code.
        targets.sort_unstable_by(|a, b| b.cmp(a));
        targets.dedup();
        self.edges.extend(targets.into_iter().map(|to| (from, to)));
    }

    /// Returns the piece that a call leads to. A recursive call leads back to the copy that is
    /// already running, so that recursion shows as a loop.
    fn call(&mut self, caller: usize, from: usize, target: Target, next: usize) -> usize {
        let stack = std::iter::successors(Some(self.instances[caller]), |it| {
            Some(self.instances[it.caller?])
        });
        let callee = match target {
            Target::Routine(routine) => {
                let Routine { size, call_sites, .. } = self.calls.routines()[routine];
                let is_costly = size > LARGE && size * (call_sites - 1) > MOST_REPEATED;
                let fits = !is_costly && size <= self.budget && stack.clone().count() < DEEPEST;
                let running = stack.clone().find(|instance| instance.routine == routine);
                running.or_else(|| fits.then(|| self.instantiate(routine, Some(caller))))
            }
            _ => None,
        };
        let Some(callee) = callee else {
            self.pieces[from].call = Some(target);
            return next;
        };
        self.edges.push((callee.returned, next));
        self.entry(callee)
    }
}
