//! The nest of loops in a graph, irreducible and endless ones included.
//!
//! This is Havlak's algorithm, with Ramalingam's remedy for its quadratic case: an edge is looked at
//! only once the search has come back to the nearest common ancestor of its two ends.

use std::ops::Range;

use crate::{
    Graph,
    graph::{Lists, UnionFind, Visit},
};

/// Names a loop of a [`Loops`]. An inner loop has a lesser id than the loops around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId(usize);

#[derive(Clone, Debug)]
struct Loop {
    header: usize,
    parent: Option<LoopId>,
    /// Its nodes and those of its inner loops, as a range of `Loops::nodes`.
    span: Range<usize>,
}

/// Every cycle of a graph, arranged as a forest of loops.
///
/// Two back edges to one header make two loops where the first latch leads on to the second, as in
/// `do { do { … } while (a); … } while (b)`. Otherwise they make one.
#[derive(Clone, Debug)]
pub struct Loops {
    loops: Vec<Loop>,
    innermost: Vec<Option<LoopId>>,
    nodes: Vec<usize>,
    position: Vec<usize>,
}

impl Loops {
    /// The loops among the nodes that `roots` reach.
    pub fn new(graph: &Graph, roots: impl IntoIterator<Item = usize>) -> Self {
        let tree = SearchTree::new(graph, roots);
        let mut builder = Builder {
            loops: Vec::new(),
            innermost: vec![None; graph.len()],
            outermost: vec![None; graph.len()],
            sets: UnionFind::new(graph.len()),
            entering: vec![Vec::new(); graph.len()],
        };
        for &header in tree.preorder.iter().rev() {
            for &edge in tree.edges_below.of(header) {
                let (from, to) = tree.edges[edge];
                let to = builder.sets.find(to);
                builder.entering[to].push(from);
            }
            for latches in tree.latch_groups(header) {
                builder.close_loop(header, &latches);
            }
        }
        builder.finish()
    }

    /// Every loop, inner ones first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = LoopId> + use<> {
        (0..self.loops.len()).map(LoopId)
    }

    /// The innermost loop that holds `node`.
    pub fn innermost(&self, node: usize) -> Option<LoopId> {
        self.innermost[node]
    }

    /// The loops that hold `node`, from the innermost outwards.
    pub fn around(&self, node: usize) -> impl Iterator<Item = LoopId> {
        std::iter::successors(self.innermost(node), |&inner| self.parent(inner))
    }

    /// The innermost loop around `inner`.
    pub fn parent(&self, inner: LoopId) -> Option<LoopId> {
        self.loops[inner.0].parent
    }

    /// The node at which the search entered the loop. An irreducible loop has other entries too.
    pub fn header(&self, id: LoopId) -> usize {
        self.loops[id.0].header
    }

    /// The nodes of the loop and of all loops inside it.
    pub fn nodes(&self, id: LoopId) -> &[usize] {
        &self.nodes[self.loops[id.0].span.clone()]
    }

    /// Whether `node` is in the loop, at any depth.
    pub fn contains(&self, id: LoopId, node: usize) -> bool {
        self.loops[id.0].span.contains(&self.position[node])
    }
}

/// A depth-first search tree, with the other edges sorted by how they lie in it.
struct SearchTree {
    preorder: Vec<usize>,
    /// The preorder numbers of each node and its descendants.
    subtree: Vec<Range<usize>>,
    /// Every edge that is not a back edge.
    edges: Vec<(usize, usize)>,
    /// The indices in `edges`, under the nearest common ancestor of their ends.
    edges_below: Lists,
    /// The sources of the back edges, under their target.
    latches: Lists,
}

