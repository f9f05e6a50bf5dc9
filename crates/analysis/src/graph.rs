//! Directed graphs over numbered nodes, and walks that need no recursion.

use std::sync::OnceLock;

/// A directed graph whose nodes are the numbers below [`len`](Self::len).
#[derive(Clone, Debug, Default)]
pub struct Graph {
    forward: Lists,
    /// A scan keeps a graph of every function, and goes backwards in few.
    backward: OnceLock<Lists>,
}

/// One list of numbers for each node, all in one allocation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lists {
    starts: Vec<usize>,
    items: Vec<usize>,
}

impl Lists {
    /// Groups the second number of each pair under the first, and keeps their order.
    pub fn new(len: usize, pairs: impl DoubleEndedIterator<Item = (usize, usize)> + Clone) -> Self {
        let mut starts = vec![0; len + 1];
        pairs.clone().for_each(|(key, _)| starts[key] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut items = vec![0; total];
        for (key, item) in pairs.rev() {
            starts[key] -= 1;
            items[starts[key]] = item;
        }
        Self { starts, items }
    }

    pub fn of(&self, key: usize) -> &[usize] {
        &self.items[self.starts[key]..self.starts[key + 1]]
    }
}

/// A step of a depth-first search.
pub(crate) enum Visit<'a> {
    /// The node is seen for the first time, coming from `parent`.
    Enter { node: usize, parent: Option<usize> },
    /// An edge leads from the end of `path` to a node that was seen before.
    Again { path: &'a [usize], to: usize },
    /// All that the node reaches has been seen.
    Leave(usize),
}

impl Graph {
    /// The graph with `len` nodes and these edges, each from one node to another.
    pub fn new(len: usize, edges: &[(usize, usize)]) -> Self {
        Self { forward: Lists::new(len, edges.iter().copied()), backward: OnceLock::new() }
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.forward.starts.len().saturating_sub(1)
    }

    /// Whether there is no node.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The nodes that `node` has an edge to, in the order in which the edges were given.
    pub fn successors(&self, node: usize) -> &[usize] {
        self.forward.of(node)
    }

    /// The nodes that have an edge to `node`, in order.
    pub fn predecessors(&self, node: usize) -> &[usize] {
        self.backward().of(node)
    }

    fn backward(&self) -> &Lists {
        self.backward
            .get_or_init(|| Lists::new(self.len(), self.edges().map(|(from, to)| (to, from))))
    }

    /// Every edge.
    pub fn edges(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + Clone {
        (0..self.len()).flat_map(|from| self.successors(from).iter().map(move |&to| (from, to)))
    }

    /// The same nodes, with every edge turned round.
    pub fn reversed(&self) -> Self {
        Self { forward: self.backward().clone(), backward: OnceLock::new() }
    }

    /// For each node, whether one of `roots` reaches it.
    pub fn reachable(&self, roots: impl IntoIterator<Item = usize>) -> Vec<bool> {
        self.search(roots, |_| {})
    }

    /// The nodes that `roots` reach. Each stands before its successors, except along back edges.
    pub fn reverse_postorder(&self, roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.len());
        self.search(roots, |visit| {
            if let Visit::Leave(node) = visit {
                order.push(node);
            }
        });
        order.reverse();
        order
    }

    /// The strongly connected components. Each stands after all those that it has an edge to.
    pub fn components(&self) -> Vec<Vec<usize>> {
        let mut components: Vec<Vec<usize>> = Vec::new();
        self.search(self.reversed().reverse_postorder(0..self.len()), |visit| {
            match (visit, components.last_mut()) {
                (Visit::Enter { node, parent: Some(_) }, Some(component)) => component.push(node),
                (Visit::Enter { node, .. }, _) => components.push(vec![node]),
                _ => {}
            }
        });
        components
    }

    /// For each node, its own item with those of all the nodes that it reaches added in. Adding an
    /// item twice must change nothing.
    pub fn gather<T: Clone>(&self, mut items: Vec<T>, add: impl Fn(&mut T, &T)) -> Vec<T> {
        for component in self.components() {
            if matches!(component[..], [lone] if self.successors(lone).is_empty()) {
                continue;
            }
            let mut sum = items[component[0]].clone();
            for &member in &component {
                self.successors(member).iter().for_each(|&next| add(&mut sum, &items[next]));
            }
            component.iter().for_each(|&member| items[member] = sum.clone());
        }
        items
    }

    /// Searches depth first from each root in turn, and returns which nodes were seen.
    pub(crate) fn search(
        &self,
        roots: impl IntoIterator<Item = usize>,
        mut visit: impl FnMut(Visit<'_>),
    ) -> Vec<bool> {
        let mut seen = vec![false; self.len()];
        let mut edges_taken = vec![0; self.len()];
        let mut path = Vec::new();
        for root in roots {
            if !std::mem::replace(&mut seen[root], true) {
                visit(Visit::Enter { node: root, parent: None });
                path.push(root);
            }
            while let Some(&node) = path.last() {
                let next = self.successors(node).get(edges_taken[node]);
                edges_taken[node] += 1;
                match next {
                    Some(&to) if seen[to] => visit(Visit::Again { path: &path, to }),
                    Some(&to) => {
                        seen[to] = true;
                        visit(Visit::Enter { node: to, parent: Some(node) });
                        path.push(to);
                    }
                    None => {
                        visit(Visit::Leave(node));
                        path.pop();
                    }
                }
            }
        }
        seen
    }
}

/// Disjoint sets of nodes, each named by one member.
#[derive(Debug)]
pub(crate) struct UnionFind(Vec<usize>);

impl UnionFind {
    pub fn new(len: usize) -> Self {
        Self((0..len).collect())
    }

    /// Adds a node in a set of its own.
    pub fn grow(&mut self) {
        self.0.push(self.0.len());
    }

    pub fn find(&mut self, mut node: usize) -> usize {
        while self.0[node] != node {
            self.0[node] = self.0[self.0[node]];
            node = self.0[node];
        }
        node
    }

    /// Moves the set that `name` names into that of `into`.
    pub fn merge(&mut self, name: usize, into: usize) {
        self.0[name] = into;
    }
}
