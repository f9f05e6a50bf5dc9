//! Splits an instruction into its registers and its operation. Equal operations of both functions get
//! the same number.

use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_isa::{
    Control, Guard, Instruction, Origin, Register, RegisterFile, Value,
    semantics::{Kind, Semantics, Space},
};
use sass_meaning::{Meaning, Term};
use smallvec::SmallVec;

use crate::{Digest, fingerprint::FILLERS};

/// In an operation, the register of term `n` is renamed to `n * STRIDE`, so that no two operands overlap.
const STRIDE: u8 = 8;

/// A set of the state that is not in registers, with a bit for each part: global, shared, local and
/// tensor memory, and the warp's own state, such as which of its threads are active.
pub type Resources = u8;
pub const RESOURCES: usize = 5;
const WARP: Resources = 1 << 4;
const EVERYTHING: Resources = (1 << RESOURCES) - 1;
const MEMORIES: [(Space, Resources); 6] = [
    (Space::Global, 1),
    (Space::Shared, 2),
    (Space::Cluster, 2),
    (Space::Local, 4),
    (Space::Tensor, 8),
    (Space::Generic, 1 | 2 | 4),
];

/// One instruction.
pub struct Step {
    pub action: Action,
    pub guard: Guard,
    pub reads: SmallVec<[Register; 8]>,
    pub writes: SmallVec<[Register; 8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// It only copies a word, be it spelt `MOV`, `IMAD.MOV` or otherwise.
    Copy(Source),
    /// It applies the operation with this number, which depends on some resources and changes some.
    Apply { operation: u32, sees: Resources, changes: Resources },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// The register with this index in [`Step::reads`].
    Read(usize),
    Number(u32),
    /// The word at this offset of constant bank 0.
    Parameter(u32),
    /// The address after the call that ends the block with this number.
    ReturnAddress(usize),
}

/// The constraints on a function's order and registers that its dataflow does not show.
pub struct Context {
    /// Registers that an instruction may still use after later ones have issued, with no scoreboard
    /// to say so. Whatever touches one must keep that name, and its place.
    pinned: RegisterSet,
    /// The scoreboards that tell when a fence, a copy or a strong access is done. Whatever sets or
    /// awaits one must keep doing so, and keep its place.
    scoreboards: u8,
}

impl Context {
    pub fn new(code: &[(Instruction, Semantics)]) -> Self {
        let (mut pinned, mut scoreboards) = (RegisterSet::default(), 0);
        for (instruction, semantics) in code {
            if semantics.is(Kind::Async) && semantics.is(Kind::Tensor)
                || semantics.spaces().contains(Space::Tensor)
            {
                pinned.extend(instruction.uses().chain(instruction.defs()));
            }
            // No register can be renamed where one is picked by an index, or where an instruction such as
            // `USETMAXREG` may change how many there are.
            let is_indexed = semantics.is_pure() && instruction.addresses().next().is_some();
            if semantics.is(Kind::State) && !semantics.is(Kind::Trap) || is_indexed {
                pinned = RegisterSet::all();
            }
            let orders = semantics.strong
                || semantics.is(Kind::Async)
                || instruction.defs().next().is_none();
            scoreboards |= if orders { bit(instruction.control.write_barrier) } else { 0 };
            scoreboards |=
                if semantics.is(Kind::Async) { bit(instruction.control.read_barrier) } else { 0 };
        }
        Self { pinned, scoreboards }
    }

    /// Whether `instruction` only passes time.
    pub fn is_padding(&self, instruction: &Instruction) -> bool {
        instruction.mnemonic() == "NOP" && self.ordering(instruction.control) == Control::default()
    }

    /// The part of `control` that orders memory: its use of [`scoreboards`](Self::scoreboards).
    fn ordering(&self, control: Control) -> Control {
        let orders = |barrier: &u8| bit(Some(*barrier)) & self.scoreboards != 0;
        Control {
            write_barrier: control.write_barrier.filter(orders),
            read_barrier: control.read_barrier.filter(orders),
            wait_mask: control.wait_mask & self.scoreboards,
            ..Control::default()
        }
    }

