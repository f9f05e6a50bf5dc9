//! Reading and stating control.

use sass_codegen::{Claim, reuse_slots};
use sass_common::ByteOffset;
use sass_isa::{Control, Instruction};

use super::{Editor, OpId, view};
use crate::{
    Cause, Result,
    control::Request,
    mlir::{Key, Op},
};

const SCOREBOARDS: u8 = 6;

impl<'c> Editor<'c> {
    /// The control of `op`, unless it is yet to be scheduled.
    pub fn control(&self, op: OpId) -> Result<Option<Control>> {
        Ok(self.request(self.op(op)?)?.control)
    }

    /// States the control of `op`, or with none has it scheduled anew.
    pub fn set_control(&mut self, id: OpId, control: Option<Control>) -> Result<()> {
        let op = self.op(id)?;
        let instruction = self.stand_in(op)?.ok_or(Cause::NoInstruction)?;
        if let Some(control) = control
            && let Some(why) =
                self.objection(Instruction { control, ..instruction }, self.control(id)?)
        {
            return Err(Cause::WrongControl { op: self.text(id)?, control, why }.into());
        }
        self.function.requests.insert(op.key(), Request { control, claim: Claim::Stated });
        self.is_changed = true;
        Ok(())
    }

    /// The bit of [`Control::reuse`] that flags the operand with this index, if any does.
    pub fn reuse_bit(&self, op: OpId, operand: usize) -> Result<Option<u8>> {
        let Some(instruction) = self.stand_in(self.op(op)?)? else { return Ok(None) };
        let terms =
            instruction.operands().nth(operand).map(|it| it.start..it.start + it.terms.len());
        let is_its = |term: u8| terms.as_ref().is_some_and(|it| it.contains(&usize::from(term)));
        let slots = reuse_slots(self.function.table, &instruction);
        Ok(slots.iter().position(|term| term.is_some_and(is_its)).map(|slot| 1 << slot))
    }

    /// What the back end is told of the control of `op`.
    pub(super) fn request(&self, op: Op<'c>) -> Result<Request> {
        let lifted = Request::written(view(op)?.parts.control);
        Ok(self.function.requests.get(&op.key()).copied().unwrap_or(lifted))
    }

    /// Why the control of `instruction` cannot be encoded, if it cannot. `old` is the control that
    /// it replaces.
    fn objection(&self, instruction: Instruction, old: Option<Control>) -> Option<&'static str> {
        let (control, table) = (instruction.control, self.function.table);
        let encodes = |control| {
            table.encode(&Instruction { control, ..instruction.clone() }, ByteOffset(0)).is_ok()
        };
        let highest = control.write_barrier.max(control.read_barrier);
        // The compiler also uses the reuse bits for other purposes, so flags that are unchanged are
        // not checked.
        let has_new_flags = control.reuse != 0
            && old.is_none_or(|old| (old.reuse, old.yields) != (control.reuse, control.yields));
        let has_no_slot =
            |(slot, term): (usize, &Option<u8>)| term.is_none() && control.reuse >> slot & 1 == 1;
        Some(if control.bits().is_none() || highest.is_some_and(|it| it >= SCOREBOARDS) {
            "a stall is at most 15, scoreboards are 0 to 5, and reuse has four bits"
        } else if has_new_flags && control.yields {
            "a yield rules out reuse flags"
        } else if has_new_flags
            && reuse_slots(table, &instruction).iter().enumerate().any(has_no_slot)
        {
            "it has no source in the slot of that reuse flag"
        } else if encodes(control) || !encodes(Control::default()) {
            // A fault of the instruction itself is named when the function is encoded.
            return None;
        } else if encodes(Control { yields: true, reuse: 0, ..control }) {
            "a stall of 0 or of more than 11 needs a yield"
        } else {
            "it cannot set that scoreboard"
        })
    }
}
