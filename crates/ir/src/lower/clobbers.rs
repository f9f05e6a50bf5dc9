//! Checks that each value is still in its register wherever it is used.

use sass_analysis::RegisterSet;

use crate::{
    Cause, Result,
    body::{Body, Value},
    joins::{Joins, Scope},
};

/// Checks the values that `is_wanted`, as far as they have registers.
pub fn check(body: &Body, is_wanted: impl Fn(Value) -> bool) -> Result<()> {
    let writes = |block: usize| -> RegisterSet {
        let results = body.ops[body.blocks[block].ops.clone()].iter().map(|op| body.results(op));
        results.chain([body.arguments(block)]).flat_map(|values| body.registers(values)).collect()
    };
    let joins = Joins::new(&body.graph, &(0..body.blocks.len()).map(writes).collect::<Vec<_>>());
    let wanted = |values| <[Value]>::iter(values).copied().filter(|&it| is_wanted(it));
    let mut scope = Scope::new();
    for &(block, depth) in &joins.preorder {
        scope.enter(depth);
        joins.merged[block].iter().for_each(|register| scope.set(register, None));
        define(body, &mut scope, body.arguments(block));
        for op in body.blocks[block].ops.clone() {
            require(body, &scope, op, wanted(body.operands(&body.ops[op])))?;
            define(body, &mut scope, body.results(&body.ops[op]));
        }
        require(body, &scope, body.last(block), wanted(body.passed(block)))?;
    }
    Ok(())
}

fn define(body: &Body, scope: &mut Scope<Value>, values: &[Value]) {
    for &value in values {
        body.register(value).inspect(|&register| scope.set(register, Some(value)));
    }
}

fn require(
    body: &Body,
    scope: &Scope<Value>,
    op: usize,
    values: impl Iterator<Item = Value>,
) -> Result<()> {
    for value in values {
        let Some(register) = body.register(value) else { continue };
        let held = scope.get(register);
        if held != Some(value) {
            let writer =
                held.and_then(|it| body.ops.iter().find(|op| body.results(op).contains(&it)));
            let writer = writer.and_then(|op| op.origin);
            return Err(body.error(op, Cause::Overwritten { register, writer }));
        }
    }
    Ok(())
}
