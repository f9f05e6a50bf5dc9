//! The meaning of one instruction: the values that it works out, and what it does with them.

use std::ops::Index;

use sass_isa::{
    Register,
    memory::{Direction, Ordering},
};
use smallvec::SmallVec;

use crate::{IdiomUse, MatrixProduct, Primitive};

/// What one instruction does in each thread that runs it.
///
/// All nodes are worked out first, in order, and then the actions happen, in order. So a node sees
/// registers and memory as they were before the instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meaning {
    pub(crate) nodes: Vec<(Node, Width)>,
    pub(crate) actions: Vec<Action>,
    pub(crate) reads_guard: bool,
}

/// A position in [`Meaning::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) u16);

impl NodeId {
    /// The position, for a table beside the nodes.
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// The size of a value. Smaller integers and floats lie in the low end of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// A truth value.
    Bit,
    /// 32 bits.
    Word,
    /// 64 bits.
    Long,
}

impl Width {
    /// The number of bits.
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bit => 1,
            Self::Word => 32,
            Self::Long => 64,
        }
    }

    /// The value with every bit set.
    #[inline(always)]
    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }
}

/// A value, of which each thread has its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A number that the word or the table states.
    Number(u64),
    /// What a place holds.
    Read(Place),
    /// A fact about the thread or its launch.
    Special(Special),
    /// The address of this offset in the function's section.
    CodeAddress(i64),
    /// The address of the instruction itself.
    OwnAddress,
    /// A function of this thread's values. The width is that of the first.
    Apply(Primitive, Width, SmallVec<[NodeId; 3]>),
    /// The bytes of an access, or zeros where it does not happen. Only a [`Node::Part`] uses them.
    Load(Access),
    /// The word with this number, of a load or of a matrix product.
    Part(NodeId, u8),
    /// Whether a generic address lies in this memory.
    IsIn(AddressSpace, NodeId),
    /// A bit for each lane that runs the instruction and in which the value is true.
    Ballot(NodeId),
    /// The value as the lane with that number has it.
    Shuffle {
        /// What is taken.
        value: NodeId,
        /// From where. Only its five lowest bits count.
        lane: NodeId,
    },
    /// A bit for each lane that runs the instruction and has the same value.
    Peers(NodeId),
    /// The values of all lanes that run the instruction, combined.
    Reduce(Reduction, NodeId),
    /// `A × B + C`, from the words of each that the warp holds. Only a [`Node::Part`] uses it.
    Product(MatrixProduct, [Vec<NodeId>; 3]),
    /// An operation that is not spelled out. Only [`Meaning::with_idioms`] gives one.
    Idiom(Box<IdiomUse>),
}

/// Where a thread keeps a value between instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// A register that is not constant. A uniform one takes the value of the lowest lane that writes it.
    Register(Register),
    /// `B0` to `B15`: the lanes that a convergence barrier waits for.
    Convergence(u8),
    /// Something that no operand names.
    State(State),
}

named! {
    /// What the hardware keeps for a thread beside its registers.
    State {
        /// The lower half of where a collective operation returns to.
        ReturnLow = "return_low",
        /// The upper half of that.
        ReturnHigh = "return_high",
        /// How many threads voted yes at the latest block barrier.
        Votes = "votes",
        /// Whether they voted the opposite of their predicate.
        VotesInverted = "votes_inverted",
    }
}

named! {
    /// A fact about a thread or its launch. Each is a word.
    Special {
        /// Its number in its warp.
        Lane = "lane",
        /// Its warp's number in the block.
        Warp = "warp",
        /// `threadIdx.x`.
        ThreadX = "thread_x",
        /// `threadIdx.y`.
        ThreadY = "thread_y",
        /// `threadIdx.z`.
        ThreadZ = "thread_z",
        /// `blockIdx.x`.
        BlockX = "block_x",
        /// `blockIdx.y`.
        BlockY = "block_y",
        /// `blockIdx.z`.
        BlockZ = "block_z",
        /// Its block's number in the cluster.
        RankInCluster = "rank_in_cluster",
        /// A code for the shape of a cluster, which is zero in a launch without clusters.
        ClusterShape = "cluster_shape",
        /// The number of the multiprocessor that runs it.
        Multiprocessor = "multiprocessor",
        /// A bit for each lane of its warp that has not exited.
        LiveLanes = "live_lanes",
        /// The lower half of a counter that grows with time.
        ClockLow = "clock_low",
        /// The upper half of that.
        ClockHigh = "clock_high",
        /// The upper half of the generic address of shared memory.
        SharedWindow = "shared_window",
        /// The upper half of the generic address of local memory.
        LocalWindow = "local_window",
        /// The bytes of shared memory that its block has.
        SharedSize = "shared_size",
        /// The lowest address of its stack.
        StackLimit = "stack_limit",
    }
}

named! {
    /// How [`Node::Reduce`] combines unsigned words.
    Reduction {
        /// Their sum, modulo 2³².
        Sum = "sum",
        /// The least.
        Least = "least",
        /// The bits that any has.
        Or = "or",
        /// The bits that an odd number of them have.
        Xor = "xor",
    }
}

