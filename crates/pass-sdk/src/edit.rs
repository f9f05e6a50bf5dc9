//! Changing a function.

use std::fmt::Display;

use crate::{Block, Error, Function, Op, Result, Value, abi, function::present, host::call};

/// Where an op goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Just before this op. A jump to that op now runs the new one first.
    Before(Op),
    /// Just after this op, which must not end its block with a jump.
    After(Op),
}

impl Place {
    pub(crate) fn split(self) -> (u32, u32) {
        match self {
            Self::Before(anchor) => (abi::BEFORE, anchor.0),
            Self::After(anchor) => (abi::AFTER, anchor.0),
        }
    }
}

/// An edit that is turned down gives [`Error::Refused`], and changes nothing.
impl Function<'_> {
    /// Says what the edits did, as in `3 NOPs inserted`. It is printed if they are encoded.
    pub fn describe_change(&self, summary: impl Display) {
        let summary = summary.to_string();
        call!(self.host, describe_change(summary.as_str().into()));
    }

    /// Builds an op from assembly, such as `IADD3 R?, R?, 0x1, RZ`.
    ///
    /// As a destination, `R?`, `P?`, `UR?` or `UP?` is a new register. As a source it takes as many
    /// of `inputs` as it is wide. A source that is named, such as `R4`, reads what that register
    /// holds there. Under a guard, inputs that are left over are what the results keep where the
    /// guard is false.
    pub fn insert(&mut self, place: Place, assembly: &str, inputs: &[Value]) -> Result<Op> {
        let (side, anchor) = place.split();
        let inputs: Vec<u32> = inputs.iter().map(|value| value.0).collect();
        let op = call!(self.host, insert(side, anchor, assembly.into(), abi::List::of(&inputs)));
        present(op).map(Op).ok_or_else(|| self.refusal())
    }

    /// Builds an op as [`insert`](Self::insert) does, and gives it the place of `old`.
    ///
    /// Its results take over the uses of the old ones, in order.
    pub fn replace(&mut self, old: Op, assembly: &str, inputs: &[Value]) -> Result<Op> {
        let new = self.insert(Place::Before(old), assembly, inputs)?;
        let (before, after) = (self.results(old), self.results(new));
        let file =
            |value| self.register(value).split_inclusive(['R', 'P']).next().map(String::from);
        if !before.iter().map(|&it| file(it)).eq(after.iter().map(|&it| file(it))) {
            self.erase(new)?;
            let old = self.text(old);
            return Err(Error::Refused(format!("`{assembly}` does not write what `{old}` does")));
        }
        for (before, after) in before.into_iter().zip(after) {
            self.replace_uses(before, after)?;
        }
        self.erase(old).map(|()| new)
    }

    /// Moves `op` with its probes. Its inputs must be defined, and still be in their registers, where it lands.
    pub fn move_op(&mut self, op: Op, place: Place) -> Result<()> {
        let (side, anchor) = place.split();
        self.accepted(call!(self.host, move_op(op.0, side, anchor)))
    }

    /// Removes `op`, whose results nothing may use any more, and which must have no probe.
    pub fn erase(&mut self, op: Op) -> Result<()> {
        self.accepted(call!(self.host, erase(op.0)))
    }

    /// Makes `op` read `value` as its input number `index`.
    pub fn set_input(&mut self, op: Op, index: usize, value: Value) -> Result<()> {
        self.accepted(call!(self.host, set_input(op.0, index, value.0)))
    }

    /// Makes all that uses `old` use `new`, but for the op that defines `new`.
    pub fn replace_uses(&mut self, old: Value, new: Value) -> Result<()> {
        self.accepted(call!(self.host, replace_uses(old.0, new.0)))
    }

    /// Drops the whole body, and with it all handles. Returns the `EXIT` that takes its place.
    pub fn replace_body_with_exit(&mut self) -> Result<Op> {
        present(call!(self.host, replace_body_with_exit())).map(Op).ok_or_else(|| self.refusal())
    }

    /// The address of `bytes` zeroed bytes of device memory, aligned to 8. They cross no multiple of
    /// 4 GiB.
    ///
    /// Only `sass2mlir intercept` has any to give.
    pub fn reserve(&mut self, bytes: usize) -> Result<u64> {
        let address = call!(self.host, reserve(bytes));
        self.accepted(address != 0).map(|()| address)
    }

    /// Has the 64-bit number at `address` reported as how often threads entered `block`.
    pub fn add_counter(&mut self, block: Block, address: u64) {
        call!(self.host, add_counter(block.0, address));
    }

    /// As [`add_counter`](Self::add_counter), for the sum of `stripes` numbers that lie `stride`
    /// bytes apart. Threads that add to different ones do not wait for each other.
    pub fn add_striped_counter(&mut self, block: Block, address: u64, stripes: u32, stride: u32) {
        call!(self.host, add_striped_counter(block.0, address, stripes, stride));
    }

    pub(crate) fn accepted(&self, is_accepted: bool) -> Result<()> {
        if is_accepted { Ok(()) } else { Err(self.refusal()) }
    }

    fn refusal(&self) -> Error {
        Error::Refused(self.last_error())
    }
}
