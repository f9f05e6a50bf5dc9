//! What one instruction does to the flow of control.

use sass_common::ByteOffset;
use sass_isa::{
    Instruction, OperandKind, Value,
    semantics::{Kind, Semantics},
};

use crate::{Callee, Ending, Function};

/// How far before a call the compiler loads its return address, at most.
const RETURN_ADDRESS_REACH: usize = 64;

/// An instruction that transfers control or names a place in the code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub index: usize,
    /// Its ending, with indices of instructions where blocks will stand.
    pub ending: Ending,
    pub is_conditional: bool,
    pub ends_block: bool,
    /// The instruction that its operand names.
    pub names: Option<usize>,
}

/// Whether an instruction with this mnemonic can be a [`Step`].
pub(crate) fn steers(semantics: &Semantics) -> bool {
    semantics.transfers_control() || semantics.is(Kind::CodeAddress)
}

impl Step {
    pub fn all(function: &Function<'_>) -> Vec<Self> {
        let (code, mut scratch) = (&function.code, Instruction::default());
        let mnemonics = code.mnemonics().into_iter().enumerate();
        let steering = mnemonics.filter(|(_, it)| it.is_some_and(|it| steers(it.any_form())));
        let step = |(index, _)| {
            let instruction = code.instruction(index, &mut scratch)?;
            Some(Self::of(function, index, instruction, &Semantics::of(instruction)?))
        };
        steering.filter_map(step).collect()
    }

    pub fn of(
        function: &Function<'_>,
        index: usize,
        instruction: &Instruction,
        semantics: &Semantics,
    ) -> Self {
        let (mut is_conditional, mut is_never, mut is_indirect) =
            (!instruction.guard.is_always(), instruction.guard.is_never(), false);
        // Divergence tests take a mask of threads in a register, which is no address.
        let tests_divergence = instruction.tests_divergence();
        for operand in instruction.operands() {
            match operand.kind() {
                OperandKind::Register(register) if register.file.is_predicate() => {
                    is_conditional |= !register.is_constant();
                    is_never |= register.is_constant() && operand.is_negated();
                }
                OperandKind::Register(_) | OperandKind::Constant(_) => is_indirect = true,
                _ => {}
            }
        }
        is_conditional |= tests_divergence;
        is_indirect &= !tests_divergence && semantics.transfers_control();

        let is_linked = function.link(ByteOffset::of_index(index)).is_some();
        let names = instruction.target().filter(|_| !is_indirect && !is_linked);
        let names = names.and_then(|target| function.index_at(target));
        let ending = if is_never {
            Ending::FallThrough
        } else if semantics.is(Kind::Branch) {
            branch(function, index, is_indirect, names)
        } else if semantics.is(Kind::Call) {
            match names {
                Some(target) if never_returns(function, index, instruction, target) => {
                    Ending::Jump(target)
                }
                Some(target) => Ending::Call(Callee::Block(target)),
                None if !is_indirect && is_linked => Ending::Call(Callee::Linked),
                None if instruction.has_modifier("ABS") => Ending::Call(Callee::Pointer),
                None if is_indirect => Ending::Call(Callee::LocalPointer),
                None => Ending::Lost,
            }
        } else {
            [(Kind::Return, Ending::Return), (Kind::Exit, Ending::Exit), (Kind::Trap, Ending::Trap)]
                .into_iter()
                .find_map(|(kind, ending)| semantics.is(kind).then_some(ending))
                .unwrap_or(Ending::FallThrough)
        };
        is_conditional &= ending != Ending::FallThrough;
        Self { index, ending, is_conditional, ends_block: semantics.transfers_control(), names }
    }
}

fn branch(function: &Function<'_>, index: usize, indirect: bool, names: Option<usize>) -> Ending {
    let is_inside = |target: &ByteOffset| function.index_at(target.0.into()).is_some();
    match (names, function.jump_table(ByteOffset::of_index(index))) {
        (Some(target), _) => Ending::Jump(target),
        (None, Some(targets)) if indirect && targets.iter().all(is_inside) => Ending::IndirectJump,
        _ => Ending::Lost,
    }
}

/// Whether a call is only a jump. The compiler leaves long loops by `CALL.REL.NOINC`, to a place
/// that no symbol names and with no return address loaded.
fn never_returns(function: &Function<'_>, index: usize, call: &Instruction, target: usize) -> bool {
    let start = ByteOffset::of_index(target);
    let is_named = function.subroutines.binary_search_by_key(&start, |it| it.start).is_ok();
    let back = i64::from(ByteOffset::of_index(index).next().0);
    let mut scratch = Instruction::default();
    let loads_return_address = |before: usize| {
        function.code.instruction(before, &mut scratch).is_some_and(|it| {
            let last = it.terms.last().map(|term| term.value);
            matches!(it.mnemonic(), "MOV" | "UMOV" | "IMAD" | "LEPC" | "ULEPC")
                && matches!(last, Some(Value::Integer(to) | Value::Target(to)) if to == back)
        })
    };
    call.has_modifier("NOINC")
        && !is_named
        && target != 0
        && !(index.saturating_sub(RETURN_ADDRESS_REACH)..index).rev().any(loads_return_address)
}
