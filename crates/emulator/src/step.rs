//! Translates a meaning into operations on whole warps.
//!
//! A warp keeps its registers and an instruction's temporaries in *slots*, each one word for every
//! lane. A long is two slots, so pairing registers and taking halves costs nothing.

use sass_isa::{
    Guard, Register, RegisterFile,
    memory::{Direction, Ordering},
};
use sass_meaning::{
    Action, AddressSpace, Gathering, MatrixProduct, Meaning, Node, NodeId, Place, Primitive,
    Reduction, Special, State, Width,
};

use crate::{
    Cause,
    device::word_of,
    module::Position,
    program::{Bank, Program},
};

pub(crate) type Slot = u16;

const FIRST_STATE: Slot = 8;
const FIRST_CONVERGENCE: Slot = 12;
pub(crate) const FIRST_REGISTER: Slot = 28;
const FIRST_UNIFORM_PREDICATE: u16 = 256;
/// How many scalars a warp has for its uniform registers and predicates.
pub(crate) const UNIFORMS: usize = 264;

/// Where a word comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Slot(Slot),
    Uniform(u16),
    Number(u32),
}

/// The lower and the upper word of a value.
pub(crate) type Value = [Source; 2];

const ZERO: Source = Source::Number(0);

/// One instruction, ready to run.
#[derive(Debug)]
pub(crate) struct Step<'a> {
    /// The predicate that decides which lanes run it, and the value for which they do.
    pub guard: Option<(Source, bool)>,
    pub operations: Vec<Operation<'a>>,
    pub control: Option<Control>,
    /// How many slots it needs, with one to spare, so that any result may be taken for a long.
    pub slots: usize,
    pub turns: Turns,
    /// Whether it is a strong access, by which a thread may be waiting for another.
    pub is_strong: bool,
    /// Whether that access may be to global memory, where other blocks see it.
    pub is_seen_by_grid: bool,
}

/// How the lanes share a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turns {
    AllAtOnce,
    /// Each lane finishes an atomic before the next starts.
    OneByOne,
    /// An atomic of the uniform datapath happens once for the warp.
    FirstOnly,
}

/// `to` is the first of the slots that take the result.
#[derive(Debug)]
pub(crate) enum Operation<'a> {
    Apply {
        primitive: Primitive,
        width: Width,
        inputs: [Value; 3],
        to: Slot,
    },
    /// Only in the lanes that run.
    Write {
        from: Source,
        to: Slot,
    },
    WriteUniform {
        from: Source,
        to: u16,
    },
    Load {
        access: Access<'a>,
        to: Slot,
    },
    Store {
        access: Access<'a>,
        words: Vec<Source>,
    },
    Special {
        special: Special,
        to: Slot,
    },
    IsIn {
        memory: AddressSpace,
        address: Value,
        to: Slot,
    },
    Ballot {
        vote: Source,
        to: Slot,
    },
    Shuffle {
        value: Source,
        lane: Source,
        to: Slot,
    },
    Peers {
        value: Source,
        to: Slot,
    },
    Reduce {
        how: Reduction,
        value: Source,
        to: Slot,
    },
    Product {
        product: MatrixProduct,
        matrices: Box<[Vec<Source>; 3]>,
        to: Slot,
    },
}

#[derive(Debug)]
pub(crate) struct Access<'a> {
    pub memory: AddressSpace,
    pub bank: Bank<'a>,
    pub address: Value,
    pub bytes: u32,
    pub when: Source,
}

/// As the [`Action`]s of the same names.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    Jump { to: Value, when: Source },
    Exit { when: Source },
    Trap,
    Leave { barrier: Slot, when: Source },
    Reconverge { barrier: Slot },
    Gather { lanes: Source, how: Gathering },
    Arrive { barrier: Source, threads: Source, vote: Source, waits: bool },
    Yield,
}

pub(crate) fn state_slot(state: State) -> Slot {
    FIRST_STATE + state as Slot
}

/// Where a warp keeps `register`.
pub(crate) fn source_of(register: Register) -> Source {
    let index = u16::from(register.index);
    match register.file {
        file if register.is_constant() => Source::Number(file.is_predicate().into()),
        RegisterFile::Predicate => Source::Slot(index),
        RegisterFile::General => Source::Slot(FIRST_REGISTER + index),
        RegisterFile::Uniform => Source::Uniform(index),
        RegisterFile::UniformPredicate => Source::Uniform(FIRST_UNIFORM_PREDICATE + index),
    }
}

