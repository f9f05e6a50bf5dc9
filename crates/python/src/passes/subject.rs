//! The SDK's calls, on handles that `passes.py` wraps.

use pyo3::prelude::*;
use sass_pass_sdk::{self as sdk, Address, Function, Operand, OperandKind, Place};
use serde_json::{Value, json};

use super::Loan;
use crate::errors::{PassError, Refusal};

#[pyclass(frozen, eq, hash, module = "sass2mlir._native")]
#[derive(PartialEq, Hash)]
pub struct BlockHandle(sdk::Block);

#[pyclass(frozen, eq, hash, module = "sass2mlir._native")]
#[derive(PartialEq, Hash)]
pub struct OpHandle(sdk::Op);

#[pyclass(frozen, eq, hash, module = "sass2mlir._native")]
#[derive(PartialEq, Hash)]
pub struct ValueHandle(sdk::Value);

/// The fields of the package's `Control`, in their order.
type Control = (u8, bool, u8, Vec<u32>, Option<u8>, Option<u8>);

/// The function that a pass is working on.
#[pyclass(frozen, module = "sass2mlir._native")]
pub struct Subject(Loan);

fn wrap<T, H>(items: Vec<T>, handle: fn(T) -> H) -> Vec<H> {
    items.into_iter().map(handle).collect()
}

fn values(handles: &[PyRef<ValueHandle>]) -> Vec<sdk::Value> {
    handles.iter().map(|handle| handle.0).collect()
}

fn place(anchor: &OpHandle, is_after: bool) -> Place {
    if is_after { Place::After(anchor.0) } else { Place::Before(anchor.0) }
}

impl Subject {
    pub(super) fn new(loan: Loan) -> Self {
        Self(loan)
    }

    fn ask<T>(&self, question: impl FnOnce(&mut Function) -> T) -> PyResult<T> {
        let cause = "a function can be used only during its pass, and on the thread that runs that";
        self.0.with(question).ok_or_else(|| PassError::new_err(cause))
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Function) -> sdk::Result<T>) -> PyResult<T> {
        self.ask(edit)?.map_err(|error| Refusal::new_err(error.to_string()))
    }
}

#[pymethods]
impl Subject {
    fn identity(&self) -> PyResult<(String, u32, bool)> {
        self.ask(|it| (it.name(), it.sm(), it.is_kernel()))
    }

    fn can_assemble(&self, assembly: &str) -> PyResult<bool> {
        self.ask(|it| it.can_assemble(assembly))
    }

    fn report(&self, line: &str) -> PyResult<()> {
        self.ask(|it| it.report(line))
    }

    fn describe_change(&self, summary: &str) -> PyResult<()> {
        self.ask(|it| it.describe_change(summary))
    }

    fn blocks(&self) -> PyResult<Vec<BlockHandle>> {
        self.ask(|it| wrap(it.blocks(), BlockHandle))
    }

    fn block_name(&self, block: &BlockHandle) -> PyResult<String> {
        self.ask(|it| it.block_name(block.0))
    }

    fn successors(&self, block: &BlockHandle) -> PyResult<Vec<BlockHandle>> {
        self.ask(|it| wrap(it.successors(block.0), BlockHandle))
    }

    fn loop_depth(&self, block: &BlockHandle) -> PyResult<u32> {
        self.ask(|it| it.loop_depth(block.0))
    }

    fn ops(&self, block: &BlockHandle) -> PyResult<Vec<OpHandle>> {
        self.ask(|it| wrap(it.ops(block.0), OpHandle))
    }

    fn find(&self, mnemonic: &str) -> PyResult<Vec<OpHandle>> {
        self.ask(|it| wrap(it.find(mnemonic), OpHandle))
    }

    fn block_of(&self, op: &OpHandle) -> PyResult<BlockHandle> {
        self.ask(|it| BlockHandle(it.block_of(op.0)))
    }

    fn mnemonic(&self, op: &OpHandle) -> PyResult<String> {
        self.ask(|it| it.mnemonic(op.0))
    }

    fn text(&self, op: &OpHandle) -> PyResult<String> {
        self.ask(|it| it.text(op.0))
    }

    fn offset(&self, op: &OpHandle) -> PyResult<u32> {
        self.ask(|it| it.offset(op.0))
    }

    fn has_modifier(&self, op: &OpHandle, name: &str) -> PyResult<bool> {
        self.ask(|it| it.has_modifier(op.0, name))
    }

    fn guard(&self, op: &OpHandle) -> PyResult<Option<String>> {
        self.ask(|it| it.guard(op.0).map(|guard| guard.to_string()))
    }

    fn accesses_memory(&self, op: &OpHandle) -> PyResult<bool> {
        self.ask(|it| it.accesses_memory(op.0))
    }

    /// Each as JSON, and with its number where it is a float, since JSON has no infinity.
    fn operands(&self, op: &OpHandle) -> PyResult<Vec<(String, Option<f64>)>> {
        let float = |it: Operand| {
            if let OperandKind::Float(number) = it.kind { Some(number) } else { None }
        };
        let operands = self.ask(|it| it.operands(op.0))?;
        Ok(operands.into_iter().map(|it| (describe(it).to_string(), float(it))).collect())
    }

