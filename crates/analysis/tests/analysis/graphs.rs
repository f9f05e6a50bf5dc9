//! Each graph algorithm against its definition.

use sass_analysis::{Dominators, Graph, Loops};

fn random_graphs() -> impl Iterator<Item = Graph> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..2000).map(move |_| {
        let len = random.usize(1..14);
        let edges: Vec<_> = (0..random.usize(..3 * len))
            .map(|_| (random.usize(..len), random.usize(..len)))
            .collect();
        Graph::new(len, &edges)
    })
}

/// The part of `graph` among the nodes that are kept.
fn among(graph: &Graph, keep: impl Fn(usize) -> bool) -> Graph {
    Graph::new(
        graph.len(),
        &graph.edges().filter(|&(from, to)| keep(from) && keep(to)).collect::<Vec<_>>(),
    )
}

fn is_on_cycle(graph: &Graph, node: usize) -> bool {
    graph.reachable(graph.successors(node).iter().copied())[node]
}

#[test]
fn a_dominator_is_a_node_without_which_another_is_unreachable() {
    for graph in random_graphs() {
        let (dominators, reachable) = (Dominators::new(&graph, 0), graph.reachable([0]));
        for dominator in 0..graph.len() {
            let without = among(&graph, |it| it != dominator).reachable([0]);
            for node in 0..graph.len() {
                let expected = reachable[node] && (node == dominator || !without[node]);
                assert_eq!(dominators.dominates(dominator, node), expected, "{graph:?}");
            }
        }
    }
}

#[test]
fn loops_are_nested_cycles_and_leave_none_out() {
    for graph in random_graphs() {
        let (loops, reachable) = (Loops::new(&graph, [0]), graph.reachable([0]));
        for node in (0..graph.len()).filter(|&node| reachable[node]) {
            assert_eq!(loops.innermost(node).is_some(), is_on_cycle(&graph, node), "{graph:?}");
        }
        for id in loops.all() {
            let (header, inside) = (loops.header(id), among(&graph, |it| loops.contains(id, it)));
            let (from_header, to_header) =
                (inside.reachable([header]), inside.reversed().reachable([header]));
            let rest = among(&inside, |it| it != header);
            for &node in loops.nodes(id) {
                assert!(from_header[node] && to_header[node], "{graph:?}");
                assert!(loops.around(node).any(|it| it == id), "{graph:?}");
                assert!(
                    !is_on_cycle(&rest, node) || loops.innermost(node) != Some(id),
                    "{graph:?}"
                );
            }
        }
    }
}

#[test]
fn gathering_finds_the_greatest_reachable_node() {
    for graph in random_graphs() {
        let greatest = graph.gather((0..graph.len()).collect(), |sum, it| *sum = (*sum).max(*it));
        for (node, greatest) in greatest.into_iter().enumerate() {
            assert_eq!(
                graph.reachable([node]).iter().rposition(|&it| it),
                Some(greatest),
                "{graph:?}"
            );
        }
    }
}

#[test]
fn a_very_deep_nest_needs_no_deep_stack() {
    let depth = 100_000;
    let chain = (1..2 * depth).map(|node| (node - 1, node));
    let back = (0..depth).map(|header| (2 * depth - 1 - header, header));
    // Jumps from the start into the innermost loop make every level irreducible.
    let graph = Graph::new(2 * depth, &chain.chain(back).chain([(0, depth)]).collect::<Vec<_>>());
    assert_eq!(Loops::new(&graph, [0]).around(depth).count(), depth);
    assert_eq!(Dominators::new(&graph, 0).immediate(2 * depth - 1), Some(2 * depth - 2));
}