pub(crate) fn translate<'a>(
    program: &Program<'a>,
    position: Position,
    guard: Guard,
    meaning: &Meaning,
) -> Result<Step<'a>, Cause> {
    let mut translator = Translator {
        program,
        position,
        values: Vec::new(),
        operations: Vec::new(),
        next_slot: FIRST_REGISTER + program.setup.registers as Slot,
    };
    for (id, node, width) in meaning.nodes() {
        let words = translator.node(node, width)?;
        let words = if is_overwritten_early(meaning, id) { translator.copy(words) } else { words };
        translator.values.push(words);
    }
    let mut control = None;
    for action in meaning.actions() {
        control = translator.action(action)?.or(control);
    }
    let strong = || meaning.accesses().filter(|access| access.ordering != Ordering::Weak);
    let turns = match meaning.accesses().any(|access| access.direction == Direction::Update) {
        true if guard.predicate.file.is_uniform() => Turns::FirstOnly,
        true => Turns::OneByOne,
        false => Turns::AllAtOnce,
    };
    let is_guarded = !guard.is_always() && !meaning.reads_guard();
    Ok(Step {
        guard: is_guarded.then(|| (source_of(guard.predicate), !guard.negated)),
        operations: translator.operations,
        control,
        slots: usize::from(translator.next_slot) + 1,
        turns,
        is_strong: strong().next().is_some(),
        is_seen_by_grid: strong()
            .any(|it| matches!(it.memory, AddressSpace::Global | AddressSpace::Generic)),
    })
}

/// Whether `id` reads a place that an action writes while other actions may still need the old value.
fn is_overwritten_early(meaning: &Meaning, id: NodeId) -> bool {
    let (&Node::Read(read), [earlier @ .., _]) = (&meaning[id], meaning.actions()) else {
        return false;
    };
    let is_passed_on = |action: &Action| match action {
        Action::Write { value, .. } => is_alias(meaning, *value, id),
        _ => true,
    };
    let writes = |action: &Action| matches!(action, Action::Write { place, .. } if *place == read);
    earlier
        .iter()
        .position(writes)
        .is_some_and(|at| meaning.actions()[at + 1..].iter().any(is_passed_on))
}

/// Whether the translation of `value` may be the very slot of `read`.
fn is_alias(meaning: &Meaning, value: NodeId, read: NodeId) -> bool {
    match &meaning[value] {
        Node::Apply(Primitive::Low | Primitive::High | Primitive::Pair, _, inputs) => {
            inputs.iter().any(|&input| is_alias(meaning, input, read))
        }
        _ => value == read,
    }
}

struct Translator<'p, 'a> {
    program: &'p Program<'a>,
    position: Position,
    /// The words of each node so far.
    values: Vec<Vec<Source>>,
    operations: Vec<Operation<'a>>,
    next_slot: Slot,
}

