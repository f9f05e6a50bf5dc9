//! Replaces jumps by falling through, `break` and `continue`. One that none of those can make sets a
//! flag, and all on the way to its target is skipped while that is set.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Condition, Node, Target};
use crate::ir::{BlockId, Ending, Routine};

/// The kernel's last `if` is kept around a body of at most so many lines, and else returns early.
const SHORT_BODY: usize = 12;

#[derive(Clone, Copy, Default)]
struct Context {
    /// Where the end of the sequence leads, if not out of the routine.
    next: Option<Target>,
    /// The header of the innermost loop.
    header: Option<BlockId>,
    /// Where `break` leads.
    after: Option<Target>,
}

/// The flags that may be set as a thread leaves a sequence.
#[derive(Default)]
struct Flags {
    at_end: BTreeSet<Target>,
    at_break: BTreeSet<Target>,
    /// All that the sequence sets, and that it does not clear itself.
    set: BTreeSet<Target>,
}

struct Remover<'a> {
    routine: &'a Routine,
    lines: &'a [usize],
    keeps_gotos: bool,
    /// The header of the innermost loop around each label.
    loops: FxHashMap<Target, Option<BlockId>>,
}

pub fn remove(
    nodes: Vec<Node>,
    routine: &Routine,
    lines: &[usize],
    keeps_gotos: bool,
) -> Vec<Node> {
    let mut remover = Remover { routine, lines, keeps_gotos, loops: FxHashMap::default() };
    let mut nodes = remover.sequence(nodes, Context::default(), &mut Flags::default());
    remover.drop_last_exit(&mut nodes);
    nodes
}

impl Remover<'_> {
    fn sequence(&mut self, nodes: Vec<Node>, context: Context, flags: &mut Flags) -> Vec<Node> {
        let (mut segments, mut own) = (vec![(Vec::new(), context.next)], BTreeSet::new());
        for node in nodes {
            let (segment, next) = segments.last_mut().expect("there is always one");
            let Node::Label(label) = node else {
                segment.push(node);
                continue;
            };
            *next = Some(Target::Label(label));
            own.insert(Target::Label(label));
            self.loops.insert(Target::Label(label), context.header);
            segments.push((Vec::new(), context.next));
        }
        let (mut result, mut skipping, mut cleared) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (segment, next) in segments {
            let (mut inner, mut body) = (Flags::default(), Vec::new());
            segment.into_iter().for_each(|node| {
                self.node(node, Context { next, ..context }, &mut inner, &mut body)
            });
            let first_set = inner.set.iter().filter(|&&it| own.contains(&it) && cleared.insert(it));
            result.extend(first_set.map(|&it| Node::Flag(it, false)));
            match skipping.is_empty() || body.is_empty() {
                true => result.extend(body),
                false => result.push(Node::If(
                    Condition::NoFlag(Vec::from_iter(skipping.clone())),
                    body,
                    Vec::new(),
                )),
            }
            skipping.extend(inner.at_end);
            flags.at_break.extend(inner.at_break);
            flags.set.extend(inner.set.difference(&own));
            if let Some(label @ Target::Label(block)) = next.filter(|it| own.contains(it)) {
                skipping.remove(&label);
                result.extend(self.keeps_gotos.then_some(Node::Label(block)));
            }
        }
        flags.at_end.extend(skipping);
        result
    }

    fn node(&mut self, node: Node, context: Context, flags: &mut Flags, result: &mut Vec<Node>) {
        match node {
            Node::Block(block) if self.lines[block] == 0 => {}
            Node::Goto(target) if Some(target) == context.next => {}
            Node::Goto(target) if !self.keeps_gotos => {
                if let Some(direct) = direct(target, context) {
                    return result.push(direct);
                }
                flags.set.insert(target);
                result.push(Node::Flag(target, true));
                result.extend(self.towards(target, context, flags));
            }
            Node::If(Condition::Branch(block, _), then, otherwise) => {
                let arms = [then, otherwise].map(|arm| self.sequence(arm, context, flags));
                self.choice(|holds| Condition::Branch(block, holds), arms, result);
            }
            Node::Loop(header, body) => {
                let (turn, mut inner) = (Target::Turn(header), Flags::default());
                let inside =
                    Context { next: Some(turn), header: Some(header), after: context.next };
                let mut body = self.sequence(body, inside, &mut inner);
                if inner.set.remove(&turn) {
                    body.insert(0, Node::Flag(turn, false));
                }
                result.push(Node::Loop(header, body));
                flags.set.extend(inner.set);
                for target in inner.at_break {
                    let onward =
                        direct(target, context).or_else(|| self.towards(target, context, flags));
                    result.extend(
                        onward.map(|it| Node::If(Condition::Flag(target), vec![it], Vec::new())),
                    );
                }
            }
            other => result.push(other),
        }
    }

    /// The next step of a thread that has set the flag of `target`.
    fn towards(&self, target: Target, context: Context, flags: &mut Flags) -> Option<Node> {
        let is_outside = self.loops.get(&target) != Some(&context.header);
        if is_outside { &mut flags.at_break } else { &mut flags.at_end }.insert(target);
        is_outside.then_some(Node::Break)
    }

    /// An arm that leaves comes first, and then needs no `else`.
    fn choice(
        &self,
        condition: impl Fn(bool) -> Condition,
        arms: [Vec<Node>; 2],
        result: &mut Vec<Node>,
    ) {
        let leaves = |arm: &[Node]| {
            matches!(arm.last(), Some(Node::End(_) | Node::Break | Node::Continue | Node::Goto(_)))
        };
        let rank = |arm: &[Node]| (!leaves(arm), arm.is_empty(), self.short_length(arm));
        let [then, otherwise] = arms;
        let holds = rank(&then) <= rank(&otherwise);
        let (first, second) = if holds { (then, otherwise) } else { (otherwise, then) };
        if leaves(&first) {
            result.push(Node::If(condition(holds), first, Vec::new()));
            result.extend(second);
        } else if !first.is_empty() {
            result.push(Node::If(condition(holds), first, second));
        }
    }

    /// How many lines `nodes` have, or one more than a short body has if they nest.
    fn short_length(&self, nodes: &[Node]) -> usize {
        let lines = nodes.iter().take(SHORT_BODY + 1).map(|node| match node {
            Node::If(..) | Node::Loop(..) => SHORT_BODY + 1,
            &Node::Block(block) => self.lines[block],
            _ => 1,
        });
        lines.sum::<usize>().min(SHORT_BODY + 1)
    }

    /// A kernel ends without `return`, and a short body reads best inside its condition.
    fn drop_last_exit(&self, nodes: &mut Vec<Node>) {
        let is_exit = |node: &Node| matches!(node, &Node::End(it) if self.routine.blocks[it].ending == Ending::Exit);
        if !self.routine.is_kernel || nodes.pop_if(|it| is_exit(it)).is_none() {
            return;
        }
        let Some(at) = nodes.iter().rposition(|it| !matches!(it, Node::Block(_))) else { return };
        if let Node::If(Condition::Branch(block, holds), then, otherwise) = &nodes[at]
            && let (condition, [only], []) =
                (Condition::Branch(*block, !holds), &then[..], &otherwise[..])
            && is_exit(only)
            && self.short_length(&nodes[at + 1..]) <= SHORT_BODY
        {
            nodes[at] = Node::If(condition, nodes.split_off(at + 1), Vec::new());
        }
    }
}

fn direct(target: Target, context: Context) -> Option<Node> {
    match context.header.map(Target::Turn) == Some(target) {
        true => Some(Node::Continue),
        false => (context.after == Some(target)).then_some(Node::Break),
    }
}
