//! The stack slots of new code.
//!
//! They lie below the stack pointer, so that no address of the compiler's changes. They also lie below
//! all that the code already keeps there: an earlier pass's spills are ordinary code by now, and may
//! be live anywhere.

use sass_isa::{
    Constant, Instruction, OperandKind, Value,
    abi::{Abi, DriverValue},
    semantics::{Kind, Space},
};

use crate::{
    error::{Cause, Result},
    function::Function,
    op::{Op, Reference, Role},
    registers::STACK_POINTER,
};

const ALIGNMENT: u32 = 16;
/// The bytes that a probe may push, by moving the stack pointer itself.
const PUSHED_BYTES: u32 = 16;

pub struct Frame {
    size: u32,
    pointer: StackPointer,
}

enum StackPointer {
    /// A device function is called with one.
    Given,
    /// A kernel loads it from a constant with this op, and then only adjusts it.
    Loaded(Box<Op>),
    Missing,
}

impl Frame {
    pub fn new(function: &Function, is_kernel: bool) -> Self {
        let loaded = || first_load(function).cloned().map(Box::new).map(StackPointer::Loaded);
        let pointer = if is_kernel { loaded() } else { Some(StackPointer::Given) };
        Self { size: 0, pointer: pointer.unwrap_or(StackPointer::Missing) }
    }

    pub fn exists(&self) -> bool {
        !matches!(self.pointer, StackPointer::Missing)
    }

    /// A new slot, as a [`Reference::Slot`] names it.
    pub fn allocate(&mut self, bytes: u32) -> i32 {
        self.size = (self.size + bytes).next_multiple_of(bytes.min(ALIGNMENT));
        self.size.cast_signed()
    }

    /// Makes each slot's depth count from the stack pointer, and sees that this is loaded in time.
    /// Returns by how much the stack must grow.
    pub fn finish(self, function: &mut Function) -> Result<u32> {
        let top = deepest_access(function).next_multiple_of(ALIGNMENT);
        let (mut is_used, mut pushed) = (false, 0);
        for op in function.ops_mut().filter(|op| !op.is_intact) {
            if let Some(Reference::Slot(depth)) = &mut op.reference {
                (*depth, is_used) = (*depth + top.cast_signed(), true);
                if !self.exists() {
                    return Err(op.error(Cause::NoStack));
                }
            }
            if op.has_code() && op.replaces.is_none() && has_pointer(op, Role::Write) {
                pushed = PUSHED_BYTES;
            }
        }
        let touches = |op: &&Op| has_pointer(op, Role::Read) || has_pointer(op, Role::Write);
        // An earlier pass may have put blocks before the compiler's load.
        let entry = function.blocks.first().into_iter().flat_map(|block| &block.ops);
        let first = entry.filter(|op| op.has_code()).find(touches);
        if let StackPointer::Loaded(load) = self.pointer
            && first.map_or_else(|| is_read_anew(function), |op| has_pointer(op, Role::Read))
        {
            let copy = Op { operands: load.operands, ..Op::new(load.kind, load.position) };
            function.insert(vec![(0, copy)]);
        }
        // The stack size must also cover the `top` bytes that the code already uses, since a hand
        // edit that added those may not have raised it.
        let bytes = (top + self.size + pushed).next_multiple_of(ALIGNMENT);
        Ok(if is_used || pushed > 0 { bytes } else { 0 })
    }
}

/// Whether new code reads the stack pointer.
fn is_read_anew(function: &Function) -> bool {
    function.ops().any(|op| op.has_code() && !op.is_intact && has_pointer(op, Role::Read))
}

fn has_pointer(op: &Op, role: Role) -> bool {
    op.registers(role).any(|it| it == STACK_POINTER)
}

/// The op that loads a kernel's stack pointer, if the kernel then uses `R1` for nothing else.
fn first_load<'f>(function: &'f Function) -> Option<&'f Op> {
    let is_writer = |op: &&Op| op.has_code() && has_pointer(op, Role::Write);
    let top = *Abi::of(function.sm).bank.get(&DriverValue::TopOfStack)?;
    let top = Constant { bank: Value::Integer(0), index: None, offset: top.into() };
    let loads = |op: &Op| {
        let mut operands = op.template().into_iter().flat_map(|it| it.instruction.operands());
        operands.any(|it| it.kind() == OperandKind::Constant(top)) && op.operands.len() == 1
    };
    let adjusts = |op: &Op| has_pointer(op, Role::Read) || op.is(Kind::Call);
    let load = function.ops().find(is_writer).filter(|op| loads(op))?;
    function.ops().filter(is_writer).all(|op| adjusts(op) || loads(op)).then_some(load)
}

/// How far below the stack pointer the addresses go that the code itself names.
fn deepest_access(function: &Function) -> u32 {
    let mut instruction = Instruction::default();
    let depth = |op: &Op| {
        op.semantics().filter(|it| it.spaces().contains(Space::Local) && op.reference.is_none())?;
        op.fill(op.template()?, &mut instruction);
        let address = instruction.addresses().next()?;
        let index = address.uniform.and_then(|it| it.register()).filter(|it| !it.is_constant());
        let is_slot = address.base?.register() == Some(STACK_POINTER) && index.is_none();
        u32::try_from(-address.offset).ok().filter(|_| is_slot)
    };
    function.ops().filter_map(depth).max().unwrap_or(0)
}
