//! Tidies a routine's blocks, so that few are left for its source to be structured from.

use sass_meaning::Primitive;

use crate::{
    ir::{Block, BlockId, Edge, Ending, Routine},
    value::Values,
};

/// How many empty blocks an edge is led past at a time. They may form a cycle.
const LONGEST_DETOUR: usize = 16;

pub fn tidy(routine: &mut Routine, values: &mut Values) {
    for block in &mut routine.blocks {
        block.statements.retain(|it| {
            it.guard.is_none_or(|guard| values.as_number(guard) != Some(0))
                || !it.results.is_empty()
        });
        block
            .statements
            .iter_mut()
            .for_each(|it| it.guard = it.guard.filter(|&guard| values.as_number(guard) != Some(1)));
    }
    for id in 0..routine.blocks.len() {
        let mut ending = routine.blocks[id].ending.clone();
        ending.edges_mut().iter_mut().for_each(|edge| skip_empty_blocks(routine, edge));
        routine.blocks[id].ending = decided(ending, values);
    }
    renumber(routine);
    let mut arrivals = vec![0; routine.blocks.len()];
    routine.blocks.iter().flat_map(|it| it.ending.edges()).for_each(|edge| arrivals[edge.to] += 1);
    for id in (0..routine.blocks.len()).rev() {
        while join_conditions(routine, id, &mut arrivals, values) {}
    }
    for id in 0..routine.blocks.len() {
        while let Ending::Jump(Edge { to, arguments }) = &routine.blocks[id].ending
            && let to = *to
            && arrivals[to] == 1
            && arguments.is_empty()
            && to != id
        {
            let next = std::mem::take(&mut routine.blocks[to]);
            routine.blocks[id].statements.extend(next.statements);
            (routine.blocks[id].ending, routine.blocks[id].origin) = (next.ending, next.origin);
        }
    }
    renumber(routine);
}

fn skip_empty_blocks(routine: &Routine, edge: &mut Edge) {
    for _ in 0..LONGEST_DETOUR {
        match &routine.blocks[edge.to] {
            block @ Block { ending: Ending::Jump(next), .. } if block.is_empty() => {
                *edge = next.clone()
            }
            _ => break,
        }
    }
}

fn decided(ending: Ending, values: &Values) -> Ending {
    match ending {
        Ending::Branch(condition, [taken, other]) => {
            match (values.as_number(condition), values.inverted(condition)) {
                (Some(0), _) => Ending::Jump(other),
                (Some(_), _) => Ending::Jump(taken),
                _ if taken == other => Ending::Jump(taken),
                (_, Some(opposite)) => Ending::Branch(opposite, [other, taken]),
                _ => Ending::Branch(condition, [taken, other]),
            }
        }
        other => other,
    }
}

/// Makes one branch of two in a row that share an edge, as `||` and `&&` compile to.
fn join_conditions(
    routine: &mut Routine,
    id: BlockId,
    arrivals: &mut [u32],
    values: &mut Values,
) -> bool {
    let Ending::Branch(first, edges) = &routine.blocks[id].ending else { return false };
    for (outer, inner) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let (shared, next) = (&edges[outer], edges[1 - outer].to);
        let block = &routine.blocks[next];
        let Ending::Branch(second, more) = &block.ending else { continue };
        if next == id || arrivals[next] != 1 || !block.is_empty() || more[inner] != *shared {
            continue;
        }
        values.origin = values.origin_of(*second);
        let conditions = [(*first, outer), (*second, inner)]
            .map(|(it, nth)| if nth == 0 { values.not(it) } else { it });
        let ending = Ending::Branch(
            values.apply(Primitive::And, &conditions),
            [more[1 - inner].clone(), shared.clone()],
        );
        arrivals[shared.to] -= 1;
        routine.blocks[id].origin = routine.blocks[next].origin;
        (routine.blocks[id].ending, routine.blocks[next]) =
            (decided(ending, values), Block::default());
        return true;
    }
    false
}

/// Drops the blocks that nothing reaches, and puts the others in reverse postorder.
fn renumber(routine: &mut Routine) {
    let edges = routine.blocks.iter().enumerate().flat_map(|(id, block)| {
        let mut edges = Vec::from_iter(block.ending.edges().iter().map(|it| (id, it.to)));
        edges.sort_unstable_by(|a, b| b.cmp(a));
        edges
    });
    let order = sass_analysis::Graph::new(routine.blocks.len(), &Vec::from_iter(edges))
        .reverse_postorder([0]);
    let mut numbers = vec![0; routine.blocks.len()];
    order.iter().enumerate().for_each(|(new, &old)| numbers[old] = new);
    routine.blocks = order.iter().map(|&old| std::mem::take(&mut routine.blocks[old])).collect();
    routine
        .blocks
        .iter_mut()
        .flat_map(|it| it.ending.edges_mut())
        .for_each(|it| it.to = numbers[it.to]);
}

/// Leaves no branch with arguments, so that those are computed only on the way that needs them. Each
/// way out of the kernel gets a block of its own, which then needs no label.
pub fn split_edges(routine: &mut Routine) {
    for id in 0..routine.blocks.len() {
        let mut ending = routine.blocks[id].ending.clone();
        let is_branch = matches!(ending, Ending::Branch(..));
        for edge in ending.edges_mut() {
            let target = &routine.blocks[edge.to];
            if target.is_empty() && matches!(target.ending, Ending::Exit | Ending::Trap) {
                edge.to = routine.add(target.clone());
            } else if is_branch && !edge.arguments.is_empty() {
                *edge = Edge::to(routine.add(Block::ending_in(Ending::Jump(edge.clone()))));
            }
        }
        routine.blocks[id].ending = ending;
    }
    renumber(routine);
}
