//! Decides what each access is held to.

use std::collections::HashMap;

use sass_pass_sdk::{Function, Place, Register, Result, Value, ledger::attempt};

use crate::{
    access::{Access, Reach, Space},
    calls::place_after,
    gate::{self, Check, Limit, Root},
    mbarriers,
    roots::{Node, Sum, Sums, Word},
    routines,
    target::{self, Target},
};

/// How many loaded pointers are copied for later checks. Each takes two registers for the whole
/// kernel, and so may cost it occupancy.
const MOST_KEPT_ROOTS: usize = 6;
/// Of an address's terms, this many are weighed at run time to find the pointer.
const MOST_CANDIDATES: usize = 2;
/// The constant bank that holds the addresses of variables.
const ADDRESS_BANK: u32 = 4;

pub struct Planner<'a, 'f> {
    function: &'a mut Function<'f>,
    sums: &'a Sums,
    target: Target,
    finds_uninitialized: bool,
    /// Whether an address with no root may lead to the driver's own memory.
    holds_drivers_pointer: bool,
    /// The registers in which each loaded pointer is kept, by its upper half.
    kept: HashMap<Value, Option<u32>>,
}

impl<'a, 'f> Planner<'a, 'f> {
    pub fn new(
        function: &'a mut Function<'f>,
        sums: &'a Sums,
        target: Target,
        finds_uninitialized: bool,
    ) -> Self {
        let holds_drivers_pointer = target::reads_drivers_pointer(function);
        Self {
            function,
            sums,
            target,
            finds_uninitialized,
            holds_drivers_pointer,
            kept: HashMap::new(),
        }
    }

    /// Returns whether the access needs a gate.
    pub fn add_gate(&mut self, access: &Access, site: u64) -> Result<bool> {
        let mut checks = Vec::new();
        for reach in &access.reaches {
            let limit = self.limit(access, reach, site)?;
            checks.extend(limit.map(|limit| Check { reach, limit }));
        }
        if checks.is_empty() {
            return Ok(false);
        }
        let (code, handler) = gate::write(self.target, access, &checks, site as u32);
        if access.is_uniform {
            let code = format!("{code}VOTE.ANY Q1, Q0\n@!Q1 BRA fine\n{handler}fine:");
            self.function.add_probe(Place::Before(access.op), &code)?;
        } else {
            self.function.add_gate(access.op, &code, &handler)?;
        }
        if access.signals {
            mbarriers::release(self.function, self.target, access.op)?;
        }
        self.function.add_site(access.op, site);
        Ok(true)
    }

    fn limit(&mut self, access: &Access, reach: &Reach, site: u64) -> Result<Option<Limit>> {
        Ok(match reach.space {
            Space::Global(upper_half) => self.allocation(access, reach, upper_half, site)?,
            Space::Shared => Some(Limit::SharedWindow),
            Space::Local => Some(Limit::Stack),
            Space::Constant { bank, index } => self.constant(reach, bank, self.sums.of(index)),
        })
    }

    fn allocation(
        &mut self,
        access: &Access,
        reach: &Reach,
        upper_half: Node,
        site: u64,
    ) -> Result<Option<Limit>> {
        let sum = self.sums.of(upper_half);
        // The driver's own pointers lead to memory that it never tells of.
        let parameters = self.target.parameters;
        let is_drivers = |it: &Word| matches!(*it, Word::Constant(0, at) if at < parameters);
        if sum.added.iter().any(is_drivers) {
            return Ok(None);
        }
        // With a pointer subtracted, those that are added may cancel out.
        let candidates = if sum.subtracted.is_empty() { &sum.added[..] } else { &[] };
        let mut roots = Vec::new();
        // A warp makes the bulk copies of its threads in turn, so a thread's own pointer says nothing.
        let is_usable = |it: &&Word| !access.is_asynchronous || matches!(it, Word::Constant(..));
        for &word in candidates.iter().take(MOST_CANDIDATES).filter(is_usable) {
            roots.extend(self.root(word)?);
        }
        let may_lack_pointer = sum.number.is_none() || roots.len() < sum.added.len();
        // The driver cannot find each variable by name.
        let is_variable = roots.iter().any(|it| matches!(it, Root::Constant(ADDRESS_BANK, _)));
        let mut flags = 0;
        if is_variable || (may_lack_pointer && self.holds_drivers_pointer) {
            flags |= attempt::MAY_BE_UNLISTED;
        }
        if self.finds_uninitialized {
            flags |= reach.used_words << attempt::USED_WORDS.trailing_zeros();
        }
        let salt = self.salt(&roots, site);
        Ok(Some(Limit::Allocation { roots, may_lack_pointer, flags, salt }))
    }

    /// Accesses from one root share their slots in the cache, and others mostly do not.
    fn salt(&self, roots: &[Root], site: u64) -> u32 {
        let seed = match roots.first() {
            Some(&Root::Constant(bank, offset)) => bank << u16::BITS | offset,
            Some(&Root::Kept(register)) => register,
            None => site as u32,
        };
        (seed ^ self.target.seed).wrapping_mul(sass_pass_sdk::ledger::HASH_FACTOR)
            >> routines::SALT_SHIFT
    }

    fn root(&mut self, word: Word) -> Result<Option<Root>> {
        Ok(match word {
            Word::Constant(bank, offset) => Some(Root::Constant(bank, offset - 4)),
            Word::Loaded(value) => match self.kept.get(&value) {
                Some(&known) => known,
                None => self.keep(value)?,
            }
            .map(Root::Kept),
            Word::Unknown => None,
        })
    }

    /// Copies a pointer as it arrives, since the code may overwrite it long before the access.
    fn keep(&mut self, upper_half: Value) -> Result<Option<u32>> {
        let function = &mut *self.function;
        let has_room = self.kept.values().flatten().count() < MOST_KEPT_ROOTS;
        let place = function.definition(upper_half).and_then(|op| place_after(function, op));
        let kept = place.filter(|_| has_room).and_then(|it| Some((it, function.keep_registers()?)));
        if let Some(((place, first), high)) = kept.zip(function.register_holding(upper_half)) {
            let (low, second) = (Register { number: high.number - 1, ..high }, first + 1);
            function.add_probe(place, &format!("MOV R{first}, {low}; MOV R{second}, {high}"))?;
        }
        Ok(*self.kept.entry(upper_half).or_insert(kept.map(|(_, first)| first)))
    }

    /// The limit for an indexed read of a constant bank. It is one variable only where the fixed
    /// part of the address is that variable's start. Otherwise it is the whole bank, since the
    /// compiler folds the 1 of `table[i - 1]` into that part.
    fn constant(&self, reach: &Reach, bank: u32, index: &Sum) -> Option<Limit> {
        let is_whole = index.added.is_empty() && index.subtracted.is_empty();
        let start = index.number.filter(|_| is_whole);
        let start = start.map(|number| number.wrapping_add_signed(reach.address.offset));
        let object = start.and_then(|it| Some((it, self.function.constant_object_size(bank, it)?)));
        let whole_bank = || Some((0, self.function.constant_bank_size(bank)?));
        let fits = |&(_, size): &(u32, u32)| size >= reach.bytes;
        let (start, size) = object.filter(fits).or_else(whole_bank).filter(fits)?;
        Some(Limit::Constant { start, size })
    }
}
