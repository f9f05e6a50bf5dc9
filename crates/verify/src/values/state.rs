//! What is known of the values at one place in a routine.

use sass_analysis::RegisterSet;
use sass_isa::{Register, RegisterFile};
use smallvec::SmallVec;

use super::step::{STACK_POINTER, Step, Transfer};
use crate::Location;

/// The current value of a named location, as something that another location can hold.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Register(Register),
    /// The values of the predicates in this mask, each in its bit.
    Predicates(u8),
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Locations {
    registers: RegisterSet,
    /// Offsets from the stack pointer, sorted.
    slots: Vec<i32>,
}

impl Locations {
    fn contains(&self, location: Location) -> bool {
        match location {
            Location::Register(register) => self.registers.contains(register),
            Location::Stack(offset) => self.slots.binary_search(&offset).is_ok(),
        }
    }

    fn set(&mut self, location: Location, is_member: bool) {
        match location {
            Location::Register(register) if is_member => self.registers.insert(register),
            Location::Register(register) => self.registers.remove(register),
            Location::Stack(offset) => match self.slots.binary_search(&offset) {
                Err(at) if is_member => self.slots.insert(at, offset),
                Ok(at) if !is_member => _ = self.slots.remove(at),
                _ => {}
            },
        }
    }

    fn add(&mut self, other: &Self) {
        self.registers = self.registers | other.registers;
        if self.slots != other.slots {
            other.slots.iter().for_each(|&offset| self.set(Location::Stack(offset), true));
        }
    }

    fn len(&self) -> usize {
        self.registers.len() + self.slots.len()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The locations whose value this routine may have overwritten.
    lost: Locations,
    /// The locations whose value a caller may have lost, and that have got no new one since.
    lost_by_caller: Locations,
    /// The registers that may have got no new value since the routine was entered.
    inherited: RegisterSet,
    /// What lost locations hold instead, on every path.
    copies: Vec<(Location, Content)>,
}

fn predicates(mask: u8) -> impl Iterator<Item = Register> {
    (0..7)
        .filter(move |it| mask >> it & 1 == 1)
        .map(|it| Register::new(RegisterFile::Predicate, it))
}

impl State {
    pub fn entry() -> Self {
        Self { inherited: RegisterSet::all(), ..Self::default() }
    }

    /// Joins `more` into `known`, and returns whether that changed.
    pub fn merge(known: &mut Option<Self>, more: &Self) -> bool {
        let Some(known) = known else {
            *known = Some(more.clone());
            return true;
        };
        let sizes = |it: &Self| {
            [it.lost.len(), it.lost_by_caller.len(), it.inherited.len(), it.copies.len()]
        };
        let before = sizes(known);
        known.lost.add(&more.lost);
        known.lost_by_caller.add(&more.lost_by_caller);
        known.inherited = known.inherited | more.inherited;
        known.copies.retain(|it| more.copies.contains(it));
        sizes(known) != before
    }

    /// Moves past `step`, and returns a lost location that it reads.
    pub fn step(&mut self, step: &Step) -> Option<Location> {
        let slots = |is_store: bool, is_scratch: bool| {
            let access =
                step.stack.filter(|it| (it.is_store, it.is_scratch) == (is_store, is_scratch));
            access.into_iter().flat_map(|it| it.slots()).map(Location::Stack)
        };
        let mut reads = step.used().map(Location::Register).chain(slots(false, false));
        let error = reads.find(|&it| self.is_lost(it));

        let copied = step.transfer.map(|it| self.copied(it)).unwrap_or_default();
        for location in step.scratch().map(Location::Register).chain(slots(true, true)) {
            self.copies.retain(|&(holder, _)| holder != location);
            self.lost.set(location, true);
        }
        for (location, content) in copied {
            match (location, content) {
                (Location::Register(it), Content::Register(own)) if it == own => {
                    self.lost.set(location, false);
                }
                _ => self.copies.push((location, content)),
            }
        }
        for location in step.defined().map(Location::Register).chain(slots(true, false)) {
            self.define(location, step.is_certain);
        }
        error
    }

    fn is_lost(&self, location: Location) -> bool {
        self.lost.contains(location) || self.lost_by_caller.contains(location)
    }

    fn content(&self, location: Location) -> Option<Content> {
        match location {
            Location::Register(it) if !self.lost.contains(location) => {
                Some(Content::Register(it)).filter(|_| !it.is_constant())
            }
            _ => self.copies.iter().find(|it| it.0 == location).map(|it| it.1),
        }
    }

    /// What `transfer` puts where, as far as that is a named value.
    fn copied(&self, transfer: Transfer) -> SmallVec<[(Location, Content); 4]> {
        match transfer {
            Transfer::Copy { from, to, count } => (0..count)
                .filter_map(|it| Some((to.plus(it), self.content(from.plus(it))?)))
                .collect(),
            Transfer::Pack { to, mask } => {
                let held = predicates(mask).filter(|&it| !self.lost.registers.contains(it));
                let mask = held.fold(0, |mask, it| mask | 1 << it.index);
                smallvec::smallvec![(Location::Register(to), Content::Predicates(mask))]
            }
            Transfer::Unpack { from, mask } => match self.content(Location::Register(from)) {
                Some(Content::Predicates(held)) => (predicates(mask & held))
                    .map(|it| (Location::Register(it), Content::Register(it)))
                    .collect(),
                _ => SmallVec::new(),
            },
        }
    }

    fn define(&mut self, location: Location, is_certain: bool) {
        self.copies.retain(|&(holder, content)| {
            let is_outdated = match (location, content) {
                (Location::Register(it), Content::Register(old)) => it == old,
                (Location::Register(it), Content::Predicates(mask)) => {
                    predicates(mask).any(|old| it == old)
                }
                (Location::Stack(_), _) => false,
            };
            holder != location && !is_outdated
        });
        if is_certain {
            self.lost.set(location, false);
            self.lost_by_caller.set(location, false);
            if let Location::Register(register) = location {
                self.inherited.remove(register);
            }
        }
        // Slots are named by their distance from the stack pointer, so none is the same as before.
        if location == Location::Register(STACK_POINTER) {
            self.lost.slots.clear();
            self.lost_by_caller.slots.clear();
            self.copies.retain(|it| matches!(it.0, Location::Register(_)));
        }
    }

    /// The state in which a callee starts.
    pub fn entering(&self) -> Self {
        let mut callee = Self { lost_by_caller: self.lost.clone(), ..Self::entry() };
        callee.lost_by_caller.add(&self.lost_by_caller);
        callee
    }

    /// The state after a call of a routine that returns in `summary`. Only one that the back end has
    /// added is known to write nothing but what its summary has lost.
    pub fn after_call(&self, summary: &Self, is_added: bool) -> Self {
        let mut after = self.clone();
        after.lost.registers = after.lost.registers & summary.inherited;
        after.lost.add(&summary.lost);
        after.lost_by_caller.registers = after.lost_by_caller.registers & summary.inherited;
        after.inherited = after.inherited & summary.inherited;
        after.copies.retain(|&(holder, _)| is_added && !summary.lost.contains(holder));
        after
    }

    pub fn forget_copies(&mut self) {
        self.copies.clear();
    }

    pub fn any_lost(&self) -> Option<Location> {
        self.lost.registers.iter().next().map(Location::Register)
    }

    pub fn lost_among(&self, registers: &[Register]) -> Option<Location> {
        registers.iter().copied().map(Location::Register).find(|&it| self.is_lost(it))
    }
}
