//! Everywhere that a thread keeps a value, numbered.

use std::ops::{Index, IndexMut};

use sass_isa::{Register, RegisterFile};
use sass_meaning::{Place, Width};

use crate::value::{Op, Value, Values};

const UNIFORM: u16 = 256;
const PREDICATES: u16 = 512;
const UNIFORM_PREDICATES: u16 = PREDICATES + 8;
const CONVERGENCE: u16 = UNIFORM_PREDICATES + 8;
const BARRIERS: u16 = 16;
const STATES: u16 = CONVERGENCE + BARRIERS;
const COUNT: u16 = Slot::ACTIVE.0 + 1 + BARRIERS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u16);

impl Slot {
    pub const STACK_POINTER: Self = Self::general(1);
    /// The mask of lanes that the thread last met with.
    pub const LANES: Self = Self(STATES + 8);
    /// What `activemask` gave, if no branch has come since.
    pub const ACTIVE: Self = Self(Self::LANES.0 + 1);

    pub const fn general(index: u8) -> Self {
        Self(index as u16)
    }

    /// What [`ACTIVE`](Self::ACTIVE) held when this convergence barrier was set.
    pub fn active_at(barrier: u8) -> Self {
        Self(Self::ACTIVE.0 + 1 + u16::from(barrier))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..COUNT).map(Self)
    }

    pub fn words() -> impl Iterator<Item = Self> {
        (0..PREDICATES).map(Self)
    }

    pub fn width(self) -> Width {
        if (PREDICATES..CONVERGENCE).contains(&self.0) { Width::Bit } else { Width::Word }
    }

    /// Whether it becomes a parameter of a block where paths with different values meet. The masks
    /// from `activemask` are forgotten there instead.
    pub fn is_merged(self) -> bool {
        self.0 < Self::ACTIVE.0
    }
}

impl From<Register> for Slot {
    fn from(Register { file, index }: Register) -> Self {
        let index = u16::from(index);
        Self(match file {
            RegisterFile::General => index,
            RegisterFile::Uniform => UNIFORM + index,
            RegisterFile::Predicate => PREDICATES + index.min(7),
            RegisterFile::UniformPredicate => UNIFORM_PREDICATES + index.min(7),
        })
    }
}

impl From<Place> for Slot {
    fn from(place: Place) -> Self {
        match place {
            Place::Register(register) => register.into(),
            Place::Convergence(barrier) => Self(CONVERGENCE + u16::from(barrier)),
            Place::State(state) => Self(STATES + state as u16),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slots([u64; (COUNT as usize).div_ceil(64)]);

impl Slots {
    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
    }

    pub fn iter(self) -> impl Iterator<Item = Slot> {
        self.0.into_iter().zip((0..).step_by(64)).flat_map(|(mut bits, first)| {
            std::iter::from_fn(move || {
                let lowest = (bits != 0).then(|| bits.trailing_zeros() as u16)?;
                bits &= bits - 1;
                Some(Slot(first + lowest))
            })
        })
    }
}

impl Extend<Slot> for Slots {
    fn extend<I: IntoIterator<Item = Slot>>(&mut self, slots: I) {
        slots.into_iter().for_each(|Slot(it)| self.0[usize::from(it / 64)] |= 1 << (it % 64));
    }
}

/// What each slot holds.
#[derive(Clone)]
pub struct State(Vec<Value>);

impl State {
    pub fn undefined(values: &mut Values) -> Self {
        let [bit, word] = [Width::Bit, Width::Word].map(|it| values.node(Op::Undefined, it, &[]));
        Self(Slot::all().map(|slot| if slot.width() == Width::Bit { bit } else { word }).collect())
    }

    /// Takes `condition` to hold, and replaces each select on it by the arm that it then gives.
    pub fn assume(&mut self, condition: Value, values: &Values) {
        self.0.iter_mut().for_each(|value| *value = values.given(condition, *value));
    }

    pub fn forget(&mut self, slot: Slot, values: &mut Values) {
        self[slot] = values.node(Op::Undefined, slot.width(), &[]);
    }
}

impl Index<Slot> for State {
    type Output = Value;

    fn index(&self, slot: Slot) -> &Value {
        &self.0[usize::from(slot.0)]
    }
}

impl IndexMut<Slot> for State {
    fn index_mut(&mut self, slot: Slot) -> &mut Value {
        &mut self.0[usize::from(slot.0)]
    }
}
