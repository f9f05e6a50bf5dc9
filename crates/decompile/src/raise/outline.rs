//! The routines that a kernel reaches: their blocks, and the slots that they touch.

use rustc_hash::FxHashMap;
use sass_analysis::{Callee, Dominators, Ending, Graph, Linked, Loops};
use sass_meaning::Idiom;

use super::{
    calls::IMPORT_ARGUMENTS,
    code::Section,
    slots::{Slot, Slots},
};
use crate::{Launch, ir::RoutineId};

/// Where a routine starts: the index of a function, and a block of its code.
type Start = (usize, usize);

pub struct Outlines<'a> {
    sections: FxHashMap<usize, Section<'a>>,
    pub routines: Vec<Outline>,
    /// Whether any of them copies asynchronously.
    pub commits_copies: bool,
}

pub struct Outline {
    pub function: usize,
    /// The edges between the section's blocks that the routine can take.
    pub graph: Graph,
    /// Its blocks, in reverse postorder.
    pub order: Vec<usize>,
    /// What each of its blocks that ends in a direct call reaches.
    pub callees: FxHashMap<usize, RoutineId>,
    /// For each block that a back edge leads to, the slots that may change on the way round.
    pub changed_in_loop: FxHashMap<usize, Slots>,
    /// Whether it moves the stack pointer. If not, it works in the frame of its caller.
    pub has_frame: bool,
    reads: Slots,
    writes: Slots,
}

impl Outline {
    /// The slots that it reads, and also those that it writes: on a path that does not write one,
    /// it returns the caller's value.
    pub fn arguments(&self) -> impl Iterator<Item = Slot> + use<> {
        let mut slots = self.reads;
        slots.add(&self.writes);
        slots.extend([Slot::LANES]);
        let has_frame = self.has_frame;
        slots.iter().filter(move |&slot| slot != Slot::STACK_POINTER || !has_frame)
    }

    pub fn results(&self) -> impl Iterator<Item = Slot> + use<> {
        self.writes.iter().filter(|&slot| slot != Slot::STACK_POINTER)
    }
}

impl<'a> Outlines<'a> {
    pub fn new(launch: &'a Launch<'a>) -> Self {
        let mut all =
            Self { sections: FxHashMap::default(), routines: Vec::new(), commits_copies: false };
        let mut starts = vec![(launch.kernel.index(), 0)];
        all.open(launch, launch.kernel.index());
        while let Some(&start) = starts.get(all.routines.len()) {
            let outline = all.outline(launch, start, &mut starts);
            all.routines.push(outline);
        }
        let calls = all.routines.iter().enumerate();
        let calls = calls.flat_map(|(id, it)| it.callees.values().map(move |&callee| (id, callee)));
        let graph = Graph::new(all.routines.len(), &Vec::from_iter(calls));
        let own = all.routines.iter().map(|it| [it.reads, it.writes]).collect();
        let totals = graph.gather(own, |sum, more| (0..2).for_each(|nth| sum[nth].add(&more[nth])));
        for (outline, [reads, writes]) in all.routines.iter_mut().zip(totals) {
            (outline.reads, outline.writes) = (reads, writes);
        }
        for id in 0..all.routines.len() {
            all.routines[id].changed_in_loop = all.changed_in_loops(&all.routines[id]);
        }
        all
    }

