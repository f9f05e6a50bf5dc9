//! Simplifies a whole kernel, in rounds. Each finds values that stand for others, and builds the
//! graph anew without them, which lets the rules for single values see further.

mod flow;
mod pairs;
mod prune;

use rustc_hash::FxHashMap;
use sass_meaning::{Primitive, Width};
use smallvec::SmallVec;

use crate::{
    Launch,
    ir::{Effect, Kernel, Statement},
    ptx::Ptx,
    raise::SHARED_WINDOW,
    value::{Object, Op, Value, Values},
};

/// Later rounds find little, and none is needed for the result to be right.
const MOST_ROUNDS: usize = 5;

/// For each variable that goes, what takes its place.
pub type Replacements = FxHashMap<Value, Value>;

pub fn optimize(kernel: &mut Kernel, mut replaced: Replacements, launch: &Launch<'_>) {
    for round in 0..MOST_ROUNDS {
        kernel.routines.iter_mut().for_each(|routine| flow::tidy(routine, &mut kernel.values));
        prune::prune(kernel);
        replace_copies(kernel, &mut replaced);
        if round > 0 {
            pairs::join(kernel, &mut replaced);
        }
        if replaced.is_empty() && round > 0 {
            break;
        }
        rebuild(kernel, &std::mem::take(&mut replaced));
    }
    kernel.routines.iter_mut().for_each(|routine| flow::tidy(routine, &mut kernel.values));
    prune::prune(kernel);
    check_shared_start(kernel, launch.shared_start);
    pass_what_only_the_kernel_names(kernel);
    kernel.routines.iter_mut().for_each(flow::split_edges);
    kernel.is_used = prune::used(kernel);
}

/// Finds the parameters and results that only ever get one value.
fn replace_copies(kernel: &Kernel, replaced: &mut Replacements) {
    let (sources, values) = (kernel.sources(), &kernel.values);
    let resolve = |replaced: &Replacements, mut value: Value| {
        while let Some(&next) = replaced.get(&value).filter(|_| sources.contains_key(&value)) {
            value = next;
        }
        value
    };
    // A parameter that is passed to itself keeps its value. A result of a recursive call does not.
    let only = |replaced: &Replacements, variable: Value, is_parameter: bool| {
        let all = sources.get(&variable)?.iter().map(|&it| resolve(replaced, it));
        let others = all.filter(|&it| it != variable || !is_parameter);
        let is_defined = |it: &Value| values[*it].op != Op::Undefined;
        let first = others.clone().find(is_defined).or_else(|| others.clone().next())?;
        // An undefined source can be ignored only beside a number. Any other value might not be
        // computed on the path that passes the undefined one.
        let is_anywhere = matches!(values[first].op, Op::Number(_) | Op::Undefined);
        others
            .clone()
            .all(|it| it == first || is_anywhere && !is_defined(&it))
            .then_some((first, is_anywhere))
    };
    for _ in 0..MOST_ROUNDS {
        let count = replaced.len();
        for block in kernel.routines.iter().flat_map(|it| it.blocks.iter().enumerate()) {
            let (is_entry, block) = (block.0 == 0, block.1);
            for &parameter in &block.parameters {
                if !replaced.contains_key(&parameter)
                    && let Some((value, is_anywhere)) = only(replaced, parameter, true)
                    && (is_anywhere || !is_entry)
                {
                    replaced.insert(parameter, value);
                }
            }
            for call in &block.statements {
                let Effect::Call(callee) = call.effect else { continue };
                for &result in &call.results {
                    let Some((value, is_anywhere)) =
                        only(replaced, result, false).filter(|_| call.guard.is_none())
                    else {
                        continue;
                    };
                    let passed =
                        kernel.routines[callee].parameters().iter().position(|&it| it == value);
                    let same = passed.map(|nth| call.inputs[nth]).or(is_anywhere.then_some(value));
                    replaced.extend(
                        same.filter(|&it| resolve(replaced, it) != result).map(|it| (result, it)),
                    );
                }
            }
        }
        if replaced.len() == count {
            break;
        }
    }
}

