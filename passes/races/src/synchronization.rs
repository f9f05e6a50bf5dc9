//! The probes for instructions that order accesses.

use sass_pass_sdk::{Function, Op, Operand, OperandKind, Place, Predicate};
use sass_trace::{Flag, Kind, Strength};

use crate::{Unchecked, calls::Callee, probe::Probe};

/// The probe for `op`, or None unless it orders accesses.
pub fn of(function: &Function, op: Op) -> Option<Result<Probe, Unchecked>> {
    let has = |modifier| function.has_modifier(op, modifier);
    let probe = |kind| Probe::guarded(function, op, kind);
    let scoped = |kind, scope| {
        let mut probe = probe(kind);
        probe.event = probe.event.with_strength(scope);
        probe
    };
    Some(Ok(match function.mnemonic(op).as_str() {
        "BAR" => return Some(of_barrier(function, op, &[])),
        "WARPSYNC" => return Some(of_gathering(function, op)),
        // This is what ptxas leaves of `__syncwarp` in a converged warp, and of a block's acquire.
        "NOP" => probe(Kind::Converged),
        // A debug build adds these for the debugger's sake, and its source has no fence there.
        "MEMBAR" if has("VC") => return None,
        "MEMBAR" if has("CTA") || has("SM") => scoped(Kind::Fence, Strength::Block),
        "MEMBAR" => scoped(Kind::Fence, Strength::Gpu),
        "CCTL" if has("IVALL") => scoped(Kind::Acquire, Strength::Gpu),
        "VOTE" | "VOTEU" if is_election(function, op) => Probe::before(op, Kind::Elect),
        "SHFL" => probe(Kind::Shuffle),
        "LDGDEPBAR" => probe(Kind::CommitCopies),
        // The groups of copies count on the first scoreboard.
        "DEPBAR" if function.text(op).contains("SB0") => {
            probe(Kind::AwaitCopies).with_operands(&[&spell(function.operands(op).get(1)?)?])
        }
        "UCGABAR_ARV" | "UCGABARARV" => probe(Kind::SignalCluster),
        "UCGABAR_WAIT" | "UCGABARWAIT" => {
            let mut probe = probe(Kind::AwaitedCluster);
            probe.place = Place::After(op);
            probe
        }
        "CALL" => match Callee::of(function, op)? {
            Callee::Malloc => probe(Kind::Allocate),
            Callee::Free => probe(Kind::Free),
            Callee::System | Callee::Other => return None,
        },
        "EXIT" | "KILL" => {
            let mut probe = probe(Kind::Exit);
            function.operands(op).iter().filter_map(condition).for_each(|it| probe.require(it));
            probe
        }
        _ => return None,
    }))
}

/// How many of `ops` make up the collective operation that they start with, if they do.
///
/// Lanes from several copies of one run a single copy together, so no probe may stand within.
pub fn collective_length(function: &Function, ops: &[Op]) -> Option<usize> {
    ops.first().filter(|&&op| function.has_modifier(op, "COLLECTIVE"))?;
    Some(ops.iter().position(|&op| function.mnemonic(op) == "ENDCOLLECTIVE")? + 1)
}

pub fn of_collective(function: &Function, ops: &[Op]) -> Result<Vec<Probe>, Unchecked> {
    if ops.iter().any(|&op| function.accesses_memory(op)) {
        return Err(Unchecked);
    }
    let mut probe = match ops.iter().find(|&&op| function.mnemonic(op) == "BAR") {
        Some(&barrier) => of_barrier(function, barrier, ops)?,
        None => of_gathering(function, ops[0])?,
    };
    probe.place = Place::Before(ops[0]);
    probe.event = probe.event.with(Flag::IsCollective, true);
    Ok(vec![probe])
}

fn of_gathering(function: &Function, op: Op) -> Result<Probe, Unchecked> {
    let operands = function.operands(op);
    let mut probe = Probe::guarded(function, op, Kind::Gather);
    operands.iter().filter_map(condition).for_each(|it| probe.require(it));
    let mask = match function.has_modifier(op, "ALL") {
        true => format!("{:#x}", u32::MAX),
        false => operands.iter().find_map(spell).ok_or(Unchecked)?,
    };
    Ok(probe.with_operands(&[&mask, "RZ"]))
}

/// The probe for a `BAR`. If that is among the ops of `collective`, the probe stands before them
/// all, and so cannot read a register that they write.
fn of_barrier(function: &Function, op: Op, collective: &[Op]) -> Result<Probe, Unchecked> {
    let kind = if function.has_modifier(op, "ARV") { Kind::Arrive } else { Kind::Barrier };
    let (mut probe, operands) = (Probe::guarded(function, op, kind), function.operands(op));
    let words = Vec::from_iter(operands.iter().filter_map(spell));
    let made_within = |op| {
        let mut definitions =
            function.inputs(op).into_iter().filter_map(|it| function.definition(it));
        definitions.find(|it| collective.contains(it))
    };
    let (number, count) = match (&words[..], made_within(op)) {
        ([number], None) => (number.clone(), "RZ".into()),
        // One register holds both, with the count in its upper half.
        ([number, count], None) if number == count && number.starts_with('R') => {
            probe.line(format_args!("SHF.R.U32.HI T2, RZ, 0x10, {count}"));
            (number.clone(), "T2".into())
        }
        ([number, count], None) => (number.clone(), count.clone()),
        // The count is shifted there, and then merged with the number.
        ([_, _], Some(merge)) if function.mnemonic(merge) == "LOP3" => {
            let operand = |op, nth| function.operands(op).get(nth).and_then(spell).ok_or(Unchecked);
            (operand(merge, 3)?, operand(made_within(merge).ok_or(Unchecked)?, 1)?)
        }
        _ => return Err(Unchecked),
    };
    Ok(probe.with_operands(&[&count, &number]))
}

/// Whether `vote` finds the active lanes, so that the last of them can act for all.
fn is_election(function: &Function, vote: Op) -> bool {
    let finds_last =
        |op| function.mnemonic(op).ends_with("FLO") && !function.has_modifier(op, "SH");
    function.operands(vote).last().and_then(condition) == Some(Predicate::ALWAYS)
        && function.results(vote).into_iter().flat_map(|it| function.users(it)).any(finds_last)
}

/// An operand that is a word, as a `MOV` takes it.
fn spell(operand: &Operand) -> Option<String> {
    match operand.kind {
        OperandKind::Integer(number) => Some(format!("{:#x}", number as u32)),
        OperandKind::Register(it) if !it.file.is_predicate() => Some(it.to_string()),
        _ => None,
    }
}

fn condition(&Operand { kind, is_negated, .. }: &Operand) -> Option<Predicate> {
    match kind {
        OperandKind::Register(register) if register.file.is_predicate() => {
            Some(Predicate { register, is_negated })
        }
        _ => None,
    }
}
