//! Follows an address back to the pointers that it is a sum of.
//!
//! It is enough to follow the upper half. That has the upper half of its pointer as a term, whatever
//! is done to the lower one, and nearly nothing else is added to it unscaled.

use std::collections::HashMap;

use sass_pass_sdk::{Function, Op, Role, Value};

use crate::text::{self, Condition, Text};

/// The upper half of a 64-bit number that may be a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// A bank and an offset.
    Constant(u32, u32),
    /// The result of a load or of a call.
    Loaded(Value),
    /// Any.
    Unknown,
}

/// What a value is the sum of, on every path. Scaled terms are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub added: Vec<Word>,
    /// On any path.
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
    /// The sum of `values`, as an instruction under `guard` finds them.
    pub fn ask(&mut self, values: &[Value], guard: Option<Condition>) -> Node {
        let nodes = values.iter().map(|&value| self.node(value, guard)).collect();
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
            // Only ever knowing less makes this end.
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
        let text = Text::of(function, op);
        let own = text.condition();
        match (own, guard) {
            _ if text.guard.is_some() && own.is_none() => Rule::Is(Sum::UNKNOWN),
            (None, Some(_)) => Rule::IsAnyOf(vec![self.node(value, None)]),
            (Some(_), _) if own != guard => {
                let old = held_before(function, &text, value).map(|it| self.node(it, guard));
                let old = old.unwrap_or_else(|| self.push(Rule::Is(Sum::UNKNOWN)));
                Rule::IsAnyOf(vec![self.node(value, own), old])
            }
            _ => self.result(function, op, &text, value).unwrap_or(Rule::Is(Sum::UNKNOWN)),
        }
    }

    /// What `op` puts in `value` where its guard holds.
    fn result(&mut self, function: &Function, op: Op, text: &Text, value: Value) -> Option<Rule> {
        if text.mnemonic() == "CALL" {
            return self.returned(function, text, value);
        }
        let half = text.words_written(function).iter().position(|&it| it == value)?;
        let operands =
            (1..text.operands.len()).filter(|&it| !text::is_predicate(&text.operands[it]));
        let mut sources: Vec<_> = operands.collect();
        // A predicate may stand before the destination.
        sources.drain(..usize::from(text::is_predicate(&text.operands[0])).min(sources.len()));
        let factor = |nth: usize| text::number(&text.operands[*sources.get(nth)?]);
        let mut term = |nth: usize| self.operand(text, *sources.get(nth)?, half);
        let is_plain = text.modifiers().all(|it| ["X", "64", "U32"].contains(&it));
        let loaded = Rule::Is(Sum::of_word(Word::Loaded(value), half % 2 == 1));
        Some(match text.mnemonic().trim_start_matches('U') {
            "MOV" | "R2UR" if function.linked_symbol(op).is_none() => Rule::Adds(vec![term(0)?]),
            "IADD" | "IADD3" | "VIADD" if is_plain => {
                Rule::Adds((0..sources.len()).map(term).collect::<Option<_>>()?)
            }
            "IMAD" if text.has("WIDE") => Rule::Adds(vec![term(2)?]),
            "IMAD" if !text.has("HI") => match factor(1) {
                Some(1) => Rule::Adds(vec![term(0)?, term(2)?]),
                Some(-1) => {
                    let (subtracted, added) = (term(0)?, term(2)?);
                    Rule::Adds(vec![self.push(Rule::Negates(subtracted)), added])
                }
                _ => Rule::Adds(vec![term(2)?]),
            },
            "LEA" => Rule::Adds(vec![term(1)?]),
            "SEL" => Rule::IsAnyOf(vec![term(0)?, term(1)?]),
            "SHF" => Rule::Is(Sum::of_number(0)),
            "LDC" | "LDCU" => term(0).map_or(loaded, |fixed| Rule::Adds(vec![fixed])),
            "LD" | "LDG" => loaded,
            _ => return None,
        })
    }

    /// A call outside the section returns its result from R4 on. What else is read after it, it
    /// must have kept.
    fn returned(&mut self, function: &Function, text: &Text, value: Value) -> Option<Rule> {
        let name = function.register(value);
        match name.strip_prefix('R').and_then(|number| number.parse().ok()) {
            _ if !text.has("ABS") => None,
            Some(5) => Some(Rule::Is(Sum::of_word(Word::Loaded(value), true))),
            Some(4..16) => None,
            _ => Some(Rule::Adds(vec![self.node(held_before(function, text, value)?, None)])),
        }
    }

    /// One `half` of the operand with this index.
    fn operand(&mut self, text: &Text, index: usize, half: usize) -> Option<Node> {
        let operand = &text.operands[index];
        if let Some(number) = text::number(operand) {
            let word = number.checked_shr(u32::BITS * half as u32)?;
            return Some(self.push(Rule::Is(Sum::of_number(word as u32))));
        }
        let bare = operand.trim_start_matches(['-', '~']);
        let node = if let Some((bank, address)) = text::constant(bare) {
            let offset = u32::try_from(address.offset).ok().filter(|_| address.is_fixed())?;
            let offset = offset + 4 * half as u32;
            self.push(Rule::Is(Sum::of_word(Word::Constant(bank, offset), offset % 8 == 4)))
        } else if bare.ends_with("RZ") {
            self.push(Rule::Is(Sum::of_number(0)))
        } else {
            let value = text.values(Role::Operand(index)).nth(half).filter(|_| !bare.contains('['));
            self.node(value?, text.condition())
        };
        Some(if bare == operand { node } else { self.push(Rule::Negates(node)) })
    }
}

/// What the register of `value` held before the op that defines it, where the op may leave that.
fn held_before(function: &Function, text: &Text, value: Value) -> Option<Value> {
    let name = function.register(value);
    text.values(Role::Implicit).rfind(|&it| function.register(it) == name)
}
