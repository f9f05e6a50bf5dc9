//! Which instructions a loop times.
//!
//! Each clock reading is followed forward with its sign. A value that holds readings with both signs
//! is a difference, however the compiler has regrouped `total += after - before`.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use sass_isa::{
    Instruction,
    semantics::{Kind, Mnemonics, Semantics},
};

use crate::{
    Body, Dataflow, Direction, LoopId, Node, Walk,
    values::{ByValue, Input, Operator, Role, ValueId},
};

/// What becomes of the clock readings around an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timing {
    /// Their difference is stored or summed.
    Difference,
    /// They are stored as they are, or relative to a reading from before the loop.
    Readings,
    /// Their difference is compared, and the outcomes are counted, or each stored in a place of its own.
    Outcome,
}

/// Two clock reads in one loop. They are the same where it is read on successive turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The read before.
    pub start: Node,
    /// The read after.
    pub end: Node,
}

pub(super) type Windows = FxHashMap<(Node, Timing), Window>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Reading {
    clock: Node,
    is_subtracted: bool,
    /// Whether it was taken on an earlier turn.
    is_carried: bool,
}

type Readings = BTreeMap<ValueId, Vec<Reading>>;

impl Body<'_> {
    /// For each block, whether its nest of loops reads a clock. Elsewhere there is no [`Window`],
    /// which this shows without following any value.
    pub fn clocked_blocks(&self) -> Vec<bool> {
        let (clocks, mut scratch) =
            (Mnemonics::all_where(|it| it.is(Kind::Clock)), Instruction::default());
        let mut is_clock = |node| {
            self.mnemonic(node).is_some_and(|it| clocks.contains(it))
                && self
                    .instruction(node, &mut scratch)
                    .and_then(Semantics::of)
                    .is_some_and(|it| it.is(Kind::Clock))
        };
        let (loops, mut is_clocked) = (self.loops(), vec![false; self.graph().len()]);
        for nest in loops.all().filter(|&id| loops.parent(id).is_none()) {
            if self.nodes_in(nest).any(&mut is_clock) {
                loops.nodes(nest).iter().for_each(|&block| is_clocked[block] = true);
            }
        }
        is_clocked
    }
}

