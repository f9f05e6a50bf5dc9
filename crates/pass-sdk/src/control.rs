//! How the hardware schedules an op.

use crate::{Function, Op, Result, abi, host::call};

/// The control bits of an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Control {
    /// Cycles before the warp's next instruction may issue, up to 15. More than 11 need `yields`.
    pub stall: u8,
    /// Whether the scheduler should prefer another warp next. It rules out `reuse`.
    pub yields: bool,
    /// The scoreboard, from 0 to 5, that is released once the results are written.
    pub write_barrier: Option<u8>,
    /// The scoreboard that is released once the sources are read.
    pub read_barrier: Option<u8>,
    /// One bit for each scoreboard to wait for before issue.
    pub wait_mask: u8,
    /// One [bit](Function::reuse_bit) for each source that stays in the operand cache.
    pub reuse: u8,
}

/// One cycle of stall, and nothing else.
impl Default for Control {
    fn default() -> Self {
        let (yields, write_barrier, read_barrier, wait_mask, reuse) = Default::default();
        Self { stall: 1, yields, write_barrier, read_barrier, wait_mask, reuse }
    }
}

impl From<abi::Control> for Control {
    fn from(raw: abi::Control) -> Self {
        let abi::Control { stall, yields, wait_mask, reuse, .. } = raw;
        let [write_barrier, read_barrier] = [raw.write_barrier, raw.read_barrier]
            .map(|number| (number != abi::NO_SCOREBOARD).then_some(number));
        Self { stall, yields, write_barrier, read_barrier, wait_mask, reuse }
    }
}

impl From<Control> for abi::Control {
    fn from(control: Control) -> Self {
        let Control { stall, yields, wait_mask, reuse, .. } = control;
        let [write_barrier, read_barrier] = [control.write_barrier, control.read_barrier]
            .map(|number| number.unwrap_or(abi::NO_SCOREBOARD));
        Self { stall, yields, write_barrier, read_barrier, wait_mask, reuse }
    }
}

impl Function<'_> {
    /// The control of `op`, unless the host is yet to schedule it.
    pub fn control(&self, op: Op) -> Option<Control> {
        let mut control = Control::default().into();
        call!(self.host, control(op.0, &mut control)).then(|| control.into())
    }

    /// States the control of `op`, which is then encoded as it is.
    ///
    /// This call turns down what no word can hold. If the finished code has a hazard, the function is
    /// left as it was, and the reason names a value that would do.
    pub fn set_control(&mut self, op: Op, control: Control) -> Result<()> {
        self.accepted(call!(self.host, set_control(op.0, &control.into())))
    }

    /// Drops the control of `op`, so that the host schedules it anew.
    pub fn clear_control(&mut self, op: Op) -> Result<()> {
        self.accepted(call!(self.host, set_control(op.0, std::ptr::null())))
    }

    /// The bit of [`Control::reuse`] that flags the operand with this index among the
    /// [`operands`](Self::operands), if it can be flagged.
    ///
    /// The bit also names a slot of the cache: the next op gains only if it reads the same register
    /// through an operand with the same bit.
    pub fn reuse_bit(&self, op: Op, operand: usize) -> Option<u8> {
        Some(call!(self.host, reuse_bit(op.0, operand))).filter(|&bit| bit != 0)
    }
}
