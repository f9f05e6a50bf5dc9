//! Decides where results are tested.
//!
//! A checkpoint comes as late as it can: before a result is overwritten, or at the end of the block. An
//! input that is gone by then is tested at an earlier checkpoint, which leaves a *note* on the stack of
//! whether it was finite.

use std::collections::{BTreeMap, HashMap, HashSet};

use sass_pass_sdk::{Float, Op, Place, Register};

use crate::{
    joins::Join,
    listing::{Listing, Point},
    sites::{Input, Kind, Site},
};

/// Each site of a checkpoint has a bit in a word, and each note one in two words.
pub const MOST_SITES: usize = 32;
pub const MOST_NOTES: usize = 64;
/// Checkpoints take these many stack slots in turn for their notes. One more serves the slow paths.
pub const NOTE_SLOTS: usize = 4;
/// Checkpoints take these many stack slots in turn for the sites that wait for a join.
pub const WAITING_SLOTS: usize = 64;

/// The most predicates that the sites of one checkpoint may depend on. Its code needs two more as
/// scratch, and cannot borrow any that it reads.
pub const MOST_PREDICATES: usize = 3;
const STACK_POINTER: Register = Register::general(1);

pub struct Checkpoint {
    pub place: Place,
    pub sites: Vec<Site>,
    /// A bit for each of `sites` that is recorded only once its join confirms it.
    pub waiting: u32,
    pub notes: Vec<Float>,
    pub note_slot: u32,
    /// For each earlier checkpoint, the floats of a join and the waiting sites that they confirm.
    pub confirms: BTreeMap<usize, Vec<(Vec<Float>, u32)>>,
    /// Counts the calls and changes of the stack pointer so far, each of which destroys the slots
    /// below it. Two checkpoints can share a slot only within one epoch.
    epoch: usize,
}

impl Checkpoint {
    /// All floats that are tested in line.
    pub fn tested(&self) -> Vec<Float> {
        let results = self.sites.iter().flat_map(|site| &site.results);
        let joined = self.confirms.values().flatten().flat_map(|(floats, _)| floats);
        let mut tested = Vec::new();
        for &float in results.chain(joined).chain(&self.notes) {
            if !tested.contains(&float) {
                tested.push(float);
            }
        }
        tested
    }
}

/// `sites` are in the order in which they are ready.
pub fn place(listing: &Listing, mut sites: Vec<Site>, joins: Vec<Join>) -> Vec<Checkpoint> {
    let calls =
        sites.iter_mut().filter(|site| site.kind == Kind::SlowPath).map(note_operands).collect();
    let mut wanted = Vec::from_iter(sites.iter().filter_map(|site| site.join));
    wanted.sort_by_key(|&it| (joins[it].point, it));
    wanted.dedup();
    let mut placer = Placer {
        listing,
        joins: &joins,
        calls,
        coming_sites: sites.into_iter().rev().collect(),
        coming_joins: wanted.into_iter().rev().collect(),
        open_sites: Vec::new(),
        open_joins: Vec::new(),
        checkpoints: Vec::new(),
        testers: HashMap::new(),
        written: HashMap::new(),
        oldest: 0,
        epoch: 0,
    };
    (0..listing.blocks.len()).for_each(|block| placer.block(block));
    placer.finish()
}

/// The operands of a slow path are noted just before its call.
fn note_operands(site: &mut Site) -> (Op, Vec<Float>) {
    let mut operands = Vec::new();
    for (bit, input) in site.inputs.iter_mut().enumerate() {
        if let Input::Live(float) =
            std::mem::replace(input, Input::Noted { slot: NOTE_SLOTS as u32, bit })
        {
            operands.push(float);
        }
    }
    (site.op, operands)
}

struct Placer<'a> {
    listing: &'a Listing<'a>,
    joins: &'a [Join],
    /// The operands of each call of a slow path.
    calls: HashMap<Op, Vec<Float>>,
    /// The sites and joins that are yet to be reached, with the nearest last.
    coming_sites: Vec<Site>,
    coming_joins: Vec<usize>,
    /// What the next checkpoint tests.
    open_sites: Vec<Site>,
    open_joins: Vec<usize>,
    checkpoints: Vec<Checkpoint>,
    /// The checkpoint that tests each join.
    testers: HashMap<usize, usize>,
    /// For each register, the first checkpoint that found its current value there.
    written: HashMap<Register, usize>,
    /// The first checkpoint whose notes can still be read.
    oldest: usize,
    epoch: usize,
}

