//! Gives each op its control: scoreboards and waits, then stalls, then reuse flags.
//!
//! One rule serves new code and edits alike: each pair of instructions that depend on each other must
//! be kept apart. Where both are the compiler's own, the old code is a [`Precedent`]: no more is asked
//! of them than the compiler gave them. So what an edit has not disturbed is found to be in order, and
//! stays as it is. Stated control never changes, and what it leaves wrong is for the checker to name.

mod code;
mod flight;
mod node;
mod precedent;
mod reuse;
mod scoreboards;
mod stalls;

use sass_isa::Control;
use sass_latency::Latencies;

use self::{
    code::{Code, is_node},
    node::{Node, Standing},
    precedent::Precedent,
    stalls::{LONGEST_STALL, stalling},
};
use crate::{forms::Forms, function::Function, op::Op, original::Original, repairs::Repairs};

/// What the steps work on.
struct Scheduler<'a> {
    code: Code,
    /// The op of each node that has one.
    ops: Vec<&'a Op>,
    precedent: Precedent<'a>,
    latencies: &'static Latencies,
    forms: Forms<'a>,
}

pub fn schedule(function: &mut Function, original: &Original, nop: &Op) {
    let blank = Node::blank(nop);
    let (code, ops) = Code::new(function, original, &blank);
    let mut scheduler = Scheduler {
        code,
        ops,
        precedent: Precedent::new(function, original, blank),
        latencies: Latencies::of(function.sm),
        forms: Forms::new(function.table),
    };
    scheduler.place_scoreboards();
    scheduler.place_stalls();
    scheduler.place_reuse_flags();
    let nodes = scheduler.code.nodes;
    function.repairs = nodes.iter().map(repairs).sum();
    store(function, &nodes, nop);
}

fn repairs(node: &Node) -> Repairs {
    let repairs = Repairs::between(node.given, node.control);
    match node.standing {
        Standing::Open => Repairs::default(),
        _ => Repairs { stalls: repairs.stalls.max((node.padding > 0).into()), ..repairs },
    }
}

/// Gives each op the control of its node, and the `NOP`s that prolong its stall.
fn store(function: &mut Function, nodes: &[Node], nop: &Op) {
    let (mut nodes, layout) = (nodes.iter(), Vec::from_iter(function.layout().map(|it| it.0)));
    for id in layout {
        let ops = &mut function.blocks[id].ops;
        let (count, mut nops) = (ops.len(), Vec::new());
        for (index, op) in ops.iter_mut().enumerate().filter(|(at, op)| is_node(op, *at, count)) {
            let Some(node) = nodes.next().filter(|_| op.has_code()) else { continue };
            op.control = Some(node.control);
            for done in (0..node.padding).step_by(LONGEST_STALL.into()) {
                let stall = LONGEST_STALL.min(node.padding - done);
                let control = Some(stalling(Control::default(), stall));
                let nop = Op { control, position: op.position, origin: op.origin, ..nop.clone() };
                nops.push((index + 1, nop));
            }
        }
        nops.into_iter().rev().for_each(|(index, nop)| ops.insert(index, nop));
    }
}
