//! The edits. One that is turned down changes nothing.

use melior::ir::{
    BlockLike, ValueLike,
    operation::{OperationLike, OperationMutLike},
};
use sass_codegen::Claim;
use sass_common::Sm;
use sass_isa::{Table, semantics::Kind};

use super::{Editor, OpId, Side, ValueId, own_operands, owner, view};
use crate::{
    Cause, Context, Error, Function, Result,
    control::Request,
    mlir::{self, Key, Op, Parts},
};

impl<'c> Editor<'c> {
    /// Builds an op from `assembly`, in which `R?` is a new register or stands for `inputs`.
    pub fn insert(
        &mut self,
        side: Side,
        anchor: OpId,
        assembly: &str,
        inputs: &[ValueId],
    ) -> Result<OpId> {
        let (next, location) = (self.op_after(side, anchor)?, self.op(anchor)?.location());
        let inputs = inputs.iter().map(|&value| self.value(value)).collect::<Result<Vec<_>>>()?;
        let (parts, operands) = (self.assemble(assembly, &inputs, next))
            .map_err(|error| Cause::Assembly { assembly: assembly.into(), cause: error.cause })?;
        let op = self.put(mlir::create(&parts, location, &operands, &[]), next)?;
        self.function.requests.insert(op.key(), Request { control: None, claim: Claim::Inherited });
        Ok(OpId(self.ops.number(op)))
    }

    /// Moves `op` with its probes and its control.
    pub fn move_op(&mut self, op: OpId, side: Side, anchor: OpId) -> Result<()> {
        let (old, next) = (self.plain_op(op)?, self.op_after(side, anchor)?);
        let parts = Parts { control: -1, ..view(old)?.parts };
        let operands: Vec<_> = old.operands().collect();
        let new = self.put(mlir::create(&parts, old.location(), &operands, &[]), next)?;
        // The handles follow, as if it were the same op.
        for (before, after) in mlir::results(old).zip(mlir::results(new)) {
            mlir::uses(before)
                .into_iter()
                .for_each(|(user, it)| mlir::mutable(user).set_operand(it, after));
            if let Some(number) = self.values.numbers.remove(&before.key()) {
                self.values.items[number as usize] = after;
                self.values.numbers.insert(after.key(), number);
            }
        }
        self.ops.items[op.0 as usize] = new;
        self.ops.numbers.insert(new.key(), op.0);
        let Request { control, claim } = self.request(old)?;
        let claim = if claim == Claim::Written { Claim::Inherited } else { claim };
        self.function.requests.insert(new.key(), Request { control, claim });
        let probes = &mut self.function.probes.at;
        if let Some(its) = probes.remove(&old.key()) {
            probes.insert(new.key(), its);
        }
        self.erased.push(mlir::detach(old));
        Ok(())
    }

    /// Removes `op`, whose results must have no uses.
    pub fn erase(&mut self, op: OpId) -> Result<()> {
        let old = self.plain_op(op)?;
        if self.function.probes.at.contains_key(&old.key()) {
            return Err(Cause::HasProbe { op: self.text(op)? }.into());
        }
        if mlir::results(old).any(|result| !mlir::uses(result).is_empty()) {
            return Err(Cause::StillUsed { op: self.text(op)? }.into());
        }
        self.erased.push(mlir::detach(old));
        self.is_changed = true;
        Ok(())
    }

    /// Makes `op` read `value` as its input number `index`.
    pub fn set_input(&mut self, op: OpId, index: usize, value: ValueId) -> Result<()> {
        let (op, value) = (self.op(op)?, self.value(value)?);
        let old = (index < own_operands(op)?).then(|| op.operand(index).ok()).flatten();
        let old = old.ok_or(Cause::NoSuchInput(index))?;
        require_same_type(old, value)?;
        mlir::mutable(op).set_operand(index, value);
        self.is_changed = true;
        Ok(())
    }

    /// Makes all that uses `old` use `new`, but for the op that defines `new`.
    pub fn replace_uses(&mut self, old: ValueId, new: ValueId) -> Result<()> {
        let (old, new) = (self.value(old)?, self.value(new)?);
        require_same_type(old, new)?;
        let definition = owner(new).map(|op| op.key());
        for (user, index) in
            mlir::uses(old).into_iter().filter(|(it, _)| Some(it.key()) != definition)
        {
            mlir::mutable(user).set_operand(index, new);
            self.is_changed = true;
        }
        Ok(())
    }

    /// Starts on a [`Function::exit`] that is to replace the body of `name`.
    pub fn exit(context: &'c Context, table: &'c Table, name: &str, sm: Sm) -> Self {
        Self { is_changed: true, ..Self::new(Function::exit(context, table, name, sm)) }
    }

    /// The op, if it may be moved or erased: it must be understood, and must not transfer control.
    pub(super) fn plain_op(&self, id: OpId) -> Result<Op<'c>> {
        let op = self.op(id)?;
        let skeleton = self.skeleton(op)?;
        if skeleton.semantics.is_none_or(|it| it.transfers_control()) {
            return Err(Cause::SteersControl { op: self.text(id)? }.into());
        }
        Ok(op)
    }

    /// The op before which something goes that is to be on this side of `anchor`.
    pub(super) fn op_after(&self, side: Side, anchor: OpId) -> Result<Op<'c>> {
        let op = self.op(anchor)?;
        match (side, op.next_in_block()) {
            (Side::Before, _) => Ok(op),
            (Side::After, Some(next)) if !self.skeleton(op)?.is(Kind::Call) => Ok(next),
            _ => Err(Cause::EndsBlock { op: self.text(anchor)? }.into()),
        }
    }

    fn put(&mut self, op: melior::ir::Operation<'c>, next: Op<'c>) -> Result<Op<'c>> {
        let block = next.block().ok_or_else(|| Error::wrong_handle("the op has been erased"))?;
        self.is_changed = true;
        let op = block.insert_operation_before(next, op);
        self.inserted.entry(next.key()).or_default().push(op);
        Ok(op)
    }
}

fn require_same_type(old: mlir::Value, new: mlir::Value) -> Result<()> {
    match old.r#type() == new.r#type() {
        true => Ok(()),
        false => {
            let [given, expected] = [new, old].map(|value| value.r#type().to_string());
            Err(Cause::WrongType { given, expected }.into())
        }
    }
}
