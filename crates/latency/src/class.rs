//! What the timing of an instruction depends on, whatever its registers and its architecture.

use sass_isa::{
    Instruction, RegisterFile, Symbol,
    semantics::{Kind, Semantics, Set, Space},
};
use serde::Deserialize;

use crate::table::{Fact, Pipe, TABLE};

/// The stall of an instruction that steers or holds up its warp, unless the table has one.
const STEERING_STALL: u8 = 6;

/// An instruction, as far as its timing goes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Class {
    /// The name of the operation.
    pub mnemonic: Symbol,
    /// What it does.
    pub semantics: Semantics,
    /// Its class in the mined distances.
    pub unit: Unit,
    /// Where it waits, if its latency varies.
    pub queue: Queue,
    /// The cycles for which it holds up what follows it, arithmetic aside.
    pub stall: u8,
    traits: Set<Trait>,
    pub(crate) pipe: Option<Pipe>,
}

/// Instructions that take their operands at about the same moment after issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each is named for what runs on it")]
pub enum Unit {
    Logic,
    Multiplier,
    Half,
    Double,
    Tensor,
    Uniform,
    Branch,
    Queued,
}

/// Where an instruction of variable latency waits. What passes through in order was learnt from
/// the scoreboards that the compiler leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Queue {
    /// That of global, local and generic accesses.
    Memory,
    /// That of shared accesses and shuffles.
    Shared,
    /// That of conversions and special functions.
    Functions,
    /// One that only this mnemonic is known to use.
    Own(Symbol),
}

/// A rule of the hardware that an instruction's registers do not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trait {
    /// Some chips run it with a fixed latency, so stalls must cover it even where a scoreboard does.
    MayBeFixed,
    /// It leaves its queue in order with others that have this trait.
    InOrder,
    /// All that is in flight must be done before it.
    Drains,
    /// All that is in flight on uniform registers must be done before it.
    DrainsUniform,
    /// It changes state that no register shows, and is done when its write scoreboard is released.
    SignalsWrite,
    /// As [`SignalsWrite`](Self::SignalsWrite), but only in a form that writes no register.
    SignalsWithoutResult,
    /// As [`SignalsWrite`](Self::SignalsWrite), but it is done when its read scoreboard is
    /// released.
    SignalsRead,
    /// It signals on scoreboard 0, where a `DEPBAR` counts it.
    Counted,
    /// It sets up a convergence barrier or other state, which takes some cycles.
    Arms,
    /// It depends on the state that an earlier instruction [arms](Self::Arms).
    NeedsArmed,
    /// It reads the predicates outside its mask and writes them back, which would undo an earlier
    /// write to one that has not landed yet.
    Merges,
    /// It also reads the predicate that it writes, which NVIDIA's life ranges show as only written.
    Accumulates,
    /// It writes no register, though NVIDIA's life ranges show it as writing the predicate that it
    /// reads.
    HasNoResults,
}

impl From<Trait> for u32 {
    fn from(it: Trait) -> Self {
        it as Self
    }
}

impl Class {
    /// The class of `instruction`, unless its mnemonic is not understood.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let semantics = Semantics::of(instruction)?;
        let is_plain = semantics.is_pure()
            || semantics.accesses_memory()
            || semantics.kinds.intersects([Kind::Special, Kind::Collective].into());
        let mut class = Self {
            mnemonic: instruction.row.mnemonic,
            semantics,
            unit: unit(instruction, &semantics),
            queue: queue(instruction, &semantics),
            stall: if is_plain { 1 } else { STEERING_STALL },
            traits: Set::default(),
            pipe: None,
        };
        for fact in TABLE.facts(instruction) {
            match fact {
                Fact::Pipe(pipe) => class.pipe = Some(pipe),
                Fact::Stall(stall) => class.stall = stall,
                Fact::Trait(it) => class.traits = class.traits.union([it].into()),
            }
        }
        Some(class)
    }

    /// Whether this rule holds for it.
    pub fn has(&self, it: Trait) -> bool {
        self.traits.contains(it)
    }
}

fn unit(instruction: &Instruction, semantics: &Semantics) -> Unit {
    let is_uniform = instruction.guard.predicate.file == RegisterFile::UniformPredicate;
    match instruction.mnemonic().as_bytes() {
        _ if semantics.transfers_control() || semantics.is(Kind::Convergence) => Unit::Branch,
        _ if semantics.is(Kind::Tensor) => Unit::Tensor,
        [b'D', ..] if semantics.is_pure() => Unit::Double,
        b"ULDC" => Unit::Uniform,
        _ if semantics.variable_latency => Unit::Queued,
        name if is_uniform || name.starts_with(b"U") => Unit::Uniform,
        [b'H', ..] => Unit::Half,
        name if semantics.is(Kind::Multiply) || name.starts_with(b"FADD") => Unit::Multiplier,
        _ => Unit::Logic,
    }
}

fn queue(instruction: &Instruction, semantics: &Semantics) -> Queue {
    match semantics.spaces() {
        spaces if spaces.intersects([Space::Global, Space::Generic, Space::Local].into()) => {
            Queue::Memory
        }
        spaces if spaces.contains(Space::Shared) => Queue::Shared,
        _ if matches!(instruction.mnemonic(), "SHFL" | "MOVM") => Queue::Shared,
        _ if semantics.is_pure() && !semantics.is(Kind::Constant) => Queue::Functions,
        _ => Queue::Own(instruction.row.mnemonic),
    }
}
