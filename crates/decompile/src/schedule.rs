//! Decides where each value is computed, and which values get a name.
//!
//! This is Click's global code motion: a value goes as late as its uses allow, and then out of the
//! loops that do not change it. One that is used once becomes a part of its user's expression.

use rustc_hash::FxHashMap;
use sass_analysis::{Dominators, Loops};
use sass_meaning::{Primitive::*, Width};

use crate::{
    ir::{Access, BlockId, Effect, Routine, Space, Statement},
    simplify::WIDEST_SCALE,
    value::{Op, Value, Values},
};

/// An expression of so many operations gets a name.
const LARGEST_EXPRESSION: u32 = 9;
/// How deep an expression may be that is repeated wherever it is used.
const DEEPEST_REPEATED: u32 = 6;

pub struct Schedule<'a> {
    pub dominators: Dominators,
    pub loops: Loops,
    /// Whether each loop has one entry.
    pub is_reducible: bool,
    /// What each block does, in order.
    pub items: Vec<Vec<Item<'a>>>,
    plans: FxHashMap<Value, Plan<'a>>,
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Value(Value),
    Statement(&'a Statement),
}

#[derive(Clone, Copy, Default)]
struct Plan<'a> {
    uses: u32,
    earliest: BlockId,
    /// The last block that dominates its uses, until `place` moves it out of loops.
    block: Option<BlockId>,
    /// The statement of that block before which it is needed.
    position: Option<usize>,
    /// How many nodes its expression has, or how deep that is if it is repeated.
    size: u32,
    is_repeated: bool,
    is_named: bool,
    /// The load that gives it, and the position of that, while it may move to its use.
    load: Option<(&'a Statement, usize)>,
}

/// The inputs that are printed. An extended word prints as a cast, without its upper half.
pub fn operands(values: &Values, value: Value) -> &[Value] {
    let inputs = &values[value].inputs;
    if values.extended(value).is_some() { &inputs[..1] } else { inputs }
}

impl<'a> Schedule<'a> {
    pub fn new(routine: &'a Routine, values: &Values) -> Self {
        let graph = routine.graph();
        let (dominators, loops) = (Dominators::new(&graph, 0), Loops::new(&graph, [0]));
        // Blocks are in reverse postorder, so an edge to one that is no later closes a cycle.
        let is_reducible =
            graph.edges().all(|(from, to)| from < to || dominators.dominates(to, from));
        let mut schedule = Self {
            dominators,
            loops,
            is_reducible,
            items: Vec::new(),
            plans: FxHashMap::default(),
        };
        let order = values.reached_from(routine.uses());
        schedule.plans.extend(order.iter().map(|&it| (it, Plan::default())));
        schedule.note_definitions(routine);
        order.iter().for_each(|&value| schedule.find_earliest(values, value));
        for (id, block) in routine.blocks.iter().enumerate() {
            let uses = block.statements.iter().flat_map(Statement::uses).chain(block.ending.uses());
            uses.for_each(|value| schedule.note_use(value, id, 1));
        }
        order.iter().rev().for_each(|&value| schedule.place(values, value));
        order.iter().for_each(|&value| schedule.name_if_large(values, value));
        schedule.arrange(routine, values, &order);
        schedule
    }

    /// Whether a variable holds it.
    pub fn is_named(&self, value: Value) -> bool {
        self.plans.get(&value).is_some_and(|plan| plan.is_named)
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.plans.get(&value).is_some_and(|plan| plan.uses > 0)
    }

