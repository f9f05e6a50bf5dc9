//! Follows kernels into graphs, by reading each graph when it is made executable.
//!
//! The driver copies a graph at that moment. So its nodes hold substitutes only during that call,
//! and the program finds its own functions there before and after.

use std::{cell::Cell, ffi::c_uint, ptr, slice, sync::Arc};

use crate::{
    kernels::{self, Kernel},
    launch::launch_notable,
    protocol::{NOT_FOUND, Status},
    real::{self, AllocationNode, Handle, KernelNode, checked, get, status_of},
    state::{outermost, state},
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
#[derive(Clone, Copy)]
pub struct NodeParameters {
    kind: c_uint,
    _reserved: [c_uint; 3],
    of: NodeDetails,
    _reserved_last: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
union NodeDetails {
    _whole: [u64; 29],
    kernel: KernelNode,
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
    Kernel(KernelNode),
    Graphs(Vec<Handle>),
    /// The driver would not say.
    Unknown,
}

impl NodeParameters {
    /// Those of a kernel node, with another `kernel`.
    pub fn with(mut self, kernel: KernelNode) -> Self {
        self.of.kernel = kernel;
        self
    }

    /// # Safety
    /// The parameters are as the driver asks.
    pub unsafe fn content(&self) -> Content {
        // SAFETY: `kind` names the union's member, and the driver has filled in the bodies.
        unsafe {
            match self.kind {
                KERNEL_NODE => Content::Kernel(self.of.kernel),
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
            KERNEL_NODE => parameters_of(node).map(Self::Kernel),
            CHILD_GRAPH_NODE => get(|it| real::cuGraphChildGraphNodeGetGraph(node, it))
                .map(|child| Self::Graphs(vec![child])),
            CONDITIONAL_NODE => {
                Ok(state().bodies.get(&node).cloned().map_or(Self::Unknown, Self::Graphs))
            }
            _ => Ok(Self::Graphs(Vec::new())),
        });
        content.unwrap_or(Self::Unknown)
    }

    /// The notable kernels within, at any depth, where this is what `node` runs.
    fn kernels(self, node: Handle) -> Vec<Found> {
        let (mut pending, mut found) = (vec![(node, self)], Vec::new());
        while let Some((inner, content)) = pending.pop() {
            let (kernel, launch) = match content {
                Self::Kernel(it) => (kernels::notable(it.launched()), it),
                Self::Unknown => (Some(Kernel::unjudged(None)), KernelNode::default()),
                Self::Graphs(graphs) => {
                    pending.extend(graphs.into_iter().flat_map(contents));
                    continue;
                }
            };
            found.extend(kernel.map(|kernel| Found {
                it: Launched { node, kernel },
                inner,
                launch,
            }));
        }
        found
    }
}

/// A kernel in a graph that is being read.
struct Found {
    it: Launched,
    /// The node that names it, which may be in a nested graph.
    inner: Handle,
    launch: KernelNode,
}

impl Found {
    fn substitute(&self, call: &str) -> Result<Option<Handle>, Status> {
        let Some(substitutes) = &self.it.kernel.substitutes else { return Ok(None) };
        substitutes.get(call, self.launch.launched(), || Some(self.launch.context))
    }

    /// Returns whether its node now holds a substitute.
    fn swap(&self, call: &str) -> Result<bool, Status> {
        let Some(substitute) = self.substitute(call)? else { return Ok(false) };
        let swapped = set_parameters(self.inner, |it| it.with(substitute));
        swapped.map(|()| true).or_else(|status| self.bypass(status).map(|()| false))
    }

    fn swap_back(&self) {
        let KernelNode { first, kernel, context } = self.launch;
        let original = |it: KernelNode| KernelNode { kernel, context, ..it.with(first.function) };
        // If this fails, the node keeps the substitute, which computes the same.
        let _ = set_parameters(self.inner, original);
    }

    fn bypass(&self, status: Status) -> Result<(), Status> {
        let reason = format!("a graph did not take it as rewritten (error {status})");
        self.it.kernel.substitutes.iter().try_for_each(|it| it.bypass(&reason))
    }
}

fn parameters_of(node: Handle) -> Result<KernelNode, Status> {
    get(|it| real::cuGraphKernelNodeGetParams_v2(node, it))
        .or_else(|_| get(|it| real::cuGraphKernelNodeGetParams(node, it)))
}

fn set_parameters(node: Handle, change: impl Fn(KernelNode) -> KernelNode) -> Result<(), Status> {
    let parameters = change(parameters_of(node)?);
    // SAFETY: the pointers are those that the driver has just given for this node.
    unsafe {
        match real::cuGraphKernelNodeSetParams_v2(node, &parameters) {
            Err(NOT_FOUND) => real::cuGraphKernelNodeSetParams(node, &parameters),
            result => result,
        }
    }
}

/// Makes a call that copies the nodes of `found`, while they hold their substitutes.
fn with_substitutes(
    call: &str,
    found: &[Found],
    forward: impl Fn() -> Status,
) -> Result<(), Status> {
    let mut swapped = Vec::new();
    let swap = |it| Found::swap(it, call).map(|is_done| swapped.extend(is_done.then_some(it)));
    let result = found.iter().try_for_each(swap).and_then(|()| checked(forward()));
    swapped.into_iter().for_each(Found::swap_back);
    result
}

/// Runs `watch`, or only `forward` if the driver has re-entered us from within another graph call.
fn watching(
    watch: impl FnOnce() -> Result<(), Status>,
    forward: impl FnOnce() -> Status,
) -> Status {
    thread_local!(static WATCHING: Cell<bool> = const { Cell::new(false) });
    outermost(&WATCHING, || status_of(watch()), forward)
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

/// Makes a call after which `executable` does what `graph` says.
pub fn instantiate(
    call: &str,
    executable: impl FnOnce() -> Handle,
    graph: Handle,
    forward: impl Fn() -> Status,
) -> Status {
    let watch = || {
        let nodes = contents(graph).into_iter();
        let found: Vec<_> = nodes.flat_map(|(node, content)| content.kernels(node)).collect();
        with_substitutes(call, &found, &forward)?;
        state().graphs.insert(executable(), found.into_iter().map(|found| found.it).collect());
        Ok(())
    };
    watching(watch, &forward)
}

/// Makes a call after which `node` of `executable` runs `content`. Where that is a kernel,
/// `forward` may be given the parameters to pass instead.
pub fn change_node(
    call: &str,
    (executable, node): (Handle, Handle),
    content: Content,
    forward: impl Fn(Option<&KernelNode>) -> Status,
) -> Status {
    let watch = || {
        let is_kernel = matches!(content, Content::Kernel(_));
        let found = content.kernels(node);
        match &found[..] {
            [only] if is_kernel => {
                let launch = only.substitute(call)?.map(|it| only.launch.with(it));
                checked(forward(launch.as_ref()))?
            }
            nested => with_substitutes(call, nested, || forward(None))?,
        }
        if let Some(launched) = state().graphs.get_mut(&executable) {
            launched.retain(|old| old.node != node);
            launched.extend(found.into_iter().map(|found| found.it));
        }
        Ok(())
    };
    watching(watch, || forward(None))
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
    if kernels.is_empty() {
        forward()
    } else {
        launch_notable(call, &kernels, stream, &forward, &forward)
    }
}
