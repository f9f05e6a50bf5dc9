//! An op's operands and accesses, in the types of the SDK.

use sass_ir::{OpId, ValueId};
use sass_isa::{
    self as isa, Instruction, Word,
    memory::{self, Location, MemoryAccess},
    semantics::{self, Scope},
};
use sass_pass_sdk::{
    Access, Address, Direction, Operand, OperandKind, Ordering, Predicate, Register, RegisterFile,
    Space,
};

use super::{HostError, Subject};

impl Subject<'_> {
    /// None for an unknown word, and where a register is yet to be chosen.
    pub(super) fn instruction(&mut self, op: OpId) -> Result<Option<Instruction>, HostError> {
        let (table, code, editor) = (self.table, self.source.code(), self.editor()?);
        let offset = editor.offset(op)?.unwrap_or_default();
        if editor.is_changed() {
            return Ok(table.try_assemble(&editor.text(op)?, offset));
        }
        // Until the first edit, the cubin's own word says the same, and is much quicker to read.
        let word = code.get(offset.0 as usize..).and_then(|rest| Word::all(rest).next());
        Ok(word.and_then(|word| table.decode(word, offset)))
    }

    pub(super) fn register_holding(
        &mut self,
        value: ValueId,
    ) -> Result<Option<isa::Register>, HostError> {
        Ok(self.editor()?.register(value)?.parse().ok())
    }

    pub(super) fn inputs_by_register(
        &mut self,
        op: OpId,
    ) -> Result<Vec<(isa::Register, ValueId)>, HostError> {
        let mut inputs = Vec::new();
        for value in self.editor()?.inputs(op)? {
            inputs.extend(self.register_holding(value)?.map(|register| (register, value)));
        }
        Ok(inputs)
    }
}

pub fn register(register: isa::Register) -> Register {
    let file = match register.file {
        isa::RegisterFile::General => RegisterFile::General,
        isa::RegisterFile::Predicate => RegisterFile::Predicate,
        isa::RegisterFile::Uniform => RegisterFile::Uniform,
        isa::RegisterFile::UniformPredicate => RegisterFile::UniformPredicate,
    };
    Register { file, number: register.index }
}

pub fn predicate(guard: isa::Guard) -> Predicate {
    Predicate { register: register(guard.predicate), is_negated: guard.negated }
}

pub fn operand(operand: isa::Operand) -> Operand {
    let kind = match operand.kind() {
        isa::OperandKind::Register(it) => OperandKind::Register(register(it)),
        isa::OperandKind::Integer(it) => OperandKind::Integer(it),
        isa::OperandKind::Float(it) => OperandKind::Float(it.to_f64()),
        isa::OperandKind::Target(it) => OperandKind::Target(it),
        isa::OperandKind::Constant(it) if let Some(bank) = bank(it) => {
            OperandKind::Constant(bank, address_in_bank(it))
        }
        isa::OperandKind::Address(it) => OperandKind::Address(address(it)),
        isa::OperandKind::Constant(_) | isa::OperandKind::Name(_) => OperandKind::Other,
    };
    Operand { kind, is_negated: operand.is_negated(), is_absolute: operand.is_absolute() }
}

pub fn accesses(instruction: &Instruction) -> Option<Vec<Access>> {
    let accesses = instruction.memory_accesses()?;
    if !accesses.is_empty() && instruction.has_reserved_value() {
        return None;
    }
    accesses.iter().map(access).collect()
}

fn access(access: &MemoryAccess) -> Option<Access> {
    let (space, bank, address) = match access.location {
        Location::Memory(memory, it) => (space(memory)?, 0, address(it)),
        Location::Constant(it) => {
            (Space::Constant, bank(it).unwrap_or(u32::MAX), address_in_bank(it))
        }
    };
    Some(Access {
        space,
        direction: match access.direction {
            memory::Direction::Read => Direction::Read,
            memory::Direction::Write => Direction::Write,
            memory::Direction::Update => Direction::Update,
        },
        ordering: match access.ordering {
            memory::Ordering::Weak => Ordering::Weak,
            memory::Ordering::Strong(Some(Scope::Block)) => Ordering::Block,
            memory::Ordering::Strong(Some(Scope::Gpu)) => Ordering::Gpu,
            memory::Ordering::Strong(Some(Scope::System)) => Ordering::System,
            memory::Ordering::Strong(_) => Ordering::Strong,
        },
        bank,
        address,
        bytes: access.bytes,
        rows: access.rows.unwrap_or(0),
        condition: access.condition.map_or(Predicate::ALWAYS, predicate),
        is_barrier: access.is_barrier,
        is_partial: access.is_partial,
        is_retried: access.is_retried,
    })
}

fn space(space: semantics::Space) -> Option<Space> {
    Some(match space {
        semantics::Space::Global => Space::Global,
        semantics::Space::Shared => Space::Shared,
        semantics::Space::Local => Space::Local,
        semantics::Space::Generic => Space::Generic,
        semantics::Space::Cluster => Space::Cluster,
        _ => return None,
    })
}

fn bank(constant: isa::Constant) -> Option<u32> {
    match constant.bank {
        isa::Value::Integer(number) => number.try_into().ok(),
        _ => None,
    }
}

fn address(address: isa::Address) -> Address {
    let terms = [address.base, address.uniform];
    let [has_wide_base, has_wide_uniform] =
        terms.map(|it| it.is_some_and(|it| it.access.reads > 1));
    let registers = terms.into_iter().flatten().filter_map(isa::Term::register);
    let scale = address.scale() as u8;
    Address { has_wide_base, has_wide_uniform, scale, ..sum(registers, address.offset) }
}

fn address_in_bank(constant: isa::Constant) -> Address {
    sum(constant.index.into_iter(), constant.offset)
}

fn sum(registers: impl Iterator<Item = isa::Register> + Clone, offset: i64) -> Address {
    let [base, uniform] = [isa::RegisterFile::General, isa::RegisterFile::Uniform].map(|file| {
        register(registers.clone().find(|it| it.file == file).unwrap_or(file.constant()))
    });
    let offset = offset as i32;
    Address { base, uniform, has_wide_base: false, has_wide_uniform: false, scale: 1, offset }
}
