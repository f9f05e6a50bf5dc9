//! Reading a function, and reporting on it.

use std::fmt::Display;

use crate::{
    abi,
    host::{Host, call},
};

/// A run of instructions that is entered at its start and left at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block(pub(crate) u32);

/// An instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op(pub(crate) u32);

/// What one register holds, from its definition on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value(pub(crate) u32);

impl Value {
    /// The value that a `SassValue` of the C ABI stands for.
    pub const fn from_handle(handle: u32) -> Self {
        Self(handle)
    }
}

/// Why an op reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It is the guard.
    Guard,
    /// The operand of the text with this index names it. Destinations count too.
    Operand(usize),
    /// Nothing names it: it is what a guarded write may leave in place, or what a callee reads.
    Implicit,
}

/// A signature that holds, or may hold, for a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's id.
    pub rule: String,
    /// The function, or its subroutine where that alone holds the code.
    pub name: String,
    /// One line on what was found.
    pub message: String,
    /// MATCH, or else SUSPECT.
    pub is_match: bool,
}

/// A kernel or device function, with the subroutines that share its section.
///
/// It is lifted when its blocks are first asked for. Handles are good for this function alone.
#[derive(Debug)]
pub struct Function<'a> {
    pub(crate) host: Host<'a>,
}

fn wrap<T>(handles: &[u32], handle: fn(u32) -> T) -> Vec<T> {
    handles.iter().copied().map(handle).collect()
}

pub(crate) fn present(handle: u32) -> Option<u32> {
    (handle != abi::NONE).then_some(handle)
}

