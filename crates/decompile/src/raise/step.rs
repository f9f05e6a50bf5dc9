//! Raises one instruction from the graph of its meaning.

use sass_isa::Guard;
use sass_meaning::{
    Action, Idiom, IdiomUse, Meaning, Node, NodeId, Place, Primitive, Special, Width,
};
use smallvec::SmallVec;

use super::{Raiser, Result, code::Decoded, slots::Slot};
use crate::{
    ir::Effect,
    ptx::{self, Ptx},
    value::{Op, Value},
};

/// The most stack that a GPU gives a thread.
const LARGEST_FRAME: u32 = 512 << 10;

pub type Words = SmallVec<[Value; 4]>;

/// How an instruction leaves its block.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub when: Value,
    pub to: Option<Value>,
}

pub struct Step<'s, 'a> {
    pub(super) raiser: &'s mut Raiser<'a>,
    pub decoded: &'a Decoded,
    pub meaning: &'a Meaning,
    pub guard: Value,
    /// The value or the words of each node that has been raised.
    raised: SmallVec<[Option<Words>; 16]>,
    /// What an atomic found in memory.
    pub found: Option<Words>,
    /// What [`Step::lanes`] gave, once it has been asked.
    pub lanes: Option<(Value, bool)>,
    clock: Option<Words>,
}

impl<'a> Raiser<'a> {
    pub(super) fn instruction(&mut self, index: usize) -> Option<Transfer> {
        let decoded = self.section.decoded(index);
        let reads_guard = decoded.meaning.as_ref().is_ok_and(Meaning::reads_guard);
        let guard = self.guard(if reads_guard { Guard::ALWAYS } else { decoded.guard });
        self.await_scoreboard(index, decoded);
        if self.values.as_number(guard) == Some(0) {
            return Some(Transfer { when: guard, to: None });
        }
        let raised = decoded.meaning.as_ref().map_err(String::clone).and_then(|meaning| {
            let raised = SmallVec::from_elem(None, meaning.nodes().len());
            let (found, lanes, clock) = (None, None, None);
            Step { raiser: self, decoded, meaning, guard, raised, found, lanes, clock }.run()
        });
        raised.unwrap_or_else(|why| {
            let inputs = Vec::from_iter(decoded.reads.iter().map(|slot| self.state[slot]));
            let results = Vec::from_iter(decoded.writes.iter().map(|slot| {
                self.state[slot] = self.values.variable(slot.width());
                self.state[slot]
            }));
            self.refuse(why, &inputs, &results);
            Some(Transfer { when: guard, to: None })
        })
    }

    fn guard(&mut self, guard: Guard) -> Value {
        let holds = match guard.predicate.is_constant() {
            true => self.values.truth(true),
            false => self.state[guard.predicate.into()],
        };
        if guard.negated { self.values.not(holds) } else { holds }
    }

    /// Each long as two words.
    pub(super) fn words_of(&mut self, values: &[Value]) -> Words {
        let mut words = Words::new();
        for &value in values {
            match self.values.width(value) {
                Width::Long => words.extend(self.values.halves(value)),
                _ => words.push(value),
            }
        }
        words
    }

    /// Adds a statement of PTX. A long of its inputs may be given as two words.
    pub(super) fn perform(&mut self, effect: Effect, inputs: &[Value], guard: Value) -> Words {
        let (Effect::Ptx(ptx) | Effect::Query(ptx)) = effect else { unreachable!("it is PTX") };
        let mut rest = inputs;
        let inputs = Vec::from_iter(ptx.inputs().map(|slot| {
            let is_split = slot.width() == Width::Long && self.values.width(rest[0]) == Width::Word;
            let own = rest.split_off(..1 + usize::from(is_split)).unwrap_or_default();
            if is_split { self.values.apply(Primitive::Pair, own) } else { own[0] }
        }));
        let results = ptx.results().map(|it| self.values.variable(ptx::Slot::width(it))).collect();
        let results = self.emit(effect, &inputs, results, guard);
        self.words_of(&results)
    }
}

