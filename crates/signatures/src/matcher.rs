//! Evaluates conditions on the instructions of one body.
//!
//! Each instruction is judged with ever more [`Effort`], until no doubt is left. The least settles
//! nearly all of them, and only the most decodes the whole body.

mod facts;
mod report;
mod search;

use std::cell::{Cell, OnceCell, RefCell};

pub(crate) use report::Hit;
use rustc_hash::FxHashMap;
use sass_analysis::{Body, Budget, Dataflow, LoopId, Node, Summaries, Summary};
use sass_isa::{
    Instruction, Symbol, Value,
    semantics::{Semantics, Space},
};

use crate::{
    condition::{Condition, ConditionId, Conditions, Fact, Trait},
    truth::Truth,
};

/// How often [`Effort::OnePath`] may decode each instruction of a body, on average.
const PATH_RATE: usize = 2;

/// How far the matcher goes for an answer. What lies beyond is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Effort {
    /// It looks at instructions and their neighbours.
    Nearby,
    /// It also follows generic addresses back along one path.
    OnePath,
    /// It has the def-use of the whole body.
    Dataflow,
}

/// An instruction that a condition is asked about.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subject {
    /// The instruction, or the call behind which it is.
    node: Node,
    /// What it does. For code that cannot be seen there is no telling.
    semantics: Option<Semantics>,
    /// Set where it is in a callee that is not part of the body.
    remote: Option<Summary>,
}

/// An instruction that a clause rests on, and the part that it plays.
type Witness = (Node, &'static str);

/// What a search of a loop, or of the whole body, has found.
type Searches = FxHashMap<(ConditionId, Option<LoopId>, Effort), (Truth, Option<Node>)>;

pub(crate) struct Matcher<'a> {
    conditions: &'a Conditions,
    body: &'a Body<'a>,
    summaries: &'a Summaries,
    dataflow: OnceCell<Option<Dataflow<'a>>>,
    clocked_blocks: OnceCell<Vec<bool>>,
    effort: Cell<Effort>,
    budget: RefCell<Budget>,
    /// What [`Effort::OnePath`] may spend in all, which is less than def-use would.
    path_budget: Budget,
    plainly_global: RefCell<FxHashMap<Node, bool>>,
    /// What each instruction does, once it has been decoded. One that never runs does nothing.
    decoded: RefCell<FxHashMap<Node, Option<Subject>>>,
    scratch: RefCell<Instruction>,
    searches: RefCell<Searches>,
    witnesses: RefCell<Vec<Witness>>,
}

impl<'a> Matcher<'a> {
    pub fn new(conditions: &'a Conditions, body: &'a Body<'a>, summaries: &'a Summaries) -> Self {
        Self {
            conditions,
            body,
            summaries,
            dataflow: OnceCell::new(),
            clocked_blocks: OnceCell::new(),
            effort: Cell::new(Effort::Nearby),
            budget: RefCell::new(Budget::new(0)),
            path_budget: Budget::exactly(PATH_RATE * body.nodes().len()),
            plainly_global: RefCell::default(),
            decoded: RefCell::default(),
            scratch: RefCell::default(),
            searches: RefCell::default(),
            witnesses: RefCell::default(),
        }
    }

    /// The first instruction that `condition` holds for, or else the first that it may hold for.
    pub fn best(&self, condition: ConditionId) -> Option<Hit> {
        self.budget.replace(Budget::new(self.body.nodes().len()));
        let mut best = None;
        for node in self.body.nodes_among(*self.conditions.candidates(condition)) {
            // A callee is also judged on its own. So its instruction counts here only if the rule
            // asks about loops, and this body's loop is the one that repeats it.
            let repeats = |it: Summary| {
                it.is_outside_loops
                    && self.conditions.is_about_loop(condition)
                    && self.body.loop_of(node).is_some()
            };
            for subject in self.subjects(node, condition) {
                if subject.semantics.is_none() || subject.remote.is_some_and(|it| !repeats(it)) {
                    continue;
                }
                match self.judge(condition, subject) {
                    Truth::Yes => return Some(self.hit(subject, true)),
                    Truth::Unknown => best = best.or_else(|| Some(self.hit(subject, false))),
                    Truth::No => {}
                }
            }
        }
        best
    }

