//! A kernel in SSA form: routines of blocks that take parameters.

use rustc_hash::FxHashMap;
use sass_analysis::{Graph, Place};
use sass_meaning::Width;
use smallvec::SmallVec;

use crate::{
    ptx::Ptx,
    value::{Value, Values},
};

/// A position in [`Kernel::routines`].
pub type RoutineId = usize;
/// A position in [`Routine::blocks`].
pub type BlockId = usize;

#[derive(Default)]
pub struct Kernel {
    pub values: Values,
    /// The kernel's own code, and then all that it calls.
    pub routines: Vec<Routine>,
    /// For each value, whether the code needs it, as of the last pruning.
    pub is_used: Vec<bool>,
}

#[derive(Default)]
pub struct Routine {
    pub name: String,
    pub is_kernel: bool,
    /// The index of the function whose section holds it.
    pub function: usize,
    /// The first is its entry, to which no edge leads. The parameters of that are the routine's.
    pub blocks: Vec<Block>,
    pub results: Vec<Width>,
    /// The bytes of its own stack frame.
    pub frame: u32,
}

#[derive(Clone, Default)]
pub struct Block {
    pub parameters: Vec<Value>,
    pub statements: Vec<Statement>,
    pub ending: Ending,
    /// The instruction that it ends with.
    pub origin: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub to: BlockId,
    pub arguments: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    Jump(Edge),
    /// The first edge is taken where the value is true.
    Branch(Value, [Edge; 2]),
    Return(Vec<Value>),
    /// The thread ends.
    Exit,
    #[default]
    Trap,
}

/// An access, a call or another effect. Unlike values, statements have an order.
#[derive(Clone, Debug)]
pub struct Statement {
    pub effect: Effect,
    pub inputs: SmallVec<[Value; 4]>,
    /// They are zero where the guard is false.
    pub results: SmallVec<[Value; 4]>,
    pub guard: Option<Value>,
    /// A variable that nothing uses, made with the statement. Values are numbered in the order of
    /// the code, so those below it were computed before the statement.
    pub mark: Value,
    pub origin: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// From the address in the one input. All results have one width.
    Load(Access),
    /// To the address in the first input. All other inputs have one width.
    Store(Access),
    Ptx(Ptx),
    /// As `Ptx`, but it may go where its results are not used.
    Query(Ptx),
    Call(RoutineId),
    /// Calls a function of the driver's.
    Import(&'static Import),
    /// An instruction that cannot be raised.
    Unknown {
        text: String,
        why: String,
    },
}

/// A function that the driver gives every module.
#[derive(Debug, PartialEq, Eq)]
pub struct Import {
    pub name: &'static str,
    pub parameters: &'static [Width],
    pub result: Option<Width>,
    /// A call in CUDA, in which `$0` is the first argument as an integer.
    pub cuda: &'static str,
    pub declaration: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub space: Space,
    pub bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Global,
    Shared,
    Local,
    Generic,
    /// Constants and the kernel's parameters, by their generic address.
    Constant,
}

impl Space {
    /// The width of an address.
    pub fn width(self) -> Width {
        if matches!(self, Self::Shared | Self::Local) { Width::Word } else { Width::Long }
    }
}

impl Effect {
    /// Whether it is only there for its results.
    pub fn is_removable(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Query(_))
    }
}

impl Statement {
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.inputs.iter().copied().chain(self.guard)
    }
}

impl Edge {
    pub fn to(to: BlockId) -> Self {
        Self { to, arguments: Vec::new() }
    }
}

impl Ending {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            _ => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
            _ => &mut [],
        }
    }

    /// The values that it uses, but for the arguments of its edges.
    pub fn inputs(&self) -> &[Value] {
        match self {
            Self::Branch(condition, _) => std::slice::from_ref(condition),
            Self::Return(results) => results,
            _ => &[],
        }
    }

    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.inputs().iter().chain(self.edges().iter().flat_map(|edge| &edge.arguments)).copied()
    }
}

impl Block {
    pub fn ending_in(ending: Ending) -> Self {
        Self { ending, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.parameters.is_empty() && self.statements.is_empty()
    }

    /// Replaces each value that it defines or uses.
    pub fn replace(&mut self, mut new: impl FnMut(Value) -> Value) {
        let mut replace = |it: &mut Value| *it = new(*it);
        self.parameters.iter_mut().for_each(&mut replace);
        for Statement { inputs, results, guard, mark, .. } in &mut self.statements {
            inputs.iter_mut().chain(results).chain(guard).chain([mark]).for_each(&mut replace);
        }
        match &mut self.ending {
            Ending::Branch(condition, _) => replace(condition),
            Ending::Return(results) => results.iter_mut().for_each(&mut replace),
            _ => {}
        }
        self.ending.edges_mut().iter_mut().flat_map(|edge| &mut edge.arguments).for_each(replace);
    }
}

impl Routine {
    pub fn parameters(&self) -> &[Value] {
        &self.blocks[0].parameters
    }

    pub fn add(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        self.blocks.len() - 1
    }

    pub fn graph(&self) -> Graph {
        let blocks = self.blocks.iter().enumerate();
        let edges = blocks.flat_map(|(id, it)| it.ending.edges().iter().map(move |it| (id, it.to)));
        Graph::new(self.blocks.len(), &Vec::from_iter(edges))
    }

    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.blocks.iter().flat_map(|block| &block.statements)
    }

    pub fn returns(&self) -> impl Iterator<Item = &[Value]> {
        self.blocks.iter().filter_map(|block| match &block.ending {
            Ending::Return(results) => Some(&results[..]),
            _ => None,
        })
    }

    pub fn uses(&self) -> impl Iterator<Item = Value> {
        let endings = self.blocks.iter().flat_map(|block| block.ending.uses());
        self.statements().flat_map(Statement::uses).chain(endings)
    }
}

impl Kernel {
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.routines.iter().flat_map(Routine::statements)
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.routines.iter_mut().flat_map(|routine| &mut routine.blocks)
    }

    /// For each parameter and each result of a call, the values that are passed to it.
    pub fn sources(&self) -> FxHashMap<Value, SmallVec<[Value; 4]>> {
        let mut sources = FxHashMap::<_, SmallVec<_>>::default();
        let mut pass = |to: &[Value], from: &[Value]| {
            to.iter().zip(from).for_each(|(&to, &from)| sources.entry(to).or_default().push(from));
        };
        for routine in &self.routines {
            for edge in routine.blocks.iter().flat_map(|block| block.ending.edges()) {
                pass(&routine.blocks[edge.to].parameters, &edge.arguments);
            }
        }
        let returns = Vec::from_iter(self.routines.iter().map(|it| Vec::from_iter(it.returns())));
        for call in self.statements() {
            if let Effect::Call(callee) = call.effect {
                pass(self.routines[callee].parameters(), &call.inputs);
                returns[callee].iter().for_each(|results| pass(&call.results, results));
            }
        }
        sources
    }
}