impl<'a> Translator<'_, 'a> {
    fn node(&mut self, node: &Node, width: Width) -> Result<Vec<Source>, Cause> {
        let number = |number: u64| {
            vec![Source::Number(number as u32), Source::Number((number >> 32) as u32)]
        };
        let (to, mut count) = (self.next_slot, width.bits().div_ceil(32) as usize);
        let operation = match *node {
            Node::Number(value) => return Ok(number(value)),
            Node::CodeAddress(offset) => return Ok(number(self.position.address_of(offset))),
            Node::OwnAddress => return Ok(number(self.position.address())),
            Node::Read(place) => return Ok(vec![self.place(place)?]),
            Node::Part(whole, nth) => {
                return Ok(vec![self.values[whole.index()][usize::from(nth)]]);
            }
            Node::Apply(primitive, width, ref inputs) => {
                let inputs =
                    [0, 1, 2].map(|nth| inputs.get(nth).map_or([ZERO; 2], |&it| self.value(it)));
                match primitive {
                    Primitive::Low => return Ok(vec![inputs[0][0]]),
                    Primitive::High => return Ok(vec![inputs[0][1]]),
                    Primitive::Pair => return Ok(vec![inputs[0][0], inputs[1][0]]),
                    _ if let [Some(a), Some(b), Some(c)] = inputs.map(as_number) => {
                        return Ok(number(primitive.evaluate(width, [a, b, c])));
                    }
                    _ => Operation::Apply { primitive, width, inputs, to },
                }
            }
            Node::Load(access) => {
                let access = self.access(access)?;
                if let Some(words) = fixed_constant(&access) {
                    return Ok(words);
                }
                count = access.bytes.div_ceil(4) as usize;
                Operation::Load { access, to }
            }
            Node::Special(special) => Operation::Special { special, to },
            Node::IsIn(memory, address) => {
                Operation::IsIn { memory, address: self.value(address), to }
            }
            Node::Ballot(vote) => Operation::Ballot { vote: self.word(vote), to },
            Node::Shuffle { value, lane } => {
                Operation::Shuffle { value: self.word(value), lane: self.word(lane), to }
            }
            Node::Idiom(_) => unreachable!("`Meaning::of` spells out every idiom"),
            Node::Peers(value) => Operation::Peers { value: self.word(value), to },
            Node::Reduce(how, value) => Operation::Reduce { how, value: self.word(value), to },
            Node::Product(product, ref matrices) => {
                count = product.words()[2];
                let matrices = matrices.each_ref().map(|words| self.words(words)).into();
                Operation::Product { product, matrices, to }
            }
        };
        Ok(self.emit(operation, count))
    }

    /// Adds an operation whose result takes the next `count` slots.
    fn emit(&mut self, operation: Operation<'a>, count: usize) -> Vec<Source> {
        self.operations.push(operation);
        let first = self.next_slot;
        self.next_slot += count as Slot;
        (first..self.next_slot).map(Source::Slot).collect()
    }

    fn copy(&mut self, words: Vec<Source>) -> Vec<Source> {
        self.emit(Operation::Write { from: words[0], to: self.next_slot }, 1)
    }

    fn action(&mut self, action: &Action) -> Result<Option<Control>, Cause> {
        let barrier_slot = |number: u8| FIRST_CONVERGENCE + Slot::from(number);
        Ok(Some(match *action {
            Action::Write { place, value } => {
                let from = self.word(value);
                match self.place(place)? {
                    Source::Slot(to) => self.operations.push(Operation::Write { from, to }),
                    Source::Uniform(to) => {
                        self.operations.push(Operation::WriteUniform { from, to })
                    }
                    Source::Number(_) => {}
                }
                return Ok(None);
            }
            Action::Store { access, ref words } => {
                self.operations.push(Operation::Store {
                    access: self.access(access)?,
                    words: self.words(words),
                });
                return Ok(None);
            }
            Action::Jump { to, when } => {
                Control::Jump { to: self.value(to), when: self.word(when) }
            }
            Action::Exit { when } => Control::Exit { when: self.word(when) },
            Action::Trap => Control::Trap,
            Action::Leave { barrier, when } => {
                Control::Leave { barrier: barrier_slot(barrier), when: self.word(when) }
            }
            Action::Reconverge { barrier } => {
                Control::Reconverge { barrier: barrier_slot(barrier) }
            }
            Action::Gather { lanes, how } => Control::Gather { lanes: self.word(lanes), how },
            Action::Arrive { barrier, threads, vote, waits } => {
                let [barrier, threads, vote] = [barrier, threads, vote].map(|it| self.word(it));
                Control::Arrive { barrier, threads, vote, waits }
            }
            Action::Yield => Control::Yield,
        }))
    }

    fn place(&self, place: Place) -> Result<Source, Cause> {
        let count = self.program.setup.registers;
        match place {
            Place::Register(Register { file: RegisterFile::General, index })
                if usize::from(index) >= count =>
            {
                Err(Cause::Register { register: index, count })
            }
            Place::Register(register) => Ok(source_of(register)),
            Place::Convergence(number) => Ok(Source::Slot(FIRST_CONVERGENCE + Slot::from(number))),
            Place::State(state) => Ok(Source::Slot(state_slot(state))),
        }
    }

    fn access(&self, access: sass_meaning::Access) -> Result<Access<'a>, Cause> {
        let sass_meaning::Access { memory, address, bytes, when, .. } = access;
        let bank = match memory {
            AddressSpace::Constant(number) => self.program.bank(self.position, number)?,
            _ => Bank::default(),
        };
        Ok(Access { memory, bank, address: self.value(address), bytes, when: self.word(when) })
    }

    fn value(&self, id: NodeId) -> Value {
        [self.word(id), self.values[id.index()].get(1).copied().unwrap_or(ZERO)]
    }

    fn word(&self, id: NodeId) -> Source {
        self.values[id.index()][0]
    }

    fn words(&self, ids: &[NodeId]) -> Vec<Source> {
        ids.iter().map(|&id| self.word(id)).collect()
    }
}

#[inline(always)]
pub(crate) fn as_number(value: Value) -> Option<u64> {
    let [Source::Number(low), Source::Number(high)] = value else { return None };
    Some(u64::from(low) | u64::from(high) << 32)
}

/// A bank does not change during a launch, so a sound read at a fixed offset is a number.
fn fixed_constant(access: &Access<'_>) -> Option<Vec<Source>> {
    let (AddressSpace::Constant(_), Source::Number(1)) = (access.memory, access.when) else {
        return None;
    };
    let offset = as_number(access.address)? as u32;
    let bytes = access.bank.read(offset, access.bytes).ok()??;
    Some(bytes.chunks(4).map(|bytes| Source::Number(word_of(bytes))).collect())
}
