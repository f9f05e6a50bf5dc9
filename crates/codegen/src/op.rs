//! Machine instructions whose registers, control and places may still be open.

use std::rc::Rc;

use sass_common::ByteOffset;
use sass_isa::{
    Control, Instruction, Origin, Register, Symbol, Value, Word,
    semantics::{self, Semantics},
};
use sass_latency::{Class, Trait};
use smallvec::SmallVec;

use crate::{
    error::{Cause, Error, Result},
    registers::{Effects, PREDICATES},
};

index_vec::define_index_type! {
    /// A block of a function.
    pub struct BlockId = u32;
}

index_vec::define_index_type! {
    /// A named place within a block.
    pub struct LabelId = u32;
}

index_vec::define_index_type! {
    /// A virtual register: one or more consecutive registers that the allocator chooses.
    pub struct VirtualId = u32;
}

/// An instruction, or a pseudo-op, which has no code.
#[derive(Clone, Debug)]
pub struct Op {
    /// What it is.
    pub kind: Kind,
    /// Its registers. Those of each role stand in the order of [`Instruction::effects`].
    pub operands: SmallVec<[Operand; 5]>,
    /// What fills in one of its numbers.
    pub reference: Option<Reference>,
    /// Its schedule, unless that is yet to be made.
    pub control: Option<Control>,
    /// Who chose `control`, which decides whether the scheduler may change it.
    pub claim: Claim,
    /// The offset of the old instruction that it was, or was put beside.
    pub origin: Option<ByteOffset>,
    /// The caller's number for it, by which errors and probes name it. Code that the back end adds
    /// has the position of the op that it is added for.
    pub position: u32,
    /// The index of the old instruction that it stands for.
    pub(crate) replaces: Option<u32>,
    /// Whether it is that instruction, on the same registers.
    pub(crate) is_same: bool,
    /// Whether it is the same, and also stands in its old order among the others. This always holds
    /// for a pseudo-op that came with the function.
    pub(crate) is_intact: bool,
    pub(crate) scratch: Scratch,
}

/// Who chose the control of an [`Op`]. An op that is left with none is scheduled anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claim {
    /// The control comes from a text, which does not say who chose it. It counts as inherited if
    /// the old instruction at the op's origin has the same, but for reuse flags that the text has
    /// dropped. Otherwise it counts as stated.
    #[default]
    Written,
    /// The control is an old instruction's, and changes where an edit invalidates it. An op that
    /// has none takes that of the old instruction that it stands for, if there is one.
    Inherited,
    /// The control is the user's, and never changes.
    Stated,
}

/// What an [`Op`] is.
#[derive(Clone, Debug)]
pub enum Kind {
    /// An instruction.
    Instruction(Rc<Template>),
    /// A word that no table row explains.
    Unknown(Box<Word>),
    /// Names its place.
    Label(LabelId),
    /// Ends a block that no instruction ends.
    End,
    /// Gives its results undefined values, so that their live ranges start here.
    Define,
    /// Keeps a probe's scratch registers live until here. Borrowed ones are restored after it.
    Release,
    /// Has the operands of the op that a probe is at, so that the probe's scratch registers avoid
    /// them. It makes nothing live.
    Anchor,
    /// Has the next instruction wait until nothing at all is in flight.
    Flush,
}

/// An instruction but for its registers and control. Many ops share one.
#[derive(Debug)]
pub struct Template {
    pub(crate) instruction: Instruction,
    /// None if its mnemonic is not understood.
    pub(crate) class: Option<Class>,
}

impl Template {
    /// Takes `instruction` with any registers where operands will go.
    pub fn new(instruction: Instruction) -> Rc<Self> {
        Rc::new(Self { class: Class::of(&instruction), instruction })
    }
}

/// Consecutive registers of an [`Op`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The lowest.
    pub first: Reg,
    /// How many there are.
    pub count: u8,
    /// What the op does with them.
    pub role: Role,
    /// The part of the instruction that names the lowest.
    pub origin: Origin,
}

/// A register before allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reg {
    /// This one.
    Physical(Register),
    /// The one that is this far into a virtual register.
    Virtual(VirtualId, u8),
}

impl Reg {
    /// The register that is `distance` above.
    pub fn plus(self, distance: u8) -> Self {
        match self {
            Self::Physical(Register { file, index }) => {
                Self::Physical(Register::new(file, index.saturating_add(distance)))
            }
            Self::Virtual(id, nth) => Self::Virtual(id, nth.saturating_add(distance)),
        }
    }

    pub(crate) fn physical(self) -> Option<Register> {
        match self {
            Self::Physical(register) => Some(register),
            Self::Virtual(..) => None,
        }
    }
}

/// What an op does with an [`Operand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The op reads the registers.
    Read,
    /// The op writes them.
    Write,
    /// Its results keep this value where its guard is false.
    Keep,
}

impl Operand {
    /// Its registers, unless they are virtual.
    pub(crate) fn registers(self) -> impl Iterator<Item = Register> {
        (0..self.count).filter_map(move |nth| self.first.plus(nth).physical())
    }
}

/// A number of an instruction that is known only once all is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// Its last term is the start of this block.
    Block(BlockId),
    /// Its last term is the offset of this label.
    Label(LabelId),
    /// Its last term is the distance from the next instruction to this label.
    Distance(LabelId),
    /// Its address is the stack slot that starts this many bytes below the top of the new frame.
    Slot(i32),
}

/// The operands of an op whose registers the back end chose, and no pass or compiler named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scratch(u16);

