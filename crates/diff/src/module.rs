//! A cubin as a graph of functions and data, in which each node is hashed with all that it reaches.
//!
//! So a function changes with a table that it reads or with a function that it calls, and not with
//! anything else in its cubin.

mod constants;
mod graph;

use std::collections::BTreeSet;

use sass_analysis::Graph;
use sass_common::ByteOffset;
use sass_cubin::{Attribute, Cubin, Function};
use sass_isa::Table;

use self::graph::{Edge, Node};
use crate::{Digest, Fingerprint, Version, fingerprint::outline};

/// The attributes that change how the driver launches a kernel, beside its bounds. Most others follow
/// from the code, or only tell the compiler's version.
const LAUNCH_MODES: [&str; 3] = ["EXPLICIT_CLUSTER", "BLOCKS_ARE_CLUSTERS", "AT_ENTRY_FRAGMENTS"];

/// The functions of a cubin, and what they refer to.
#[derive(Debug)]
pub struct Module<'a> {
    cubin: &'a Cubin<'a>,
    table: Option<&'a Table>,
    /// The functions, by index, and then data.
    nodes: Vec<Node>,
    /// The hashes of each function's code and of its interface.
    parts: Vec<[Digest; 2]>,
    identities: Vec<Digest>,
}

impl<'a> Module<'a> {
    /// Hashes `cubin`. Without a `table`, each function is taken to read all of its constant banks.
    pub fn new(cubin: &'a Cubin<'a>, table: Option<&'a Table>) -> Self {
        let code = |it: Function| Digest::of((Digest::of_bytes(it.code()), it.register_count()));
        let parts: Vec<_> = cubin.functions().map(|it| [code(it), interface(it)]).collect();
        let nodes = graph::build(cubin, table, parts.iter().map(Digest::of));
        Self { cubin, table, identities: identities(cubin, &nodes), nodes, parts }
    }

    /// The cubin.
    pub fn cubin(&self) -> &'a Cubin<'a> {
        self.cubin
    }

    /// The [`Fingerprint::identity`] of a function of this cubin.
    pub fn identity(&self, function: Function<'_>) -> Digest {
        self.identities[function.index()]
    }

    /// The fingerprint of a function of this cubin.
    pub fn fingerprint(&self, function: Function<'_>) -> Fingerprint {
        let [code, interface] = self.parts[function.index()];
        let outline = self.table.and_then(|table| outline(table, function.code()));
        Fingerprint { identity: self.identity(function), code, interface, outline }
    }

    /// The function with this index as [`compare`](crate::compare) takes it, if we know which of its
    /// instructions refers to what.
    pub fn version(&self, index: usize) -> Option<Version<'a>> {
        let function = self.cubin.function(index)?;
        let reference = |edge: &Edge| {
            let target = (edge.to != index).then(|| self.identities[edge.to]);
            Some((ByteOffset(edge.at?.try_into().ok()?), Digest::of((edge.how, target))))
        };
        let edges = self.nodes[index].edges.iter();
        let mut references: Vec<_> = edges.map(reference).collect::<Option<_>>()?;
        references.sort_by_key(|&(offset, _)| offset);
        let registers = function.register_count();
        Some(Version {
            function: sass_load::function(function, self.table?),
            registers,
            references,
        })
    }
}

/// Hashes what a launch or a call depends on, beside the code.
fn interface(function: Function<'_>) -> Digest {
    let mut bounds = function.launch_bounds();
    // That bound only guides the compiler, and has no effect on a launch.
    bounds.max_registers = None;
    let memory = (function.shared_memory_size(), function.frame_size(), function.stack_size());
    // In the file, bank 0 holds only zeros and the handles of textures. The launch fills in the rest.
    let handles = function.constant_bank(0).map(|bank| {
        let (cubin, bytes) = (function.cubin(), bank.data.iter().enumerate());
        let name = |symbol| cubin.symbol(symbol).map(|it| it.name);
        let filled = cubin.relocations(bank.index).map(|it| (it.offset, it.kind, name(it.symbol)));
        (Vec::from_iter(filled), Vec::from_iter(bytes.filter(|(_, byte)| **byte != 0)))
    });
    let is_launch_mode =
        |it: &Attribute| it.kind.name().is_some_and(|name| LAUNCH_MODES.contains(&name));
    let modes = function.attributes().filter(is_launch_mode).map(|it| (it.kind, it.value));
    Digest::of((
        function.kind(),
        BTreeSet::from_iter(modes),
        function.parameters(),
        bounds,
        function.barrier_count(),
        memory,
        handles,
    ))
}

/// Hashes each node with those that it reaches.
fn identities(cubin: &Cubin<'_>, nodes: &[Node]) -> Vec<Digest> {
    let edges = nodes
        .iter()
        .enumerate()
        .flat_map(|(from, it)| it.edges.iter().map(move |it| (from, it.to)));
    let mut identities = vec![None; nodes.len()];
    for cycle in Graph::new(nodes.len(), &Vec::from_iter(edges)).components() {
        // An edge within a cycle has no identity to hash yet, so it hashes its target's name and contents.
        let name = |node| cubin.function(node).filter(|_| cycle.len() > 1).map(Function::name);
        let label = |node: usize| Digest::of((name(node), nodes[node].contents));
        let hash = |&node: &usize| {
            let target =
                |it: &Edge| (it.at, it.how, identities[it.to].unwrap_or_else(|| label(it.to)));
            Digest::of((label(node), Vec::from_iter(nodes[node].edges.iter().map(target))))
        };
        let members: Vec<_> = cycle.iter().map(hash).collect();
        let mut sorted = members.clone();
        sorted.sort_unstable();
        let whole = Digest::of(sorted);
        for (&node, member) in cycle.iter().zip(members) {
            identities[node] = Some(Digest::of((member, whole)));
        }
    }
    identities.into_iter().flatten().collect()
}
