//! Follows `malloc` and `free` in kernels.

use sass_pass_sdk::{Error, Function, Op, OperandKind, Place, Result};

use crate::{
    calls::{is_call, leaves_section, place_after},
    roots::{Node, Sums},
    routines::{self, ALLOCATED, FREEING},
    target::Target,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    Malloc,
    Free,
}

/// The calls that leave the function's section.
pub struct Calls(Vec<(Op, Name)>);

/// Where a callee's name is to be found.
enum Name {
    Linked(String),
    /// Its address is at this offset in this bank, plus an index.
    InBank(u32, i32, Node),
}

impl Calls {
    pub fn find(function: &Function, sums: &mut Sums) -> Self {
        let mut name = |call| {
            if let Some(symbol) = function.linked_symbol(call) {
                return Some(Name::Linked(symbol));
            }
            let callee =
                function.operands(call).first().filter(|_| leaves_section(function, call))?.kind;
            let OperandKind::Register(register) = callee else { return None };
            let load = function.definition(function.input_in(call, register)?)?;
            let OperandKind::Constant(bank, address) = function.operands(load).get(1)?.kind else {
                return None;
            };
            let index = sums.ask(function, load, [address.base, address.uniform]);
            Some(Name::InBank(bank, address.offset, index))
        };
        let calls = function.all_ops().into_iter().filter(|&op| is_call(function, op));
        Self(calls.filter_map(|call| Some((call, name(call)?))).collect())
    }

    pub fn to_the_heap(&self, function: &Function, sums: &Sums) -> Vec<(Op, Callee)> {
        let callee = |name: &Name| {
            let symbol = match *name {
                Name::Linked(ref symbol) => symbol.clone(),
                Name::InBank(bank, offset, index) => {
                    let index = sums.of(index).number?;
                    function.constant_symbol(bank, index.wrapping_add_signed(offset))?
                }
            };
            match symbol.as_str() {
                "malloc" | "__cuda_syscall_aligned_malloc" => Some(Callee::Malloc),
                "free" => Some(Callee::Free),
                _ => None,
            }
        };
        self.0.iter().filter_map(|(call, name)| Some((*call, callee(name)?))).collect()
    }
}

/// Both take their first argument in R4 and R5, and `malloc` returns its result there.
pub fn follow(
    function: &mut Function,
    target: Target,
    calls: &[(Op, Callee)],
    sites: impl Iterator<Item = u64>,
) -> Result<()> {
    for (&(call, callee), site) in calls.iter().zip(sites) {
        let word = site as u32;
        let lost = || Error::Refused("a call of `malloc` or `free` cannot be followed".into());
        if function.guard(call).is_some() {
            return Err(lost());
        }
        if callee == Callee::Free {
            let code =
                format!("STL.64 [A0], R4; CALL Q0, {FREEING}, {word:#x}, PT; LDL.64 R4, [A0]");
            function.add_probe(Place::Before(call), &code)?;
            function.add_site(call, site);
            continue;
        }
        // The size is pushed, since what lies below the stack pointer does not outlast a call.
        let after = place_after(function, call).ok_or_else(lost)?;
        let push = "IADD3 R1, PT, PT, R1, -0x10, RZ; STL.64 [R1], R4";
        let note = format!(
            "LDL.64 T0, [R1]; STL.64 [A0], R4; STL.64 [A2], T0; CALL Q0, {ALLOCATED}, {word:#x}, PT"
        );
        function.add_probe(Place::Before(call), &target.spell(push))?;
        function.add_probe(after, &note)?;
        function.add_probe(after, &target.spell("IADD3 R1, PT, PT, R1, 0x10, RZ"))?;
    }
    let is_called = |wanted| calls.iter().any(|&(_, callee)| callee == wanted);
    if is_called(Callee::Malloc) {
        function.add_routine(ALLOCATED, &routines::allocated(target))?;
    }
    if is_called(Callee::Free) {
        function.add_routine(FREEING, &routines::freeing(target))?;
    }
    Ok(())
}