impl Dataflow<'_> {
    /// The clock reads between which `node` lies, if their readings are used as `timing` says.
    pub fn window(&self, node: Node, timing: Timing) -> Option<Option<Window>> {
        let windows = self.windows.get_or_init(|| self.find_windows()).as_ref()?;
        Some(windows.get(&(node, timing)).copied())
    }

    fn find_windows(&self) -> Option<Windows> {
        let (readings, mut windows) = (self.follow_readings()?, Windows::default());
        let stores: Vec<_> = self.body.nodes().filter(|&node| self.is_store(node)).collect();
        let stored = self.stored_by(stores.iter().copied(), |it| self.is_number(it));
        let logs =
            stores.iter().copied().filter(|&store| !readings.is_empty() && self.is_logging(store));
        let logged = self.stored_by(logs, |it| self.values.get(it).op != Operator::Path);
        let counted = self.counted(&readings, &stored)?;
        let mut done = FxHashSet::default();
        for (&value, held) in readings.iter().filter(|(_, held)| is_difference(held)) {
            let timing = match () {
                () if stored[value] || self.is_summed(value)? => Timing::Difference,
                () if (logged[value] || counted[value]) && !self.is_exit_decider(value)? => {
                    Timing::Outcome
                }
                () => continue,
            };
            if done.insert((held, timing)) {
                self.mark_differences(held, timing, &mut windows)?;
            }
        }
        self.mark_raw_readings(&stores, &readings, &mut windows)?;
        Some(windows)
    }

    /// The values on the way from a difference of `readings` to a running total that is `stored`, as in
    /// `slow += after - before > limit`.
    fn counted(&self, readings: &Readings, stored: &ByValue<bool>) -> Option<ByValue<bool>> {
        let steers = |user, _| {
            self.computes(user)
                || self.values.semantics(user).is_some_and(|it| it.transfers_control())
        };
        let (mut differences, mut totals) = (Vec::new(), Vec::new());
        for (&value, _) in readings.iter().filter(|(_, held)| is_difference(held)) {
            differences.extend((!self.is_exit_decider(value)?).then_some(value));
        }
        let steered = self.values.forward(differences, steers);
        for value in self.values.all().filter(|&it| steered[it] && stored[it]) {
            totals.extend(self.is_summed(value)?.then_some(value));
        }
        Some(self.values.backward(totals, steers))
    }

    pub(super) fn is_store(&self, node: Node) -> bool {
        self.values.site(node).is_some_and(|it| !it.semantics.writes.is_empty() && !it.is_spill)
    }

    /// Whether `store` writes to a new place on each turn of its loop.
    fn is_logging(&self, store: Node) -> bool {
        self.body
            .loop_of(store)
            .is_some_and(|id| self.is_address_invariant(store, id) == Some(false))
    }

    /// Whether `value` is more than a truth value, so that it can still hold a time.
    pub(super) fn is_number(&self, value: ValueId) -> bool {
        let only_decides = self.values.traits(value).only_decides;
        let value = self.values.get(value);
        !only_decides && !value.is_predicate && value.op != Operator::Path
    }

    /// The values from which `stores` take their data or their address, by way of values that `pass`.
    fn stored_by(
        &self,
        stores: impl Iterator<Item = Node>,
        pass: impl Fn(ValueId) -> bool,
    ) -> ByValue<bool> {
        self.values.backward(stores.filter_map(|store| self.values.of(store)), |user, input| {
            let only_reads = self
                .values
                .semantics(user)
                .is_some_and(|it| it.accesses_memory() && it.writes.is_empty());
            !only_reads && pass(input.value)
        })
    }

    /// The uses by which `value` becomes a term of another number.
    fn as_term(&self, value: ValueId) -> impl Iterator<Item = (ValueId, Input)> {
        self.values.uses(value).filter(|&(user, input)| {
            matches!(input.role, Role::Data | Role::Upper)
                && self.values.get(user).op != Operator::Effect
                && self.is_number(user)
        })
    }

    /// For each value, the readings in it that were taken in a loop.
    fn follow_readings(&self) -> Option<Readings> {
        let mut readings = Readings::new();
        let is_clock =
            |&node: &Node| self.values.site(node).is_some_and(|it| it.semantics.is(Kind::Clock));
        for clock in
            self.body.nodes().filter(is_clock).filter(|&it| self.body.loop_of(it).is_some())
        {
            let first = Reading { clock, is_subtracted: false, is_carried: false };
            let mut pending = Vec::from_iter(self.values.of(clock).map(|value| (value, first)));
            let mut seen = FxHashSet::default();
            while let Some((value, reading)) = pending.pop() {
                self.budget.spend(4)?;
                if !seen.insert((value, reading)) {
                    continue;
                }
                readings.entry(value).or_default().push(reading);
                pending.extend(self.as_term(value).map(|(user, input)| {
                    let (from, to) = (self.values.get(value), self.values.get(user));
                    let is_carried =
                        reading.is_carried || (to.op == Operator::Phi && to.block <= from.block);
                    (
                        user,
                        Reading {
                            clock,
                            is_subtracted: reading.is_subtracted != (input.weight < 0),
                            is_carried,
                        },
                    )
                }));
            }
        }
        Some(readings)
    }

    /// Whether `value` is a running total. One that decides when its loop ends is a time-out, and does not count.
    fn is_summed(&self, value: ValueId) -> Option<bool> {
        if self.values.get(value).op != Operator::Phi || self.is_exit_decider(value)? {
            return Some(false);
        }
        let (mut pending, mut seen) = (vec![(value, false)], FxHashSet::default());
        while let Some((at, has_added)) = pending.pop() {
            for (user, _) in self.as_term(at) {
                self.budget.spend(1)?;
                let adds = matches!(self.values.get(user).op, Operator::Sum(_))
                    || self.values.traits(user).may_add;
                pending.extend(
                    seen.insert((user, has_added || adds)).then_some((user, has_added || adds)),
                );
            }
        }
        Some(seen.contains(&(value, true)))
    }

    fn mark_differences(
        &self,
        held: &[Reading],
        timing: Timing,
        windows: &mut Windows,
    ) -> Option<()> {
        // Within one turn, `before - after` times the same instructions as `after - before`.
        let is_backwards = !held.iter().any(|it| it.is_carried) && !held[0].is_subtracted;
        let side = |is_start: bool| {
            let readings = held.iter().filter(|it| (it.is_subtracted != is_backwards) == is_start);
            let mut clocks: Vec<_> = readings.map(|it| it.clock).collect();
            clocks.dedup();
            clocks
        };
        let (clocks, ends) =
            (held.iter().map(|it| it.clock).collect::<FxHashSet<_>>(), side(false));
        for (start, &end) in
            side(true).into_iter().flat_map(|start| ends.iter().map(move |end| (start, end)))
        {
            let Some(id) = self.common_loop(start, end)? else { continue };
            let after = self.span(start, Direction::Forward, id, &clocks)?;
            let before = self.span(end, Direction::Backward, id, &clocks)?;
            for &node in after.intersection(&before) {
                windows.entry((node, timing)).or_insert(Window { start, end });
            }
        }
        Some(())
    }

    /// Marks what is timed by readings that are stored as they are: the instructions that the clock read
    /// dominates, or the whole loop if it runs on each turn.
    fn mark_raw_readings(
        &self,
        stores: &[Node],
        readings: &Readings,
        windows: &mut Windows,
    ) -> Option<()> {
        let mut done = FxHashSet::default();
        for &store in stores {
            let raw = self
                .stored_values(store)
                .filter_map(|value| readings.get(&value))
                .filter(|held| !is_difference(held));
            for &Reading { clock, .. } in raw.flatten() {
                let Some(id) =
                    self.common_loop(clock, store)?.filter(|&id| done.insert((clock, id)))
                else {
                    continue;
                };
                let (loops, start) = (self.body.loops(), self.body.block(clock));
                let precedes = |block| self.control.dominators.dominates(start, block);
                let sources = self.body.graph().predecessors(loops.header(id));
                self.budget.spend(sources.len())?;
                let is_each_turn =
                    sources.iter().all(|&it| !loops.contains(id, it) || precedes(it));
                for node in self.body.nodes_in(id) {
                    self.budget.spend(1)?;
                    if is_each_turn || precedes(self.body.block(node)) {
                        windows
                            .entry((node, Timing::Readings))
                            .or_insert(Window { start: clock, end: clock });
                    }
                }
            }
        }
        Some(())
    }

    /// The innermost loop that repeats both instructions.
    fn common_loop(&self, one: Node, other: Node) -> Option<Option<LoopId>> {
        for id in self.body.loops().around(self.body.block(one)) {
            self.budget.spend(1)?;
            if self.body.repeats_in(one, id) && self.body.repeats_in(other, id) {
                return Some(Some(id));
            }
        }
        self.budget.spend(1).map(|()| None)
    }

    /// The instructions from `clock` up to the next of `clocks`, without leaving the loop `id`.
    fn span(
        &self,
        clock: Node,
        direction: Direction,
        id: LoopId,
        clocks: &FxHashSet<Node>,
    ) -> Option<FxHashSet<Node>> {
        let mut span = FxHashSet::default();
        self.body.walk(clock, direction, &self.budget, |node| {
            if clocks.contains(&node) || !self.body.loops().contains(id, self.body.block(node)) {
                return Walk::Stop;
            }
            span.insert(node);
            Walk::Pass
        })?;
        Some(span)
    }
}

/// Whether one reading is taken from another. `t - t / 8 * 8` holds only one, with both signs.
fn is_difference(held: &[Reading]) -> bool {
    let first = held[0];
    held.iter().any(|it| it.is_subtracted != first.is_subtracted)
        && held.iter().any(|it| it.clock != first.clock || it.is_carried != first.is_carried)
}
