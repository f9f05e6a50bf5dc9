//! The probes for instructions that touch memory.

use sass_pass_sdk::{
    Access, Address, Direction, Function, Op, OperandKind, Ordering, Place, Predicate, Register,
    RegisterFile, Space, Value,
};
use sass_trace::{Flag, Kind, SHARED, Strength};

use crate::{Unchecked, flags::Flags, probe::Probe};

const WORD_BYTES: u32 = 4;
/// The widest access that one thread makes.
const MOST_BYTES: u32 = 32;
/// The widest store that has its value in one operand.
const MOST_BYTES_OF_VALUE: u32 = 16;
const LANES: u32 = 32;
const DIGEST_FACTOR: u32 = 0x2c1b_3c6d;

pub fn of(function: &Function, op: Op, flags: &Flags) -> Result<Vec<Probe>, Unchecked> {
    // To invalidate an mbarrier touches no data.
    if function.has_modifier(op, "CCTL") {
        return Ok(Vec::new());
    }
    let mut accesses = function.accesses(op).ok_or(Unchecked)?;
    accesses.retain(|access| !matches!(access.space, Space::Local | Space::Constant));
    if !accesses.iter().all(is_followed) {
        return Err(Unchecked);
    }
    Ok(match accesses[..] {
        [] => Vec::new(),
        [it] if it.is_barrier || function.has_modifier(op, "ARRIVE") => {
            Vec::from_iter(of_mbarrier(function, op, &it))
        }
        [it] => vec![of_plain(function, op, &it, flags)],
        [to, from] if to.space == Space::Shared => of_copy(function, op, &to, &from).into(),
        _ => return Err(Unchecked),
    })
}

fn is_followed(access: &Access) -> bool {
    let Address { base, uniform, has_wide_base, has_wide_uniform, .. } = access.address;
    let has_upper_half = match uniform.is_constant() {
        true => has_wide_base || base.is_constant(),
        false => has_wide_uniform,
    };
    let has_address = match access.space {
        Space::Global | Space::Generic => has_upper_half,
        space => space == Space::Shared,
    };
    has_address && access.bytes.is_power_of_two() && access.bytes <= MOST_BYTES
}

/// A probe that has the address of `access`, and no other operand.
fn addressed(function: &Function, op: Op, kind: Kind, access: &Access) -> Probe {
    let (mut probe, is_wide) = (Probe::guarded(function, op, kind), access.space != Space::Shared);
    if access.condition != Predicate::ALWAYS {
        probe.require(access.condition);
    }
    if (1..LANES).contains(&access.rows) {
        probe.require_first_lanes(access.rows);
    }
    match is_wide {
        true => probe.wide_address(access.address),
        false => probe.narrow_address("T3", access.address),
    }
    if access.space == Space::Generic {
        probe.line("QSPC.E.L Q1, RZ, [T2]");
        probe.require("!Q1");
        // The shared memory of a cluster's other blocks is a space of its own.
        let has_clusters = function.driver_offset("cluster-size").is_some();
        if has_clusters {
            probe.line("QSPC.E.D Q2, RZ, [T2]");
        }
        probe.line(format_args!("QSPC.E.S Q1, RZ, [T2]; SEL T3, T3, {SHARED:#x}, !Q1"));
        if has_clusters {
            probe.line(format_args!("SEL T3, T3, {SHARED:#x}, !Q2"));
        }
    }
    let event = probe.event.with_bytes(access.bytes).with(Flag::IsWide, is_wide);
    probe.event = event.with(Flag::IsCollective, access.rows > 0);
    probe.with_words(if is_wide { 2 } else { 1 })
}

