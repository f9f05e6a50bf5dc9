//! Says what the matcher has found.

use sass_analysis::{Calls, LoopKind, Node, Place};
use sass_isa::semantics::Scope;

use super::{Matcher, Subject, Witness};
use crate::{
    Evidence,
    message::{Field, Template},
};

/// An instruction that a condition holds for, or may.
pub(crate) struct Hit {
    subject: Subject,
    pub is_certain: bool,
    witnesses: Vec<Witness>,
}

impl Matcher<'_> {
    pub(super) fn hit(&self, subject: Subject, is_certain: bool) -> Hit {
        Hit { subject, is_certain, witnesses: self.witnesses.take() }
    }

    pub fn place(&self, hit: &Hit) -> Place {
        self.body.place(hit.subject.node)
    }

    pub fn message(&self, hit: &Hit, template: &Template, calls: &Calls<'_>) -> String {
        let message = template.fill(|field| self.field(field, hit.subject, calls));
        if hit.is_certain { message } else { format!("cannot rule out: {message}") }
    }

    fn field(&self, field: Field, subject: Subject, calls: &Calls<'_>) -> String {
        let (body, id) = (self.body, self.body.loop_of(subject.node));
        match field {
            Field::Mnemonic => subject.semantics.map_or("?", |it| it.mnemonic().as_str()).into(),
            Field::Scope => match subject.semantics.and_then(|it| it.scope) {
                Some(Scope::Block) => "CTA".into(),
                Some(Scope::Gpu) => "GPU".into(),
                Some(Scope::System) => "SYS".into(),
                _ => "WEAK".into(),
            },
            Field::Loop => {
                self.effort.set(super::Effort::Dataflow);
                let word = match id.map(|id| self.dataflow()?.loop_kind(id)) {
                    None => "no",
                    Some(Some(LoopKind::Endless)) => "endless",
                    Some(Some(LoopKind::Counted)) => "counted",
                    Some(Some(LoopKind::Timed)) => "timed",
                    Some(Some(LoopKind::Polling)) => "polling",
                    Some(_) => "intricate",
                };
                word.into()
            }
            Field::Block => {
                let first = id.and_then(|id| body.nodes_of(body.loops().header(id)).next());
                let Place { function, offset } = body.place(first.unwrap_or(subject.node));
                format!("bb{}", calls.cfg(function).block_of(offset).unwrap_or(0))
            }
            Field::Size => id.map_or(0, |id| body.nodes_in(id).count()).to_string(),
        }
    }

    /// The instruction, those that its clauses rest on, and the branch that closes its loop.
    pub fn evidence(&self, hit: &Hit) -> Vec<Evidence> {
        let role =
            if hit.subject.remote.is_some() { "calls the instruction" } else { "the instruction" };
        let closing = self.closing_branch(hit.subject.node).map(|node| (node, "closes the loop"));
        let mut evidence: Vec<Evidence> = Vec::new();
        for (node, role) in
            [(hit.subject.node, role)].into_iter().chain(hit.witnesses.clone()).chain(closing)
        {
            let (place, mut scratch) = (self.body.place(node), self.scratch.borrow_mut());
            if evidence.iter().all(|earlier| earlier.place != place) {
                let text = self.body.instruction(node, &mut scratch).map(ToString::to_string);
                evidence.push(Evidence {
                    place,
                    text: text.unwrap_or("an unknown word".into()),
                    role: role.into(),
                });
            }
        }
        evidence
    }

    fn closing_branch(&self, node: Node) -> Option<Node> {
        let (id, loops) = (self.body.loop_of(node)?, self.body.loops());
        let sources = self.body.graph().predecessors(loops.header(id)).iter();
        sources
            .filter(|&&it| loops.contains(id, it))
            .filter_map(|&it| self.body.nodes_of(it).next_back())
            .max()
    }
}
