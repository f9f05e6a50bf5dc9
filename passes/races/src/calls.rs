//! Tells what a call goes to.

use std::collections::HashSet;

use sass_pass_sdk::{Computation, Function, Op, OperandKind, Register, Source, Term, Value};

/// What a call that leaves the function's section goes to.
#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    Malloc,
    Free,
    /// Another of the driver's functions, which have no probes and order nothing.
    System,
    /// Any function, which may have probes.
    Other,
}

impl Callee {
    /// None unless `op` is such a call.
    pub fn of(function: &Function, op: Op) -> Option<Self> {
        if function.mnemonic(op) != "CALL" {
            return None;
        }
        let linked = function.linked_symbol(op);
        if linked.is_none() && !function.has_modifier(op, "ABS") {
            return None;
        }
        Some(match linked.or_else(|| loaded_callee(function, op)).as_deref() {
            Some("malloc" | "__cuda_syscall_aligned_malloc") => Self::Malloc,
            Some("free") => Self::Free,
            Some("vprintf" | "__assertfail") => Self::System,
            _ => Self::Other,
        })
    }
}

/// The symbol whose address `call` has from a constant bank.
fn loaded_callee(function: &Function, call: Op) -> Option<String> {
    let OperandKind::Register(callee) = function.operands(call).first()?.kind else { return None };
    let load = function.definition(function.input_in(call, callee)?)?;
    let OperandKind::Constant(bank, address) = function.operands(load).get(1)?.kind else {
        return None;
    };
    let index = |it: Register| match it.is_constant() {
        true => Some(0),
        false => number_in(function, function.input_in(load, it)?),
    };
    let index = index(address.base)?.wrapping_add(index(address.uniform)?);
    function.constant_symbol(bank, index.wrapping_add_signed(address.offset))
}

/// The number that `value` is on every way to it.
fn number_in(function: &Function, value: Value) -> Option<u32> {
    let (mut pending, mut seen, mut number) = (vec![value], HashSet::new(), None);
    while let Some(value) = pending.pop() {
        if !seen.insert(value) {
            continue;
        }
        match function.definition(value) {
            None => pending.extend(Some(function.incoming(value)).filter(|it| !it.is_empty())?),
            // A call is taken to write every register, but keeps those in which such numbers live.
            Some(op) if function.mnemonic(op) == "CALL" => {
                pending.push(function.input_in(op, function.register_holding(value)?)?);
            }
            Some(_) => {
                let Computation::Sum(terms) = function.computation(value)? else { return None };
                match terms[..] {
                    [Term { source: Source::Number(it), .. }]
                        if *number.get_or_insert(it) == it => {}
                    [Term { source: Source::Value(it), is_negated: false }] => pending.push(it),
                    _ => return None,
                }
            }
        }
    }
    number
}
