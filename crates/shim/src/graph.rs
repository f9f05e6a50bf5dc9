//! Follows kernels into graphs, by reading each graph when it is made executable.

use std::{ffi::c_uint, ptr, slice, sync::Arc};

use crate::{
    kernels::{self, Kernel},
    launch::launch_notable,
    protocol::Status,
    real::{self, AllocationNode, Handle, KernelNode, get},
    state::state,
    tool::tool,
};

const KERNEL_NODE: c_uint = 0;
const CHILD_GRAPH_NODE: c_uint = 4;
const ALLOCATION_NODE: c_uint = 10;
const CONDITIONAL_NODE: c_uint = 13;

/// A kernel, and the node of the outermost graph that launches it.
pub struct Launched {
    node: Handle,
    kernel: Arc<Kernel>,
}

/// `CUgraphNodeParams`, whose `kind` says which of the four it holds.
#[repr(C)]
pub struct NodeParameters {
    kind: c_uint,
    _reserved: [c_uint; 3],
    of: NodeDetails,
}

#[repr(C)]
union NodeDetails {
    kernel: std::mem::ManuallyDrop<KernelNode>,
    child_graph: Handle,
    allocation: AllocationNode,
    conditional: Conditional,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Conditional {
    _condition: u64,
    _kind: c_uint,
    count: c_uint,
    bodies: *const Handle,
}

/// What a node runs.
pub enum Content {
    Kernel(Handle),
    Graphs(Vec<Handle>),
    /// The driver would not say.
    Unknown,
}

impl From<&KernelNode> for Content {
    fn from(node: &KernelNode) -> Self {
        Self::Kernel(if node.function == 0 { node.kernel } else { node.function })
    }
}

impl NodeParameters {
    /// # Safety
    /// The driver has accepted these parameters.
    pub unsafe fn content(&self) -> Content {
        // SAFETY: `kind` names the union's member, and the driver has filled in the bodies.
        unsafe {
            match self.kind {
                KERNEL_NODE => Content::from(&*self.of.kernel),
                CHILD_GRAPH_NODE => Content::Graphs(vec![self.of.child_graph]),
                CONDITIONAL_NODE if !self.of.conditional.bodies.is_null() => {
                    let Conditional { bodies, count, .. } = self.of.conditional;
                    Content::Graphs(slice::from_raw_parts(bodies, count as usize).to_vec())
                }
                _ => Content::Graphs(Vec::new()),
            }
        }
    }
}

impl Content {
    fn of(node: Handle) -> Self {
        let content = get(|it| real::cuGraphNodeGetType(node, it)).and_then(|kind| match kind {
            KERNEL_NODE => get(|it| real::cuGraphKernelNodeGetParams_v2(node, it))
                .or_else(|_| get(|it| real::cuGraphKernelNodeGetParams(node, it)))
                .map(|parameters| Self::from(&parameters)),
            CHILD_GRAPH_NODE => get(|it| real::cuGraphChildGraphNodeGetGraph(node, it))
                .map(|child| Self::Graphs(vec![child])),
            CONDITIONAL_NODE => {
                Ok(state().bodies.get(&node).cloned().map_or(Self::Unknown, Self::Graphs))
            }
            _ => Ok(Self::Graphs(Vec::new())),
        });
        content.unwrap_or(Self::Unknown)
    }

    /// The notable kernels within, at any depth, as launched by `node`.
    fn launched_by(self, node: Handle) -> Vec<Launched> {
        let (mut pending, mut found) = (vec![self], Vec::new());
        while let Some(content) = pending.pop() {
            match content {
                Self::Kernel(handle) => found.extend(kernels::notable(handle)),
                Self::Unknown => found.push(Kernel::unjudged(None)),
                Self::Graphs(graphs) => {
                    pending.extend(graphs.into_iter().flat_map(contents).map(|(_, inner)| inner));
                }
            }
        }
        found.into_iter().map(|kernel| Launched { node, kernel }).collect()
    }
}

/// The nodes of `graph`, with what each runs.
fn contents(graph: Handle) -> Vec<(Handle, Content)> {
    // SAFETY: with no array, the driver only counts.
    let nodes = get(|it| unsafe { real::cuGraphGetNodes(graph, ptr::null_mut(), it) });
    let nodes = nodes.and_then(|mut count| {
        let mut nodes = vec![0; count];
        if count > 0 {
            // SAFETY: the array has room for `count` nodes.
            unsafe { real::cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count) }?;
        }
        Ok(nodes)
    });
    match nodes {
        Ok(nodes) => nodes.into_iter().map(|node| (node, Content::of(node))).collect(),
        Err(_) => vec![(0, Content::Unknown)],
    }
}

/// Notes the bodies of `node`, if it is conditional, or the memory that it allocates.
///
/// # Safety
/// The driver has made `node` of these parameters.
pub unsafe fn node_added(node: Handle, parameters: &NodeParameters) {
    // SAFETY: passed on.
    let content = unsafe { parameters.content() };
    if let (CONDITIONAL_NODE, Content::Graphs(bodies)) = (parameters.kind, content) {
        state().bodies.insert(node, bodies);
    } else if parameters.kind == ALLOCATION_NODE {
        // SAFETY: `kind` names the union's member.
        let AllocationNode { address, size, .. } = unsafe { parameters.of.allocation };
        tool().graph_allocates(address, size);
    }
}

/// Notes that `executable` now does what `graph` says.
pub fn instantiated(executable: Handle, graph: Handle) {
    let nodes = contents(graph).into_iter();
    let launched = nodes.flat_map(|(node, content)| content.launched_by(node)).collect();
    state().graphs.insert(executable, launched);
}

/// Notes that `node` of `executable` now runs `content`.
pub fn node_changed(executable: Handle, node: Handle, content: Content) {
    let new = content.launched_by(node);
    if let Some(launched) = state().graphs.get_mut(&executable) {
        launched.retain(|old| old.node != node);
        launched.extend(new);
    }
}

pub fn destroyed(executable: Handle) {
    state().graphs.remove(&executable);
}

/// Makes the call that launches `executable`.
pub fn launch(
    call: &str,
    executable: Handle,
    stream: Handle,
    forward: impl Fn() -> Status,
) -> Status {
    tool().before_launch();
    let kernels: Vec<_> = match state().graphs.get_mut(&executable) {
        Some(launched) => {
            launched.retain(|it| !it.kernel.is_quiet());
            launched.iter().map(|it| it.kernel.clone()).collect()
        }
        None => vec![Kernel::unjudged(None)],
    };
    if kernels.is_empty() { forward() } else { launch_notable(call, &kernels, stream, &forward) }
}
