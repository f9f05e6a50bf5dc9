//! Drops the statements, parameters and results that nothing needs.

use rustc_hash::FxHashMap;

use crate::{
    ir::{Effect, Ending, Kernel, Statement},
    value::Value,
};

/// For each value, whether an effect or a branch hangs on it.
pub fn used(kernel: &Kernel) -> Vec<bool> {
    let (sources, mut pending) = (kernel.sources(), Vec::new());
    let mut removable = FxHashMap::<Value, &Statement>::default();
    for block in kernel.routines.iter().flat_map(|routine| &routine.blocks) {
        for statement in &block.statements {
            match statement.effect {
                Effect::Call(_) => pending.extend(statement.guard),
                ref effect if effect.is_removable() => {
                    removable.extend(statement.results.iter().map(|&it| (it, statement)));
                }
                _ => pending.extend(statement.uses()),
            }
        }
        if let Ending::Branch(condition, _) = block.ending {
            pending.push(condition);
        }
    }
    let mut is_used = vec![false; kernel.values.len()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut is_used[value.index()], true) {
            let inputs = &kernel.values[value].inputs;
            pending.extend(inputs);
            if inputs.is_empty() {
                pending.extend(sources.get(&value).into_iter().flatten());
                pending.extend(removable.get(&value).into_iter().flat_map(|it| it.uses()));
            }
        }
    }
    is_used
}

pub fn prune(kernel: &mut Kernel) {
    let is_used = used(kernel);
    let kept = |values: &[Value]| Vec::from_iter(values.iter().map(|it| is_used[it.index()]));
    let parameters = Vec::from_iter(kernel.routines.iter().map(|it| kept(it.parameters())));
    let mut results =
        Vec::from_iter(kernel.routines.iter().map(|it| vec![false; it.results.len()]));
    for call in kernel.statements() {
        if let Effect::Call(callee) = call.effect {
            results[callee]
                .iter_mut()
                .zip(&call.results)
                .for_each(|(kept, it)| *kept |= is_used[it.index()]);
        }
    }
    for (id, routine) in kernel.routines.iter_mut().enumerate() {
        let of_blocks = Vec::from_iter(routine.blocks.iter().map(|it| kept(&it.parameters)));
        routine.results.retain(keeping(&results[id]));
        for block in &mut routine.blocks {
            block.parameters.retain(|it| is_used[it.index()]);
            block.statements.retain(|it| {
                !it.effect.is_removable() || it.results.iter().any(|it| is_used[it.index()])
            });
            for call in &mut block.statements {
                if let Effect::Call(callee) = call.effect {
                    let (mut takes, mut gives) =
                        (keeping(&parameters[callee]), keeping(&results[callee]));
                    call.inputs.retain(|it| takes(&*it));
                    call.results.retain(|it| gives(&*it));
                }
            }
            if let Ending::Return(values) = &mut block.ending {
                values.retain(keeping(&results[id]));
            }
            block
                .ending
                .edges_mut()
                .iter_mut()
                .for_each(|it| it.arguments.retain(keeping(&of_blocks[it.to])));
        }
    }
    kernel.is_used = is_used;
}

/// A predicate for `retain` that keeps the elements whose entry in `kept` is true.
fn keeping<T>(kept: &[bool]) -> impl FnMut(&T) -> bool {
    let mut kept = kept.iter();
    move |_| kept.next() == Some(&true)
}
