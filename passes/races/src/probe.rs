//! The code that gathers one record's operands.
//!
//! A lane's operands are the last of `T0` to `T3`. `Q0` tells which lanes take part.

use std::fmt::Display;

use sass_pass_sdk::{Address, Function, Op, Place, Predicate, Register};
use sass_trace::{Event, Kind};

use crate::routine::RECORD;

pub struct Probe {
    /// The instruction that a report names.
    pub op: Op,
    pub place: Place,
    pub event: Event,
    /// The result of a strong read, which the warp must wait for before its next record.
    pub awaited: Option<Register>,
    text: String,
    /// Whether `text` sets `Q0`. Otherwise all active lanes take part.
    is_conditional: bool,
}

impl Probe {
    /// A probe in which all active lanes take part.
    pub fn before(op: Op, kind: Kind) -> Self {
        let (place, event, text) = (Place::Before(op), Event::new(kind), String::new());
        Self { op, place, event, awaited: None, text, is_conditional: false }
    }

    /// A probe in which the lanes that run `op` take part.
    pub fn guarded(function: &Function, op: Op, kind: Kind) -> Self {
        let mut probe = Self::before(op, kind);
        function.guard(op).into_iter().for_each(|guard| probe.require(guard));
        probe
    }

    pub fn line(&mut self, line: impl Display) {
        self.text += &format!("{line}\n");
    }

    /// Leaves out the lanes in which `condition` is false.
    pub fn require(&mut self, condition: impl Display) {
        let so_far = if std::mem::replace(&mut self.is_conditional, true) { "Q0" } else { "PT" };
        self.line(format_args!("PLOP3.LUT Q0, PT, {so_far}, PT, {condition}, 0x80, 0x0"));
    }

    /// Leaves out the lanes from `count` on.
    pub fn require_first_lanes(&mut self, count: u32) {
        self.line(format_args!("S2R T0, SR_LANEID; ISETP.LT.U32.AND Q1, PT, T0, {count:#x}, PT"));
        self.require("Q1");
    }

    /// Makes the last so many of `T0` to `T3` its operands.
    pub fn with_words(self, words: u32) -> Self {
        Self { event: self.event.with_words(words), ..self }
    }

    /// Gives each lane these operands. The trace uses the highest bit of the last to mark it as
    /// written.
    pub fn with_operands(mut self, operands: &[&str]) -> Self {
        for (register, operand) in (4 - operands.len()..).zip(operands) {
            self.line(format_args!("MOV T{register}, {operand}"));
        }
        self.with_words(operands.len() as u32)
    }

    /// Puts the lower half of `address` in `to`.
    pub fn narrow_address(&mut self, to: &str, address: Address) {
        let Address { base, uniform, scale, offset, .. } = address;
        self.line(format_args!("MOV {to}, {offset:#x}; IMAD {to}, {base}, {scale:#x}, {to}"));
        if !uniform.is_constant() {
            self.line(format_args!("IADD3 {to}, PT, PT, {to}, {uniform}, RZ"));
        }
    }

    /// Puts `address` in `T2` and `T3`.
    pub fn wide_address(&mut self, address: Address) {
        let Address { base, uniform, offset, has_wide_base, .. } = address;
        let offset = i64::from(offset);
        self.line(format_args!(
            "MOV T2, {:#x}; MOV T3, {:#x}",
            offset as u32,
            (offset >> 32) as u32
        ));
        let high = if has_wide_base { base + 1 } else { Register::general(Register::CONSTANT) };
        for [low, high] in [[base, high], [uniform, uniform + 1]] {
            if !low.is_constant() {
                self.line(format_args!("IADD3 T2, Q1, PT, T2, {low}, RZ"));
                self.line(format_args!("IADD3.X T3, PT, PT, T3, {high}, RZ, Q1, !PT"));
            }
        }
    }

    /// The whole text of the probe, with its call of the routine.
    pub fn code(&self, site: u32) -> String {
        let store = match self.event.words() {
            0 => "",
            1 => "STL [A3], T3",
            2 => "STL.64 [A2], T2",
            _ => "STL.64 [A0], T0; STL.64 [A2], T2",
        };
        let (text, event) = (&self.text, self.event.0);
        let call =
            format!("{store}; MOV T0, {event:#x}; STL [A4], T0; CALL Q0, {RECORD}, {site:#x}");
        match self.is_conditional {
            true => format!("{text}VOTE.ANY Q1, Q0; @!Q1 BRA none; {call}, Q0; none:"),
            false => format!("{text}{call}, PT"),
        }
    }
}

pub fn is_never(guard: Predicate) -> bool {
    guard.register.is_constant() && guard.is_negated
}
