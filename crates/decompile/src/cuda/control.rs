//! Prints loops, ifs, switches and jumps.

use sass_meaning::Primitive;

use super::{Printer, helpers, lines::Name, syntax::Expression};
use crate::{
    ir::Ending,
    ptx::Scalar,
    structure::{Condition, Node, Target},
    value::Value,
};

/// So many tests of one value read better as a `switch`.
const FEWEST_CASES: usize = 3;

/// Whether `nodes` have such a node, outside their own loops.
fn has(nodes: &[Node], is_wanted: fn(&Node) -> bool) -> bool {
    nodes.iter().any(|node| match node {
        Node::If(_, then, otherwise) => has(then, is_wanted) || has(otherwise, is_wanted),
        other => is_wanted(other),
    })
}

impl Printer<'_> {
    pub(super) fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                &Node::Block(block) => self.block(block),
                Node::If(..) if self.switch(std::slice::from_ref(node)).is_some() => {}
                Node::If(condition, then, otherwise) => {
                    self.conditional(condition, then, otherwise)
                }
                Node::Loop(_, body) => self.repetition(body),
                Node::Label(block) => self.out.lines.line(format!("block{block}:;")),
                &Node::Flag(target, is_set) => {
                    let flag = self.flag(target);
                    self.out.lines.assign(flag, &is_set.to_string());
                }
                jump => {
                    let text = self.jump(jump).unwrap_or_default();
                    self.out.lines.line(text);
                }
            }
        }
    }

    fn flag(&mut self, target: Target) -> Name {
        *self
            .out
            .flags
            .entry(target)
            .or_insert_with(|| self.out.lines.variable("skip", "bool".into()))
    }

    fn jump(&mut self, node: &Node) -> Option<String> {
        Some(match *node {
            Node::Break => "break;".into(),
            Node::Continue => "continue;".into(),
            Node::Goto(Target::Label(block) | Target::Turn(block)) => format!("goto block{block};"),
            Node::End(block) => match &self.routine.blocks[block].ending {
                Ending::Return(results) if !results.is_empty() => {
                    let results = results.iter().zip(self.types.of_results(self.routine));
                    match &Vec::from_iter(results.map(|(&it, kind)| self.typed(it, kind).text))[..]
                    {
                        [only] => format!("return {only};"),
                        several => format!("return {{{}}};", several.join(", ")),
                    }
                }
                Ending::Exit if !self.routine.is_kernel => {
                    self.out.helpers.need(helpers::EXIT);
                    "exit_thread();".into()
                }
                Ending::Trap => "__trap();".into(),
                _ => "return;".into(),
            },
            _ => return None,
        })
    }

    fn test(&mut self, condition: &Condition) -> String {
        match condition {
            &Condition::Branch(block, holds) => {
                let block = &self.routine.blocks[block];
                self.out.lines.mentions.origins.extend(block.origin);
                self.condition(block.ending.inputs()[0], holds).text
            }
            &Condition::Flag(target) => {
                let flag = self.flag(target);
                self.out.lines.mention(flag).into()
            }
            Condition::NoFlag(targets) => {
                let tests =
                    targets.iter().map(|&it| format!("!{}", self.test(&Condition::Flag(it))));
                Vec::from_iter(tests).join(" && ")
            }
        }
    }

    fn conditional(&mut self, condition: &Condition, then: &[Node], mut otherwise: &[Node]) {
        let head = format!("if ({})", self.test(condition));
        if let ([only], []) = (then, otherwise)
            && let Some(jump) = self.jump(only)
        {
            return self.out.lines.line(format!("{head} {jump}"));
        }
        self.out.lines.open(&head);
        self.nodes(then);
        while let [Node::If(condition, then, rest)] = otherwise {
            let head = format!("else if ({})", self.test(condition));
            self.out.lines.reopen(&head);
            self.nodes(then);
            otherwise = rest;
        }
        if !otherwise.is_empty() {
            self.out.lines.reopen("else");
            self.nodes(otherwise);
        }
        self.out.lines.close("");
    }

    /// An innermost loop gets `#pragma unroll 1`: its first compiler has unrolled it already.
    fn repetition(&mut self, body: &[Node]) {
        if !has(body, |it| matches!(it, Node::Loop(..))) {
            self.out.lines.pragma("unroll 1");
        }
        if let [rest @ .., Node::If(Condition::Branch(block, holds), then, otherwise)] = body
            && matches!((&then[..], &otherwise[..]), ([Node::Break], []))
            && !has(rest, |it| matches!(it, Node::Continue))
        {
            self.out.lines.open("do");
            self.nodes(rest);
            let goes_on = self.test(&Condition::Branch(*block, !holds));
            return self.out.lines.close(&format!(" while ({goes_on});"));
        }
        self.out.lines.open("while (true)");
        self.nodes(body);
        self.out.lines.close("");
    }

    /// The value and the number that `condition` finds equal.
    fn case(&self, condition: &Condition) -> Option<(Value, u64)> {
        let &Condition::Branch(block, true) = condition else { return None };
        let test = self.inline(self.routine.blocks[block].ending.inputs()[0])?;
        self.values.with_number(Primitive::Equal, test)
    }

    /// Prints a chain of ifs as a `switch`, if it is one and has no `break` of a loop in it.
    fn switch(&mut self, mut rest: &[Node]) -> Option<()> {
        let (mut cases, whole) = (Vec::<(Value, u64, &[Node])>::new(), rest);
        while let [Node::If(condition, then, otherwise)] = rest
            && let Some((value, number)) = self.case(condition)
            && cases.iter().all(|it| it.0 == value && it.1 != number)
        {
            cases.push((value, number, then));
            rest = otherwise;
        }
        (cases.len() >= FEWEST_CASES && !has(whole, |it| matches!(it, Node::Break)))
            .then_some(())?;
        let scalar = Scalar::unsigned(self.values.width(cases[0].0));
        let head = format!("switch ({})", self.scalar(cases[0].0, scalar));
        self.out.lines.open(&head);
        let labelled =
            cases.iter().map(|it| (format!("case {}:", Expression::number(it.1, scalar)), it.2));
        for (label, nodes) in labelled.chain((!rest.is_empty()).then(|| ("default:".into(), rest)))
        {
            self.out.lines.open(&label);
            self.nodes(nodes);
            self.out.lines.line("break;".into());
            self.out.lines.close("");
        }
        self.out.lines.close("");
        Some(())
    }
}