    /// Each instruction of the body that `condition` holds for, or may hold for.
    pub fn all(&self, condition: ConditionId) -> Vec<sass_analysis::Place> {
        let may_hold = |&node: &Node| {
            self.budget.replace(Budget::new(self.body.nodes().len()));
            let mut own = self.subjects(node, condition).filter(|it| it.remote.is_none());
            own.any(|it| it.semantics.is_none() || self.judge(condition, it) != Truth::No)
        };
        self.body.nodes().filter(may_hold).map(|node| self.body.place(node)).collect()
    }

    fn judge(&self, condition: ConditionId, subject: Subject) -> Truth {
        let attempt = |effort| {
            self.effort.set(effort);
            self.witnesses.borrow_mut().clear();
            self.holds(condition, subject).min(subject.presence())
        };
        // Once the def-use is there, asking it is quicker than following a path.
        let one_path = self.dataflow.get().is_none().then_some(Effort::OnePath);
        let efforts =
            [Some(Effort::Nearby), one_path, Some(Effort::Dataflow)].into_iter().flatten();
        efforts.map(attempt).find(|&truth| truth != Truth::Unknown).unwrap_or(Truth::Unknown)
    }

    /// The instruction at `node` and those that it calls outside the body, as far as `condition`
    /// can hold for their mnemonics.
    fn subjects(&self, node: Node, condition: ConditionId) -> impl Iterator<Item = Subject> {
        let admits = move |it: Option<_>| it.is_none_or(|it| self.conditions.admits(condition, it));
        let own = admits(self.body.mnemonic(node)).then(|| self.subject(node)).flatten();
        let remote = self.body.call(node).into_iter().flat_map(|target| self.summaries.of(target));
        let remote = remote.filter(move |summary| admits(summary.semantics.map(|it| it.id)));
        own.into_iter().chain(remote.map(move |it| Subject {
            node,
            semantics: it.semantics,
            remote: Some(it),
        }))
    }

    fn subject(&self, node: Node) -> Option<Subject> {
        *self.decoded.borrow_mut().entry(node).or_insert_with(|| {
            let mut scratch = self.scratch.borrow_mut();
            let instruction = self.body.instruction(node, &mut scratch);
            let subject =
                Subject { node, semantics: instruction.and_then(Semantics::of), remote: None };
            instruction.is_none_or(|it| !it.guard.is_never()).then_some(subject)
        })
    }

    /// Whether `condition` holds for the instruction at `node`, or for any that it calls.
    #[inline]
    fn holds_at(&self, condition: ConditionId, node: Node) -> Truth {
        if self
            .body
            .mnemonic(node)
            .is_some_and(|it| !self.conditions.candidates(condition).contains(it))
        {
            return Truth::No;
        }
        Truth::any(
            self.subjects(node, condition).map(|it| self.holds(condition, it).min(it.presence())),
        )
    }

    fn holds(&self, id: ConditionId, subject: Subject) -> Truth {
        let Some(semantics) = subject.semantics else { return Truth::Unknown };
        if !self.conditions.admits(id, semantics.id) {
            return Truth::No;
        }
        if self.spend(1).is_none() {
            return Truth::Unknown;
        }
        let known = self.witnesses.borrow().len();
        let truth = match self.conditions.get(id) {
            Condition::All(parts) => {
                Truth::all(parts.iter().map(|&part| self.holds(part, subject)))
            }
            Condition::Any(parts) => {
                Truth::any(parts.iter().map(|&part| self.holds(part, subject)))
            }
            Condition::Not(part) => !self.holds(*part, subject),
            Condition::Is(it) => self.has_trait(*it, subject, &semantics),
            Condition::InLoop => match subject.remote {
                Some(remote) if !remote.is_outside_loops => Truth::Yes,
                _ => self.body.loop_of(subject.node).is_some().into(),
            },
            Condition::FunctionHas(part) => self.search(*part, None),
            Condition::LoopHas(part) if subject.remote.is_none_or(|it| it.is_outside_loops) => {
                self.body.loop_of(subject.node).map_or(Truth::No, |id| self.search(*part, Some(id)))
            }
            condition if subject.remote.is_some() => self.holds_remotely(condition, subject),
            condition => self.holds_here(condition, subject.node).unwrap_or(Truth::Unknown),
        };
        if truth == Truth::No {
            self.witnesses.borrow_mut().truncate(known);
        }
        truth
    }