impl Scratch {
    /// Every operand, as in spill code and routines, which put back all that they overwrite.
    pub const ALL: Self = Self(u16::MAX);

    fn bit(origin: Origin) -> u16 {
        1 << match origin {
            Origin::Term(term) => term.min(13),
            Origin::Guard => 14,
            Origin::Unprinted | Origin::Implicit => 15,
        }
    }

    pub fn insert(&mut self, origin: Origin) {
        self.0 |= Self::bit(origin);
    }

    pub fn remove(&mut self, origin: Origin) {
        self.0 &= !Self::bit(origin);
    }

    pub fn contains(self, origin: Origin) -> bool {
        self.0 & Self::bit(origin) != 0
    }
}

impl Op {
    /// An unscheduled op with no operands.
    pub fn new(kind: Kind, position: u32) -> Self {
        let (operands, reference, control, origin, replaces, scratch) = Default::default();
        let (claim, is_same, is_intact) = Default::default();
        Self {
            kind,
            operands,
            reference,
            control,
            claim,
            origin,
            position,
            replaces,
            is_same,
            is_intact,
            scratch,
        }
    }

    pub(crate) fn template(&self) -> Option<&Rc<Template>> {
        match &self.kind {
            Kind::Instruction(template) => Some(template),
            _ => None,
        }
    }

    pub(crate) fn has_code(&self) -> bool {
        matches!(self.kind, Kind::Instruction(_) | Kind::Unknown(_))
    }

    pub(crate) fn semantics(&self) -> Option<&Semantics> {
        Some(&self.class()?.semantics)
    }

    pub(crate) fn is(&self, kind: semantics::Kind) -> bool {
        self.semantics().is_some_and(|it| it.is(kind))
    }

    pub(crate) fn mnemonic(&self) -> Option<Symbol> {
        Some(self.template()?.instruction.row.mnemonic)
    }

    /// The op's instruction if it has this mnemonic. The registers in it are not the op's.
    pub(crate) fn as_a(&self, mnemonic: &str) -> Option<&Instruction> {
        self.template().map(|it| &it.instruction).filter(|it| it.mnemonic() == mnemonic)
    }

    pub(crate) fn is_guarded(&self) -> bool {
        self.template().is_some_and(|it| !it.instruction.guard.is_always())
    }

    pub(crate) fn guard(&self) -> Option<Reg> {
        self.operands.first().filter(|it| it.origin == Origin::Guard).map(|it| it.first)
    }

    /// Whether it is one of the function's own calls or returns, and none of a probe's. Such an op
    /// has operands for the registers of the code on the other side.
    pub(crate) fn is_call_or_return(&self) -> bool {
        (self.is(semantics::Kind::Call) || self.is(semantics::Kind::Return))
            && self.scratch != Scratch::ALL
    }

    pub(crate) fn class(&self) -> Option<&Class> {
        self.template()?.class.as_ref()
    }

    pub(crate) fn has_trait(&self, it: Trait) -> bool {
        self.class().is_some_and(|class| class.has(it))
    }

    /// Its physical registers in `role`, singly.
    pub(crate) fn registers(&self, role: Role) -> impl Iterator<Item = Register> {
        self.operands.iter().filter(move |it| it.role == role).flat_map(|it| it.registers())
    }

    /// Whether its registers in `role` are just `needed`. A call or a return may have more.
    pub(crate) fn has(&self, role: Role, needed: impl Iterator<Item = Register>) -> bool {
        let operands = self.operands.iter().filter(|it| it.role == role);
        let mut given = operands.flat_map(|it| (0..it.count).map(|nth| it.first.plus(nth)));
        needed.map(Reg::Physical).all(|it| given.next() == Some(it))
            && (self.is_call_or_return() || given.next().is_none())
    }

    /// What it does to physical registers.
    pub(crate) fn effects(&self) -> Effects {
        self.effects_where(|_| true)
    }

    /// What it does to the registers that a pass or the compiler named.
    pub(crate) fn named_effects(&self) -> Effects {
        self.effects_where(|origin| !self.scratch.contains(origin))
    }

    fn effects_where(&self, counts: impl Fn(Origin) -> bool) -> Effects {
        let mut effects = Effects::default();
        for operand in self.operands.iter().filter(|it| counts(it.origin)) {
            match operand.role {
                Role::Write => effects.writes.extend(operand.registers()),
                Role::Read | Role::Keep => effects.reads.extend(operand.registers()),
            }
        }
        if self.has_trait(Trait::Accumulates) {
            effects.reads = effects.reads | (effects.writes & *PREDICATES);
        }
        effects
    }

    /// Makes `instruction` that of `template` on this op's registers.
    pub(crate) fn fill(&self, template: &Template, instruction: &mut Instruction) {
        instruction.clone_from(&template.instruction);
        for operand in &self.operands {
            match (operand.origin, operand.first) {
                (Origin::Guard, Reg::Physical(it)) => instruction.guard.predicate = it,
                (Origin::Term(term), Reg::Physical(it)) => {
                    instruction.terms[usize::from(term)].value = Value::Register(it);
                }
                _ => {}
            }
        }
    }

    pub(crate) fn require_understood(&self) -> Result<()> {
        match &self.kind {
            Kind::Unknown(_) => Err(self.error(Cause::UnknownWord)),
            Kind::Instruction(it) if it.class.is_none() => {
                Err(self.error(Cause::UnknownRow(it.instruction.row)))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn error(&self, cause: Cause) -> Error {
        Error { cause, position: Some(self.position), offset: self.origin }
    }
}
