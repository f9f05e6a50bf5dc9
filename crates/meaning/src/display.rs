//! A [`Meaning`] as text, for tests and for whoever writes an entry.

use std::fmt;

use crate::{Access, Action, Meaning, Named, Node, NodeId, Place};

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(register) => register.fmt(f),
            Self::Convergence(number) => write!(f, "B{number}"),
            Self::State(state) => f.write_str(state.name()),
        }
    }
}

impl fmt::Display for Meaning {
    /// Prints each action as a nested expression, as in `R0 = add(R1, 0x4); exit(P0)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actions = self.actions.iter().map(|action| match action {
            Action::Write { place, value } => format!("{place} = {}", self.text(*value)),
            Action::Store { access, words } => {
                format!("{} = {}", self.bytes(access), self.list(words))
            }
            Action::Jump { to, when } => self.call("jump", &[*to, *when]),
            Action::Exit { when } => self.call("exit", &[*when]),
            Action::Trap => "trap()".into(),
            Action::Leave { barrier, when } => format!("leave(B{barrier}, {})", self.text(*when)),
            Action::Reconverge { barrier } => format!("reconverge(B{barrier})"),
            Action::Gather { lanes, how } => {
                format!("gather({}, {})", self.text(*lanes), how.name())
            }
            Action::Arrive { barrier, threads, vote, waits } => {
                self.call(if *waits { "wait" } else { "arrive" }, &[*barrier, *threads, *vote])
            }
            Action::Yield => "yield()".into(),
        });
        f.write_str(&Vec::from_iter(actions).join("; "))
    }
}

impl Meaning {
    fn text(&self, id: NodeId) -> String {
        match &self[id] {
            Node::Number(number) => format!("{number:#x}"),
            Node::Read(place) => place.to_string(),
            Node::Special(special) => special.name().into(),
            Node::CodeAddress(offset) => format!("code({offset:#x})"),
            Node::OwnAddress => "here()".into(),
            Node::Apply(primitive, _, inputs) => self.call(&lower(primitive), inputs),
            Node::Load(access) => self.bytes(access),
            Node::Part(whole, nth) => format!("{}[{nth}]", self.text(*whole)),
            Node::IsIn(memory, address) => {
                format!("is_in({}, {})", lower(memory), self.text(*address))
            }
            Node::Ballot(vote) => self.call("ballot", &[*vote]),
            Node::Shuffle { value, lane } => self.call("shuffle", &[*value, *lane]),
            Node::Peers(value) => self.call("peers", &[*value]),
            Node::Reduce(how, value) => format!("reduce({}, {})", how.name(), self.text(*value)),
            Node::Product(_, matrices) => self.call("product", &matrices.concat()),
            Node::Idiom(call) => self.call(call.idiom.name(), &call.inputs),
        }
    }

    fn bytes(&self, access: &Access) -> String {
        let only = match self[access.when] {
            Node::Number(1) => String::new(),
            _ => format!(" if {}", self.text(access.when)),
        };
        format!(
            "{}<{} bytes at {}{only}>",
            lower(&access.memory),
            access.bytes,
            self.text(access.address)
        )
    }

    fn call(&self, name: &str, inputs: &[NodeId]) -> String {
        format!("{name}({})", self.list(inputs))
    }

    fn list(&self, ids: &[NodeId]) -> String {
        Vec::from_iter(ids.iter().map(|&id| self.text(id))).join(", ")
    }
}

fn lower(value: &impl fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}