    /// The placeholder for `register` as this term of an operation, or `register` if it must keep its name.
    fn anonymous(&self, register: Register, term: u8, width: u8) -> Register {
        // A warp's threads share the uniform registers even while they take different paths, which
        // a proof about one thread does not see.
        if register.is_constant() || register.file.is_uniform() || self.pinned.contains(register) {
            return register;
        }
        // A pair or a quad of registers must be aligned.
        let alignment = register.index % width.clamp(1, 4).next_power_of_two();
        Register::new(register.file, term.wrapping_mul(STRIDE) + alignment)
    }
}

fn bit(scoreboard: Option<u8>) -> u8 {
    scoreboard.map_or(0, |number| 1 << number)
}

/// All of an instruction that decides what it does to its operands.
#[derive(PartialEq, Eq, Hash)]
struct Operation {
    instruction: Instruction,
    /// Which of the registers that it touches are pinned, in order.
    pinned: Vec<Register>,
    references: Vec<Digest>,
}

/// The operations of both functions.
#[derive(Default)]
pub struct Operations(FxHashMap<Operation, Action>);

impl Operations {
    /// The step for an instruction, unless we cannot say what it does. `block_at` numbers its target.
    pub fn step(
        &mut self,
        (instruction, semantics): &(Instruction, Semantics),
        context: &Context,
        references: Vec<Digest>,
        block_at: impl Fn(i64) -> Option<usize>,
    ) -> Option<Step> {
        let writes: SmallVec<[_; 8]> = instruction.defs().collect();
        let kept = writes.iter().copied().filter(|_| has_lane_mask(instruction));
        let reads: SmallVec<[_; 8]> = sources(instruction).chain(kept).collect();
        // Where two results go to one register, we do not know which it keeps.
        (RegisterSet::from_iter(writes.iter().copied()).len() == writes.len()).then_some(())?;
        let touched = reads.iter().chain(&writes).copied();
        let operation = Operation {
            instruction: without_registers(instruction, context, !references.is_empty(), block_at)?,
            pinned: touched.filter(|&it| context.pinned.contains(it)).collect(),
            references,
        };
        let number = self.0.len() as u32;
        let action = *self.0.entry(operation).or_insert_with_key(|it| it.action(number, semantics));
        Some(Step { action, guard: instruction.guard, reads, writes })
    }
}

/// The registers that `instruction` reads, but for its guard.
fn sources(instruction: &Instruction) -> impl Iterator<Item = Register> {
    instruction.effects().filter(|it| it.origin != Origin::Guard).flat_map(|it| it.reads())
}

/// `MOV R0, R1, 0x3` writes only in the lanes of each quad that its mask names. The others keep `R0`.
fn has_lane_mask(instruction: &Instruction) -> bool {
    instruction.mnemonic() == "MOV" && instruction.operands().count() > 2
}

fn without_registers(
    instruction: &Instruction,
    context: &Context,
    is_linked: bool,
    block_at: impl Fn(i64) -> Option<usize>,
) -> Option<Instruction> {
    let mut bare =
        Instruction { control: context.ordering(instruction.control), ..instruction.clone() };
    bare.guard.predicate = context.anonymous(bare.guard.predicate, 0, 1);
    for (term, index) in bare.terms.iter_mut().zip(0..) {
        let width = term.access.reads.max(term.access.writes);
        term.reuse = None;
        term.value = match term.value {
            Value::Register(register) => Value::Register(context.anonymous(register, index, width)),
            Value::Target(target) if !is_linked => Value::Target(block_at(target)? as i64),
            other => other,
        };
    }
    Some(bare)
}

impl Operation {
    /// What this operation, which has the number `operation`, does to values.
    fn action(&self, operation: u32, semantics: &Semantics) -> Action {
        let keeps_place = !self.pinned.is_empty() || self.instruction.control != Control::default();
        if let Some(source) = self.copied(semantics).filter(|_| !keeps_place) {
            return Action::Copy(source);
        }
        let only =
            |kinds: &[Kind]| semantics.kinds.without(kinds.iter().copied().collect()).is_empty();
        let touched = MEMORIES.into_iter().filter(|(space, _)| semantics.spaces().contains(*space));
        let memories = touched.fold(0, |all, (_, memory)| all | memory);
        let (sees, changes) = match () {
            () if keeps_place || semantics.strong => (EVERYTHING, EVERYTHING),
            () if semantics.is_pure() => (0, 0),
            () if only(&[Kind::Load, Kind::Collective, Kind::Tensor, Kind::Special]) => {
                (WARP | memories, 0)
            }
            () if only(&[Kind::Store]) => (WARP | memories, memories),
            () => (EVERYTHING, EVERYTHING),
        };
        // A write to a uniform register must stay on its side of the point where threads meet again.
        // Before that, it would change the register for threads that are still on another path.
        let writes_uniform = self.instruction.defs().any(|it| it.file.is_uniform());
        Action::Apply { operation, sees: if writes_uniform { sees | WARP } else { sees }, changes }
    }

    /// The word that it copies into a general register, if that is all that it does.
    fn copied(&self, semantics: &Semantics) -> Option<Source> {
        let instruction = &self.instruction;
        (FILLERS.contains(semantics.id) && self.references.is_empty()).then_some(())?;
        let [result] = Vec::from_iter(instruction.defs())[..] else { return None };
        let plain = Instruction { guard: Guard::ALWAYS, ..instruction.clone() };
        let sum = Meaning::of(&plain)
            .ok()?
            .sum(result)
            .filter(|_| result.file == RegisterFile::General)?;
        match sum.only() {
            Some(&Term::Register(copied)) => {
                sources(instruction).position(|it| it == copied).map(Source::Read)
            }
            Some(&Term::Constant { bank: 0, index: None, offset }) => {
                Some(Source::Parameter(offset))
            }
            _ => sum.as_number().map(Source::Number),
        }
    }
}
