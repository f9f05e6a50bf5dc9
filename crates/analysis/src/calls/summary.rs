//! What routines do, in a form small enough to stand in for their code.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sass_isa::{
    Instruction,
    semantics::{Mnemonics, Semantics},
};

use crate::{Calls, Graph, Loops, Target};

/// One sort of instruction that a routine or its callees run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Summary {
    /// What it does, or `None` for code that cannot be seen.
    pub semantics: Option<Semantics>,
    /// Whether it is outside every loop, so that the caller's loop is the innermost around it.
    pub is_outside_loops: bool,
    /// Whether it is reached only through a pointer, and so may not belong to the routine at all.
    pub is_behind_pointer: bool,
}

/// The [`Summary`] of every sort of instruction, for some routines of a program.
#[derive(Debug, Default)]
pub struct Summaries {
    sorts: Vec<Option<Semantics>>,
    by_routine: Vec<Sorts>,
}

/// Sets of indices into `Summaries::sorts`, as bits.
#[derive(Clone, Debug, Default)]
struct Sorts {
    /// What it runs itself or through direct calls.
    certain: Vec<u64>,
    /// The part of that which is outside every loop.
    outside_loops: Vec<u64>,
    /// The same, with calls through pointers too.
    perhaps_outside_loops: Vec<u64>,
}

/// The instructions and calls of one routine without its callees, each with whether it is outside loops.
#[derive(Default)]
struct Own {
    sorts: FxHashSet<(Option<Semantics>, bool)>,
    targets: Vec<(Target, bool)>,
}

impl Summaries {
    /// Summarizes all that `callers` may call, on the current thread pool.
    pub fn new(calls: &Calls<'_>, callers: impl IntoIterator<Item = usize>) -> Self {
        let graph = calls.graph();
        let wanted =
            graph.reachable(callers.into_iter().flat_map(|it| graph.successors(it)).copied());
        let by_function = calls.spans.par_iter().enumerate().flat_map_iter(|(function, span)| {
            let loops = wanted[span.clone()].contains(&true).then(|| calls.cfg(function).loops());
            let wanted = &wanted;
            span.clone().map(move |routine| match &loops {
                Some(loops) if wanted[routine] => Own::new(calls, routine, loops),
                _ => Own::default(),
            })
        });
        Self::combine(graph, &by_function.collect::<Vec<_>>())
    }

    /// Whether it is the default, which knows of no routine.
    pub fn is_empty(&self) -> bool {
        self.by_routine.is_empty()
    }

    fn combine(graph: &Graph, own: &[Own]) -> Self {
        let (mut sorts, mut numbers) = (Vec::new(), FxHashMap::default());
        let (mut anywhere, mut outside) = (vec![vec![]; graph.len()], vec![vec![]; graph.len()]);
        let (mut direct, mut direct_outside) = (Vec::new(), Vec::new());
        let mut any_outside: Vec<_> =
            graph.edges().filter(|&(from, _)| from >= own.len()).collect();
        for (routine, own) in own.iter().enumerate() {
            for &(sort, is_outside) in &own.sorts {
                let number = *numbers.entry(sort).or_insert_with(|| {
                    sorts.push(sort);
                    sorts.len() - 1
                });
                insert(&mut anywhere[routine], number);
                if is_outside {
                    insert(&mut outside[routine], number);
                }
            }
            for &(target, is_outside) in &own.targets {
                if let Target::Routine(callee) = target {
                    direct.push((routine, callee));
                    direct_outside.extend(is_outside.then_some((routine, callee)));
                }
                if let Target::Routine(callee) | Target::Pointer(callee) = target {
                    any_outside.extend(is_outside.then_some((routine, callee)));
                }
            }
        }
        let gather =
            |edges: &[_], sets| Graph::new(graph.len(), edges).gather(sets, add_all).into_iter();
        let sets = gather(&direct, anywhere)
            .zip(gather(&direct_outside, outside.clone()))
            .zip(gather(&any_outside, outside));
        let by_routine = sets.map(|((certain, outside_loops), perhaps_outside_loops)| Sorts {
            certain,
            outside_loops,
            perhaps_outside_loops,
        });
        Self { sorts, by_routine: by_routine.collect() }
    }

    /// What a call to `target` runs. Behind a pointer, only what is outside loops is listed: the
    /// entry for unseen code covers the rest.
    pub fn of(&self, target: Target) -> impl Iterator<Item = Summary> {
        let (sets, is_direct) = match target {
            Target::Routine(routine) => (self.by_routine.get(routine), true),
            Target::Pointer(routine) => (self.by_routine.get(routine), false),
            Target::External => (None, false),
        };
        let seen = self.sorts.iter().enumerate().filter_map(move |(number, &semantics)| {
            let sets = sets?;
            let is_certain = contains(&sets.certain, number);
            let is_outside_loops = contains(
                if is_certain { &sets.outside_loops } else { &sets.perhaps_outside_loops },
                number,
            );
            let summary = Summary { semantics, is_outside_loops, is_behind_pointer: !is_certain };
            (is_certain || is_outside_loops).then_some(summary)
        });
        let unseen = Summary { semantics: None, is_outside_loops: true, is_behind_pointer: true };
        seen.chain((!is_direct).then_some(unseen))
    }
}

impl Own {
    fn new(calls: &Calls<'_>, routine: usize, loops: &Loops) -> Self {
        let routine = &calls.routines[routine];
        let code = &calls.program.functions[routine.function].code;
        let (mut own, mut scratch) = (Self::default(), Instruction::default());
        let (mnemonics, mut pure) = (calls.mnemonics(routine.function), [Mnemonics::default(); 2]);
        for &block in &routine.blocks {
            let is_outside = loops.innermost(block).is_none();
            for index in calls.cfg(routine.function).blocks()[block].instructions.clone() {
                match mnemonics[index] {
                    Some(id) if id.any_form().is_pure() => pure[usize::from(is_outside)].insert(id),
                    _ => match code.instruction(index, &mut scratch) {
                        Some(instruction) if instruction.guard.is_never() => {}
                        found => own.sorts.extend([(found.and_then(Semantics::of), is_outside)]),
                    },
                }
            }
            if let Some(target) = calls.target(routine.function, block) {
                own.targets.push((target, is_outside));
                if !matches!(target, Target::Routine(_)) {
                    own.sorts.insert((None, is_outside));
                }
            }
        }
        for (pure, is_outside) in pure.into_iter().zip([false, true]) {
            own.sorts.extend(pure.iter().map(|id| (Some(*id.any_form()), is_outside)));
        }
        own
    }
}

fn contains(bits: &[u64], number: usize) -> bool {
    bits.get(number / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
}

fn insert(bits: &mut Vec<u64>, number: usize) {
    bits.resize(bits.len().max(number / 64 + 1), 0);
    bits[number / 64] |= 1 << (number % 64);
}

fn add_all(bits: &mut Vec<u64>, more: &Vec<u64>) {
    bits.resize(bits.len().max(more.len()), 0);
    bits.iter_mut().zip(more).for_each(|(word, more)| *word |= more);
}