    /// The conditions that need the instruction itself. `None` is an unknown.
    fn holds_here(&self, condition: &Condition, node: Node) -> Option<Truth> {
        match *condition {
            Condition::Modifier(ref names) => {
                let mut scratch = self.scratch.borrow_mut();
                let instruction = self.body.instruction(node, &mut scratch)?;
                let is_named = |it: &_| names.iter().any(|name| is_same_word(name, it));
                Some(instruction.modifiers.iter().any(is_named).into())
            }
            Condition::Operand(ref values) => {
                let mut scratch = self.scratch.borrow_mut();
                let terms = &self.body.instruction(node, &mut scratch)?.terms;
                let is_present = |value: &Value| {
                    terms.iter().any(|term| match (value, &term.value) {
                        (Value::Name(wanted), Value::Name(name)) => is_same_word(wanted, name),
                        (wanted, value) => wanted == value,
                    })
                };
                Some(values.iter().any(is_present).into())
            }
            Condition::FollowedBy { among, is } => self.is_followed_by(node, among, is),
            Condition::MayFollow { among, is } => self.may_follow(node, among, is),
            Condition::Run { of, count, broken_by } => self.starts_run(node, of, count, broken_by),
            Condition::Value(fact) => self.has_fact(node, fact),
            Condition::LineAccessedBy(other) => self.is_line_accessed(node, other),
            Condition::LineAccessedNextBy(other) => self.is_line_accessed_next(node, other),
            Condition::Updates(load) => self.updates(node, load),
            Condition::ChangedBy(change) => self.is_changed_by(node, change),
            Condition::PartedBy(other) => self.is_parted_by(node, other),
            _ => None,
        }
    }

    /// As `holds_here`, for an instruction in a callee that is not part of the body. Most answers
    /// are unknown.
    fn holds_remotely(&self, condition: &Condition, subject: Subject) -> Truth {
        match *condition {
            // The clocks are in this body even where the instruction is not.
            Condition::Value(fact @ Fact::Timed(_)) => {
                self.has_fact(subject.node, fact).unwrap_or(Truth::Unknown)
            }
            // What follows it is in the callee, or else it follows the call.
            Condition::FollowedBy { among, is } if self.holds_at(is, subject.node) == Truth::No => {
                self.is_followed_by(subject.node, among, is)
                    .unwrap_or(Truth::Yes)
                    .min(Truth::Unknown)
            }
            _ => Truth::Unknown,
        }
    }

    fn has_trait(&self, wanted: Trait, subject: Subject, semantics: &Semantics) -> Truth {
        match wanted {
            Trait::Mnemonic(mnemonics) => mnemonics.contains(semantics.id).into(),
            Trait::Kind(kinds) => semantics.kinds.intersects(kinds).into(),
            Trait::Scope(scopes) => semantics.scope.is_some_and(|it| scopes.contains(it)).into(),
            Trait::Strong => semantics.strong.into(),
            Trait::Access { spaces, reads, writes } => {
                match Trait::spaces(semantics, reads, writes) {
                    own if own.intersects(spaces) => Truth::Yes,
                    own if !own.contains(Space::Generic) => Truth::No,
                    _ if subject.remote.is_some() || self.is_plainly_global(subject.node) => {
                        spaces.contains(Space::Global).into()
                    }
                    _ => self
                        .dataflow()
                        .map(|it| spaces.contains(it.generic_space(subject.node)))
                        .into(),
                }
            }
        }
    }

    fn is_plainly_global(&self, node: Node) -> bool {
        let search = || self.body.is_plainly_global(node, &self.path_budget);
        self.effort.get() == Effort::OnePath
            && *self.plainly_global.borrow_mut().entry(node).or_insert_with(search)
    }

    /// The body's def-use, unless the effort is less or the body is too large.
    fn dataflow(&self) -> Option<&Dataflow<'a>> {
        let build = || self.dataflow.get_or_init(|| Dataflow::new(self.body)).as_ref();
        (self.effort.get() == Effort::Dataflow).then(build).flatten()
    }

    fn spend(&self, steps: usize) -> Option<()> {
        self.budget.borrow().spend(steps)
    }

    fn note(&self, node: Node, role: &'static str) {
        self.witnesses.borrow_mut().push((node, role));
    }
}

/// Tables spell some words in mixed case, and not all of them alike.
fn is_same_word(one: &Symbol, other: &Symbol) -> bool {
    one.eq_ignore_ascii_case(other)
}

impl Subject {
    /// Whether the instruction is really there.
    fn presence(self) -> Truth {
        if self.remote.is_some_and(|it| it.is_behind_pointer) { Truth::Unknown } else { Truth::Yes }
    }
}