impl<'a> Step<'_, 'a> {
    fn run(mut self) -> Result<Option<Transfer>> {
        self.check_relocation()?;
        // Effects go before loads, since an atomic's load only takes the words that its idiom found.
        for is_load in [false, true] {
            for (id, node, _) in self.meaning.nodes() {
                match node {
                    Node::Idiom(call) if call.has_effect && !is_load => self.words(id)?,
                    Node::Load(_) if is_load => self.words(id)?,
                    _ => continue,
                };
            }
        }
        if self.meaning.nodes().len() + self.meaning.actions().len() == 0 {
            self.keep_warp_barrier();
        }
        let (mut writes, mut transfer) = (SmallVec::<[_; 4]>::new(), None);
        for action in self.meaning.actions() {
            match *action {
                Action::Write { place, value } => writes.push((place, self.written(place, value)?)),
                Action::Store { ref access, ref words } => self.store(access, words)?,
                Action::Jump { to, when } => transfer = self.jump(to, when)?,
                Action::Exit { when } => {
                    transfer = Some(Transfer { when: self.when(when)?, to: None })
                }
                Action::Trap => transfer = Some(Transfer { when: self.guard, to: None }),
                Action::Reconverge { barrier } => self.reconverge(barrier),
                Action::Gather { lanes, how } => self.gather(lanes, how)?,
                Action::Arrive { barrier, threads, vote, waits } => {
                    self.arrive([barrier, threads, vote], waits)?;
                }
                // Source code has neither, and the compiler that builds it adds its own.
                Action::Leave { .. } | Action::Yield => {}
            }
        }
        writes.into_iter().for_each(|(place, value)| self.write(place.into(), value));
        Ok(transfer)
    }

    fn jump(&mut self, to: NodeId, when: NodeId) -> Result<Option<Transfer>> {
        let (to, when) = (self.value(to)?, self.when(when)?);
        let (offset, cfg) = (self.raiser.values.origin.offset, &self.raiser.section.cfg);
        let block = cfg.block_of(offset).map(|it| &cfg.blocks()[it]);
        let ends_block = block.is_some_and(|it| {
            it.last() == offset && it.ending != sass_analysis::Ending::FallThrough
        });
        match ends_block || self.raiser.values.as_number(to) == Some(offset.next().0.into()) {
            true => Ok(Some(Transfer { when, to: Some(to) })),
            false => Err("where it goes is not known".into()),
        }
    }

    fn written(&mut self, place: Place, id: NodeId) -> Result<Value> {
        match place {
            Place::Convergence(barrier) if matches!(self.meaning[id], Node::Ballot(_)) => {
                Ok(self.set_barrier(barrier))
            }
            Place::Register(register) if register.file.is_uniform() => self.uniform(id),
            _ => self.value(id),
        }
        .and_then(|value| self.relocated(value))
    }

    pub fn write(&mut self, slot: Slot, mut value: Value) {
        let Raiser { values, state, routine, top_of_stack, has_fixed_frame, .. } =
            &mut *self.raiser;
        let takes_carry = || {
            self.meaning
                .nodes()
                .any(|(_, it, width)| width == Width::Bit && matches!(it, Node::Read(_)))
        };
        if takes_carry()
            && let Some((low, long)) = values.carried_sum(value)
        {
            // Both registers now hold halves of one value, so the next sum of them finds it at once.
            let [whole_low, whole_high] = values.halves(long);
            let is_guarded = values.as_number(self.guard).is_none();
            for other in Slot::words().filter(|&it| it != Slot::STACK_POINTER) {
                if state[other] == low
                    || is_guarded && values.given(self.guard, state[other]) == low
                {
                    state[other] = values.select(self.guard, whole_low, state[other]);
                }
            }
            value = whole_high;
        }
        state[slot] = values.select(self.guard, value, state[slot]);
        if slot == Slot::STACK_POINTER {
            let (base, offset) = values.split_offset(state[slot]);
            let depth = (offset as u32).wrapping_neg();
            match base == *top_of_stack && depth <= LARGEST_FRAME {
                true => routine.frame = routine.frame.max(depth),
                false => *has_fixed_frame = false,
            }
        }
    }

    /// Whether a thread runs the instruction, and `condition` holds in it.
    pub fn when(&mut self, condition: NodeId) -> Result<Value> {
        let condition = self.value(condition)?;
        Ok(self.raiser.values.apply(Primitive::And, &[self.guard, condition]))
    }

    pub fn value(&mut self, id: NodeId) -> Result<Value> {
        Ok(self.words(id)?[0])
    }

    pub fn values(&mut self, ids: &[NodeId]) -> Result<Words> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// A number that the instruction states.
    pub fn number(&self, id: NodeId) -> Result<u64> {
        match self.meaning[id] {
            Node::Number(number) => Ok(number),
            _ => Err("PTX needs a number where it has a register".into()),
        }
    }

    pub fn compute(&mut self, text: &str, inputs: &[Value]) -> Value {
        self.raiser.values.compute(Ptx::new(text), inputs)
    }

    pub fn perform(&mut self, text: &str, inputs: &[Value]) -> Words {
        self.raiser.perform(Effect::Ptx(Ptx::new(text)), inputs, self.guard)
    }

    pub fn special_register(&mut self, name: &str) -> Value {
        self.compute(&format!("mov.u32 =r, %{name}"), &[])
    }

    fn words(&mut self, id: NodeId) -> Result<Words> {
        if let Some(known) = &self.raised[id.index()] {
            return Ok(known.clone());
        }
        let words = match &self.meaning[id] {
            Node::Load(access) => self.load(access)?,
            Node::Product(product, matrices) => self.product(product, matrices)?,
            Node::Idiom(call) if call.has_effect => self.effect(call)?,
            node => [self.single(node, self.meaning.width(id))?].into_iter().collect(),
        };
        self.raised[id.index()] = Some(words.clone());
        Ok(words)
    }

    fn single(&mut self, node: &'a Node, width: Width) -> Result<Value> {
        let values = &mut *self.raiser.values;
        Ok(match *node {
            Node::Number(number) => values.number(number, width),
            Node::Read(place) => values.given(self.guard, self.raiser.state[place.into()]),
            // Only calls and jump tables use such an address, and neither keeps it.
            Node::CodeAddress(offset) => values.number(offset.cast_unsigned(), width),
            Node::OwnAddress => values.number(values.origin.offset.0.into(), width),
            Node::Special(special) => self.special(special),
            Node::Apply(primitive, _, ref inputs) => self.apply(primitive, inputs)?,
            Node::Part(whole, nth) => self.words(whole)?[usize::from(nth)],
            Node::IsIn(space, address) => self.is_in(space, address)?,
            Node::Idiom(ref call) => self.idiom(call)?,
            _ => self.collective(node)?,
        })
    }

    fn apply(&mut self, primitive: Primitive, ids: &[NodeId]) -> Result<Value> {
        if let Some(value) = self.float(primitive, ids, false)? {
            return Ok(value);
        }
        if primitive == Primitive::Or
            && let Some(value) = self.logic([ids[0], ids[1]])?
        {
            return Ok(value);
        }
        let inputs = self.values(ids)?;
        let values = &mut *self.raiser.values;
        // From sm_90 on, the top byte of a shared address is the block's rank in its cluster. Each
        // access adds the new array's address, which has that byte too, so it must not count twice.
        let is_rank = matches!(values[inputs[0]].op, Op::Ptx(it) if it.text() == RANK);
        if primitive == Primitive::ShiftLeft && is_rank && values.as_number(inputs[1]) == Some(24) {
            return Ok(values.number(0, values.width(inputs[0])));
        }
        Ok(values.apply(primitive, &inputs))
    }

    fn special(&mut self, special: Special) -> Value {
        let name = match special {
            Special::Lane => "laneid",
            Special::Warp => "warpid",
            Special::ThreadX => "tid.x",
            Special::ThreadY => "tid.y",
            Special::ThreadZ => "tid.z",
            Special::BlockX => "ctaid.x",
            Special::BlockY => "ctaid.y",
            Special::BlockZ => "ctaid.z",
            Special::Multiprocessor => "smid",
            Special::RankInCluster => return self.compute(RANK, &[]),
            Special::ClockLow => return self.clock()[0],
            Special::ClockHigh => return self.clock()[1],
            Special::SharedWindow => return self.shared_window()[1],
            Special::LocalWindow => return self.local_window()[1],
            // A debug build checks that its frame fits, and the new frame is the compiler's concern.
            Special::StackLimit => return self.raiser.values.word(0),
            Special::ClusterShape | Special::LiveLanes | Special::SharedSize => {
                return self
                    .raiser
                    .values
                    .unknown("a special register that PTX lacks", Width::Word);
            }
        };
        self.special_register(name)
    }

    fn clock(&mut self) -> Words {
        let name = if self.decoded.has(Idiom::Timer) { "globaltimer" } else { "clock64" };
        let words = self.clock.take();
        let words = words.unwrap_or_else(|| self.perform(&format!("mov.u64 =l, %{name}"), &[]));
        self.clock.insert(words).clone()
    }

    fn idiom(&mut self, call: &IdiomUse) -> Result<Value> {
        match call.idiom {
            Idiom::Timer | Idiom::UpToNan => self.value(call.inputs[0]),
            Idiom::Converged => Ok(self.raiser.values.truth(false)),
            Idiom::Permute => self.permute(&call.inputs),
            Idiom::DotProduct => self.dot_product(&call.inputs),
            Idiom::Shuffle | Idiom::AllLanes | Idiom::AnyLane | Idiom::Transpose => {
                self.warp_idiom(call)
            }
            _ => self.float_idiom(call),
        }
    }

    /// A permutation that only extracts or joins parts of words becomes shifts and masks, which
    /// simplify further.
    fn permute(&mut self, ids: &[NodeId]) -> Result<Value> {
        use Primitive::{And, Or, ShiftLeft, ShiftRight, ShiftRightSigned};
        let inputs = self.values(ids)?;
        let values = &mut *self.raiser.values;
        let Some(selector) = values.as_number(inputs[2]).map(|it| it & 0xffff) else {
            return Ok(self.compute(PERMUTE, &inputs));
        };
        let nibbles = [0, 4, 8, 12].map(|by| selector >> by & 15);
        let word = |nibble: u64| inputs[(nibble as usize >> 2) & 1];
        let byte = |nibble: u64| values.bounds(word(nibble)).bits >> (8 * (nibble & 3)) & 0xff;
        let run = |from: usize| {
            let first = nibbles[from];
            (0..4 - from as u64)
                .take_while(|&it| {
                    first < 8 && first % 4 + it < 4 && nibbles[from + it as usize] == first + it
                })
                .count()
        };
        let (count, source, from) = (run(0), word(nibbles[0]), 8 * (nibbles[0] & 3));
        let (bits, rest) = (8 * count as u64, &nibbles[count..]);
        Ok(if count > 0 && rest.iter().all(|&it| byte(it) == 0) {
            let shifted = values.with(ShiftRight, source, from);
            values.with(And, shifted, (1 << bits) - 1)
        } else if count > 0 && rest.iter().all(|&it| it == nibbles[count - 1] + 8) {
            let shifted = values.with(ShiftLeft, source, 32 - bits - from);
            values.with(ShiftRightSigned, shifted, 32 - bits)
        } else if count >= 2
            && run(2) == 2
            && (nibbles[0] | nibbles[2]) & 1 == 0
            && values.bounds(source).bits >> 16 == 0
        {
            let [low, high] = [0, 2]
                .map(|nth| values.with(ShiftRight, word(nibbles[nth]), 8 * (nibbles[nth] & 3)));
            let high = values.with(ShiftLeft, high, 16);
            values.apply(Or, &[low, high])
        } else {
            self.compute(PERMUTE, &inputs)
        })
    }

    fn dot_product(&mut self, ids: &[NodeId]) -> Result<Value> {
        let inputs = self.values(&ids[..3])?;
        let operation = match (self.number(ids[3])?, self.number(ids[4])?) {
            (4, _) => "dp4a",
            (_, 0) => "dp2a.lo",
            _ => "dp2a.hi",
        };
        let signs = [self.number(ids[5])? != 0, self.number(ids[6])? != 0];
        let [(a, x), (b, y), (_, sum)] = [signs[0], signs[1], signs[0] | signs[1]]
            .map(|is_signed| if is_signed { ("s32", 's') } else { ("u32", 'r') });
        Ok(self.compute(&format!("{operation}.{a}.{b} ={sum}, ${x}, ${y}, ${sum}"), &inputs))
    }
}

const RANK: &str = "mov.u32 =r, %cluster_ctarank";
const PERMUTE: &str = "prmt.b32 =r, $r, $r, $r";
