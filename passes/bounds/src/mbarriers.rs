//! Keeps a fault from becoming a hang.
//!
//! A copy or an arrival that is skipped never signals its mbarrier. So its handler marks the grid as
//! broken, and in such a grid a wait that fails sleeps for a moment and then succeeds.

use sass_pass_sdk::{Function, Op, OperandKind, Place, Result, ledger};

use crate::target::Target;

/// Long enough for the copies that were not skipped to land.
const NANOSECONDS: u32 = 1_000_000;

/// Whether `op` only drops or writes back the SM's cached copy of an mbarrier.
pub fn only_flushes(function: &Function, op: Op) -> bool {
    function.mnemonic(op) == "SYNCS" && function.has_modifier(op, "CCTL")
}

/// Code that marks this grid as broken, in the threads of `Q0`.
pub fn break_grid(target: Target) -> String {
    format!("{}\n@Q0 STG.E.STRONG.GPU [T2], T0", find_mark(target))
}

/// Lets `op` succeed in a broken grid, if it asks whether a phase has ended.
pub fn release(function: &mut Function, target: Target, op: Op) -> Result<()> {
    let result = function.operands(op).first().map(|it| it.kind);
    let Some(OperandKind::Register(has_ended)) = result else { return Ok(()) };
    if !function.has_modifier(op, "PHASECHK") || has_ended.is_constant() {
        return Ok(());
    }
    let guard = function.guard(op).map_or(String::new(), |it| format!("@{it} "));
    let code = format!(
        "VOTE.ALL Q0, {has_ended}; @Q0 BRA waited
        {}
        LDG.E.STRONG.GPU T1, [T2]; ISETP.EQ.AND Q0, PT, T0, T1, PT
        VOTE.ANY Q0, Q0; @!Q0 BRA waited
        NANOSLEEP {NANOSECONDS:#x}
        {guard}ISETP.EQ.AND {has_ended}, PT, RZ, RZ, PT
        waited:",
        find_mark(target)
    );
    function.add_probe(Place::After(op), &target.spell(&code))
}

/// Leaves this grid's mark in `T0`, and the address of its place in `T2` and `T3`.
fn find_mark(target: Target) -> String {
    let (marks, last) = (target.low(ledger::BROKEN_GRIDS), ledger::MOST_BROKEN_GRIDS - 1);
    format!(
        "LDC T0, c[0x0][{:#x}]; LOP3.LUT T2, T0, {last:#x}, RZ, 0xc0, !PT
        LEA T2, T2, {marks:#x}, 0x2; MOV T3, {:#x}; IADD3 T0, PT, PT, T0, 0x1, RZ",
        target.grid_id,
        target.high()
    )
}
