//! Who calls whom, across the sections of a program.

mod census;
mod isolation;
mod routine;
mod summary;
mod survey;

use std::ops::Range;

pub use census::Census;
use rayon::prelude::*;
pub use routine::Routine;
use sass_common::ByteOffset;
use sass_isa::semantics::MnemonicId;
pub use summary::{Summaries, Summary};
pub use survey::Profile;
use survey::Survey;

use crate::{Callee, Cfg, Ending, Graph, Linked, Obstacle, Place, Program, cfg::Outlines};

/// Functions of the driver that end the grid.
const NEVER_RETURN: [&str; 1] = ["__assertfail"];

/// The call graph of a program, whose nodes are the indices of its [`Routine`]s.
#[derive(Debug)]
pub struct Calls<'a> {
    program: &'a Program<'a>,
    surveys: Vec<Survey>,
    /// The routines of each function in turn. Then come ones without code, which stand for the targets
    /// of pointers: one for the local pointers of each function, and one for all other pointers.
    routines: Vec<Routine>,
    /// For each function, the indices of its routines.
    spans: Vec<Range<usize>>,
    graph: Graph,
    profiles: Vec<Profile>,
    /// The numbers of kernels and of instructions in the program.
    pub(crate) kernels: usize,
    pub(crate) size: usize,
}

/// What a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// This routine.
    Routine(usize),
    /// Whatever a pointer says: perhaps one of this routine's successors in the call graph.
    Pointer(usize),
    /// Code that is not in the program.
    External,
}

impl<'a> Calls<'a> {
    /// Recognizes every word of `program`, on the current thread pool.
    pub fn new(program: &'a Program<'a>) -> Self {
        Self::of_interest(program, |_, _| true)
    }