impl Function<'_> {
    /// Its symbol.
    pub fn name(&self) -> String {
        call!(self.host, function_name().copied())
    }

    /// Whether the host launches it.
    pub fn is_kernel(&self) -> bool {
        call!(self.host, is_kernel())
    }

    /// Its architecture: 90 for sm_90 and sm_90a.
    pub fn sm(&self) -> u32 {
        call!(self.host, sm())
    }

    /// Where the driver puts something in constant bank 0 on this architecture, if it does. The
    /// guide to writing a pass lists the names, such as `parameters` and `top-of-stack`.
    pub fn driver_offset(&self, name: &str) -> Option<u32> {
        let mut offset = 0;
        call!(self.host, driver_offset(name.into(), &mut offset)).then_some(offset)
    }

    /// Whether this architecture has the instruction, spelt just so.
    pub fn can_assemble(&self, assembly: &str) -> bool {
        call!(self.host, can_assemble(assembly.into()))
    }

    /// Prints a line under the pass's name.
    pub fn report(&self, line: impl Display) {
        let line = line.to_string();
        call!(self.host, report(line.as_str().into()));
    }

    /// What `sass2mlir scan` finds in the function and all that it calls, as they were before this
    /// pass. The pass must have called [`Options::use_signatures`](crate::Options::use_signatures).
    pub fn findings(&self) -> Vec<Finding> {
        let finding = |index| {
            let mut raw = abi::Finding::default();
            call!(
                self.host,
                finding(index, &mut raw).then(|| Finding {
                    rule: raw.rule.copied(),
                    name: raw.name.copied(),
                    message: raw.message.copied(),
                    is_match: raw.is_match,
                })
            )
        };
        (0..).map_while(finding).collect()
    }

    /// The blocks, in the order of the code.
    pub fn blocks(&self) -> Vec<Block> {
        wrap(call!(self.host, blocks().items()), Block)
    }

    /// The blocks that may run next.
    pub fn successors(&self, block: Block) -> Vec<Block> {
        wrap(call!(self.host, successors(block.0).items()), Block)
    }

    /// What the IR's text calls the block, such as `bb3`.
    pub fn block_name(&self, block: Block) -> String {
        format!("bb{}", call!(self.host, block_number(block.0)))
    }

    /// The header of the innermost loop around `block`.
    pub fn loop_header(&self, block: Block) -> Option<Block> {
        present(call!(self.host, loop_header(block.0))).map(Block)
    }

    /// How many loops lie around `block`.
    pub fn loop_depth(&self, block: Block) -> u32 {
        call!(self.host, loop_depth(block.0))
    }

    /// The instructions of `block`, in order.
    pub fn ops(&self, block: Block) -> Vec<Op> {
        wrap(call!(self.host, ops(block.0).items()), Op)
    }

    /// All instructions, in order.
    pub fn all_ops(&self) -> Vec<Op> {
        self.blocks().into_iter().flat_map(|block| self.ops(block)).collect()
    }

    /// The instructions with this mnemonic, in order.
    pub fn find(&self, mnemonic: &str) -> Vec<Op> {
        self.all_ops().into_iter().filter(|&op| self.mnemonic(op) == mnemonic).collect()
    }

    /// The block that holds `op`.
    pub fn block_of(&self, op: Op) -> Block {
        Block(call!(self.host, block_of(op.0)))
    }

    /// The name of the operation, such as `LDG`.
    pub fn mnemonic(&self, op: Op) -> String {
        call!(self.host, mnemonic(op.0).copied())
    }

    /// The op as assembly, with `R?` for a register that is yet to be chosen.
    pub fn text(&self, op: Op) -> String {
        call!(self.host, text(op.0).copied())
    }

    /// Whether the op's last operand is a place in the code, which follows when code moves.
    pub fn names_place(&self, op: Op) -> bool {
        call!(self.host, names_place(op.0))
    }

    /// Whether the op may read or write any memory but a constant bank. One that is not understood
    /// may.
    pub fn accesses_memory(&self, op: Op) -> bool {
        call!(self.host, accesses_memory(op.0))
    }

    /// The op's offset before this pass. A new op has that of the op that it was put beside.
    pub fn offset(&self, op: Op) -> u32 {
        call!(self.host, offset(op.0))
    }

    /// The name of the subroutine that held `offset` before this pass, or else the function's own.
    pub fn routine_at(&self, offset: u32) -> String {
        call!(self.host, routine_at(offset).copied())
    }

    /// The values that `op` reads, one for each register: the guard, the operands, then the rest.
    pub fn inputs(&self, op: Op) -> Vec<Value> {
        wrap(call!(self.host, inputs(op.0).items()), Value)
    }

    /// Why `op` reads its input number `index`.
    pub fn role(&self, op: Op, index: usize) -> Role {
        match call!(self.host, input_operand(op.0, index)) {
            abi::GUARD => Role::Guard,
            operand => operand.try_into().map_or(Role::Implicit, Role::Operand),
        }
    }

    /// The values that `op` writes, one for each register.
    pub fn results(&self, op: Op) -> Vec<Value> {
        wrap(call!(self.host, results(op.0).items()), Value)
    }

    /// The register that holds `value`, such as `R4`; or `R?` where it is yet to be chosen.
    pub fn register(&self, value: Value) -> String {
        call!(self.host, value_register(value.0).copied())
    }

    /// The op that writes `value`. There is none at a join, nor for what the function starts with.
    pub fn definition(&self, value: Value) -> Option<Op> {
        present(call!(self.host, definition(value.0))).map(Op)
    }

    /// The values that meet in `value` at a join.
    pub fn incoming(&self, value: Value) -> Vec<Value> {
        wrap(call!(self.host, incoming(value.0).items()), Value)
    }

    /// The block at whose start they meet.
    pub fn join_block(&self, value: Value) -> Option<Block> {
        present(call!(self.host, join_block(value.0))).map(Block)
    }

    /// The ops that read `value`.
    pub fn users(&self, value: Value) -> Vec<Op> {
        wrap(call!(self.host, users(value.0).items()), Op)
    }

    /// The values at joins that `value` flows into.
    pub fn outgoing(&self, value: Value) -> Vec<Value> {
        wrap(call!(self.host, outgoing(value.0).items()), Value)
    }

    pub(crate) fn last_error(&self) -> String {
        call!(self.host, last_error().copied())
    }
}
