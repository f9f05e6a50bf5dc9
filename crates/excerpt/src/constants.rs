//! Which functions read `__constant__` variables. Each module has a bank of its own for those, so
//! an excerpt would not see what the host writes there.

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Function, Section};
use sass_isa::{
    Constant, Instruction, OperandKind, Table, Value, Word,
    abi::{Abi, DriverValue},
};

const VARIABLE_BANK: u8 = 3;
/// The mangled prefix of a variable that is declared inside a function.
const FUNCTION_SCOPE: &str = "_ZZ";

/// The bank of `__constant__` variables, if the host can write to one. It cannot name those that are
/// declared inside device functions.
pub fn changeable_bank<'a>(cubin: &'a Cubin) -> Option<&'a Section<'a>> {
    let bank = cubin.sections().iter().find(|it| it.constant_bank() == Some(VARIABLE_BANK))?;
    let variables = cubin.symbols().iter().filter(|it| it.section == Some(bank.index));
    variables
        .filter(|it| it.size > 0)
        .any(|it| !it.name.starts_with(FUNCTION_SCOPE))
        .then_some(bank)
}

/// Whether `function` names a place in `bank`, takes its address, or is not understood.
pub fn may_read(function: Function, bank: &Section, table: &Table) -> bool {
    let cubin = function.cubin();
    let pointer = Abi::of(cubin.sm()).bank.get(&DriverValue::Bank3Address).map(|&it| i64::from(it));
    let leads_there = |Constant { bank, offset, .. }| match bank {
        Value::Integer(0) => pointer.is_none_or(|it| it == offset),
        Value::Integer(number) => number == i64::from(VARIABLE_BANK),
        _ => true,
    };
    let mut instruction = Instruction::default();
    let reads = |word| {
        !table.decode_into(word, ByteOffset(0), &mut instruction)
            || (instruction.operands())
                .any(|it| matches!(it.kind(), OperandKind::Constant(place) if leads_there(place)))
    };
    let mut homes = function.relocations().filter_map(|it| cubin.symbol(it.symbol)?.section);
    homes.any(|home| home == bank.index) || Word::all(function.code()).any(reads)
}