    pub fn section(&self, function: usize) -> &Section<'a> {
        &self.sections[&function]
    }

    fn open(&mut self, launch: &'a Launch<'a>, function: usize) -> Option<&Section<'a>> {
        let (source, decompiler) = (launch.kernel.cubin().function(function)?, launch.decompiler);
        let new = || Section::new(source, decompiler.table, &decompiler.meanings);
        Some(self.sections.entry(function).or_insert_with(new))
    }

    fn outline(
        &mut self,
        launch: &'a Launch<'a>,
        start: Start,
        starts: &mut Vec<Start>,
    ) -> Outline {
        let (function, entry) = start;
        let graph = reachable_graph(self.section(function), entry);
        let order = graph.reverse_postorder([entry]);
        let mut callees = FxHashMap::default();
        let (mut reads, mut writes) = (Slots::default(), Slots::default());
        for &number in &order {
            if let Some(start) = self.callee(launch, function, number) {
                // Routine 0 is the kernel, which cannot return. A call to its start gets a copy.
                let known = starts.iter().skip(1).position(|&it| it == start).map(|it| it + 1);
                callees.insert(number, known.unwrap_or(starts.len()));
                starts.extend(known.is_none().then_some(start));
            }
            let section = &self.sections[&function];
            for index in section.cfg.blocks()[number].instructions.clone() {
                reads.add(&section.decoded(index).reads);
                self.commits_copies |= section.decoded(index).has(Idiom::CommitCopies);
            }
            let [imported, written] = touched(section, number, &callees);
            reads.add(&imported);
            writes.add(&written);
        }
        let changed_in_loop = FxHashMap::default();
        let has_frame = writes.iter().any(|slot| slot == Slot::STACK_POINTER);
        Outline { function, graph, order, callees, changed_in_loop, has_frame, reads, writes }
    }

    fn callee(&mut self, launch: &'a Launch<'a>, function: usize, number: usize) -> Option<Start> {
        let section = self.section(function);
        let block = &section.cfg.blocks()[number];
        match (block.ending, section.function.link(block.last())) {
            (Ending::Call(Callee::Block(entry)), _) => Some((function, entry)),
            (Ending::Call(Callee::Linked), Some(Linked::Code { function, offset })) => {
                let cfg = &self.open(launch, function)?.cfg;
                let entry =
                    cfg.block_of(offset).filter(|&it| cfg.blocks()[it].start() == offset)?;
                Some((function, entry))
            }
            _ => None,
        }
    }

    fn changed_in_loops(&self, outline: &Outline) -> FxHashMap<usize, Slots> {
        let (section, graph) = (self.section(outline.function), &outline.graph);
        let position: FxHashMap<_, _> = outline.order.iter().zip(0..).collect();
        let back_edges =
            Vec::from_iter(graph.edges().filter(|(from, to)| position[to] <= position[from]));
        if back_edges.is_empty() {
            return FxHashMap::default();
        }
        let dominators = Dominators::new(graph, outline.order[0]);
        if back_edges.iter().any(|&(from, to)| !dominators.dominates(to, from)) {
            return back_edges.iter().map(|&(_, to)| (to, outline.writes)).collect();
        }
        let loops = Loops::new(graph, [outline.order[0]]);
        let mut changed = FxHashMap::<usize, Slots>::default();
        let mut of_loops = FxHashMap::<_, Slots>::default();
        for &number in &outline.order {
            let Some(id) = loops.innermost(number) else { continue };
            let slots = of_loops.entry(id).or_default();
            slots.add(&touched(section, number, &outline.callees)[1]);
            slots.extend(
                outline
                    .callees
                    .get(&number)
                    .into_iter()
                    .flat_map(|&it| self.routines[it].results()),
            );
        }
        for id in loops.all() {
            let slots = of_loops.get(&id).copied().unwrap_or_default();
            changed.entry(loops.header(id)).or_default().add(&slots);
            loops.parent(id).into_iter().for_each(|it| of_loops.entry(it).or_default().add(&slots));
        }
        changed
    }
}

/// The slots that a block passes to a function of the driver's, and all that it writes itself.
fn touched(
    section: &Section<'_>,
    number: usize,
    callees: &FxHashMap<usize, RoutineId>,
) -> [Slots; 2] {
    let (block, mut slots) = (&section.cfg.blocks()[number], [Slots::default(); 2]);
    block.instructions.clone().for_each(|index| slots[1].add(&section.decoded(index).writes));
    if matches!(block.ending, Ending::Call(_)) && !callees.contains_key(&number) {
        slots.iter_mut().for_each(|it| it.extend(IMPORT_ARGUMENTS.map(Slot::general)));
    }
    slots
}

/// Later successors come first, so that the reverse postorder follows the order of the code.
fn reachable_graph(section: &Section<'_>, entry: usize) -> Graph {
    let blocks = section.cfg.blocks();
    let (mut edges, mut pending, mut seen) = (Vec::new(), vec![entry], vec![false; blocks.len()]);
    seen[entry] = true;
    while let Some(from) = pending.pop() {
        let only = match (
            blocks[from].ending,
            section.decoded(blocks[from].last().index()).jumps_if_diverged(),
        ) {
            (Ending::Jump(target), Some(jumps)) => Some(if jumps { target } else { from + 1 }),
            _ => None,
        };
        for &to in section.cfg.graph().successors(from).iter().rev() {
            if only.is_none_or(|only| only == to) {
                edges.push((from, to));
                pending.extend((!std::mem::replace(&mut seen[to], true)).then_some(to));
            }
        }
    }
    Graph::new(blocks.len(), &edges)
}
