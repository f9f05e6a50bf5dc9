//! What the analysis of a trace finds.

use std::{cmp::Reverse, collections::BTreeSet, fmt};

use serde::Serialize;

/// The limit of each list of an [`Outcome`].
const MOST_REPORTS: usize = 4096;

/// All that a trace shows. Each list has a pair of instructions once.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The races that can change a result.
    pub races: Vec<Race>,
    /// Those in which all threads write one value.
    pub same_value_races: Vec<Race>,
    /// The barriers that only some threads reach.
    pub divergences: Vec<Divergence>,
    /// Why there may be more.
    pub gaps: BTreeSet<Gap>,
}

/// Two conflicting accesses that nothing orders.
#[derive(Clone, Copy, Debug)]
pub struct Race {
    /// The memory.
    pub space: Space,
    /// A byte that both touch. In shared memory it counts from the start of the block's.
    pub address: u64,
    /// The accesses, as the trace has them.
    pub parties: [Party; 2],
    /// What would most likely order them.
    pub lack: Lack,
    /// As [`Access::distance`](crate::shadow::Access::distance) gives it.
    pub(crate) distance: u8,
}

/// One access of a [`Race`].
#[derive(Clone, Copy, Debug)]
pub struct Party {
    /// Who made it, and where.
    pub point: Point,
    /// What it did.
    pub operation: Operation,
    /// How many bytes it touched.
    pub bytes: u32,
    /// The threads for which it is strong, if any.
    pub scope: Option<Scope>,
}

/// A thread at an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// The lower half of the address that the instruction's site was added with.
    pub site: u32,
    /// The thread's index in its block.
    pub thread: [u32; 3],
    /// The block's index in its grid.
    pub block: [u32; 3],
}

/// A barrier for a whole block, which one thread waited at and another did not.
#[derive(Clone, Copy, Debug)]
pub struct Divergence {
    /// The thread that waited.
    pub barrier: Point,
    /// What the other did instead.
    pub other: Point,
    /// Whether that is another instruction for the same barrier, which may be a copy of the first.
    pub is_at_barrier: bool,
}

/// A memory that threads share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "these are CUDA's words")]
pub enum Space {
    Global,
    Shared,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "these are CUDA's words")]
pub enum Operation {
    Read,
    Write,
    Atomic,
    AsyncCopy,
}

/// The threads for which an access is strong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "these are CUDA's words")]
pub enum Scope {
    Block,
    Device,
}

/// What a [`Race`] lacks. It displays as advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lack {
    /// The threads are of one warp.
    WarpSync,
    /// The threads are of one block.
    Barrier,
    /// One thread had exited by the block's next barrier.
    ArrivalBeforeExit,
    /// Nothing had waited for an asynchronous copy.
    CopyWait,
    /// Both accesses are strong, but one only for its block.
    AccessScope,
    /// There is a fence, but only for a block.
    FenceScope,
    /// The second thread's block has acquired, but nothing has released the first access.
    Release,
    /// The second thread has seen the first's flag, but has not acquired.
    Acquire,
    /// The threads are of two blocks, which show no sign of synchronizing.
    GridSync,
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WarpSync => "a __syncwarp() or a barrier between them, or atomics for both",
            Self::Barrier => "a barrier between them, such as __syncthreads(), or atomics for both",
            Self::ArrivalBeforeExit => {
                "a barrier that both reach: the first thread exits without coming to one"
            }
            Self::CopyWait => "a wait for the copy, before any barrier that is to publish it",
            Self::AccessScope => "a wider scope: each access must include the other's block",
            Self::FenceScope => "a wider scope: a fence, release or acquire is for one block only",
            Self::Release => {
                "a fence or a release between the first access and the flag, and a barrier before \
                that if another thread sets the flag"
            }
            Self::Acquire => "a fence or an acquire between the flag and the second access",
            Self::GridSync => {
                "atomics for both, or a lock, a flag with fences or a grid barrier between them"
            }
        })
    }
}

/// Why races may have gone unseen. It displays as a clause about the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// A warp gave up waiting for room in the trace.
    Overflow,
    /// A block's records stop before its end.
    CutShort,
    /// A record makes no sense.
    Damage,
    /// The budget for shadow memory was spent.
    OutOfShadow,
    /// A list of reports was full.
    TooManyReports,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Overflow => "its trace overflowed, and nothing after that was checked",
            Self::CutShort => "a kernel did not run to its end",
            Self::Damage => "something has written over its trace",
            Self::OutOfShadow => {
                "a kernel touched more memory than this machine can shadow; try a smaller input"
            }
            Self::TooManyReports => "there are more reports than are kept; mend some, or use --fn",
        })
    }
}

impl Outcome {
    pub(crate) fn add_race(&mut self, race: Race, is_same_value: bool) {
        if !is_same_value {
            push(&mut self.races, race, &mut self.gaps);
        } else if self.same_value_races.len() < MOST_REPORTS {
            // These are no errors, so to drop some hides none.
            self.same_value_races.push(race);
        }
    }

    /// Keeps for each pair of instructions the threads that are farthest apart, and puts those first.
    /// What orders such threads orders nearer ones too.
    pub(crate) fn without_repeats(mut self) -> Self {
        let sites = |race: &Race| BTreeSet::from(race.parties.map(|it| it.point.site));
        for races in [&mut self.races, &mut self.same_value_races] {
            races.sort_by_cached_key(|race| (Reverse(race.distance), sites(race)));
            let mut known = BTreeSet::new();
            races.retain(|race| known.insert(sites(race)));
        }
        self.divergences.sort_by_key(|it| (it.barrier.site, it.other.site));
        self
    }

    pub(crate) fn add_divergence(&mut self, divergence: Divergence) {
        push(&mut self.divergences, divergence, &mut self.gaps);
    }
}

fn push<T>(list: &mut Vec<T>, report: T, gaps: &mut BTreeSet<Gap>) {
    if list.len() < MOST_REPORTS {
        list.push(report);
    } else {
        gaps.insert(Gap::TooManyReports);
    }
}
