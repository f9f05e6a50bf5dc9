//! What lanes do together.
//!
//! SASS acts on whichever lanes are there, and PTX names them in a mask. The compiler makes lanes meet
//! before an operation unless it knows that they have, so the mask is the one that they last met with.
//! An operation that the compiler added itself works for any lanes, and gets `activemask`.

use sass_meaning::{
    Element, Gathering, Idiom, IdiomUse, MatrixProduct, Named, Node, NodeId, Place, Primitive,
    Reduction, Special, State, Width, float::Format,
};

use super::{
    Result,
    floats::rounding_name,
    slots::Slot,
    step::{Step, Words},
};
use crate::{
    ir::Effect,
    ptx::{Ptx, list},
    value::{Op, Value},
};

const WARP_BARRIER: &str = "bar.warp.sync $r";
/// How deep [`Step::is_block_uniform`] looks.
const DEEPEST: u32 = 6;

/// A meeting of lanes that the compiler added for the next operation.
#[derive(Clone, Copy)]
pub struct Gather {
    lanes: Value,
    /// Its position among the statements of the block.
    statement: usize,
    /// Whether the lanes may come from several places in the code, which PTX allows for `barrier`
    /// and not for `bar`.
    is_scattered: bool,
}

impl Step<'_, '_> {
    /// Whether the source wrote this operation of the warp. If not, the compiler added it.
    fn is_from_source(&self) -> bool {
        self.has_variable_mask().is_some()
    }

    /// For an operation that the source wrote, whether its mask of lanes was not a constant.
    fn has_variable_mask(&self) -> Option<bool> {
        self.raiser.section.warp_operations.get(&self.raiser.values.origin.offset).copied()
    }

    /// Removes the `bar.warp.sync` that the compiler put before this operation. In PTX the
    /// operation's own mask makes the lanes meet.
    fn take_gather(&mut self) -> Option<Gather> {
        let gather = self.raiser.gather.take()?;
        self.raiser.routine.blocks[self.raiser.block].statements.remove(gather.statement);
        Some(gather)
    }

    /// The mask of the lanes that run the instruction, and whether they wait for each other there.
    /// If they do, it must stay even where its result is unused.
    fn lanes(&mut self) -> (Value, bool) {
        if let Some(known) = self.lanes {
            return known;
        }
        let met = self.raiser.state[Slot::LANES];
        let is_in_helper = self.raiser.id != 0 || self.raiser.section.warp_operations.is_empty();
        let gather = (self.is_from_source() || is_in_helper).then(|| self.take_gather()).flatten();
        let lanes = match (gather, self.has_variable_mask()) {
            (Some(gather), _) => return *self.lanes.insert((gather.lanes, true)),
            (_, None) => self.active(),
            (_, Some(false))
                if self.raiser.values.as_number(met).is_none() && self.raiser.id == 0 =>
            {
                self.raiser.values.word(u32::MAX)
            }
            (_, Some(_)) => met,
        };
        let lanes = self.guarded(lanes);
        *self.lanes.insert((lanes, self.is_from_source()))
    }

    /// Those of `lanes` whose guard holds.
    fn guarded(&mut self, lanes: Value) -> Value {
        if self.raiser.values.as_number(self.guard).is_some()
            || self.is_block_uniform(self.guard, DEEPEST)
        {
            return lanes;
        }
        let (ballot, always) =
            (Ptx::new("vote.sync.ballot.b32 =r, $p, $r"), self.raiser.values.truth(true));
        self.raiser.perform(Effect::Query(ballot), &[self.guard, lanes], always)[0]
    }

    fn active(&mut self) -> Value {
        if self.raiser.values[self.raiser.state[Slot::ACTIVE]].op == Op::Undefined {
            let (query, always) =
                (Effect::Query(Ptx::new("activemask.b32 =r")), self.raiser.values.truth(true));
            self.raiser.state[Slot::ACTIVE] = self.raiser.perform(query, &[], always)[0];
        }
        self.raiser.state[Slot::ACTIVE]
    }

    /// Adds an operation of the warp, with the mask of its lanes as the last input.
    fn with_mask(&mut self, text: &str, inputs: &[Value]) -> Value {
        let ((lanes, has_effect), ptx) = (self.lanes(), Ptx::new(text));
        let effect = if has_effect { Effect::Ptx(ptx) } else { Effect::Query(ptx) };
        self.raiser.perform(effect, &[inputs, &[lanes]].concat(), self.guard)[0]
    }

