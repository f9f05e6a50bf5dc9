//! The routines of one section.

use crate::{Budget, Callee, Cfg, Ending};

/// The code that one entry reaches without following a call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Routine {
    /// The index of its function in the program.
    pub function: usize,
    /// The block at which it starts.
    pub entry: usize,
    /// Its blocks, in order. There are none where it only stands for the targets of a pointer.
    pub blocks: Vec<usize>,
    /// The number of its instructions.
    pub size: usize,
    /// How many calls in the program name it.
    pub call_sites: usize,
}

/// The routines of a section: those of its entries in order, then those of code that none reaches.
///
/// Gives `None` where they overlap so much that they cannot all be listed.
pub(super) fn routines(function: usize, cfg: &Cfg) -> Option<Vec<Routine>> {
    let budget = Budget::new(cfg.blocks().len() / 8);
    let mut last_owner = vec![None; cfg.blocks().len()];
    let mut routines = Vec::new();
    // A jump table or a return address can lie, so where they are used no code counts as dead.
    let jumps_by_data = cfg.blocks().iter().any(|block| {
        matches!(
            block.ending,
            Ending::IndirectJump | Ending::Return | Ending::Call(Callee::LocalPointer)
        )
    });
    let others = (0..cfg.blocks().len()).filter(|_| jumps_by_data);
    for (nth, entry) in cfg.entries().iter().copied().chain(others).enumerate() {
        if nth >= cfg.entries().len() && last_owner[entry].is_some() {
            continue;
        }
        last_owner[entry] = Some(nth);
        let (mut blocks, mut next) = (vec![entry], 0);
        while let Some(&block) = blocks.get(next) {
            let successors = cfg.graph().successors(block);
            budget.spend(successors.len())?;
            for &to in successors {
                if last_owner[to].replace(nth) != Some(nth) {
                    blocks.push(to);
                }
            }
            next += 1;
        }
        // Most routines are one stretch of blocks, which needs no sorting.
        let (first, last) =
            blocks.iter().fold((entry, entry), |(min, max), &it| (min.min(it), max.max(it)));
        if last - first + 1 == blocks.len() {
            blocks.iter_mut().zip(first..).for_each(|(slot, block)| *slot = block);
        } else {
            blocks.sort_unstable();
        }
        let size = blocks.iter().map(|&block| cfg.blocks()[block].instructions.len()).sum();
        routines.push(Routine { function, entry, blocks, size, call_sites: 0 });
    }
    Some(routines)
}
