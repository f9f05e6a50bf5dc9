//! From words to SSA form.

mod calls;
mod flow;
mod provenance;

use melior::ir::{BlockLike, Location};
use sass_analysis::{Cfg, Liveness, RegisterSet, Transfer};
use sass_common::ByteOffset;
use sass_isa::{Instruction, Register, Table, Word};
use smallvec::SmallVec;

pub use self::provenance::{OpenRegisters, Provenance};
use self::{
    calls::Handover,
    flow::{Flow, Node},
    provenance::Section,
};
use crate::{
    Cause, Context, Function, Result,
    control::control_property,
    joins::{Joins, Scope},
    labels::Labels,
    mlir::{self, Block, Parts, Value},
    skeleton::{Kind, Reference, Run, Runs, Shape, Spelling, label_of},
};

/// The greatest [`Lifter::weight`], which takes about 2 GiB.
const HEAVIEST: usize = 1 << 25;
/// An op takes as much memory as this many values.
const OP_WEIGHT: usize = 16;

impl<'c> Function<'c> {
    /// Lifts a section of a cubin. A word that `table` does not explain becomes `sass.unknown`.
    pub fn lift(
        context: &'c Context,
        table: &'c Table,
        source: sass_cubin::Function<'_>,
    ) -> Result<Self> {
        Self::lift_first(context, table, source, source.code().len())
    }

    /// As [`lift`](Self::lift), of the section's first `bytes` alone.
    pub fn lift_first(
        context: &'c Context,
        table: &'c Table,
        source: sass_cubin::Function<'_>,
        bytes: usize,
    ) -> Result<Self> {
        let code = source.code().get(..bytes).unwrap_or(source.code());
        if !code.len().is_multiple_of(Word::BYTES) || u32::try_from(code.len()).is_err() {
            return Err(Cause::PartialInstruction { bytes: code.len() }.into());
        }
        context.charge(code.len() / Word::BYTES);
        let mut view = sass_load::function(source, table);
        view.code = Box::new(sass_analysis::Encoded::new(table, code));
        let mut function = Self::empty(context, table, source.name(), source.cubin().sm());
        if let Some(number) = source.namesake() {
            function.set_namesake(number);
        }
        function.record_sizes(source);
        Lifter::new(&function, &Section(source, context), &view, &OpenRegisters::default())?
            .run()?;
        Ok(function)
    }
}

/// Gives a function that has no block yet the code of a view.
pub struct Lifter<'a, 'c> {
    function: &'a Function<'c>,
    source: &'a dyn Provenance<'c>,
    view: &'a sass_analysis::Function<'a>,
    open: &'a OpenRegisters,
    /// Decoding is much of the cost of lifting, so each word is decoded once.
    decoded: Vec<Option<Instruction>>,
    labels: Labels,
    flow: Flow,
    handovers: Vec<Handover>,
    liveness: Liveness,
    joins: Joins,
    blocks: Vec<Block<'c>>,
    scope: Scope<Value<'c>>,
    operands: Vec<Value<'c>>,
    /// The parts of `sass.live_in`, `sass.fallthrough` and `sass.unreachable`.
    fixed: [Parts; 3],
}

impl<'a, 'c> Lifter<'a, 'c> {
    pub fn new(
        function: &'a Function<'c>,
        source: &'a dyn Provenance<'c>,
        view: &'a sass_analysis::Function<'a>,
        open: &'a OpenRegisters,
    ) -> Result<Self> {
        require_light(OP_WEIGHT * view.code.count())?;
        let cfg = Cfg::new(view);
        let flow = Flow::new(view, &cfg);
        let decoded: Vec<_> = (0..view.code.count()).map(|it| open.decode(view, it)).collect();
        let is_candidate = |&index: &usize| Labels::is_candidate(decoded[index].as_ref());
        let candidates: Vec<_> = (0..decoded.len()).filter(is_candidate).collect();
        let (mut transfers, mut writes) = summarize(&decoded, open, &flow);
        let mut handovers = calls::handovers(view, &flow, &transfers, &writes);
        let unchosen = open.all();
        for (node, handover) in handovers.iter_mut().enumerate() {
            // The back end chooses registers that no callee touches.
            *handover =
                Handover { reads: handover.reads - unchosen, writes: handover.writes - unchosen };
            let kills = handover.writes;
            transfers[node] = transfers[node].then(Transfer { reads: handover.reads, kills });
            writes[node] = writes[node] | kills;
        }
        let fixed = [Kind::LiveIn, Kind::FallThrough, Kind::Unreachable];
        Ok(Self {
            function,
            source,
            view,
            open,
            decoded,
            labels: source.labels(view, &cfg, &candidates),
            liveness: Liveness::solve(&flow.graph, &transfers),
            joins: Joins::new(&flow.graph, &writes),
            blocks: flow.nodes.iter().map(|_| function.append_block()).collect(),
            flow,
            handovers,
            scope: Scope::new(),
            operands: Vec::new(),
            fixed: fixed.map(|kind| function.context.intern(&Spelling::of(kind))),
        })
    }