/// Copies what is needed into a new graph, in order. A variable that is replaced is left unused.
fn rebuild(kernel: &mut Kernel, replaced: &Replacements) {
    let mut old = std::mem::take(&mut kernel.values);
    let mut wanted = vec![false; old.len()];
    for block in kernel.blocks_mut() {
        let results = block.statements.iter_mut().flat_map(|it| &mut it.results);
        for defined in
            block.parameters.iter_mut().chain(results).filter(|it| replaced.contains_key(it))
        {
            *defined = old.variable(old.width(*defined));
            wanted.push(false);
        }
        block.replace(|value| {
            wanted[value.index()] = true;
            value
        });
    }
    for value in old.all().rev() {
        if wanted[value.index()] {
            old[value].inputs.iter().for_each(|input| wanted[input.index()] = true);
        }
    }
    let (mut new, mut copies, mut pending) = (Values::default(), vec![None; old.len()], Vec::new());
    for value in old.all().filter(|it| wanted[it.index()]) {
        pending.push(value);
        while let Some(&value) = pending.last() {
            let (node, other) =
                (&old[value], replaced.get(&value).filter(|_| old[value].op == Op::Variable));
            let needed = other.map_or(&node.inputs[..], std::slice::from_ref);
            if let Some(&input) = needed.iter().find(|it| copies[it.index()].is_none()) {
                pending.push(input);
                continue;
            }
            let inputs = SmallVec::<[Value; 4]>::from_iter(
                needed.iter().filter_map(|it| copies[it.index()]),
            );
            new.origin = old.origin_of(value);
            copies[value.index()].get_or_insert_with(|| match (other, node.op) {
                (Some(_), _) => inputs[0],
                (_, Op::Variable) => new.bounded_variable(node.width, old.bounds(value).bits),
                (_, op) => new.build(op, node.width, &inputs),
            });
            pending.pop();
        }
    }
    kernel
        .blocks_mut()
        .for_each(|it| it.replace(|value| copies[value.index()].expect("it is wanted")));
    kernel.values = new;
}

/// From sm_90 on, code takes the lower word of a generic address for the shared one. That only holds
/// of the old addresses if the new array lies where the old one did, so the kernel traps otherwise.
fn check_shared_start(kernel: &mut Kernel, start: u32) {
    let (values, window) = (&mut kernel.values, Op::Ptx(Ptx::new(SHARED_WINDOW)));
    let user = values
        .all()
        .zip(&kernel.is_used)
        .find(|&(it, &is_used)| is_used && values[it].op == window);
    let Some((user, _)) = user.filter(|_| start != 0) else { return };
    let (array, mark) = (values.address(Object::Shared), values.variable(Width::Bit));
    let is_in_place = values.with(Primitive::Equal, array, start.into());
    let (effect, guard, origin) =
        (Effect::Ptx(Ptx::new("trap")), Some(values.not(is_in_place)), values.origin_of(user));
    let check = Statement {
        effect,
        inputs: SmallVec::new(),
        results: SmallVec::new(),
        guard,
        mark,
        origin,
    };
    let entry = &mut kernel.routines[0].blocks[0].statements;
    entry.insert(0, Statement { mark: entry.first().map_or(mark, |it| it.mark), ..check });
}

/// Makes arguments of the parameters and arrays that a subroutine uses, since only the kernel declares them.
fn pass_what_only_the_kernel_names(kernel: &mut Kernel) {
    let is_kernels = |op: Op| {
        matches!(op, Op::Parameter(_) | Op::Address(Object::Shared | Object::Parameter(_)))
    };
    let reached =
        Vec::from_iter(kernel.routines[1..].iter().map(|it| kernel.values.reached_from(it.uses())));
    let mut named = Vec::from_iter(
        reached.iter().flatten().copied().filter(|&it| is_kernels(kernel.values[it].op)),
    );
    named.sort_unstable();
    named.dedup();
    if named.is_empty() {
        return;
    }
    let values = &mut kernel.values;
    for (routine, reached) in
        kernel.routines.iter_mut().zip([None].into_iter().chain(reached.into_iter().map(Some)))
    {
        let mut copies = Replacements::default();
        if reached.is_some() {
            copies.extend(named.iter().map(|&it| (it, values.variable(values.width(it)))));
            routine.blocks[0].parameters.extend(named.iter().map(|it| copies[it]));
        }
        for value in reached.into_iter().flatten() {
            let node = values[value].clone();
            if node.inputs.iter().any(|it| copies.contains_key(it)) {
                let inputs =
                    Vec::from_iter(node.inputs.iter().map(|it| *copies.get(it).unwrap_or(it)));
                values.origin = values.origin_of(value);
                copies.insert(value, values.node(node.op, node.width, &inputs));
            }
        }
        for block in &mut routine.blocks {
            let calls =
                block.statements.iter_mut().filter(|it| matches!(it.effect, Effect::Call(_)));
            calls.for_each(|call| call.inputs.extend(named.iter().copied()));
            block.replace(|value| *copies.get(&value).unwrap_or(&value));
        }
    }
    prune::prune(kernel);
}
