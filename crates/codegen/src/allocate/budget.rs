//! The registers that a function may have.

use sass_analysis::RegisterSet;
use sass_cubin::FunctionKind;
use sass_isa::{Register, RegisterFile, Table, abi::RESERVED_REGISTERS};

use crate::{
    error::{Cause, Result},
    function::Function,
    registers::{STACK_POINTER, union},
};

/// A thread's registers are allotted in multiples of this.
const REGISTER_STEP: u32 = 8;
/// The calling convention gives every function at least this many.
const FEWEST_REGISTERS: u32 = 16;

pub struct Budget {
    /// The registers that the function's register count already pays for.
    pub allotted: RegisterSet,
    /// All that the function may use if its register count grows to `limit`.
    pub reachable: RegisterSet,
    /// The registers that every thread has, whichever kernel calls the function.
    pub guaranteed: RegisterSet,
    /// The registers that a pass has kept for its probes.
    pub reserved: RegisterSet,
    /// The registers that routines save and overwrite.
    pub window: RegisterSet,
    /// The highest register count that the launch bounds allow.
    pub limit: u32,
    /// A kernel has no caller whose registers it could disturb.
    pub is_kernel: bool,
}

impl Budget {
    /// With no `source`, any register may be had.
    pub fn new(
        function: &Function,
        source: Option<sass_cubin::Function>,
        reserved: RegisterSet,
        window: RegisterSet,
    ) -> Result<Self> {
        if !reserved.is_empty()
            && !(union(function.ops().map(|op| op.effects().all())) & reserved).is_empty()
        {
            return Err(Cause::UnderstatedRegisters.into());
        }
        let limit = source.map_or(u8::MAX.into(), |it| it.safe_register_limit());
        let count = source.and_then(|it| it.register_count()).unwrap_or(limit);
        let needed =
            (reserved | window).iter().map(|it| u32::from(it.index) + 1 + RESERVED_REGISTERS);
        let count = needed.fold(count, u32::max).next_multiple_of(REGISTER_STEP).min(limit);
        let up_to = |count| up_to(function.table, count);
        Ok(Self {
            allotted: up_to(count),
            reachable: up_to(limit),
            guaranteed: up_to(FEWEST_REGISTERS) | window,
            reserved,
            window,
            limit,
            is_kernel: source.is_none_or(|it| it.kind() == FunctionKind::Kernel),
        })
    }
}

/// The registers that a function with this register `count` may allocate. The stack pointer is left
/// out: debuggers and traps read it even where no instruction does.
fn up_to(table: &Table, count: u32) -> RegisterSet {
    let general = count.saturating_sub(RESERVED_REGISTERS);
    let of_file = |file| (0..table.registers(file)).map(move |index| Register::new(file, index));
    let fits = |it: &Register| it.file != RegisterFile::General || u32::from(it.index) < general;
    let all = RegisterFile::ALL.into_iter().flat_map(of_file);
    all.filter(|it| fits(it) && *it != STACK_POINTER).collect()
}

/// The next two registers that a kernel can give to probes alone, above those that are `reserved`.
///
/// If it `calls_out` of its section, they are a pair that its callees preserve.
pub fn reservable_pair(
    source: sass_cubin::Function,
    reserved: RegisterSet,
    calls_out: bool,
) -> Option<[Register; 2]> {
    const PAIR: u32 = 2;
    /// What must be left above them for scratch registers.
    const HEADROOM: u32 = 8;
    // The calling convention has a callee preserve R22 to R31, and then every other four.
    let is_callee_saved = |register: u32| register >= 22 && (register < 32 || register & 4 != 0);

    let count = source.register_count().filter(|_| source.kind() == FunctionKind::Kernel)?;
    let unused = count.saturating_sub(RESERVED_REGISTERS).next_multiple_of(PAIR);
    let lowest = reserved.iter().last().map_or(unused, |it| u32::from(it.index) + 1);
    let mut pairs = (lowest..u8::MAX.into()).step_by(PAIR as usize);
    let first = pairs.find(|&first| !calls_out || is_callee_saved(first))?;
    let fits = first + PAIR + HEADROOM + RESERVED_REGISTERS <= source.safe_register_limit();
    fits.then(|| [first, first + 1].map(|it| Register::new(RegisterFile::General, it as u8)))
}
