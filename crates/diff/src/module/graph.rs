//! Finds what each function refers to, and what that data refers to in turn.

use std::{collections::HashMap, ops::Range};

use sass_common::stable_name;
use sass_cubin::{Cubin, Function, Relocation, RelocationKind, SectionIndex, Symbol, SymbolIndex};
use sass_isa::Table;

use super::constants::ConstantReads;
use crate::Digest;

/// The most bytes that a relocation of data fills in.
const POINTER: u64 = 8;

/// A function, or some data.
#[derive(Debug)]
pub struct Node {
    pub contents: Digest,
    pub edges: Vec<Edge>,
}

/// A reference to a node.
#[derive(Debug)]
pub struct Edge {
    /// Where it is in the node that holds it, unless that is not known.
    pub at: Option<u64>,
    /// The kind and the addend of its relocation, or `None` for a read of a constant bank.
    pub how: Option<(RelocationKind, i64)>,
    pub to: usize,
}

/// What a node of data stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Data {
    Bytes(SectionIndex, Range<u64>),
    /// What has no bytes here: an import, or a variable in shared memory.
    Named(SymbolIndex),
}

struct Builder<'a> {
    cubin: &'a Cubin<'a>,
    /// The data that has been met, in the order of its nodes.
    data: Vec<Data>,
    numbers: HashMap<Data, usize>,
    variables: HashMap<SectionIndex, Vec<&'a Symbol<'a>>>,
    /// Sorted by offset.
    relocations: HashMap<SectionIndex, Vec<Relocation>>,
}

/// A node for each function, with these `contents`, and then one for each piece of data that they reach.
pub fn build<'a>(
    cubin: &'a Cubin<'a>,
    table: Option<&Table>,
    contents: impl Iterator<Item = Digest>,
) -> Vec<Node> {
    let mut builder = Builder::new(cubin);
    let mut reads = ConstantReads::new(cubin, table);
    let mut nodes = Vec::new();
    for (function, contents) in cubin.functions().zip(contents) {
        nodes.push(Node { contents, edges: builder.edges_of(function, &mut reads) });
    }
    while let Some(data) = builder.data.get(nodes.len() - cubin.functions().len()).cloned() {
        nodes.push(match data {
            Data::Bytes(section, range) => builder.bytes(section, range),
            Data::Named(symbol) => {
                let symbol =
                    cubin.symbol(symbol).map(|it| (stable_name(it.name), it.value, it.size));
                Node { contents: Digest::of(symbol), edges: Vec::new() }
            }
        });
    }
    nodes
}

impl<'a> Builder<'a> {
    fn new(cubin: &'a Cubin<'a>) -> Self {
        let mut variables: HashMap<_, Vec<_>> = HashMap::new();
        for symbol in cubin.symbols().iter().filter(|it| it.size > 0 && !it.is_function()) {
            symbol.section.into_iter().for_each(|it| variables.entry(it).or_default().push(symbol));
        }
        let (data, numbers, relocations) = Default::default();
        Self { cubin, data, numbers, variables, relocations }
    }

    fn node(&mut self, data: Data) -> usize {
        *self.numbers.entry(data).or_insert_with_key(|data| {
            self.data.push(data.clone());
            self.cubin.functions().len() + self.data.len() - 1
        })
    }

    fn edges_of(&mut self, function: Function<'a>, reads: &mut ConstantReads<'a, '_>) -> Vec<Edge> {
        let mut edges = self.relocated(function.section().index, 0..u64::MAX);
        for read in reads.of(function) {
            let to = self.node(Data::Bytes(read.bank, read.range));
            edges.push(Edge { at: read.at.map(|offset| offset.0.into()), how: None, to });
        }
        edges
    }

    /// A stretch of a section, with the names of the variables that the host or other code knows it by.
    fn bytes(&mut self, index: SectionIndex, range: Range<u64>) -> Node {
        let section = &self.cubin.sections()[index.0 as usize];
        let [start, end] = [range.start, range.end].map(|at| section.data.len().min(at as usize));
        let overlaps =
            |it: &&&Symbol| it.value < range.end && range.start < it.value.saturating_add(it.size);
        let variables = self.variables.get(&index).into_iter().flatten().filter(overlaps);
        let named = variables.filter(|it| !is_literal(it.name));
        let mut names: Vec<_> =
            named.map(|it| (it.value.wrapping_sub(range.start), stable_name(it.name))).collect();
        names.sort_unstable();
        let (bytes, len) = (Digest::of_bytes(&section.data[start..end]), range.end - range.start);
        let contents = Digest::of((section.constant_bank(), len, bytes, names));
        Node { contents, edges: self.relocated(index, range) }
    }

    /// An edge for each relocation that fills in some of `range`.
    fn relocated(&mut self, section: SectionIndex, range: Range<u64>) -> Vec<Edge> {
        let all = self.relocations.entry(section).or_insert_with(|| {
            let mut all = Vec::from_iter(self.cubin.relocations(section));
            all.sort_by_key(|it| (it.offset, it.kind.0));
            all
        });
        let first = all.partition_point(|it| it.offset.saturating_add(POINTER) <= range.start);
        let inside =
            Vec::from_iter(all[first..].iter().copied().take_while(|it| it.offset < range.end));
        inside.into_iter().filter_map(|it| self.edge(it, range.start)).collect()
    }

    fn edge(&mut self, relocation: Relocation, start: u64) -> Option<Edge> {
        let symbol = self.cubin.symbol(relocation.symbol)?;
        let section = symbol.section.map(|index| &self.cubin.sections()[index.0 as usize]);
        let is_shared =
            |name: &str| symbol.awaits_shared_memory() || name.starts_with(".nv.shared");
        let (to, offset) = match section.filter(|it| !is_shared(it.name)) {
            None => (self.node(Data::Named(symbol.index)), 0),
            Some(section) => match self.cubin.function_in(section.index) {
                Some(function) => (function.index(), symbol.value),
                None if symbol.size == 0 => {
                    (self.node(Data::Bytes(section.index, 0..section.size())), symbol.value)
                }
                None => {
                    let range = symbol.value..symbol.value.saturating_add(symbol.size);
                    (self.node(Data::Bytes(section.index, range)), 0)
                }
            },
        };
        let addend = relocation.addend.unwrap_or(0).wrapping_add_unsigned(offset);
        let at = Some(relocation.offset.wrapping_sub(start));
        Some(Edge { at, how: Some((relocation.kind, addend)), to })
    }
}

/// Whether the compiler made up this name for a literal. It numbers those anew in each build.
fn is_literal(name: &str) -> bool {
    name.starts_with("$str") || name.starts_with("__unnamed_")
}