/// Where the bytes of an [`Access`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressSpace {
    /// What every thread and the host can see.
    Global,
    /// The shared memory of the thread's block.
    Shared,
    /// The thread's stack.
    Local,
    /// Any of those three, as the address decides.
    Generic,
    /// The constant bank with this number.
    Constant(u8),
}

/// A read or a write of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The memory.
    pub memory: AddressSpace,
    /// The address: a long in global and generic memory, and else a word.
    pub address: NodeId,
    /// How many bytes. The address must be a multiple of it.
    pub bytes: u32,
    /// What the instruction as a whole does to them. For an update, threads take their turns.
    pub direction: Direction,
    /// How it is ordered with the accesses of other threads.
    pub ordering: Ordering,
    /// Whether it happens.
    pub when: NodeId,
}

named! {
    /// How the lanes that meet at an [`Action::Gather`] go on.
    Gathering {
        /// Each from its own instruction, with any other lanes that are there.
        Together = "together",
        /// Each from its own instruction, with none that named other lanes.
        Exclusive = "exclusive",
        /// All from one of their instructions, so that they run the next one as a whole.
        Collective = "collective",
    }
}

/// A change that an instruction makes. An action with a `when` happens where that is true.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Action {
    /// Puts a word or a truth value in a place.
    Write { place: Place, value: NodeId },
    /// Stores the low bytes of the words.
    Store { access: Access, words: Vec<NodeId> },
    /// Goes on at an address.
    Jump { to: NodeId, when: NodeId },
    /// Ends the thread.
    Exit { when: NodeId },
    /// Ends the launch with an error.
    Trap,
    /// Stops a convergence barrier from waiting for this thread.
    Leave { barrier: u8, when: NodeId },
    /// Waits for the other lanes of a convergence barrier.
    Reconverge { barrier: u8 },
    /// Waits until all of the `lanes` that have not exited gather with the same mask.
    Gather { lanes: NodeId, how: Gathering },
    /// Arrives at a barrier of the block, which opens once so many `threads` have, or all for zero.
    /// The `vote`s that are true are counted into [`State::Votes`] of each thread that `waits`.
    Arrive { barrier: NodeId, threads: NodeId, vote: NodeId, waits: bool },
    /// Lets other threads run, since this one may be waiting for them.
    Yield,
}

impl Meaning {
    /// Every node with its width. A node's inputs come before it.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (NodeId, &Node, Width)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.map(|(index, (node, width))| (NodeId(index as u16), node, *width))
    }

    /// The width of a node.
    pub fn width(&self, id: NodeId) -> Width {
        self.nodes[id.index()].1
    }

    /// What it changes.
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    /// Whether the guard is an input like any other, so that threads run the instruction where it
    /// is false too. A branch that asks about the whole warp is such an instruction.
    pub fn reads_guard(&self) -> bool {
        self.reads_guard
    }

    /// Every load and then every store, those of constants among them.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        let loads = self.nodes.iter().filter_map(|(node, _)| match node {
            Node::Load(access) => Some(access),
            _ => None,
        });
        loads.chain(self.actions.iter().filter_map(|action| match action {
            Action::Store { access, .. } => Some(access),
            _ => None,
        }))
    }
}

impl Index<NodeId> for Meaning {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()].0
    }
}

impl Node {
    /// The nodes that it is worked out from.
    pub fn inputs(&self) -> Vec<NodeId> {
        self.clone().inputs_mut().into_iter().map(|input| *input).collect()
    }

    pub(crate) fn inputs_mut(&mut self) -> Vec<&mut NodeId> {
        match self {
            Self::Number(_)
            | Self::Read(_)
            | Self::Special(_)
            | Self::CodeAddress(_)
            | Self::OwnAddress => Vec::new(),
            Self::Apply(_, _, inputs) => inputs.iter_mut().collect(),
            Self::Load(access) => vec![&mut access.address, &mut access.when],
            Self::Part(input, _)
            | Self::IsIn(_, input)
            | Self::Ballot(input)
            | Self::Peers(input)
            | Self::Reduce(_, input) => vec![input],
            Self::Shuffle { value, lane } => vec![value, lane],
            Self::Product(_, matrices) => matrices.iter_mut().flatten().collect(),
            Self::Idiom(call) => {
                let accesses = call.accesses.iter_mut();
                let of_accesses = accesses.flat_map(|it| [&mut it.address, &mut it.when]);
                call.inputs.iter_mut().chain(of_accesses).collect()
            }
        }
    }
}

impl Action {
    pub(crate) fn inputs_mut(&mut self) -> Vec<&mut NodeId> {
        match self {
            Self::Write { value: input, .. }
            | Self::Exit { when: input }
            | Self::Leave { when: input, .. }
            | Self::Gather { lanes: input, .. } => vec![input],
            Self::Store { access, words } => {
                [&mut access.address, &mut access.when].into_iter().chain(words).collect()
            }
            Self::Jump { to, when } => vec![to, when],
            Self::Arrive { barrier, threads, vote, .. } => vec![barrier, threads, vote],
            Self::Trap | Self::Reconverge { .. } | Self::Yield => Vec::new(),
        }
    }
}