    /// An open register that may be read before it is written.
    pub fn undefined(&self) -> Option<Register> {
        let (roots, open) =
            ((0..self.blocks.len()).filter(|&it| self.joins.is_root[it]), self.open.all());
        roots.into_iter().find_map(|node| (self.liveness.live_in(node) & open).iter().next())
    }

    pub fn run(mut self) -> Result<()> {
        require_light(self.weight())?;
        let context = self.function.context;
        for (node, block) in self.blocks.iter().enumerate() {
            for register in self.arguments(node).iter() {
                let (file, location) = match self.open.files.get(&register) {
                    Some(&file) => (file, Location::unknown(&context.mlir)),
                    None => (register.file, context.register_location(register)),
                };
                block.add_argument(mlir::register_type(&context.mlir, file), location);
            }
        }
        let decoded = std::mem::take(&mut self.decoded);
        for (node, depth) in std::mem::take(&mut self.joins.preorder) {
            self.scope.enter(depth);
            self.start_block(node);
            for index in self.flow.nodes[node].instructions.clone() {
                let offset = ByteOffset::of_index(index);
                if index != self.flow.nodes[node].instructions.start {
                    self.add_label(node, offset);
                }
                match &decoded[index] {
                    Some(instruction) => self.add_instruction(node, offset, instruction),
                    None => self.add_unknown(node, offset),
                }
            }
            self.end_block(node);
        }
        Ok(())
    }

    /// An estimate of the IR's size, in values. It counts the ops, and the values that edges and
    /// calls pass on, of which each may have hundreds.
    fn weight(&self) -> usize {
        let at_edges = (0..self.blocks.len()).map(|node| {
            self.arguments(node).len() * (1 + self.flow.graph.predecessors(node).len())
        });
        let at_calls = self.handovers.iter().map(|it| it.reads.len() + it.writes.len());
        OP_WEIGHT * self.view.code.count() + at_edges.chain(at_calls).sum::<usize>()
    }

    /// The registers for which `node` takes arguments.
    fn arguments(&self, node: usize) -> RegisterSet {
        match (self.joins.is_root[node], self.joins.dominator[node]) {
            (true, _) => RegisterSet::default(),
            (false, None) => self.liveness.live_in(node),
            (false, Some(_)) => self.liveness.live_in(node) & self.joins.merged[node],
        }
    }

    fn start_block(&mut self, node: usize) {
        for (register, value) in self.arguments(node).iter().zip(mlir::arguments(self.blocks[node]))
        {
            self.scope.set(register, Some(value));
        }
        let Node { instructions, .. } = &self.flow.nodes[node];
        let start = ByteOffset::of_index(instructions.start);
        if !instructions.is_empty() {
            self.add_label(node, start);
        }
        let live = self.liveness.live_in(node);
        if self.joins.is_root[node] && !live.is_empty() {
            let mut runs = Runs::new();
            Run::extend(&mut runs, live.iter());
            runs.iter_mut().for_each(|run| run.is_implicit = false);
            self.add(node, self.fixed[0], self.source.location(start), &runs, false);
        }
    }

    fn end_block(&mut self, node: usize) {
        let Node { instructions, is_terminated, falls_through, .. } = &self.flow.nodes[node];
        if !is_terminated {
            let parts = self.fixed[if *falls_through { 1 } else { 2 }];
            let location = match instructions.clone().next_back() {
                Some(last) => self.source.end_location(ByteOffset::of_index(last)),
                None => Location::unknown(&self.function.context.mlir),
            };
            self.add(node, parts, location, &[], true);
        }
    }

