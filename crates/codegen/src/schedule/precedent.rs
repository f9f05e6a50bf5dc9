//! What the old code shows to be safe.
//!
//! The compiler knows more than we do: which operand is read late, and which paths are never taken. So
//! two of its instructions may stay as close as it put them, and need no wait where it put none.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;
use sass_common::ByteOffset;
use sass_isa::{Instruction, Term, semantics::Kind};
use sass_latency::Latencies;

use super::{
    code::Code,
    flight::{Access, Flight},
    node::Node,
    stalls::MOST_STEPS,
};
use crate::{function::Function, op, original::Original};

pub struct Precedent<'a> {
    function: &'a Function<'a>,
    original: &'a Original<'a>,
    blank: Node,
    /// None if there is no old code that can be read. All control that came with the ops is then
    /// taken to be right among itself.
    code: OnceCell<Option<Code>>,
}

/// The old instructions that touch the registers of a flight with no wait before them, which the
/// compiler must have known to be safe. None stands for all instructions.
pub struct Unawaited(Option<FxHashSet<usize>>);

impl Unawaited {
    pub fn contains(&self, index: usize) -> bool {
        self.0.as_ref().is_none_or(|it| it.contains(&index))
    }
}

impl<'a> Precedent<'a> {
    pub fn new(function: &'a Function, original: &'a Original, blank: Node) -> Self {
        Self { function, original, blank, code: OnceCell::new() }
    }

    /// The fewest cycles from one old instruction to another, or `limit` if that is less.
    pub fn distance(&self, earlier: usize, later: usize, mut limit: u32) -> u32 {
        let Some(code) = self.code() else { return 0 };
        let mut paths = vec![(earlier, 0)];
        for _ in 0..MOST_STEPS {
            let Some((at, before)) = paths.pop() else { break };
            let (cycles, next) = (before + code.nodes[at].cycles(), code.graph.successors(at));
            if cycles < limit && next.contains(&later) {
                limit = cycles;
            } else if cycles < limit {
                paths.extend(next.iter().map(|&it| (it, cycles)));
            }
        }
        limit
    }

    pub fn unawaited(&self, index: usize, access: Access) -> Unawaited {
        let latencies = Latencies::of(self.function.sm);
        Unawaited(self.code().map(|code| {
            let mut found = FxHashSet::default();
            if let Some(flight) = Flight::of(code, index, access, latencies) {
                flight.follow(code, |at| {
                    found.insert(at);
                    true
                });
            }
            found
        }))
    }

    fn code(&self) -> Option<&Code> {
        self.code.get_or_init(|| self.decode()).as_ref()
    }

    /// The graph has every path of the old code, and a few more: any return may go to after any call,
    /// and any indirect branch to any label.
    fn decode(&self) -> Option<Code> {
        let count = Some(self.original.instructions.len()).filter(|&it| it > 0)?;
        let (any_return, any_label) = (count, count + 1);
        let labels = self.function.ops().filter(|it| matches!(it.kind, op::Kind::Label(_)));
        let labels = labels.filter_map(|it| Some((any_label, it.origin?.index())));
        let mut edges: Vec<_> = labels.filter(|&(_, to)| to < count).collect();
        let (mut nodes, mut instruction) = (Vec::with_capacity(count + 2), Instruction::default());
        for index in 0..count {
            let (word, offset) = (self.original.word(index), ByteOffset::of_index(index));
            self.function.table.decode_into(word, offset, &mut instruction).then_some(())?;
            let node = Node::of_instruction(&instruction, index, &self.blank)?;
            let (semantics, next) =
                (node.class.semantics, Some(index + 1).filter(|&it| it < count));
            let target = instruction.target().and_then(|it| u32::try_from(it).ok());
            let target = target.map(|it| ByteOffset(it).index()).filter(|&it| it < count);
            if semantics.is(Kind::Return) {
                edges.push((index, any_return));
            } else if semantics.is(Kind::Branch) || semantics.is(Kind::Call) {
                let is_direct = semantics.is(Kind::Branch) || node.effects.reads.is_empty();
                edges.push((index, target.filter(|_| is_direct).unwrap_or(any_label)));
            }
            if semantics.is(Kind::Call) {
                edges.extend(next.map(|next| (any_return, next)));
            }
            if !semantics.transfers_control()
                || semantics.is(Kind::Call)
                || is_conditional(&instruction)
            {
                edges.extend(next.map(|next| (index, next)));
            }
            nodes.push(node);
        }
        nodes.resize(count + 2, self.blank.clone());
        Some(Code::of(nodes, &edges))
    }
}

fn is_conditional(instruction: &Instruction) -> bool {
    !instruction.guard.is_always()
        || instruction.tests_divergence()
        || instruction.terms.iter().filter_map(Term::register).any(|it| it.file.is_predicate())
}
