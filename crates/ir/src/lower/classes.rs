//! Values whose registers depend on each other.
//!
//! A block argument shares its register with all that flows into it, a guarded result with what it
//! may keep, and the values of one wide operand lie side by side. Fixing one fixes its whole class.

use rustc_hash::FxHashMap;
use sass_codegen::Reg;

use crate::{
    Cause, Result,
    body::{Body, Op, Slot, Value},
};

/// Disjoint sets, in which each member has a distance from its set's root.
pub struct Classes {
    parent: Vec<Value>,
    /// A value's register less that of its parent.
    distance: Vec<i32>,
    /// For a root, its register's number where a member fixes it. It may be out of range.
    fixed: Vec<Option<i32>>,
    path: Vec<Value>,
}

impl Classes {
    /// Finds the classes, and gives each value the register that its class has, if it has one.
    pub fn new(body: &mut Body) -> Result<Self> {
        let mut classes = Self {
            parent: (0..body.slots.len()).collect(),
            distance: vec![0; body.slots.len()],
            fixed: body.slots.iter().map(|slot| slot.index.map(i32::from)).collect(),
            path: Vec::new(),
        };
        for block in 0..body.blocks.len() {
            for (value, argument) in body.edges(block) {
                if !classes.unite(value, argument, 0) {
                    let [passed, argument] = [value, argument].map(|it| classes.describe(body, it));
                    let cause = Cause::ArgumentElsewhere { passed, argument };
                    return Err(body.error(body.last(block), cause));
                }
            }
        }
        if body.ops.iter().any(|op| op.runs.iter().any(|run| run.first.is_none())) {
            for (index, op) in body.ops.iter().enumerate() {
                if !classes.unite_within(body, op) {
                    return Err(body.error(index, Cause::NotConsecutive));
                }
            }
        }
        classes.store(body)?;
        Ok(classes)
    }

    fn unite_within(&mut self, body: &Body, op: &Op) -> bool {
        let (operands, results) = (body.operands(op), body.results(op));
        let mut rest = &operands[usize::from(op.skeleton.has_guard_operand).min(operands.len())..];
        let holes = op.skeleton.holes.iter().filter_map(|&(_, width)| rest.split_off(..width));
        let mut rest = results;
        let runs = op.runs.iter().filter_map(|run| rest.split_off(..usize::from(run.count)));
        let kept = &operands[operands.len().saturating_sub(op.skeleton.otherwise)..];
        let neighbours = holes.chain(runs).flat_map(|values| values.windows(2));
        neighbours.into_iter().all(|pair| self.unite(pair[0], pair[1], 1))
            && kept.iter().zip(results).all(|(&old, &new)| self.unite(old, new, 0))
    }

    /// The root of `value`'s class, and the value's distance from it.
    fn find(&mut self, value: Value) -> (Value, i32) {
        let mut root = value;
        while self.parent[root] != root {
            self.path.push(root);
            root = self.parent[root];
        }
        let mut distance = 0;
        while let Some(member) = self.path.pop() {
            distance += self.distance[member];
            (self.parent[member], self.distance[member]) = (root, distance);
        }
        (root, distance)
    }

    /// Puts `high` `distance` registers above `low`, unless that contradicts what is known.
    fn unite(&mut self, low: Value, high: Value, distance: i32) -> bool {
        let ((root, below), (other, above)) = (self.find(low), self.find(high));
        let between = below + distance - above;
        let implied = self.fixed[other].map(|number| number - between);
        if root == other || self.fixed[root].zip(implied).is_some_and(|(a, b)| a != b) {
            return root == other && between == 0;
        }
        (self.parent[other], self.distance[other]) = (root, between);
        self.fixed[root] = self.fixed[root].or(implied);
        true
    }

    fn number(&mut self, value: Value) -> Option<i32> {
        let (root, distance) = self.find(value);
        Some(self.fixed[root]? + distance)
    }

    fn describe(&mut self, body: &Body, value: Value) -> String {
        let number = self.number(value).map_or("?".to_owned(), |number| number.to_string());
        format!("{}{number}", body.slots[value].file.prefix())
    }

    /// The register of each value. Each class that is not fixed gets a virtual one in `function`.
    pub fn registers(mut self, body: &Body, function: &mut sass_codegen::Function) -> Vec<Reg> {
        // For the root of each such class, its lowest and highest distance, and whether it has an argument.
        let mut spans = FxHashMap::<Value, (i32, i32, bool)>::default();
        let is_open = |value: &Value| body.register(*value).is_none();
        let arguments = (0..body.blocks.len()).flat_map(|block| body.arguments(block));
        let values = (0..body.slots.len()).map(|it| (it, false));
        for (value, is_argument) in values.chain(arguments.map(|&it| (it, true))) {
            if is_open(&value) {
                let (root, distance) = self.find(value);
                let (low, high, crosses) = spans.entry(root).or_default();
                (*low, *high) = (distance.min(*low), distance.max(*high));
                *crosses |= is_argument;
            }
        }
        let mut ids = FxHashMap::default();
        let register = |value| {
            body.register(value).map(Reg::Physical).unwrap_or_else(|| {
                let (root, distance) = self.find(value);
                let (low, high, crosses) = spans[&root];
                let [width, nth] = [high + 1, distance].map(|it| (it - low).min(255) as u8);
                let add = || function.add_virtual(body.slots[value].file, width, crosses);
                Reg::Virtual(*ids.entry(root).or_insert_with(add), nth)
            })
        };
        (0..body.slots.len()).map(register).collect()
    }

    /// Writes the registers of the classes that are fixed into `body`.
    fn store(&mut self, body: &mut Body) -> Result<()> {
        for value in 0..body.slots.len() {
            if let (None, Some(number)) = (body.slots[value].index, self.number(value)) {
                let index = u8::try_from(number).ok().filter(|&index| index != u8::MAX);
                let index = index.ok_or(Cause::PastLastRegister)?;
                body.slots[value] = Slot { index: Some(index), ..body.slots[value] };
            }
        }
        Ok(())
    }
}
