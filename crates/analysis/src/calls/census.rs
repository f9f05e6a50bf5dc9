//! Bounds how many instructions of a kind one thread can run, without building blocks.
//!
//! Most kernels that have a fence run it once, and no rule about loops needs to see them.

use std::cell::RefCell;

use sass_isa::semantics::{Kind, MnemonicId, Mnemonics, Set};

use crate::{Callee, Ending, cfg::Step};

/// Each instruction takes a search for a cycle, so more than this many count as unbounded.
const MOST_SEARCHED: usize = 16;

/// The bounds for one function that calls no other section. The default has no code, and so always
/// answers [`UNBOUNDED`](Self::UNBOUNDED).
#[derive(Debug, Default)]
pub struct Census<'a> {
    code: Option<(&'a [Option<MnemonicId>], &'a [Step])>,
    known: RefCell<Vec<(Set<Kind>, usize)>>,
}

impl<'a> Census<'a> {
    /// The answer where no bound is known, as in a loop.
    pub const UNBOUNDED: usize = usize::MAX;

    pub(super) fn new(mnemonics: &'a [Option<MnemonicId>], steps: &'a [Step]) -> Self {
        Self { code: Some((mnemonics, steps)), known: RefCell::default() }
    }

    /// The most instructions with one of `kinds` that a thread can run.
    pub fn most_runs(&self, kinds: Set<Kind>) -> usize {
        let Some((mnemonics, steps)) = self.code else { return Self::UNBOUNDED };
        let mut known = self.known.borrow_mut();
        if let Some(&(_, runs)) = known.iter().find(|it| it.0 == kinds) {
            return runs;
        }
        let (_, found) = Mnemonics::all_where(|it| it.kinds.intersects(kinds)).find_in(mnemonics);
        let repeats = found.len() > MOST_SEARCHED || found.iter().any(|&at| may_repeat(at, steps));
        let runs = if repeats { Self::UNBOUNDED } else { found.len() };
        known.push((kinds, runs));
        runs
    }
}

/// Whether a path leads from the instruction at `index` back to it, or to a place that is not known.
fn may_repeat(index: usize, steps: &[Step]) -> bool {
    let step_from = |start: usize| steps.partition_point(|step| step.index < start);
    let own = step_from(index);
    // Each step is visited at most twice: within a callee that the path has entered, and outside.
    let (mut pending, mut is_seen) = (vec![(own, false)], vec![[false; 2]; steps.len()]);
    while let Some((nth, is_in_callee)) = pending.pop() {
        // Only padding runs past the last step.
        let Some(step) = steps.get(nth) else { continue };
        if std::mem::replace(&mut is_seen[nth][usize::from(is_in_callee)], true) {
            continue;
        }
        let target = match step.ending {
            Ending::Jump(target) => Some((target, is_in_callee)),
            Ending::Call(Callee::Block(entry)) => Some((entry, true)),
            // The search has already gone on from the call to the instruction after it.
            Ending::Return if is_in_callee => None,
            Ending::FallThrough
            | Ending::Call(Callee::Linked | Callee::Pointer)
            | Ending::Exit
            | Ending::Trap => None,
            _ => return true,
        };
        let goes_on = step.is_conditional || step.ending.goes_on();
        let next = goes_on.then_some((step.index + 1, is_in_callee));
        for (start, is_in_callee) in target.into_iter().chain(next) {
            let following = step_from(start);
            if start <= index && following == own {
                return true;
            }
            pending.push((following, is_in_callee));
        }
    }
    false
}