    fn add_label(&mut self, node: usize, place: ByteOffset) {
        if !self.labels.is_labelled(place) {
            return;
        }
        for (nth, location) in self.source.label_locations(place).into_iter().enumerate() {
            let name = if nth == 0 {
                label_of(place)
            } else {
                format!("{}_{nth}", label_of(place)).into()
            };
            self.add(
                node,
                self.function.context.intern(&Spelling::label(name)),
                location,
                &[],
                false,
            );
        }
    }

    fn add_unknown(&mut self, node: usize, offset: ByteOffset) {
        let unknown = Spelling::unknown(self.view.code.word(offset.index()).unwrap_or_default());
        self.add(
            node,
            self.function.context.intern(&unknown),
            self.source.location(offset),
            &[],
            false,
        );
    }

    fn add_instruction(&mut self, node: usize, offset: ByteOffset, instruction: &Instruction) {
        let Node { instructions, is_terminated, jumps_directly, .. } = &self.flow.nodes[node];
        let is_last = offset.index() + 1 == instructions.end;
        let ends_block = is_last && *is_terminated;
        let mut shape = Shape::of(instruction);
        shape.reference = match is_last && *jumps_directly {
            true => Reference::Successor,
            false => self.labels.named_at(offset).map_or(Reference::None, Reference::Label),
        };
        let mut runs = shape.runs();
        self.read(instruction.uses());
        if let Some(&handover) = self.handovers.get(node).filter(|_| is_last) {
            let reads = handover.reads - instruction.defs().collect();
            shape.with += reads.len();
            self.read(reads.iter());
            Run::extend(&mut runs, handover.writes.iter());
        }
        if self.open.may_keep(offset.index(), instruction) {
            shape.otherwise = instruction.defs().count();
            self.read(instruction.defs());
        }
        let mut parts = self.function.context.parts(&shape);
        if self.source.is_scheduled(offset) {
            parts.control = control_property(instruction.control);
        }
        self.add(node, parts, self.source.location(offset), &runs, ends_block);
    }

    /// Makes what `registers` hold the next op's operands. Liveness sees to it that they hold
    /// something, unless they do not exist; the verifier then misses the operand.
    fn read(&mut self, registers: impl Iterator<Item = Register>) {
        self.operands.extend(registers.filter_map(|register| self.scope.get(register)));
    }

    fn add(&mut self, node: usize, parts: Parts, at: Location<'c>, runs: &[Run], ends_block: bool) {
        let mut successors = SmallVec::<[_; 2]>::new();
        if ends_block {
            for nth in 0..self.flow.graph.successors(node).len() {
                let (successor, before) =
                    (self.flow.graph.successors(node)[nth], self.operands.len());
                self.read(self.arguments(successor).iter());
                successors.push((self.blocks[successor], (self.operands.len() - before) as i32));
            }
        }
        let opened = (!self.open.files.is_empty())
            .then(|| Runs::from_iter(runs.iter().map(|&run| self.open.opened(run))));
        let parts =
            Parts { defs: self.function.context.defs(opened.as_deref().unwrap_or(runs)), ..parts };
        let op = mlir::create(&parts, at, &self.operands, &successors);
        let op = self.blocks[node].append_operation(op);
        self.operands.clear();
        for (register, value) in runs.iter().flat_map(|run| run.registers()).zip(mlir::results(op))
        {
            self.scope.set(register, Some(value));
        }
    }
}

fn require_light(weight: usize) -> Result<()> {
    if weight > HEAVIEST { Err(Cause::TooLarge.into()) } else { Ok(()) }
}

/// What each node reads and what it writes. A guarded write reads the old value.
fn summarize(
    decoded: &[Option<Instruction>],
    open: &OpenRegisters,
    flow: &Flow,
) -> (Vec<Transfer>, Vec<RegisterSet>) {
    let summary = |node: &Node| {
        let Transfer { mut reads, mut kills } = Transfer::default();
        for index in node.instructions.clone() {
            let Some(instruction) = &decoded[index] else { continue };
            let mut writes = SmallVec::<[Register; 8]>::new();
            for effect in instruction.effects() {
                reads.extend(effect.reads().filter(|&it| !kills.contains(it)));
                writes.extend(effect.writes());
            }
            if open.may_keep(index, instruction) {
                reads.extend(writes.iter().copied().filter(|&it| !kills.contains(it)));
            }
            kills.extend(writes);
        }
        (Transfer { reads, kills }, kills)
    };
    flow.nodes.iter().map(summary).unzip()
}