impl Placer<'_> {
    fn block(&mut self, block: usize) {
        let ops = &self.listing.blocks[block];
        self.oldest = self.checkpoints.len();
        for (index, &op) in ops.iter().enumerate() {
            self.open(Point { block, index }, Place::Before(op));
            self.step(op, index + 1 == ops.len());
        }
        if let Some(&last) = ops.last() {
            self.open(self.listing.after(last), Place::After(last));
            self.close(Place::After(last));
        }
    }

    /// Takes in what is ready at `point`.
    fn open(&mut self, point: Point, place: Place) {
        while let Some(site) = self.coming_sites.pop_if(|it| it.ready <= point) {
            if !self.has_room_for(&site) {
                self.close(place);
            }
            // A result may have been in flight until here, so no earlier checkpoint can note it.
            self.note_writes(site.results.iter().map(|it| it.register));
            self.open_sites.push(site);
        }
        while let Some(join) = self.coming_joins.pop_if(|it| self.joins[*it].point <= point) {
            self.open_joins.push(join);
        }
    }

    fn step(&mut self, op: Op, is_last: bool) {
        let (writes, after) = (self.listing.writes(op), self.listing.after(op));
        let own = self.coming_sites.pop_if(|it| it.op == op && it.ready == after);
        let has_join = self.coming_joins.last().is_some_and(|&it| self.joins[it].point == after);
        let is_call = self.listing.function.mnemonic(op) == "CALL";
        let loses_stack =
            (is_call || writes.contains(&STACK_POINTER)) && !self.calls.contains_key(&op);
        let is_full = own.as_ref().is_some_and(|site| !self.has_room_for(site));
        let ends = is_last && own.is_none() && !has_join;
        if ends
            || is_full
            || loses_stack
            || self.disturbs(&writes)
            || !self.note_open_inputs(&writes)
        {
            self.close(Place::Before(op));
        }
        if let Some(mut site) = own {
            if !self.note(&mut site, &writes) {
                self.add_checkpoint(Place::Before(op));
                self.note(&mut site, &writes);
            }
            self.open_sites.push(site);
        }
        if let Some(notes) = self.calls.remove(&op).filter(|it| !it.is_empty()) {
            let checkpoint = self.add_checkpoint(Place::Before(op));
            (checkpoint.notes, checkpoint.note_slot) = (notes, NOTE_SLOTS as u32);
        }
        self.note_writes(writes);
        if loses_stack {
            (self.oldest, self.epoch) = (self.checkpoints.len(), self.epoch + 1);
        }
    }

    fn has_room_for(&self, site: &Site) -> bool {
        let conditions = self.open_sites.iter().chain([site]).flat_map(|it| &it.conditions);
        let predicates: HashSet<_> = conditions.map(|it| it.register).collect();
        self.open_sites.len() < MOST_SITES && predicates.len() <= MOST_PREDICATES
    }

    fn note_writes(&mut self, registers: impl IntoIterator<Item = Register>) {
        self.written.extend(registers.into_iter().map(|it| (it, self.checkpoints.len())));
    }

    /// Whether `writes` would destroy what the next checkpoint tests.
    fn disturbs(&self, writes: &[Register]) -> bool {
        let results = self.open_sites.iter().flat_map(|site| &site.results);
        let joined = self.open_joins.iter().flat_map(|&it| &self.joins[it].floats);
        let conditions = self.open_sites.iter().flat_map(|site| &site.conditions);
        let mut registers =
            results.chain(joined).map(|it| it.register).chain(conditions.map(|it| it.register));
        registers.any(|it| writes.contains(&it))
    }

    fn note_open_inputs(&mut self, writes: &[Register]) -> bool {
        let mut sites = std::mem::take(&mut self.open_sites);
        let are_noted = sites.iter_mut().all(|site| self.note(site, writes));
        self.open_sites = sites;
        are_noted
    }

    /// Has earlier checkpoints note the inputs of `site` that are among `writes`. Returns whether they can.
    fn note(&mut self, site: &mut Site, writes: &[Register]) -> bool {
        for input in &mut site.inputs {
            if let Input::Live(float) = *input
                && writes.contains(&float.register)
            {
                let Some(noted) = self.find_room(float) else { return false };
                *input = noted;
            }
        }
        true
    }

    /// Has an earlier checkpoint note `float`, if one can. One that tests it anyway does so at no
    /// cost, and otherwise the latest is taken.
    fn find_room(&mut self, float: Float) -> Option<Input> {
        // One more checkpoint may come before the one that reads the note, and neither may reuse its slot.
        let recent = (self.checkpoints.len() + 2).saturating_sub(NOTE_SLOTS);
        let first =
            recent.max(self.oldest).max(self.written.get(&float.register).copied().unwrap_or(0));
        let roomy = self.checkpoints[first..].iter_mut().filter(|it| it.notes.len() < MOST_NOTES);
        let checkpoint = roomy.max_by_key(|it| {
            it.notes.contains(&float) || it.sites.iter().any(|site| site.results.contains(&float))
        })?;
        let bit = checkpoint.notes.iter().position(|&it| it == float).unwrap_or_else(|| {
            checkpoint.notes.push(float);
            checkpoint.notes.len() - 1
        });
        Some(Input::Noted { slot: checkpoint.note_slot, bit })
    }

    fn close(&mut self, place: Place) {
        if !self.open_sites.is_empty() || !self.open_joins.is_empty() {
            self.add_checkpoint(place);
        }
    }

    fn add_checkpoint(&mut self, place: Place) -> &mut Checkpoint {
        let index = self.checkpoints.len();
        self.testers.extend(self.open_joins.drain(..).map(|join| (join, index)));
        self.checkpoints.push(Checkpoint {
            place,
            sites: std::mem::take(&mut self.open_sites),
            waiting: 0,
            notes: Vec::new(),
            note_slot: (index % NOTE_SLOTS) as u32,
            confirms: BTreeMap::new(),
            epoch: self.epoch,
        });
        &mut self.checkpoints[index]
    }

    /// Lets each site wait for its join, unless its slot would not last that long.
    fn finish(mut self) -> Vec<Checkpoint> {
        for index in 0..self.checkpoints.len() {
            let mut masks = BTreeMap::<usize, u32>::new();
            for (bit, site) in self.checkpoints[index].sites.iter().enumerate() {
                site.join.inspect(|&join| *masks.entry(join).or_default() |= 1 << bit);
            }
            for (join, mask) in masks {
                let Some(&tester) = self.testers.get(&join) else { continue };
                if (index..index + WAITING_SLOTS).contains(&tester)
                    && self.checkpoints[index].epoch == self.checkpoints[tester].epoch
                {
                    self.checkpoints[index].waiting |= mask;
                    let confirms = self.checkpoints[tester].confirms.entry(index).or_default();
                    confirms.push((self.joins[join].floats.clone(), mask));
                }
            }
        }
        self.checkpoints
    }
}
