//! Puts a form's tokens in order.
//!
//! The model says which tokens a word prints, but not where. Here each factor's tokens are sorted
//! into columns, such that printing the columns one after another gives every text that was seen.
//! One factor may fill several: an atomic's operation and size are legal only in some pairs, and
//! its scope is printed between them.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use super::listing::Listing;
use crate::learn::{
    form::Form,
    owners::{Token, crowded_words, owners, tokens_of},
    samples::Samples,
    tokens::{Cell, reserved_count},
};

/// A token of one factor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    owner: usize,
    token: Token,
    /// Tells apart the two of `.F32.F32`, and a `.???0` before the factor's names from one after.
    place: (usize, usize),
}

/// For each cell that has any, its columns in order.
pub(super) async fn columns(
    samples: &Samples<'_>,
    form: &Form,
) -> BTreeMap<Cell, Vec<Listing<String>>> {
    let owners = owners(samples, form);
    samples.ask(&crowded_words(form, &owners)).await;
    let nodes_of = |owner: usize, index: usize| {
        let own = owners[owner].own[index].as_deref().unwrap_or_default();
        let is_named = |token: &&Token| reserved_count(&token.1) == 0;
        (0..own.len()).map(move |at| {
            let (token, earlier) = (own[at], own[..at].iter());
            let names =
                if is_named(&&token) { 0 } else { earlier.clone().filter(is_named).count() };
            Node { owner, token, place: (earlier.filter(|&&it| it == token).count(), names) }
        })
    };
    let settings =
        |owner: usize| (0..owners[owner].own.len()).flat_map(move |index| nodes_of(owner, index));
    let mut order = Order::new((0..owners.len()).flat_map(settings).collect());

    for (word, _) in samples.all().into_iter().filter(|(word, _)| form.accepts(*word)) {
        let present =
            owners.iter().enumerate().flat_map(|(at, it)| nodes_of(at, it.factor.index(word)));
        order.learn(&tokens_of(samples, form, word).unwrap_or_default(), present.collect());
    }
    let mut cells: BTreeMap<Cell, Vec<_>> = BTreeMap::new();
    for column in order.into_columns() {
        let Node { owner, token: (cell, _), .. } = column[0];
        let text = |index: usize| {
            owners[owner].own[index].as_ref()?;
            let nodes = nodes_of(owner, index).filter(|node| column.binary_search(node).is_ok());
            Some(nodes.map(|node| node.token.1.as_str()).collect())
        };
        cells.entry(cell).or_default().push(Listing::new(&owners[owner].factor.variables, text));
    }
    cells
}

/// Which nodes come before which. Nodes that come before each other share a column.
struct Order {
    nodes: Vec<Node>,
    /// For each node, itself and all that come after it.
    from: Vec<FixedBitSet>,
}

impl Order {
    fn new(nodes: BTreeSet<Node>) -> Self {
        let itself = |at| {
            let mut set = FixedBitSet::with_capacity(nodes.len());
            set.insert(at);
            set
        };
        Self { from: (0..nodes.len()).map(itself).collect(), nodes: nodes.into_iter().collect() }
    }

    /// Learns from a text and the nodes behind it. A token that two factors print tells nothing.
    fn learn(&mut self, text: &[Token], mut present: Vec<Node>) {
        let all = present.clone();
        present.retain(|node| {
            all.iter().all(|other| other.token != node.token || other.owner == node.owner)
        });
        let mut next = |token: &Token| {
            let node = present.remove(present.iter().position(|node| node.token == *token)?);
            self.nodes.binary_search(&node).ok()
        };
        let sequence: Vec<_> = text.iter().filter_map(&mut next).collect();
        for &[first, second] in sequence.array_windows() {
            let same_cell = self.nodes[first].token.0 == self.nodes[second].token.0;
            if same_cell && !self.from[first][second] && self.may_link(first, second) {
                self.link(first, second);
            }
        }
    }

    /// Whether `first` can come before `second` without two factors sharing a column.
    fn may_link(&self, first: usize, second: usize) -> bool {
        let mut between = self.from[second].ones().filter(|&node| self.from[node][first]);
        between.all(|node| self.nodes[node].owner == self.nodes[first].owner)
    }

    fn link(&mut self, first: usize, second: usize) {
        let later = self.from[second].clone();
        self.from.iter_mut().filter(|set| set[first]).for_each(|set| set.union_with(&later));
    }

    /// Joins a factor's nodes wherever nothing was seen to part them, and sorts the columns.
    fn into_columns(mut self) -> Vec<Vec<Node>> {
        let count = self.nodes.len();
        for (first, second) in
            (0..count).flat_map(|second| (0..second).map(move |first| (first, second)))
        {
            let [a, b] = [first, second].map(|at| (self.nodes[at].owner, self.nodes[at].token.0));
            if a == b && !self.from[first][second] && !self.from[second][first] {
                self.link(first, second);
                self.link(second, first);
            }
        }
        let mut columns: BTreeMap<_, Vec<Node>> = BTreeMap::new();
        for (at, later) in self.from.iter().enumerate() {
            let leader = later.ones().find(|&other| self.from[other][at]);
            columns
                .entry((std::cmp::Reverse(later.count_ones(..)), leader))
                .or_default()
                .push(self.nodes[at]);
        }
        columns.into_values().collect()
    }
}
