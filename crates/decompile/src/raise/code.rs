//! The instructions of a section, each with its meaning.

use std::{
    cell::OnceCell,
    sync::{Arc, Mutex, PoisonError},
};

use rustc_hash::FxHashMap;
use sass_analysis::{Cfg, Function};
use sass_common::ByteOffset;
use sass_cubin::Relocation;
use sass_isa::{
    Control, Guard, Instruction, Table, Word,
    semantics::{Scope, Semantics},
};
use sass_meaning::{Action, Idiom, Meaning, Node, NodeId, Width};

use super::slots::{Slot, Slots};

/// The cache of meanings is emptied at this size, which takes some tens of megabytes.
const MOST_KEPT: usize = 1 << 16;

pub struct Decoded {
    pub guard: Guard,
    pub meaning: Result<Meaning, String>,
    pub scope: Option<Scope>,
    pub reads: Slots,
    pub writes: Slots,
}

/// The words of a cubin that have been expanded. Most recur, and expanding is slow.
#[derive(Default)]
pub struct Meanings(Mutex<FxHashMap<u128, Arc<Decoded>>>);

pub struct Section<'a> {
    pub source: sass_cubin::Function<'a>,
    pub function: Function<'a>,
    pub cfg: Cfg,
    /// See [`sass_cubin::Function::warp_operations`].
    pub warp_operations: FxHashMap<ByteOffset, bool>,
    pub relocations: FxHashMap<u64, Relocation>,
    table: &'a Table,
    meanings: &'a Meanings,
    decoded: Vec<OnceCell<Arc<Decoded>>>,
}

impl<'a> Section<'a> {
    pub fn new(source: sass_cubin::Function<'a>, table: &'a Table, meanings: &'a Meanings) -> Self {
        let function = sass_load::function(source, table);
        Self {
            source,
            cfg: Cfg::new(&function),
            warp_operations: source.warp_operations().collect(),
            relocations: source.relocations().map(|it| (it.offset, it)).collect(),
            decoded: vec![OnceCell::new(); function.code.count()],
            function,
            table,
            meanings,
        }
    }

    pub fn control(&self, index: usize) -> Option<Control> {
        self.function.code.word(index).map(Control::of)
    }

    pub fn decoded(&self, index: usize) -> &Decoded {
        self.decoded[index].get_or_init(|| {
            let key = self.function.code.word(index).map(|Word(bits)| bits & !Control::MASK);
            let kept = || self.meanings.0.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(known) = key.and_then(|key| kept().get(&key).cloned()) {
                return known;
            }
            let instruction = self.instruction(ByteOffset::of_index(index));
            let decoded = Arc::new(Decoded::of(instruction.as_ref()));
            // A branch's target depends on where its word stands, so its meaning cannot be reused.
            let has_target = decoded.nodes().any(|it| matches!(it, Node::CodeAddress(_)));
            if let Some(key) = key.filter(|_| !has_target) {
                let mut kept = kept();
                if kept.len() >= MOST_KEPT {
                    kept.clear();
                }
                kept.insert(key, decoded.clone());
            }
            decoded
        })
    }

    fn instruction(&self, offset: ByteOffset) -> Option<Instruction> {
        self.table.decode(self.function.code.word(offset.index())?, offset)
    }

    pub fn text(&self, offset: ByteOffset) -> String {
        match (self.instruction(offset), self.function.code.word(offset.index())) {
            (Some(instruction), _) => instruction.to_string(),
            (_, word) => format!("{:#034x}", word.map_or(0, |it| it.0)),
        }
    }
}

impl Decoded {
    fn of(instruction: Option<&Instruction>) -> Self {
        let meaning = match instruction {
            Some(it) => Meaning::with_idioms(it).map_err(|unknown| unknown.to_string()),
            None => Err("no table has this word".into()),
        };
        let (mut reads, mut writes) = (Slots::default(), Slots::default());
        if let Some(instruction) = instruction {
            reads.extend(instruction.uses().filter(|it| !it.is_constant()).map(Slot::from));
            reads.extend(
                [instruction.guard.predicate]
                    .into_iter()
                    .filter(|it| !it.is_constant())
                    .map(Slot::from),
            );
            writes.extend(instruction.defs().filter(|it| !it.is_constant()).map(Slot::from));
        }
        for (_, node, _) in meaning.iter().flat_map(Meaning::nodes) {
            if let &Node::Read(place) = node {
                reads.extend([place.into()]);
            }
        }
        for action in meaning.iter().flat_map(Meaning::actions) {
            match *action {
                Action::Write { place, .. } => writes.extend([place.into()]),
                Action::Gather { .. } => writes.extend([Slot::LANES]),
                Action::Reconverge { barrier } => {
                    reads.extend([sass_meaning::Place::Convergence(barrier).into()]);
                    writes.extend([Slot::LANES]);
                }
                Action::Arrive { .. } => {
                    writes.extend([sass_meaning::Place::State(sass_meaning::State::Votes).into()]);
                    writes.extend([Slot::LANES]);
                }
                _ => {}
            }
        }
        let guard = instruction.map_or(Guard::ALWAYS, |it| it.guard);
        let scope = instruction.and_then(Semantics::of).and_then(|it| it.scope);
        Self { guard, meaning, scope, reads, writes }
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.meaning.iter().flat_map(Meaning::nodes).map(|(_, node, _)| node)
    }

    pub fn has(&self, idiom: Idiom) -> bool {
        self.nodes().any(|node| matches!(node, Node::Idiom(call) if call.idiom == idiom))
    }

    /// For a branch that only tests whether the warp has diverged, whether a diverged warp takes it.
    ///
    /// Such a branch chooses between a shortcut and code that works for any warp. We keep the latter,
    /// since it names the masks of lanes that the source did.
    pub fn jumps_if_diverged(&self) -> Option<bool> {
        fn evaluate(meaning: &Meaning, id: NodeId) -> Option<u64> {
            match &meaning[id] {
                &Node::Number(number) => Some(number),
                Node::Idiom(call) if call.idiom == Idiom::Converged => Some(0),
                Node::Apply(primitive, Width::Bit, inputs) if inputs.len() == 2 => {
                    let [a, b] = [evaluate(meaning, inputs[0])?, evaluate(meaning, inputs[1])?];
                    Some(primitive.evaluate(Width::Bit, [a, b, 0]))
                }
                _ => None,
            }
        }
        let meaning = self.meaning.as_ref().ok().filter(|_| self.has(Idiom::Converged))?;
        match *meaning.actions() {
            [Action::Jump { when, .. }] => Some(evaluate(meaning, when)? != 0),
            _ => None,
        }
    }
}
