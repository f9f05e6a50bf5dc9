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

/// Follows the transfers of one function in order, to tell whether it is isolated: connected with no
/// other section, and with no obstacle on any path.
pub(super) struct Isolation<'a> {
    function: &'a Function<'a>,
    linkage: Linkage,
    is_possible: bool,
    last_entry: usize,
    last_target: usize,
    /// The index after the last instruction that cannot fall through. Control that reaches it would run
    /// past the end of the section.
    padding: usize,
    may_return: bool,
}

impl<'a> Isolation<'a> {
    pub fn new(function: &'a Function<'a>, linkage: Linkage) -> Self {
        Self {
            function,
            linkage,
            is_possible: linkage != Linkage::Linked,
            last_entry: function.subroutines.iter().map(|it| it.start.index()).max().unwrap_or(0),
            last_target: 0,
            padding: 0,
            may_return: !function.is_kernel,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, step: Step) {
        let offset = ByteOffset::of_index(step.index);
        match step.ending {
            Ending::Lost => self.is_possible = false,
            Ending::Call(Callee::Pointer) => self.is_possible &= self.linkage == Linkage::Alone,
            Ending::Call(Callee::Linked) => {
                self.is_possible &= !matches!(self.function.link(offset), Some(Linked::Data(_)));
            }
            Ending::Return => self.is_possible &= self.may_return,
            Ending::Jump(target) => self.last_target = self.last_target.max(target),
            Ending::IndirectJump => {
                let targets = self.function.jump_table(offset).unwrap_or_default().iter();
                self.last_target = targets.map(|it| it.index()).fold(self.last_target, usize::max);
            }
            Ending::Call(Callee::Block(entry)) => self.last_entry = self.last_entry.max(entry),
            Ending::Call(Callee::LocalPointer)
            | Ending::FallThrough
            | Ending::Exit
            | Ending::Trap => {}
        }
        if !step.is_conditional && !step.ending.goes_on() {
            self.padding = step.index + 1;
            // If no jump leads past this point, a kernel's own code ends here, and what follows are
            // subroutines, which may return.
            self.may_return |= self.last_target < self.padding;
        }
    }

    /// The answer, once all transfers are added.
    pub fn holds(&self) -> bool {
        self.is_possible && self.last_target.max(self.last_entry) < self.padding
    }
}