fn of_plain(function: &Function, op: Op, access: &Access, flags: &Flags) -> Probe {
    let kind = match access.direction {
        Direction::Read => Kind::Read,
        Direction::Write => Kind::Write,
        Direction::Update => Kind::Update,
    };
    let strength = match access.ordering {
        Ordering::Weak => flags.strength(op),
        // An atomic of shared memory names no scope, and serves a whole cluster.
        Ordering::Block if access.space != Space::Shared => Strength::Block,
        _ => Strength::Gpu,
    };
    let mut probe = addressed(function, op, kind, access);
    probe.event = probe.event.with_strength(strength);
    let results = words_written(function, op);
    let first_used = results.iter().find(|(value, _)| is_used(function, *value));
    probe.awaited = first_used.filter(|_| strength > Strength::Weak).map(|it| it.1);
    match kind {
        Kind::Update => {
            let counts = ["ADD", "INC", "DEC"].iter().any(|it| function.has_modifier(op, it));
            let event = probe.event.with(Flag::HasResult, first_used.is_some());
            probe.event = event.with(Flag::DrawsTicket, counts && !flags.is_polled(op));
        }
        _ if access.rows > 0 => {}
        // The compiler may widen a load over words that other threads own, and then drops those.
        Kind::Read if first_used.is_some() => {
            let unused = results.iter().map(|(value, _)| u32::from(!is_used(function, *value)));
            probe.event = probe.event.with_unused_words(unused.rfold(0, |all, it| all << 1 | it));
        }
        Kind::Write if access.bytes <= MOST_BYTES_OF_VALUE => {
            if let Some(value) = operand_after_address(function, op) {
                return with_digest(probe, value, access.bytes);
            }
        }
        _ => {}
    }
    probe
}

/// Adds a digest of the `bytes` in the registers from `first` on.
fn with_digest(mut probe: Probe, first: Register, bytes: u32) -> Probe {
    let to = if probe.event.has(Flag::IsWide) { "T0" } else { "T2" };
    probe.line(format_args!("MOV {to}, {first}"));
    if bytes < WORD_BYTES {
        let mask = (1 << (u8::BITS * bytes)) - 1;
        probe.line(format_args!("LOP3.LUT {to}, {to}, {mask:#x}, RZ, 0xc0, !PT"));
    }
    for register in (1..bytes / WORD_BYTES).map(|nth| first + nth as u8) {
        // Without the rotation, words that differ only in their highest bits would cancel out.
        probe.line(format_args!("SHF.L.W.U32.HI {to}, {to}, 0xf, {to}"));
        probe.line(format_args!("IMAD {to}, {to}, {DIGEST_FACTOR:#x}, {register}"));
    }
    with_value(probe)
}

fn with_value(mut probe: Probe) -> Probe {
    probe.event = probe.event.with(Flag::HasValue, true);
    let words = 2 * probe.event.words();
    probe.with_words(words)
}

/// The read and the write of an asynchronous copy. The source address stands in for the value, so
/// two copies from one source count as writes of the same value.
fn of_copy(function: &Function, op: Op, to: &Access, from: &Access) -> [Probe; 2] {
    let mut read = addressed(function, op, Kind::Read, from);
    if from.is_partial {
        // Only its first word is sure to be read.
        read.event = read.event.with_unused_words(!1);
    }
    let mut write = addressed(function, op, Kind::Copy, to);
    write.narrow_address("T2", from.address);
    if from.condition != Predicate::ALWAYS {
        write.line(format_args!("SEL T2, T2, RZ, {}", from.condition));
    }
    [read, with_value(write)]
}

/// None for what neither arrives nor waits.
fn of_mbarrier(function: &Function, op: Op, access: &Access) -> Option<Probe> {
    if function.has_modifier(op, "PHASECHK") {
        let OperandKind::Register(has_ended) = function.operands(op).first()?.kind else {
            return None;
        };
        let mut probe = addressed(function, op, Kind::Awaited, access);
        probe.require(has_ended);
        probe.place = Place::After(op);
        return Some(probe);
    }
    let kinds = [("LDGSTSBAR", Kind::SignalCopies), ("ARRIVE", Kind::Signal)];
    let (_, kind) = kinds.into_iter().find(|(modifier, _)| function.has_modifier(op, modifier))?;
    Some(addressed(function, op, kind, access))
}

/// The register that a store writes, or that a compare-and-swap compares with.
pub fn operand_after_address(function: &Function, op: Op) -> Option<Register> {
    let operands = function.operands(op);
    let address = operands.iter().position(|it| matches!(it.kind, OperandKind::Address(_)))?;
    match operands.get(address + 1)?.kind {
        OperandKind::Register(register) if !register.file.is_predicate() => Some(register),
        _ => None,
    }
}

fn words_written(function: &Function, op: Op) -> Vec<(Value, Register)> {
    let results = function.results(op).into_iter();
    let held = results.filter_map(|value| Some((value, function.register_holding(value)?)));
    held.filter(|(_, register)| register.file == RegisterFile::General).collect()
}

fn is_used(function: &Function, value: Value) -> bool {
    !function.users(value).is_empty() || !function.outgoing(value).is_empty()
}
