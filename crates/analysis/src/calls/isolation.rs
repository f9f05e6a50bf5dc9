//! Tells, without building blocks, that a function can be left out of the call graph.
//!
//! The tests are conservative: they may keep a function that its blocks would show to be isolated.

use sass_common::ByteOffset;

use crate::{Callee, Ending, Function, Linked, Program, cfg::Step};

/// How a function may be connected with the other code of its program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Linkage {
    /// A link or a pointer connects it with some.
    Linked,
    /// Nothing links to it, but a call of its own through a pointer may reach another function.
    Unlinked,
    /// Not even a pointer connects it with other code, since the program takes the address of no function.
    Alone,
}

/// The linkage of each function.
pub(super) fn linkages(program: &Program<'_>) -> Vec<Linkage> {
    let mut is_linked: Vec<_> = program.functions.iter().map(|it| it.is_address_taken).collect();
    for (from, function) in program.functions.iter().enumerate() {
        for link in &function.links {
            if let Linked::Code { function: to, .. } = link.to {
                is_linked[from] = true;
                is_linked.get_mut(to).into_iter().for_each(|it| *it = true);
            }
        }
    }
    let otherwise = if is_linked.contains(&true) { Linkage::Unlinked } else { Linkage::Alone };
    is_linked.into_iter().map(|it| if it { Linkage::Linked } else { otherwise }).collect()
}

/// Whether `steps` call no other section through a pointer, and give no obstacle on any path.
pub(super) fn is_self_contained(function: &Function<'_>, linkage: Linkage, steps: &[Step]) -> bool {
    let mut last_entry = function.subroutines.iter().map(|it| it.start.index()).max().unwrap_or(0);
    // `padding` is the index after the last instruction that cannot fall through. Control that reaches
    // it would run past the end of the section.
    let (mut last_target, mut padding, mut may_return) = (0, 0, !function.is_kernel);
    let calls_data = |step: &Step| {
        matches!(function.link(ByteOffset::of_index(step.index)), Some(Linked::Data(_)))
    };
    for step in steps {
        match step.ending {
            Ending::Lost => return false,
            Ending::Call(Callee::Pointer) if linkage != Linkage::Alone => return false,
            Ending::Call(Callee::Linked) if calls_data(step) => return false,
            Ending::Return if !may_return => return false,
            Ending::Jump(target) => last_target = last_target.max(target),
            Ending::IndirectJump => {
                let targets = function.jump_table(ByteOffset::of_index(step.index));
                let targets = targets.unwrap_or_default().iter().map(|it| it.index());
                last_target = targets.fold(last_target, usize::max);
            }
            Ending::Call(Callee::Block(entry)) => last_entry = last_entry.max(entry),
            Ending::Call(Callee::Linked | Callee::LocalPointer | Callee::Pointer) => {}
            Ending::FallThrough | Ending::Return | Ending::Exit | Ending::Trap => {}
        }
        if !step.is_conditional && !step.ending.goes_on() {
            padding = step.index + 1;
            // If no jump leads past this point, a kernel's own code ends here, and what follows are
            // subroutines, which may return.
            may_return |= last_target < padding;
        }
    }
    last_target.max(last_entry) < padding
}
