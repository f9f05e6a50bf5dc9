//! Follows an address back to the pointers that it is a sum of.
//!
//! It is enough to follow the upper half. That has the upper half of its pointer as a term, whatever
//! is done to the lower one, and nearly nothing else is added to it unscaled.

use std::collections::HashMap;

use sass_pass_sdk::{
    Computation, Direction, Function, Op, Register, RegisterFile, Source, Space, Term, Value,
};

use crate::calls::{is_call, leaves_section};

/// A guard: its predicate, and whether that is negated.
type Condition = (Value, bool);

/// The upper half of a 64-bit number that may be a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// A bank and an offset.
    Constant(u32, u32),
    /// The result of a load or of a call.
    Loaded(Value),
    /// A word that was not followed.
    Unknown,
}

/// What a value is the sum of, on every path. Scaled terms are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub added: Vec<Word>,
    /// The words that are subtracted on any path.
    pub subtracted: Vec<Word>,
    /// The rest, if it is known.
    pub number: Option<u32>,
}

impl Sum {
    const UNKNOWN: Self = Self { added: Vec::new(), subtracted: Vec::new(), number: None };

    fn of_number(number: u32) -> Self {
        Self { number: Some(number), ..Self::UNKNOWN }
    }

    fn of_word(word: Word, is_upper_half: bool) -> Self {
        if is_upper_half { Self { added: vec![word], ..Self::of_number(0) } } else { Self::UNKNOWN }
    }

    fn negated(&self) -> Self {
        let unknown = self.number.is_none().then_some(Word::Unknown);
        let is_known = |word: &Word| *word != Word::Unknown;
        // Where the paths differ, a word may not have been subtracted on all of them.
        let added = self.subtracted.iter().copied().filter(|it| is_known(it) && unknown.is_none());
        Self {
            added: added.collect(),
            subtracted: self.added.iter().copied().chain(unknown).collect(),
            number: self.number.map(u32::wrapping_neg),
        }
    }

    fn plus(&self, other: &Self) -> Self {
        let (added, subtracted) =
            (union(&self.added, &other.added), union(&self.subtracted, &other.subtracted));
        Self {
            added: added.iter().copied().filter(|it| !subtracted.contains(it)).collect(),
            subtracted: subtracted.iter().copied().filter(|it| !added.contains(it)).collect(),
            number: self.number.zip(other.number).map(|(a, b)| a.wrapping_add(b)),
        }
    }

    fn or(&self, other: &Self) -> Self {
        let added: Vec<_> =
            self.added.iter().copied().filter(|it| other.added.contains(it)).collect();
        let subtracted = union(&self.subtracted, &other.subtracted);
        let is_alike = [self, other].iter().all(|it| {
            (it.added.len(), it.subtracted.len(), it.number)
                == (added.len(), subtracted.len(), self.number)
        });
        Self { added, subtracted, number: self.number.filter(|_| is_alike) }
    }
}

fn union(first: &[Word], second: &[Word]) -> Vec<Word> {
    first.iter().chain(second.iter().filter(|it| !first.contains(it))).copied().collect()
}

/// A value whose [`Sum`] has been asked for.
pub type Node = usize;

enum Rule {
    Is(Sum),
    Negates(Node),
    Adds(Vec<Node>),
    IsAnyOf(Vec<Node>),
}

impl Rule {
    fn sources(&self) -> &[Node] {
        match self {
            Self::Is(_) => &[],
            Self::Negates(node) => std::slice::from_ref(node),
            Self::Adds(nodes) | Self::IsAnyOf(nodes) => nodes,
        }
    }

    /// None while nothing is known to reach it.
    fn apply(&self, sums: &[Option<Sum>]) -> Option<Sum> {
        let mut sources = self.sources().iter().map(|&node| sums[node].as_ref());
        match self {
            Self::Is(sum) => Some(sum.clone()),
            Self::Negates(_) => sources.next()?.map(Sum::negated),
            Self::Adds(_) => sources.try_fold(Sum::of_number(0), |all, it| Some(all.plus(it?))),
            Self::IsAnyOf(_) => sources.flatten().cloned().reduce(|all, it| all.or(&it)),
        }
    }
}

/// Takes questions, and then answers them all at once.
#[derive(Default)]
pub struct Sums {
    rules: Vec<Rule>,
    /// By value, and by the guard of what reads it.
    nodes: HashMap<(Value, Option<Condition>), Node>,
    /// The nodes whose rules are yet to be read.
    unread: Vec<(Node, Value, Option<Condition>)>,
    answers: Vec<Option<Sum>>,
}

impl Sums {
    /// The sum of `registers`, as `op` finds them where its guard holds.
    pub fn ask(
        &mut self,
        function: &Function,
        op: Op,
        registers: impl IntoIterator<Item = Register>,
    ) -> Node {
        let guard = condition(function, op);
        let registers = registers.into_iter().filter(|it| !it.is_constant());
        let values = registers.filter_map(|register| function.input_in(op, register));
        let nodes = values.map(|value| self.node(value, guard)).collect();
        self.push(Rule::Adds(nodes))
    }

    pub fn of(&self, node: Node) -> &Sum {
        const UNKNOWN: &Sum = &Sum::UNKNOWN;
        self.answers[node].as_ref().unwrap_or(UNKNOWN)
    }