impl SearchTree {
    fn new(graph: &Graph, roots: impl IntoIterator<Item = usize>) -> Self {
        let mut subtree = vec![0..0; graph.len()];
        let (mut preorder, mut edges, mut below, mut back) = (vec![], vec![], vec![], vec![]);
        graph.search(roots, |visit| {
            let mut add = |ancestor, edge| {
                below.push((ancestor, edges.len()));
                edges.push(edge);
            };
            match visit {
                Visit::Enter { node, parent } => {
                    subtree[node].start = preorder.len();
                    preorder.push(node);
                    parent.into_iter().for_each(|parent| add(parent, (parent, node)));
                }
                Visit::Again { path, to } => {
                    let from = path[path.len() - 1];
                    let older = path.partition_point(|&it| subtree[it].start <= subtree[to].start);
                    match path[..older].last() {
                        Some(&ancestor) if ancestor == to => back.push((to, from)),
                        Some(&ancestor) => add(ancestor, (from, to)),
                        // An edge into the tree of an earlier root is on no cycle.
                        None => {}
                    }
                }
                Visit::Leave(node) => subtree[node].end = preorder.len(),
            }
        });
        back.sort_unstable_by_key(|&(_, latch)| subtree[latch].start);
        let edges_below = Lists::new(graph.len(), below.into_iter());
        let latches = Lists::new(graph.len(), back.into_iter());
        Self { preorder, subtree, edges, edges_below, latches }
    }

    /// The latches of `header`, in one group for each loop that it heads, innermost first.
    fn latch_groups(&self, header: usize) -> Vec<Vec<usize>> {
        let latches = self.latches.of(header);
        let Some(&last) = latches.last() else { return Vec::new() };
        let leads_to_the_rest =
            |&latch: &usize| self.subtree[latch].contains(&self.subtree[last].start);
        latches.split_inclusive(leads_to_the_rest).map(<[_]>::to_vec).collect()
    }
}

struct Builder {
    loops: Vec<Loop>,
    innermost: Vec<Option<LoopId>>,
    /// For a header, the largest loop so far that it heads.
    outermost: Vec<Option<LoopId>>,
    /// The nodes of each loop so far, named by its header.
    sets: UnionFind,
    /// For each set, the sources of the edges into it that are still to be followed.
    entering: Vec<Vec<usize>>,
}

impl Builder {
    /// Makes a loop of all that leads to `latches` without passing `header`.
    fn close_loop(&mut self, header: usize, latches: &[usize]) {
        let id = LoopId(self.loops.len());
        self.loops.push(Loop { header, parent: None, span: 0..0 });
        self.adopt(header, id);
        self.outermost[header] = Some(id);
        let mut pending = latches.to_vec();
        while let Some(node) = pending.pop() {
            let member = self.sets.find(node);
            if member != header {
                self.adopt(member, id);
                self.sets.merge(member, header);
                pending.append(&mut self.entering[member]);
            }
        }
    }

    fn adopt(&mut self, member: usize, id: LoopId) {
        match self.outermost[member] {
            Some(inner) => self.loops[inner.0].parent = Some(id),
            None => self.innermost[member] = Some(id),
        }
    }

    /// Orders the nodes so that each loop's lie together.
    fn finish(self) -> Loops {
        let Self { mut loops, innermost, .. } = self;
        let mut sizes = vec![0; loops.len()];
        innermost.iter().flatten().for_each(|id| sizes[id.0] += 1);
        for (index, each) in loops.iter().enumerate() {
            if let Some(parent) = each.parent {
                sizes[parent.0] += sizes[index];
            }
        }
        // The last entry stands for what is in no loop.
        let mut next_free = vec![0; loops.len() + 1];
        let slot = |id: Option<LoopId>| id.map_or(sizes.len(), |id| id.0);
        for (index, each) in loops.iter_mut().enumerate().rev() {
            let start = next_free[slot(each.parent)];
            next_free[slot(each.parent)] += sizes[index];
            next_free[index] = start;
            each.span = start..start + sizes[index];
        }
        let (mut nodes, mut position) = (vec![0; innermost.len()], vec![0; innermost.len()]);
        for (node, &id) in innermost.iter().enumerate() {
            position[node] = next_free[slot(id)];
            nodes[position[node]] = node;
            next_free[slot(id)] += 1;
        }
        Loops { loops, innermost, nodes, position }
    }
}