    /// Where the compiler knows that the lanes are together, it leaves only a `NOP` of `__syncwarp`.
    /// That still orders their accesses.
    pub(super) fn keep_warp_barrier(&mut self) {
        if self.is_from_source() {
            let (lanes, _) = self.lanes();
            self.perform(WARP_BARRIER, &[lanes]);
        }
    }

    pub(super) fn gather(&mut self, lanes: NodeId, how: Gathering) -> Result<()> {
        let lanes = self.value(lanes)?;
        self.perform(WARP_BARRIER, &[lanes]);
        self.write(Slot::LANES, lanes);
        self.raiser.state.forget(Slot::ACTIVE, self.raiser.values);
        let statement = self.raiser.routine.blocks[self.raiser.block].statements.len() - 1;
        let is_scattered = how == Gathering::Collective || self.raiser.id != 0;
        self.raiser.gather =
            (!self.is_from_source()).then_some(Gather { lanes, statement, is_scattered });
        Ok(())
    }

    pub(super) fn set_barrier(&mut self, barrier: u8) -> Value {
        self.raiser.state[Slot::active_at(barrier)] = self.raiser.state[Slot::ACTIVE];
        self.raiser.state[Slot::LANES]
    }

    pub(super) fn reconverge(&mut self, barrier: u8) {
        self.write(Slot::LANES, self.raiser.state[Place::Convergence(barrier).into()]);
        self.raiser.state[Slot::ACTIVE] = self.raiser.state[Slot::active_at(barrier)];
        self.raiser.gather = None;
    }

    pub(super) fn arrive(&mut self, ids: [NodeId; 3], waits: bool) -> Result<()> {
        let is_scattered = self.take_gather().is_some_and(|it| it.is_scattered);
        let [barrier, threads, vote] = self.values(&ids)?[..] else {
            unreachable!("there are three")
        };
        let number = |it| self.raiser.values.as_number(it);
        let (counts, mut inputs) = (number(vote) != Some(0), Vec::new());
        let mut text = String::from(if is_scattered { "barrier." } else { "bar." });
        text += if counts {
            "red.popc.u32 =r,"
        } else if waits {
            "sync"
        } else {
            "arrive"
        };
        for (nth, operand) in [barrier, threads].into_iter().enumerate() {
            text += &match (number(operand), nth) {
                (Some(0), 1) => continue,
                (Some(number), _) => format!("{} {number}", ",".repeat(nth)),
                (None, _) => format!("{} $r", ",".repeat(nth)),
            };
            inputs.extend(number(operand).is_none().then_some(operand));
        }
        if counts {
            text += ", $p";
            inputs.push(vote);
        }
        let (results, all) = (self.perform(&text, &inputs), self.raiser.values.word(u32::MAX));
        let votes = results.first().copied().unwrap_or_else(|| self.raiser.values.word(0));
        self.write(Place::State(State::Votes).into(), votes);
        self.write(Slot::LANES, all);
        self.raiser.state.forget(Slot::ACTIVE, self.raiser.values);
        Ok(())
    }

    pub(super) fn collective(&mut self, node: &Node) -> Result<Value> {
        let inputs = self.values(&node.inputs())?;
        Ok(match node {
            Node::Ballot(_)
                if self.raiser.values.as_number(inputs[0]) == Some(1) && !self.lanes().1 =>
            {
                self.lanes().0
            }
            Node::Ballot(_) => self.with_mask("vote.sync.ballot.b32 =r, $p, $r", &inputs),
            Node::Peers(_) => self.with_mask("match.any.sync.b32 =r, $r, $r", &inputs),
            Node::Reduce(how, _) => {
                let name = match how {
                    Reduction::Sum => "add.u32",
                    Reduction::Least => "min.u32",
                    Reduction::Or => "or.b32",
                    Reduction::Xor => "xor.b32",
                };
                self.with_mask(&format!("redux.sync.{name} =r, $r, $r"), &inputs)
            }
            _ => {
                let last_lane = self.raiser.values.word(31);
                self.with_mask(&shuffle("idx"), &[inputs[0], inputs[1], last_lane])
            }
        })
    }

