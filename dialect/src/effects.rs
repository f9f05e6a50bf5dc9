//! The effects that an op declares to MLIR, worked out from [`Semantics`].

use std::slice;

use mlir_sys::MlirStringRef;
use sass_isa::{
    Instruction,
    semantics::{Kind, Semantics, Set, Space},
};

use crate::{operands::raw::text, read_modifier};

const GLOBAL: u8 = 1;
const SHARED: u8 = 1 << 1;
const LOCAL: u8 = 1 << 2;
const TENSOR: u8 = 1 << 3;
/// MLIR's default resource: the warp, its clocks, and all else that is no memory.
const STATE: u8 = 1 << 4;
const ALL: u8 = GLOBAL | SHARED | LOCAL | TENSOR | STATE;

/// The resources that an op reads and writes, a bit for each.
#[repr(C)]
struct Effects {
    reads: u8,
    writes: u8,
}

const ANYTHING: Effects = Effects { reads: ALL, writes: ALL };

impl Effects {
    /// Only the kinds that are named here narrow the effects, so a new kind may do anything.
    fn of(semantics: Semantics, has_results: bool) -> Self {
        let plain = [Kind::Move, Kind::Add, Kind::Multiply, Kind::Compare, Kind::Constant];
        let others =
            semantics.kinds.without(plain.into()).without([Kind::Load, Kind::Store].into());
        let unordered = [Kind::Collective, Kind::Tensor, Kind::Special, Kind::Texture];
        if semantics.strong || !others.without(unordered.into()).is_empty() {
            return ANYTHING;
        }
        let (reads, writes) = (resources(semantics.reads), resources(semantics.writes));
        // What writes neither a register nor a memory, as a NOP, is there for its timing.
        let is_idle = !has_results && writes == 0;
        let state = if is_idle || !others.is_empty() { STATE } else { 0 };
        Self { reads: reads | state, writes: writes | state }
    }
}

fn resources(spaces: Set<Space>) -> u8 {
    let memories = [
        (Space::Global, GLOBAL),
        (Space::Shared, SHARED),
        (Space::Cluster, SHARED),
        (Space::Local, LOCAL),
        (Space::Tensor, TENSOR),
        (Space::Generic, GLOBAL | SHARED | LOCAL),
    ];
    let reached = memories.into_iter().filter(|&(space, _)| spaces.contains(space));
    reached.fold(0, |all, (_, bits)| all | bits)
}

/// For `Effects.cpp`. An op that is no table row, or is not understood, may do anything.
#[unsafe(no_mangle)]
unsafe extern "C" fn sassEffects(
    row: MlirStringRef,
    mods: *const MlirStringRef,
    mod_count: usize,
    results: usize,
) -> Effects {
    // SAFETY: the op's context owns the strings, and a `SmallVector`'s pointer is never null.
    let (row, modifiers) = unsafe {
        let mods = slice::from_raw_parts(mods, mod_count).iter();
        (text(row), mods.map(|&it| read_modifier(&text(it)).into()).collect())
    };
    let semantics = row.parse().ok().and_then(|row| {
        let by_modifiers = Semantics::of(&Instruction { row, modifiers, ..Default::default() })?;
        // An operand may add a kind too, as a clock does.
        let mut semantics = *Semantics::of_mnemonic(row.mnemonic)?;
        semantics.strong = by_modifiers.strong;
        Some(semantics)
    });
    semantics.map_or(ANYTHING, |semantics| Effects::of(semantics, results > 0))
}