    /// The load that stands in the expression which uses `value`.
    pub fn load_of(&self, value: Value) -> Option<&'a Statement> {
        self.plans.get(&value)?.load.map(|(load, _)| load)
    }

    fn plan(&mut self, value: Value) -> &mut Plan<'a> {
        self.plans.get_mut(&value).expect("the routine reaches it")
    }

    /// Notes the block of each parameter and result, and the loads that may move to their use. A load
    /// of shared memory may not, since it is printed as volatile.
    fn note_definitions(&mut self, routine: &'a Routine) {
        for (id, block) in routine.blocks.iter().enumerate() {
            let results = block.statements.iter().enumerate().flat_map(|(at, statement)| {
                let is_load = matches!(statement.effect, Effect::Load(Access { space, .. }) if space != Space::Shared);
                let load = (is_load && statement.results.len() == 1).then_some((statement, at));
                statement.results.iter().map(move |&it| (it, load))
            });
            for (value, load) in block.parameters.iter().map(|&it| (it, None)).chain(results) {
                self.plans
                    .insert(value, Plan { earliest: id, is_named: true, load, ..Plan::default() });
            }
        }
    }

    /// Blocks are in reverse postorder, so of two that dominate a third the later one is the greater.
    fn find_earliest(&mut self, values: &Values, value: Value) {
        if values[value].op == Op::Variable {
            return;
        }
        let inputs = || operands(values, value).iter().map(|it| &self.plans[it]);
        let earliest = inputs().map(|it| it.earliest).max().unwrap_or(0);
        let size = 1 + inputs().filter(|it| it.is_repeated).map(|it| it.size).max().unwrap_or(0);
        let is_repeated = size <= DEEPEST_REPEATED && is_worth_repeating(values, value);
        *self.plan(value) = Plan { earliest, size, is_repeated, ..Plan::default() };
    }

    fn note_use(&mut self, value: Value, user: BlockId, times: u32) {
        let plan = self.plans.get_mut(&value).expect("the routine reaches it");
        let mut block = plan.block.unwrap_or(user);
        while !self.dominators.dominates(block, user) {
            block = self.dominators.immediate(block).unwrap_or(0);
        }
        (plan.block, plan.uses) = (Some(block), plan.uses.saturating_add(times));
    }

    fn place(&mut self, values: &Values, value: Value) {
        let plan = self.plans[&value];
        let Some(latest) = plan.block.filter(|_| values[value].op != Op::Variable) else { return };
        let mut block = latest;
        while let Some(around) = self.loops.innermost(block).filter(|_| !plan.is_repeated)
            && let Some(before) = self.dominators.immediate(self.loops.header(around))
            && self.dominators.dominates(plan.earliest, before)
            && self.dominators.dominates(before, block)
            && self.loops.innermost(before).is_none_or(|it| self.loops.contains(it, block))
        {
            block = before;
        }
        let is_named = !plan.is_repeated && (plan.uses > 1 || block != latest);
        *self.plan(value) = Plan { block: Some(block), is_named, ..plan };
        let times = if is_named { 1 } else { plan.uses };
        operands(values, value).iter().for_each(|&input| self.note_use(input, block, times));
    }

    fn name_if_large(&mut self, values: &Values, value: Value) {
        let plan = self.plans[&value];
        let load = plan.load.filter(|_| plan.uses == 1 && plan.block == Some(plan.earliest));
        let inputs = load.map_or(operands(values, value), |(load, _)| &load.inputs[..1]);
        let unnamed =
            inputs.iter().map(|it| &self.plans[it]).filter(|it| !it.is_named || it.load.is_some());
        let is_counted = !plan.is_repeated && !inputs.is_empty();
        let size = u32::from(is_counted) + unnamed.map(|it| it.size).sum::<u32>();
        let is_large = size >= LARGEST_EXPRESSION && !plan.is_repeated;
        *self.plan(value) = Plan {
            size,
            is_named: plan.is_named || is_large,
            load: load.filter(|_| !is_large),
            ..plan
        };
    }

    /// Values stay in the order of the code, so that no more of them are live at once than were there.
    fn arrange(&mut self, routine: &'a Routine, values: &Values, order: &[Value]) {
        let mut effects_before = Vec::new();
        for (id, block) in routine.blocks.iter().enumerate() {
            let mut counts = vec![0];
            for (at, statement) in block.statements.iter().enumerate() {
                statement.uses().for_each(|value| self.need(value, id, at));
                counts.push(counts[at] + u32::from(!matches!(statement.effect, Effect::Load(_))));
            }
            effects_before.push(counts);
        }
        let mut named = vec![Vec::new(); routine.blocks.len()];
        for &value in order.iter().rev() {
            let plan = self.plans[&value];
            let Some(block) = plan.block else { continue };
            let statements = &routine.blocks[block].statements;
            let mut position = plan.position.unwrap_or(statements.len());
            if let Some((_, at)) = plan.load {
                let is_free = effects_before[block][position] == effects_before[block][at];
                *self.plan(value) =
                    Plan { is_named: !is_free, load: plan.load.filter(|_| is_free), ..plan };
            } else if plan.is_named && values[value].op != Op::Variable {
                position = position.min(statements.partition_point(|it| it.mark < value));
                named[block].push((position, value));
            }
            operands(values, value).iter().for_each(|&input| self.need(input, block, position));
        }
        for (block, mut named) in routine.blocks.iter().zip(named) {
            named.sort_unstable();
            let (mut named, mut items) = (named.into_iter().peekable(), Vec::new());
            for (at, statement) in block.statements.iter().enumerate() {
                items.extend(
                    std::iter::from_fn(|| named.next_if(|it| it.0 <= at))
                        .map(|it| Item::Value(it.1)),
                );
                if statement.results.first().is_none_or(|&it| self.load_of(it).is_none()) {
                    items.push(Item::Statement(statement));
                }
            }
            items.extend(named.map(|it| Item::Value(it.1)));
            self.items.push(items);
        }
    }

    fn need(&mut self, value: Value, block: BlockId, position: usize) {
        let plan = self.plan(value);
        if plan.block == Some(block) {
            plan.position = Some(plan.position.map_or(position, |it| it.min(position)));
        }
    }
}

/// Whether source code would write `value` again at each use, as it does a cast or an index.
fn is_worth_repeating(values: &Values, value: Value) -> bool {
    let node = &values[value];
    let is_leaf = |nth: usize| values[node.inputs[nth]].inputs.is_empty();
    let is_address = |it: Value| matches!(values[it].op, Op::Address(_));
    let is_index = |it: Value| {
        values.extended(values.as_multiple(it).map_or(it, |(index, _)| index)).is_some()
    };
    match node.op {
        Op::Ptx(ptx) if node.inputs.is_empty() => {
            ptx.intrinsic().is_some_and(|it| it.cuda.is_some())
        }
        Op::Ptx(ptx) => matches!(ptx.name(), "neg.f32" | "neg.f64"),
        _ if node.inputs.is_empty() => true,
        Op::Integer(Xor) => node.width == Width::Bit && values.inverted(value).is_some(),
        Op::Integer(Low | High) => is_leaf(0),
        Op::Integer(Add) if node.width == Width::Long => {
            values.as_number(node.inputs[1]).is_some()
                || (0..2).any(|nth| is_leaf(nth) && is_index(node.inputs[1 - nth]))
        }
        Op::Integer(Add) => {
            let (sum, _) = values.split_offset(value);
            is_address(sum)
                || values.inputs_of::<2>(Add, sum).is_some_and(|it| it.into_iter().any(is_address))
        }
        Op::Integer(ShiftLeft) if node.width == Width::Word => {
            values.as_number(node.inputs[1]).is_some_and(|by| by <= WIDEST_SCALE)
        }
        _ => is_index(value),
    }
}
