//! Control flow, loops, calls, liveness and def-use of SASS functions.
//!
//! Everything starts from a [`Function`]: a read-only view of one section's [`Code`], with the few
//! facts that a file keeps beside it. [`Cfg`], [`Loops`] and [`Liveness`] describe one section.
//! Across a whole [`Program`], the analyses come in three stages, each dearer than the one before:
//!
//! 1. [`Calls`] recognizes every word, and knows who calls whom and which mnemonics they use.
//! 2. A [`Body`] is one routine with its callees spliced in, and knows its loops.
//! 3. Its [`Dataflow`] decodes every instruction, and follows values from definition to use.
//!
//! Each takes near-linear time, or gives up and says so, and none recurses on the shape of its
//! input. Nothing here knows files, MLIR or rules.
#![forbid(unsafe_code)]

mod body;
mod budget;
mod calls;
mod cfg;
mod control;
mod dataflow;
mod dominators;
mod graph;
mod live_ranges;
mod liveness;
mod loops;
mod obstacle;
mod program;
mod registers;
mod values;

pub use body::{Body, Direction, Node, Walk};
pub use budget::Budget;
pub use calls::{Calls, Census, Profile, Routine, Summaries, Summary, Target};
pub use cfg::{Block, Callee, Cfg, Ending};
pub use dataflow::{Dataflow, LoopKind, Runners, Timing, Variance, Window};
pub use dominators::Dominators;
pub use graph::Graph;
pub use live_ranges::LiveRanges;
pub use liveness::{Liveness, Transfer};
pub use loops::{LoopId, Loops};
pub use obstacle::Obstacle;
pub use program::{Code, Encoded, Function, JumpTable, Link, Linked, Place, Program, Subroutine};
pub use registers::RegisterSet;