    /// As [`new`](Self::new), but a function that is not of interest may get no blocks and
    /// no routines. It then has no obstacle, calls no other function, and is called by none.
    pub fn of_interest(
        program: &'a Program<'a>,
        is_of_interest: impl Fn(&Profile, &Census<'_>) -> bool + Sync,
    ) -> Self {
        let linkages = isolation::linkages(program);
        // Each piece of work fills its own cache, so a lone thread takes all as one piece.
        let piece = if rayon::current_num_threads() == 1 { usize::MAX } else { 1 };
        let functions = program.functions.par_iter().enumerate().with_min_len(piece);
        let surveyed = functions.map_init(Outlines::default, |outlines, (index, function)| {
            let mut survey = Survey::new(function, linkages[index], outlines, &is_of_interest);
            let routines = routine::routines(index, &survey.cfg).unwrap_or_else(|| {
                survey.obstacle.get_or_insert((ByteOffset(0), Obstacle::Tangle));
                Vec::new()
            });
            (survey, routines)
        });
        let (surveys, by_function): (Vec<_>, Vec<_>) = surveyed.unzip();
        let (mut routines, mut spans) = (Vec::new(), Vec::new());
        for own in by_function {
            spans.push(routines.len()..routines.len() + own.len());
            routines.extend(own);
        }
        routines.resize(routines.len() + spans.len() + 1, Routine::default());
        let (graph, profiles) = Default::default();
        let kernels = program.functions.iter().filter(|it| it.is_kernel).count();
        let size = program.functions.iter().map(|it| it.code.count()).sum();
        let mut calls = Self { program, surveys, routines, spans, graph, profiles, kernels, size };
        let direct = calls.call_edges();
        direct.iter().for_each(|&(_, callee)| calls.routines[callee].call_sites += 1);
        calls.graph = Graph::new(calls.routines.len(), &calls.with_other_edges(direct));
        let own = calls.routines.iter().map(|routine| match routine.blocks.is_empty() {
            true => Profile::default(),
            false => calls.surveys[routine.function].profile,
        });
        calls.profiles = calls.graph.gather(own.collect(), |sum, more| *sum = sum.union(*more));
        calls
    }

    /// The program.
    pub fn program(&self) -> &'a Program<'a> {
        self.program
    }

    /// The blocks of a function.
    pub fn cfg(&self, function: usize) -> &Cfg {
        &self.surveys[function].cfg
    }

    /// The mnemonic of each instruction of a function, where it is understood.
    pub(crate) fn mnemonics(&self, function: usize) -> &[Option<MnemonicId>] {
        &self.surveys[function].mnemonics
    }

    /// Every routine.
    pub fn routines(&self) -> &[Routine] {
        &self.routines
    }

    /// The routine at the start of a function, unless its section is empty, is left out, or is an
    /// [`Obstacle::Tangle`].
    pub fn main_routine(&self, function: usize) -> Option<usize> {
        self.spans[function].clone().next()
    }

    /// Whether the host launches this routine.
    pub fn is_kernel(&self, routine: usize) -> bool {
        let is_launched =
            |start: Place| self.program.functions[start.function].is_kernel && start.offset.0 == 0;
        self.start(routine).is_some_and(is_launched)
    }

    /// Where a routine starts, if it has code.
    pub fn start(&self, routine: usize) -> Option<Place> {
        let Routine { function, entry, blocks, .. } = &self.routines[routine];
        let offset = blocks.first().map(|_| self.cfg(*function).blocks()[*entry].start())?;
        Some(Place { function: *function, offset })
    }

    /// Whether a routine has code, or stands for pointers that may lead to some.
    pub fn leads_to_code(&self, routine: usize) -> bool {
        self.start(routine).is_some() || !self.graph.successors(routine).is_empty()
    }

    /// An edge from each routine to each that it may call.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// What is in the sections of a routine and of all that it may call.
    pub fn profile(&self, routine: usize) -> &Profile {
        &self.profiles[routine]
    }

    /// What the call at the end of `block` runs, if a call ends it.
    #[inline]
    pub fn target(&self, function: usize, block: usize) -> Option<Target> {
        let block = &self.cfg(function).blocks()[block];
        let Ending::Call(callee) = block.ending else { return None };
        let routine = match (callee, self.program.functions[function].link(block.last())) {
            (Callee::LocalPointer, _) => {
                return Some(Target::Pointer(self.pointers_into(function)));
            }
            (Callee::Pointer, _) => return Some(Target::Pointer(self.any_pointer())),
            (Callee::Block(entry), _) => self.routine_of(function, entry),
            (_, Some(Linked::Code { function, offset })) => self.routine_at(function, offset),
            _ => None,
        };
        Some(routine.map_or(Target::External, Target::Routine))
    }

    /// Whether the call at the end of `block` is known never to return.
    pub(crate) fn never_returns(&self, function: usize, block: usize) -> bool {
        let link = self.program.functions[function].link(self.cfg(function).blocks()[block].last());
        matches!(link, Some(Linked::External(name)) if NEVER_RETURN.contains(&name))
    }

    /// The routines of a function that no branch or call leads to, but that a false jump table or return
    /// address could reach.
    pub(crate) fn strays(&self, function: usize) -> Range<usize> {
        let span = &self.spans[function];
        span.end.min(span.start + self.cfg(function).entries().len())..span.end
    }

    /// The first thing in a function that keeps it from being understood.
    pub fn obstacle(&self, function: usize) -> Option<(ByteOffset, Obstacle)> {
        let blocks = self.cfg(function).blocks();
        let entered = &self.routines[self.spans[function].start..self.strays(function).start];
        let in_block = |routine: &Routine, index: usize| {
            let block = &blocks[index];
            let returns_to_host = self.program.functions[function].is_kernel && routine.entry == 0;
            let link = || self.program.functions[function].link(block.last());
            let is_lost = match block.ending {
                Ending::Lost => true,
                Ending::Return => returns_to_host,
                Ending::Call(Callee::Linked) => {
                    !matches!(link(), Some(Linked::External(_)))
                        && self.target(function, index) == Some(Target::External)
                }
                _ => false,
            };
            let is_open = index + 1 == blocks.len() && block.falls_through();
            let cause = if is_lost { Obstacle::LostBranch } else { Obstacle::OpenEnd };
            (is_lost || is_open).then_some((block.last(), cause))
        };
        let in_routine = |(routine, it): (usize, &Routine)| {
            let found = it.blocks.iter().find_map(|&index| in_block(it, index));
            found.filter(|_| !self.is_leftover(routine))
        };
        let mut entered = (self.spans[function].start..).zip(entered);
        self.surveys[function].obstacle.or_else(|| entered.find_map(in_routine))
    }

    /// Whether `routine` is a subroutine that nothing can reach, and that only names padding. Such a
    /// symbol is left where a function's body has been replaced.
    fn is_leftover(&self, routine: usize) -> bool {
        let Routine { function, entry, ref blocks, .. } = self.routines[routine];
        let is_called = |&caller: &usize| {
            caller != self.pointers_into(function) || !self.graph.predecessors(caller).is_empty()
        };
        let is_padding = |&block: &usize| {
            let indices = self.cfg(function).blocks()[block].instructions.clone();
            self.mnemonics(function)[indices]
                .iter()
                .all(|it| it.is_some_and(|it| it.name() == "NOP"))
        };
        entry != 0
            && !self.graph.predecessors(routine).iter().any(is_called)
            && blocks.iter().all(is_padding)
    }

    /// The routine without code whose successors are those that have their address taken.
    pub fn any_pointer(&self) -> usize {
        self.routines.len() - 1
    }

    fn pointers_into(&self, function: usize) -> usize {
        self.any_pointer() - self.spans.len() + function
    }

    fn routine_of(&self, function: usize, entry: usize) -> Option<usize> {
        let nth = self.cfg(function).entries().binary_search(&entry).ok()?;
        self.spans[function].clone().nth(nth)
    }

    fn routine_at(&self, function: usize, offset: ByteOffset) -> Option<usize> {
        let cfg = &self.surveys.get(function)?.cfg;
        let entry = cfg.block_of(offset).filter(|&block| cfg.blocks()[block].start() == offset)?;
        self.routine_of(function, entry)
    }

    /// An edge for each call.
    fn call_edges(&self) -> Vec<(usize, usize)> {
        let mut edges = Vec::new();
        for (caller, routine) in self.routines.iter().enumerate() {
            for &block in &routine.blocks {
                if let Some(Target::Routine(callee) | Target::Pointer(callee)) =
                    self.target(routine.function, block)
                {
                    edges.push((caller, callee));
                }
            }
        }
        edges
    }

    /// Adds the edges to strays and to the targets of pointers, and drops repeated ones.
    fn with_other_edges(&self, mut edges: Vec<(usize, usize)>) -> Vec<(usize, usize)> {
        for (function, span) in self.spans.iter().enumerate() {
            edges.extend(self.strays(function).map(|stray| (span.start, stray)));
            let local = span.clone().filter(|&routine| !self.is_kernel(routine));
            edges.extend(local.map(|routine| (self.pointers_into(function), routine)));
            let taken = self.addresses_taken(function).filter(|&routine| !self.is_kernel(routine));
            edges.extend(taken.map(|routine| (self.any_pointer(), routine)));
        }
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    /// The function itself if data points to it, and those whose address its code loads.
    fn addresses_taken(&self, index: usize) -> impl Iterator<Item = usize> {
        let (function, cfg) = (&self.program.functions[index], self.cfg(index));
        let is_call = move |at| {
            let block = cfg.block_of(at).map(|block| &cfg.blocks()[block]);
            block.is_some_and(|it| it.last() == at && it.ending == Ending::Call(Callee::Linked))
        };
        let loaded = function.links.iter().filter_map(move |link| match link.to {
            Linked::Code { function, offset } if !is_call(link.at) => {
                self.routine_at(function, offset)
            }
            _ => None,
        });
        self.main_routine(index).filter(|_| function.is_address_taken).into_iter().chain(loaded)
    }
}
