//! The back end: turns a function with new code in it into words.
//!
//! A [`Function`] is a control-flow graph of [`Op`]s on physical and virtual registers. Edits arrive
//! as ops, and [`Probe`]s as text that becomes ops and blocks. From there on both take one way:
//! registers and stack slots are allocated, the ops are scheduled, and the blocks are laid out.
//!
//! Each step disturbs the least that it can. The compiler's values keep their registers, and its
//! control changes only where an edit invalidates it. A function with nothing new is encoded as it stands.
#![forbid(unsafe_code)]

mod allocate;
mod assembler;
mod calls;
mod emit;
mod error;
mod forms;
mod frame;
mod function;
mod in_flight;
mod op;
mod original;
mod patch;
mod probes;
mod registers;
mod repairs;
mod schedule;
mod spelling;

pub use allocate::{Assignment, reservable_pair};
pub use assembler::assemble;
pub use error::{Cause, Error};
pub use forms::reuse_slots;
pub use function::Function;
pub use op::{
    BlockId, Claim, Kind, LabelId, Op, Operand, Reference, Reg, Role, Template, VirtualId,
};
pub use patch::Patch;
pub use probes::{Probe, Probes, Routine, Side};
pub use repairs::Repairs;
use sass_isa::Word;

use crate::{
    allocate::Budget, assembler::Assembler, calls::CallGraph, error::Result, frame::Frame,
    in_flight::InFlight, original::Original,
};

impl Function<'_> {
    /// Encodes the function on its own, with no padding.
    pub fn encode(mut self) -> Result<(Vec<Word>, Assignment)> {
        let original = Original::none(&mut self);
        let assignment = self.complete(&original, None, &Probes::default())?.0;
        Ok((emit::encode(&self, &original)?.words, assignment))
    }

    /// Adds `probes`, and encodes the function to take the place of `source`.
    ///
    /// Each op's origin tells which instruction of `source` it was. From that follows what has been
    /// inserted, erased and moved.
    pub fn patch(
        mut self,
        source: sass_cubin::Function,
        probes: &Probes,
    ) -> Result<(Patch, Assignment)> {
        let original = Original::new(source, &mut self)?;
        let (assignment, extra_stack) = self.complete(&original, Some(source), probes)?;
        Ok((Patch::new(&self, &original, source, extra_stack)?, assignment))
    }

    /// Gives each op its registers and its control. Also returns by how much the stack must grow.
    fn complete(
        &mut self,
        original: &Original,
        source: Option<sass_cubin::Function>,
        probes: &Probes,
    ) -> Result<(Assignment, u32)> {
        if original.is_undisturbed(self) && self.virtuals.is_empty() && probes.at.is_empty() {
            return Ok((Assignment::default(), 0));
        }
        self.ops().try_for_each(Op::require_understood)?;
        let budget = Budget::new(self, source, probes.reserved, probes.window())?;
        let mut frame = Frame::new(self, budget.is_kernel);
        let mut assembler = Assembler::new(self.table, self.sm);
        probes::expand(self, probes, original, &mut assembler, &mut frame)?;

        let calls = CallGraph::new(self);
        let in_flight = InFlight::new(self, &calls);
        let assignment =
            allocate::allocate(self, &calls, &in_flight, &budget, &mut assembler, &mut frame)?;
        let extra_stack = frame.finish(self)?;
        in_flight.check_warpgroups(self)?;
        schedule::schedule(self, original, assembler.op("NOP")?);
        Ok((assignment, extra_stack))
    }
}
