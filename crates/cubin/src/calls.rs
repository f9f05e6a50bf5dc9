//! Which kernels run a device function.

use std::collections::BTreeSet;

use crate::{
    Cubin, Function, FunctionKind, SymbolIndex, bytes::words, section::SHT_CUDA_CALLGRAPH,
};

/// `.nv.callgraph` is four lists of pairs. Each is headed by a pair of zero and one of these kinds.
const DIRECT_CALLS: i32 = -1;
const ADDRESS_TAKEN: i32 = -2;
const INDIRECT_CALLERS: i32 = -3;
const ADDRESSES_USED: i32 = -4;

/// A function's index, or `None` for any pointer to a function.
type Node = Option<usize>;

/// The calls that the cubin's call graph and relocations name, as sorted (callee, caller) pairs.
#[derive(Debug)]
pub(crate) struct Calls(Vec<(Node, Node)>);

impl Calls {
    pub fn read(cubin: &Cubin) -> Self {
        let mut edges = Vec::new();
        let node = |symbol| cubin.started_by(SymbolIndex(symbol)).map(Some);
        for graph in cubin.sections.iter().filter(|it| it.kind() == SHT_CUDA_CALLGRAPH) {
            let (mut list, mut words) = (DIRECT_CALLS, words(graph.data));
            while let (Some(first), Some(second)) = (words.next(), words.next()) {
                match list {
                    _ if first == 0 => list = second as i32,
                    DIRECT_CALLS | ADDRESSES_USED => edges.extend(node(second).zip(node(first))),
                    ADDRESS_TAKEN => edges.extend(node(first).map(|callee| (callee, None))),
                    INDIRECT_CALLERS => edges.extend(node(first).map(|caller| (None, caller))),
                    _ => {}
                }
            }
        }
        for caller in cubin.functions() {
            let callees = caller.relocations().filter_map(|it| node(it.symbol.0));
            edges.extend(callees.map(|callee| (callee, Some(caller.index))));
        }
        edges.sort_unstable();
        edges.dedup();
        Self(edges)
    }

    /// `function`, and then every other kernel that may reach it.
    pub fn with_kernels<'a>(&self, function: Function<'a>) -> Vec<Function<'a>> {
        let start = Some(function.index);
        let (mut seen, mut pending) = (BTreeSet::from([start]), vec![start]);
        // Code that refers to a kernel only launches it, and does not share its registers or stack.
        if function.kind() == FunctionKind::Kernel {
            pending.clear();
        }
        while let Some(node) = pending.pop() {
            let edges = &self.0[self.0.partition_point(|&(callee, _)| callee < node)..];
            let callers = edges.iter().take_while(|&&(callee, _)| callee == node);
            pending.extend(callers.map(|&(_, caller)| caller).filter(|&it| seen.insert(it)));
        }
        seen.remove(&start);
        let callers = seen.into_iter().filter_map(|node| function.cubin.function(node?));
        [function]
            .into_iter()
            .chain(callers.filter(|it| it.kind() == FunctionKind::Kernel))
            .collect()
    }
}
