//! What one instruction does to the flow of control.

use std::sync::LazyLock;

use sass_common::ByteOffset;
use sass_isa::{
    Instruction, Value,
    semantics::{Kind, MnemonicId, Mnemonics},
};
use sass_meaning::{Meaning, Node, Term};

use super::outline::{Outline, Outlines};
use crate::{Callee, Ending, Function, program::index_at};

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

/// The mnemonics of the instructions that can be a [`Step`].
static STEERING: LazyLock<Mnemonics> =
    LazyLock::new(|| Mnemonics::all_where(|it| it.transfers_control() || it.is(Kind::CodeAddress)));

impl Step {
    /// The steps of `function`, which has these `mnemonics`.
    pub fn all(
        function: &Function<'_>,
        mnemonics: &[Option<MnemonicId>],
        outlines: &mut Outlines,
    ) -> Vec<Self> {
        let (_, mut indices) = STEERING.find_in(mnemonics);
        indices.retain(|&index| mnemonics[index].is_some());
        let mut steps = Vec::with_capacity(indices.len());
        outlines.for_each(&*function.code, &indices, |index, outline| {
            steps.push(Self::of(function, mnemonics.len(), index, outline));
        });
        steps
    }

    /// The step at `index` of `function`, which has `count` instructions.
    #[inline(always)]
    pub fn of(function: &Function<'_>, count: usize, index: usize, outline: &Outline) -> Self {
        let Outline { kinds, is_indirect, ends_block, .. } = *outline;
        let is_linked = function.link(ByteOffset::of_index(index)).is_some();
        let names = outline.target(index).filter(|_| !is_indirect && !is_linked);
        let names = names.and_then(|target| index_at(target, count));
        let ending = if outline.is_never {
            Ending::FallThrough
        } else if kinds.contains(Kind::Branch) {
            branch(function, index, is_indirect, names)
        } else if kinds.contains(Kind::Call) {
            match names {
                Some(target) if outline.keeps_depth && never_returns(function, index, target) => {
                    Ending::Jump(target)
                }
                Some(target) => Ending::Call(Callee::Block(target)),
                None if !is_indirect && is_linked => Ending::Call(Callee::Linked),
                None if outline.is_absolute => Ending::Call(Callee::Pointer),
                None if is_indirect => Ending::Call(Callee::LocalPointer),
                None => Ending::Lost,
            }
        } else {
            [(Kind::Return, Ending::Return), (Kind::Exit, Ending::Exit), (Kind::Trap, Ending::Trap)]
                .into_iter()
                .find_map(|(kind, ending)| kinds.contains(kind).then_some(ending))
                .unwrap_or(Ending::FallThrough)
        };
        let is_conditional = outline.is_conditional && ending != Ending::FallThrough;
        Self { index, ending, is_conditional, ends_block, names }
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
fn never_returns(function: &Function<'_>, index: usize, target: usize) -> bool {
    let start = ByteOffset::of_index(target);
    let is_named = function.subroutines.binary_search_by_key(&start, |it| it.start).is_ok();
    let back = i64::from(ByteOffset::of_index(index).next().0);
    let mut scratch = Instruction::default();
    let loads_return_address = |before: usize| {
        function.code.instruction(before, &mut scratch).is_some_and(|it| loads_offset(it, back))
    };
    !is_named
        && target != 0
        && !(index.saturating_sub(RETURN_ADDRESS_REACH)..index).rev().any(loads_return_address)
}

/// Whether `instruction` puts this offset of its section in a register, as a number or as an address.
fn loads_offset(instruction: &Instruction, offset: i64) -> bool {
    // Few instructions name the offset, and expanding a meaning is slow.
    let last = instruction.terms.last().map(|term| term.value);
    let names_it = matches!(last, Some(Value::Integer(it) | Value::Target(it)) if it == offset);
    let Some(Ok(meaning)) = names_it.then(|| Meaning::of(instruction)) else { return false };
    instruction.defs().filter_map(|result| meaning.sum(result)).any(|sum| match sum.only() {
        Some(&Term::Other(node)) => meaning[node] == Node::CodeAddress(offset),
        _ => sum.as_number().map(i64::from) == Some(offset),
    })
}