    pub(super) fn warp_idiom(&mut self, call: &IdiomUse) -> Result<Value> {
        let inputs = self.values(&call.inputs)?;
        Ok(match call.idiom {
            Idiom::Shuffle => self.with_mask(&shuffle(call.names[0]), &inputs),
            Idiom::Transpose => {
                self.perform("movmatrix.sync.aligned.m8n8.trans.b16 =r, $r", &inputs)[0]
            }
            _ if !self.is_from_source() && self.is_same_in_warp(call.inputs[0], inputs[0]) => {
                inputs[0]
            }
            Idiom::AllLanes => self.with_mask("vote.sync.all.pred =p, $p, $r", &inputs),
            _ => self.with_mask("vote.sync.any.pred =p, $p, $r", &inputs),
        })
    }

    /// What a uniform register gets of a node: the value of the lowest lane.
    pub(super) fn uniform(&mut self, id: NodeId) -> Result<Value> {
        let value = self.value(id)?;
        if self.is_same_in_warp(id, value) {
            return Ok(value);
        }
        if self.raiser.values.width(value) != Width::Word {
            return Err("it puts a thread's truth value in a uniform predicate".into());
        }
        let active = self.active();
        let (lanes, values) = (self.guarded(active), &mut *self.raiser.values);
        let reversed = values.apply(Primitive::Reverse, &[lanes]);
        let inputs =
            [value, values.apply(Primitive::LeadingZeros, &[reversed]), values.word(31), lanes];
        Ok(self.raiser.perform(Effect::Query(Ptx::new(&shuffle("idx"))), &inputs, self.guard)[0])
    }

    fn is_same_in_warp(&self, id: NodeId, value: Value) -> bool {
        self.is_uniform(id) || self.is_block_uniform(value, DEEPEST)
    }

    fn is_uniform(&self, id: NodeId) -> bool {
        match &self.meaning[id] {
            Node::Read(Place::Register(register)) => register.file.is_uniform(),
            Node::Special(
                Special::Lane | Special::ThreadX | Special::ThreadY | Special::ThreadZ,
            ) => false,
            Node::Ballot(_) | Node::Reduce(..) => true,
            Node::Idiom(call) if matches!(call.idiom, Idiom::AllLanes | Idiom::AnyLane) => true,
            Node::Apply(_, _, inputs) => inputs.iter().all(|&it| self.is_uniform(it)),
            other => other.inputs().into_iter().all(|it| self.is_uniform(it)),
        }
    }

    /// Whether `value` is plainly the same in all threads of a block.
    fn is_block_uniform(&self, value: Value, depth: u32) -> bool {
        let node = &self.raiser.values[value];
        match node.op {
            Op::Variable => false,
            Op::Ptx(ptx) if node.inputs.is_empty() => {
                ["%ctaid", "%n", "%cluster"].iter().any(|it| ptx.name().starts_with(it))
            }
            _ => node.inputs.iter().all(|&it| depth > 0 && self.is_block_uniform(it, depth - 1)),
        }
    }

    pub(super) fn product(
        &mut self,
        product: &MatrixProduct,
        matrices: &[Vec<NodeId>; 3],
    ) -> Result<Words> {
        let [a, b, c] = product.elements.map(|element| match element {
            Element::Unsigned(1) => "b1".into(),
            Element::Unsigned(bits) => format!("u{bits}"),
            Element::Signed(bits) => format!("s{bits}"),
            Element::Float(format) => format.name().to_owned(),
        });
        let operand = |nth: usize, mark: char| match product.elements[nth] {
            Element::Float(Format::F64) => list(&format!("{mark}d"), matrices[nth].len() / 2),
            Element::Float(Format::F32) => list(&format!("{mark}f"), matrices[nth].len()),
            _ => list(&format!("{mark}r"), matrices[nth].len()),
        };
        let (before, after) = match &*a {
            "f64" => (format!(".{}", rounding_name(product.rounding)), ""),
            "b1" => (String::new(), ".and.popc"),
            _ => (if product.saturates { ".satfinite" } else { "" }.into(), ""),
        };
        let operands =
            [operand(2, '='), operand(0, '$'), operand(1, '$'), operand(2, '$')].join(", ");
        let shape = format!("m{}n8k{}", product.rows, product.depth);
        let text =
            format!("mma.sync.aligned.{shape}.row.col{before}.{c}.{a}.{b}.{c}{after} {operands}");
        let inputs = self.values(&matrices.concat())?;
        Ok(self.perform(&text, &inputs))
    }
}

fn shuffle(mode: &str) -> String {
    format!("shfl.sync.{mode}.b32 =r, $r, $r, $r, $r")
}
