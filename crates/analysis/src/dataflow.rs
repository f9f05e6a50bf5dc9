//! What def-use tells about the instructions of a body.

mod addresses;
mod cycles;
mod decisions;
mod movement;
mod runners;
mod timing;
mod updates;
mod variance;

use std::cell::OnceCell;

pub(crate) use addresses::{SHARED_WINDOW, SHARED_WINDOW_REGISTER};
pub use decisions::LoopKind;
pub use runners::Runners;
use rustc_hash::FxHashSet;
pub use timing::{Timing, Window};
pub use variance::Variance;

use crate::{
    Body, Budget, Node,
    control::Control,
    values::{ByValue, Input, Role, ValueId, Values},
};

/// The values of a [`Body`], followed through registers, stack slots and spliced callees.
///
/// Each fact is worked out when it is first asked for. A question whose search would outrun the
/// body's [`Budget`] is answered with `None`.
#[derive(Debug)]
pub struct Dataflow<'a> {
    body: &'a Body<'a>,
    control: Control,
    values: Values,
    budget: Budget,
    exit_deciders: OnceCell<Option<ByValue<bool>>>,
    branch_deciders: OnceCell<ByValue<bool>>,
    used: OnceCell<ByValue<bool>>,
    origins: OnceCell<addresses::Origins>,
    forms: OnceCell<ByValue<addresses::LinearForm>>,
    variances: OnceCell<ByValue<Variance>>,
    windows: OnceCell<Option<timing::Windows>>,
}

impl<'a> Dataflow<'a> {
    /// Decodes all of `body`. Gives `None` where its values would take too much time or memory.
    pub fn new(body: &'a Body<'a>) -> Option<Self> {
        let control = Control::new(body, &Budget::new(body.graph().len()))?;
        let values = Values::new(body, &control, &Budget::new(body.nodes().len()))?;
        Some(Self {
            body,
            control,
            values,
            budget: Budget::new(body.nodes().len()),
            exit_deciders: OnceCell::new(),
            branch_deciders: OnceCell::new(),
            used: OnceCell::new(),
            origins: OnceCell::new(),
            forms: OnceCell::new(),
            variances: OnceCell::new(),
            windows: OnceCell::new(),
        })
    }

    /// The instructions whose results `node` may read, in order.
    ///
    /// Copies, spills and reloads are looked through, and have no definitions of their own.
    pub fn definitions(&self, node: Node) -> Option<Vec<Node>> {
        let Some(user) = self.values.of(node) else { return Some(Vec::new()) };
        let inputs = self.values.inputs(user).iter().map(|input| input.value);
        let slice = self.slice(inputs, |user, input| {
            self.values.get(user).node.is_none() && input.role != Role::Control
        })?;
        let mut nodes: Vec<_> =
            slice.into_iter().filter_map(|it| self.values.get(it).node).collect();
        nodes.sort_unstable();
        Some(nodes)
    }

    /// `starts`, and all that they are computed from by the inputs that `passes` accepts.
    fn slice(
        &self,
        starts: impl IntoIterator<Item = ValueId>,
        passes: impl Fn(ValueId, Input) -> bool,
    ) -> Option<Vec<ValueId>> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<_> = starts.into_iter().filter(|&start| seen.insert(start)).collect();
        let mut next = 0;
        while let Some(&user) = found.get(next) {
            let inputs = self.values.inputs(user);
            self.budget.spend(1 + inputs.len())?;
            let fresh =
                inputs.iter().filter(|&&input| passes(user, input) && seen.insert(input.value));
            found.extend(fresh.map(|input| input.value));
            next += 1;
        }
        Some(found)
    }

    /// The value of the instruction that ends `block`.
    fn ending(&self, block: usize) -> Option<ValueId> {
        let value = self.values.of(self.body.nodes_of(block).next_back()?)?;
        self.values.semantics(value)?.transfers_control().then_some(value)
    }
}