    fn inputs(&self, op: &OpHandle) -> PyResult<Vec<ValueHandle>> {
        self.ask(|it| wrap(it.inputs(op.0), ValueHandle))
    }

    fn results(&self, op: &OpHandle) -> PyResult<Vec<ValueHandle>> {
        self.ask(|it| wrap(it.results(op.0), ValueHandle))
    }

    fn register(&self, value: &ValueHandle) -> PyResult<String> {
        self.ask(|it| it.register(value.0))
    }

    fn definition(&self, value: &ValueHandle) -> PyResult<Option<OpHandle>> {
        self.ask(|it| it.definition(value.0).map(OpHandle))
    }

    fn users(&self, value: &ValueHandle) -> PyResult<Vec<OpHandle>> {
        self.ask(|it| wrap(it.users(value.0), OpHandle))
    }

    fn incoming(&self, value: &ValueHandle) -> PyResult<Vec<ValueHandle>> {
        self.ask(|it| wrap(it.incoming(value.0), ValueHandle))
    }

    fn outgoing(&self, value: &ValueHandle) -> PyResult<Vec<ValueHandle>> {
        self.ask(|it| wrap(it.outgoing(value.0), ValueHandle))
    }

    fn control(&self, op: &OpHandle) -> PyResult<Option<Control>> {
        Ok(self.ask(|it| it.control(op.0))?.map(|it| {
            let waits = (0..u8::BITS).filter(|number| it.wait_mask >> number & 1 == 1).collect();
            (it.stall, it.yields, it.reuse, waits, it.write_barrier, it.read_barrier)
        }))
    }

    fn set_control(&self, op: &OpHandle, control: Option<Control>) -> PyResult<()> {
        let Some((stall, yields, reuse, waits, write_barrier, read_barrier)) = control else {
            return self.edit(|it| it.clear_control(op.0));
        };
        // The host turns down the highest bit, as it does any scoreboard that does not exist.
        let wait_mask = waits.iter().fold(0, |mask, &number| mask | 1 << number.min(u8::BITS - 1));
        let control = sdk::Control { stall, yields, write_barrier, read_barrier, wait_mask, reuse };
        self.edit(|it| it.set_control(op.0, control))
    }

    fn reuse_bit(&self, op: &OpHandle, operand: usize) -> PyResult<Option<u8>> {
        self.ask(|it| it.reuse_bit(op.0, operand))
    }

    fn insert(
        &self,
        anchor: &OpHandle,
        is_after: bool,
        assembly: &str,
        inputs: Vec<PyRef<ValueHandle>>,
    ) -> PyResult<OpHandle> {
        self.edit(|it| it.insert(place(anchor, is_after), assembly, &values(&inputs)).map(OpHandle))
    }

    fn replace(
        &self,
        op: &OpHandle,
        assembly: &str,
        inputs: Vec<PyRef<ValueHandle>>,
    ) -> PyResult<OpHandle> {
        self.edit(|it| it.replace(op.0, assembly, &values(&inputs)).map(OpHandle))
    }

    fn move_op(&self, op: &OpHandle, anchor: &OpHandle, is_after: bool) -> PyResult<()> {
        self.edit(|it| it.move_op(op.0, place(anchor, is_after)))
    }

    fn erase(&self, op: &OpHandle) -> PyResult<()> {
        self.edit(|it| it.erase(op.0))
    }

    fn set_input(&self, op: &OpHandle, index: usize, value: &ValueHandle) -> PyResult<()> {
        self.edit(|it| it.set_input(op.0, index, value.0))
    }

    fn replace_uses(&self, old: &ValueHandle, new: &ValueHandle) -> PyResult<()> {
        self.edit(|it| it.replace_uses(old.0, new.0))
    }
}

/// The fields of the package's `Operand`, but for the value of a float.
fn describe(Operand { kind, is_negated, is_absolute }: Operand) -> Value {
    let address = |Address { base, uniform, scale, offset, .. }| {
        let [base, uniform] = [base, uniform].map(|it| (!it.is_constant()).then(|| it.to_string()));
        json!({ "base": base, "uniform": uniform, "scale": scale, "offset": offset })
    };
    let mut fields = match kind {
        OperandKind::Register(it) => json!({ "kind": "register", "register": it.to_string() }),
        OperandKind::Integer(it) => json!({ "kind": "integer", "value": it }),
        OperandKind::Float(_) => json!({ "kind": "float" }),
        OperandKind::Target(it) => json!({ "kind": "target", "value": it }),
        OperandKind::Constant(bank, it) => {
            json!({ "kind": "constant", "bank": bank, "address": address(it) })
        }
        OperandKind::Address(it) => json!({ "kind": "address", "address": address(it) }),
        OperandKind::Other => json!({ "kind": "other" }),
    };
    fields["negated"] = is_negated.into();
    fields["absolute"] = is_absolute.into();
    fields
}