    pub fn solve(&mut self, function: &Function) {
        while let Some((node, value, guard)) = self.unread.pop() {
            self.rules[node] = self.read(function, value, guard);
        }
        let mut readers = vec![Vec::new(); self.rules.len()];
        for (node, rule) in self.rules.iter().enumerate() {
            rule.sources().iter().for_each(|&source| readers[source].push(node));
        }
        self.answers = vec![None; self.rules.len()];
        let mut pending: Vec<_> = (0..self.rules.len()).collect();
        while let Some(node) = pending.pop() {
            let Some(new) = self.rules[node].apply(&self.answers) else { continue };
            let old = &mut self.answers[node];
            // Joining with the old answer can only lose knowledge, so the iteration ends.
            let new = Some(old.as_ref().map_or(new.clone(), |old| old.or(&new)));
            if *old != new {
                *old = new;
                pending.extend(&readers[node]);
            }
        }
    }

    fn push(&mut self, rule: Rule) -> Node {
        self.rules.push(rule);
        self.rules.len() - 1
    }

    fn node(&mut self, value: Value, guard: Option<Condition>) -> Node {
        *self.nodes.entry((value, guard)).or_insert_with(|| {
            self.unread.push((self.rules.len(), value, guard));
            self.rules.push(Rule::Is(Sum::UNKNOWN));
            self.rules.len() - 1
        })
    }

    fn read(&mut self, function: &Function, value: Value, guard: Option<Condition>) -> Rule {
        let Some(op) = function.definition(value) else {
            let incoming = function.incoming(value);
            return match incoming.is_empty() {
                true => Rule::Is(Sum::UNKNOWN),
                false => Rule::IsAnyOf(incoming.iter().map(|&it| self.node(it, None)).collect()),
            };
        };
        let own = condition(function, op);
        match (own, guard) {
            _ if own.is_none() && function.guard(op).is_some() => Rule::Is(Sum::UNKNOWN),
            (None, Some(_)) => Rule::IsAnyOf(vec![self.node(value, None)]),
            (Some(_), _) if own != guard => {
                let old = held_before(function, op, value).map(|it| self.node(it, guard));
                let old = old.unwrap_or_else(|| self.push(Rule::Is(Sum::UNKNOWN)));
                Rule::IsAnyOf(vec![self.node(value, own), old])
            }
            _ => self.result(function, op, own, value).unwrap_or(Rule::Is(Sum::UNKNOWN)),
        }
    }

    /// What `op` puts in `value` where its `guard` holds.
    fn result(
        &mut self,
        function: &Function,
        op: Op,
        guard: Option<Condition>,
        value: Value,
    ) -> Option<Rule> {
        if is_call(function, op) {
            return self.returned(function, op, value);
        }
        if may_load_pointer(function, op) {
            let is_word = |&it: &Value| {
                function.register_holding(it).is_some_and(|it| !it.file.is_predicate())
            };
            let nth =
                function.results(op).into_iter().filter(is_word).position(|it| it == value)?;
            return Some(Rule::Is(Sum::of_word(Word::Loaded(value), nth % 2 == 1)));
        }
        let mut nodes =
            |terms: Vec<Term>| terms.into_iter().map(|it| self.term(it, guard)).collect();
        Some(match function.computation(value)? {
            Computation::Sum(terms) => Rule::Adds(nodes(terms)),
            Computation::Choice(terms) => Rule::IsAnyOf(nodes(terms)),
        })
    }

    /// A call outside the section returns its result from R4 on. What else is read after it, it
    /// must have kept.
    fn returned(&mut self, function: &Function, call: Op, value: Value) -> Option<Rule> {
        match function.register_holding(value).filter(|_| leaves_section(function, call))? {
            Register { file: RegisterFile::General, number: number @ 4..16 } => {
                Some(Rule::Is(Sum::of_word(Word::Loaded(value), number == 5)))
            }
            _ => Some(Rule::Adds(vec![self.node(held_before(function, call, value)?, None)])),
        }
    }

    fn term(&mut self, term: Term, guard: Option<Condition>) -> Node {
        let node = match term.source {
            Source::Value(value) => self.node(value, guard),
            Source::Number(number) => self.push(Rule::Is(Sum::of_number(number))),
            Source::Constant(bank, offset) => {
                self.push(Rule::Is(Sum::of_word(Word::Constant(bank, offset), offset % 8 == 4)))
            }
            Source::Scaled | Source::Carry => self.push(Rule::Is(Sum::of_number(0))),
        };
        if term.is_negated { self.push(Rule::Negates(node)) } else { node }
    }
}

fn condition(function: &Function, op: Op) -> Option<Condition> {
    let guard = function.guard(op)?;
    Some((function.input_in(op, guard.register)?, guard.is_negated))
}

/// Whether `op` loads from where programs keep their pointers. What is in shared memory or on the
/// stack is not followed, and a constant at a fixed place can be read again at any time.
fn may_load_pointer(function: &Function, op: Op) -> bool {
    let Some(&[access]) = function.accesses(op).as_deref() else { return false };
    match access.space {
        Space::Global | Space::Generic => access.direction == Direction::Read,
        Space::Constant => !access.address.is_fixed() || access.bank == u32::MAX,
        _ => false,
    }
}

/// What the register of `value` held before `op` defined it, where the op may leave that.
fn held_before(function: &Function, op: Op, value: Value) -> Option<Value> {
    function.input_in(op, function.register_holding(value)?)
}
