//! What a function's code consists of. Each instruction counts once, however often it runs.

use std::{cmp::Reverse, collections::BTreeMap};

use sass_analysis::{Cfg, Function, LiveRanges};
use sass_common::ByteOffset;
use sass_isa::{
    Instruction, RegisterFile,
    semantics::{Kind, Semantics, Space},
};
use serde::Serialize;

/// The instructions and loops of a function, with its subroutines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// How many instructions can run. The padding at the end cannot.
    pub instructions: u32,
    /// How many of those are not understood. The other figures leave them out.
    pub unknown: u32,
    /// The most general registers that are in use at once.
    pub max_live: u32,
    /// The instructions by what they work on, most frequent first.
    pub classes: Vec<Count>,
    /// The instructions by mnemonic, most frequent first.
    pub mix: Vec<Count>,
    /// The instructions of the tensor cores, by shape and types.
    pub tensor: Vec<Count>,
    /// The loops, each before those inside it.
    pub loops: Vec<Loop>,
}

/// How many instructions there are of some sort.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Count {
    /// The sort.
    pub name: String,
    /// Their number.
    pub count: u32,
}

/// A loop, with the loops inside it and without what it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Loop {
    /// Its lowest instruction.
    pub first: ByteOffset,
    /// Its highest.
    pub last: ByteOffset,
    /// 1 for a loop in no other.
    pub depth: u32,
    /// Its size.
    pub instructions: u32,
    /// The sum of the stalls that the compiler gave them. Waits for memory come on top.
    pub stall_cycles: u32,
    /// The most general registers that are in use at once.
    pub max_live: u32,
    /// How many of its instructions run on the tensor cores.
    pub tensor: u32,
    /// How many spill or refill a register, as far as the compiler marks those.
    pub spills: u32,
}

impl Loop {
    fn add(&mut self, part: &Self) {
        self.first = if self.instructions == 0 { part.first } else { self.first.min(part.first) };
        self.last = self.last.max(part.last);
        self.instructions += part.instructions;
        self.stall_cycles += part.stall_cycles;
        self.max_live = self.max_live.max(part.max_live);
        self.tensor += part.tensor;
        self.spills += part.spills;
    }
}

#[derive(Default)]
struct Tallies {
    unknown: u32,
    classes: BTreeMap<&'static str, u32>,
    mix: BTreeMap<&'static str, u32>,
    tensor: BTreeMap<String, u32>,
}

impl Profile {
    /// The profile of a function of a cubin.
    pub fn of(function: sass_cubin::Function<'_>, table: &sass_isa::Table) -> Self {
        Self::new(&sass_load::function(function, table), &function.spills().unwrap_or_default())
    }

    /// The profile of `function`. `spills` are the sorted offsets of its spills and refills.
    pub fn new(function: &Function<'_>, spills: &[ByteOffset]) -> Self {
        let cfg = Cfg::new(function);
        let live = LiveRanges::new(function, &cfg);
        let is_reachable = cfg.graph().reachable(cfg.entries().iter().copied());
        let (mut tallies, mut scratch) = (Tallies::default(), Instruction::default());
        let mut blocks = vec![Loop::default(); cfg.blocks().len()];
        for (number, block) in cfg.blocks().iter().enumerate().filter(|it| is_reachable[it.0]) {
            for index in block.instructions.clone() {
                let offset = ByteOffset::of_index(index);
                let instruction = function.code.instruction(index, &mut scratch);
                let is_tensor = tallies.add(instruction).is_some_and(|it| it.is(Kind::Tensor));
                blocks[number].add(&Loop {
                    first: offset,
                    last: offset,
                    depth: 0,
                    instructions: 1,
                    stall_cycles: instruction.map_or(0, |it| it.control.stall.into()),
                    max_live: live.at(index).count(RegisterFile::General) as u32,
                    tensor: is_tensor.into(),
                    spills: spills.binary_search(&offset).is_ok().into(),
                });
            }
        }
        Self {
            instructions: blocks.iter().map(|it| it.instructions).sum(),
            unknown: tallies.unknown,
            max_live: blocks.iter().map(|it| it.max_live).max().unwrap_or(0),
            classes: ranked(tallies.classes),
            mix: ranked(tallies.mix),
            tensor: ranked(tallies.tensor),
            loops: loops(&cfg, &blocks),
        }
    }
}

impl Tallies {
    fn add(&mut self, instruction: Option<&Instruction>) -> Option<Semantics> {
        let Some((instruction, semantics)) = instruction.zip(instruction.and_then(Semantics::of))
        else {
            self.unknown += 1;
            return None;
        };
        *self.classes.entry(class(&semantics)).or_default() += 1;
        *self.mix.entry(instruction.mnemonic()).or_default() += 1;
        if semantics.is(Kind::Tensor) {
            let modifiers = instruction.modifiers.iter().map(|it| it.as_str());
            let name = Vec::from_iter([instruction.mnemonic()].into_iter().chain(modifiers));
            *self.tensor.entry(name.join(".")).or_default() += 1;
        }
        Some(semantics)
    }
}

/// The class of an instruction. Where several fit, the first one counts.
fn class(semantics: &Semantics) -> &'static str {
    let is_any = |kinds: &[Kind]| kinds.iter().any(|&kind| semantics.is(kind));
    let accesses = |space| semantics.spaces().contains(space);
    [
        ("tensor", is_any(&[Kind::Tensor]) || accesses(Space::Tensor)),
        ("global memory", accesses(Space::Global) || is_any(&[Kind::Texture, Kind::Cache])),
        ("shared memory", accesses(Space::Shared) || accesses(Space::Cluster)),
        ("local memory", accesses(Space::Local)),
        ("generic memory", accesses(Space::Generic)),
        ("constant memory", is_any(&[Kind::Constant])),
        ("control", semantics.transfers_control() || is_any(&[Kind::Convergence])),
        (
            "synchronization",
            is_any(&[Kind::Fence, Kind::Barrier, Kind::ClusterBarrier, Kind::Wait]),
        ),
        ("warp", is_any(&[Kind::Collective])),
        ("move", is_any(&[Kind::Move, Kind::Special])),
        ("arithmetic", semantics.is_pure()),
    ]
    .into_iter()
    .find_map(|(class, fits)| fits.then_some(class))
    .unwrap_or("other")
}

fn ranked(counts: BTreeMap<impl Into<String>, u32>) -> Vec<Count> {
    let mut counts: Vec<_> =
        counts.into_iter().map(|(name, count)| Count { name: name.into(), count }).collect();
    counts.sort_by_key(|it| Reverse(it.count));
    counts
}

/// Sums the figures of `blocks` over each loop.
fn loops(cfg: &Cfg, blocks: &[Loop]) -> Vec<Loop> {
    let nest = cfg.loops();
    let mut sums: BTreeMap<_, _> = nest.all().map(|id| (id, Loop::default())).collect();
    for (number, block) in blocks.iter().enumerate() {
        nest.innermost(number)
            .and_then(|id| sums.get_mut(&id))
            .into_iter()
            .for_each(|it| it.add(block));
    }
    for (inner, outer) in nest.all().filter_map(|id| Some((id, nest.parent(id)?))) {
        let inner = sums[&inner];
        sums.entry(outer).or_default().add(&inner);
    }
    for id in nest.all().rev() {
        sums.entry(id).or_default().depth =
            1 + nest.parent(id).map_or(0, |outer| sums[&outer].depth);
    }
    let mut loops: Vec<_> = sums.into_values().collect();
    loops.sort_by_key(|it| (it.first, it.depth));
    loops
}
