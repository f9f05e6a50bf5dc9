//! How many blocks fit on a multiprocessor. The facts are in `opcode-tables/multiprocessors.toml`.

use std::{fmt, sync::LazyLock};

use sass_common::Sm;
use serde::{Deserialize, Serialize};

const LANES: u32 = 32;
const MOST_THREADS: u32 = 1024;
/// Warps are dealt out to four schedulers, each with 512 registers for each lane.
const SCHEDULERS: u32 = 4;
const REGISTERS_PER_LANE: u32 = 512;
const REGISTER_STEP: u32 = 8;

/// What only the launch of a kernel decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The threads of a block. The default is the most that the kernel declares, or else 256.
    pub block: Option<u32>,
    /// The bytes of dynamic shared memory of a block.
    pub dynamic_shared: u64,
}

/// What one block takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// Its threads.
    pub threads: u32,
    /// Whether the kernel's launch bounds allow that many.
    pub is_within_bounds: bool,
    /// The registers of each thread.
    pub registers: u32,
    /// Its static and dynamic shared memory, without the system's.
    pub shared: u64,
    /// Its named barriers.
    pub barriers: u32,
}

/// What one multiprocessor can hold at once.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Multiprocessor {
    targets: Vec<u16>,
    /// Its warps.
    pub warps: u32,
    /// Its blocks.
    pub blocks: u32,
    /// Its shared memory, when that is configured to be largest.
    pub shared_kib: u64,
    shared_step: u64,
    /// The bytes of shared memory that the system adds to each block's.
    pub shared_reserved: u64,
    barriers: Option<u32>,
}

/// How full a kernel can keep a multiprocessor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Occupancy {
    /// The GPU.
    pub gpu: Sm,
    /// The threads of a block.
    pub block: u32,
    /// The blocks that fit. With none, the launch fails.
    pub blocks: u32,
    /// Their warps.
    pub warps: u32,
    /// The warps that the multiprocessor has room for.
    pub max_warps: u32,
    /// The share of those that is used, rounded down.
    pub percent: u32,
    /// Each limit that one more block would pass.
    pub limited_by: Vec<Limit>,
}

/// Something that a block needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Limit {
    /// Places for its warps.
    Warps,
    /// Registers.
    Registers,
    /// Shared memory.
    SharedMemory,
    /// A place for the block itself.
    Blocks,
    /// Named barriers.
    Barriers,
    /// Launch bounds that allow its size.
    LaunchBounds,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Warps => "warp slots",
            Self::Registers => "registers",
            Self::SharedMemory => "shared memory",
            Self::Blocks => "block slots",
            Self::Barriers => "barriers",
            Self::LaunchBounds => "launch bounds",
        })
    }
}

impl Multiprocessor {
    /// The multiprocessor of `gpu`, if we know it.
    pub fn of(gpu: Sm) -> Option<&'static Self> {
        ALL.iter().find(|it| it.targets.contains(&gpu.number))
    }

    /// How many blocks each limit allows, or `None` where it does not apply.
    fn blocks_by_limit(&self, demand: Demand) -> [(Limit, Option<u32>); 6] {
        let warps = demand.threads.div_ceil(LANES).max(1);
        let by_warps = if demand.threads > MOST_THREADS { 0 } else { self.warps / warps };
        let per_scheduler = (REGISTERS_PER_LANE / REGISTER_STEP)
            .checked_div(demand.registers.div_ceil(REGISTER_STEP));
        let steps = demand.shared.saturating_add(self.shared_reserved).div_ceil(self.shared_step);
        let by_shared = ((self.shared_kib << 10) / self.shared_step).checked_div(steps);
        [
            (Limit::Warps, Some(by_warps)),
            (Limit::Registers, per_scheduler.map(|it| it * SCHEDULERS / warps)),
            (Limit::SharedMemory, by_shared.map(|blocks| blocks as u32)),
            (Limit::Blocks, Some(self.blocks)),
            (Limit::Barriers, self.barriers.and_then(|it| it.checked_div(demand.barriers))),
            (Limit::LaunchBounds, (!demand.is_within_bounds).then_some(0)),
        ]
    }
}

impl Occupancy {
    /// The occupancy of blocks with this `demand` on `gpu`, if we know its multiprocessor.
    pub fn new(gpu: Sm, demand: Demand) -> Option<Self> {
        let multiprocessor = Multiprocessor::of(gpu)?;
        let allowed = multiprocessor.blocks_by_limit(demand);
        let blocks = allowed.iter().filter_map(|&(_, blocks)| blocks).min()?;
        let warps = blocks * demand.threads.div_ceil(LANES);
        let limits = allowed.into_iter().filter(|&(_, most)| most == Some(blocks));
        Some(Self {
            gpu: Sm::new(gpu.number),
            block: demand.threads,
            blocks,
            warps,
            max_warps: multiprocessor.warps,
            percent: 100 * warps / multiprocessor.warps,
            limited_by: limits.map(|(limit, _)| limit).collect(),
        })
    }
}

static ALL: LazyLock<Vec<Multiprocessor>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        multiprocessors: Vec<Multiprocessor>,
    }
    let text = include_str!("../../../opcode-tables/multiprocessors.toml");
    toml::from_str::<File>(text).expect("the built-in multiprocessors parse").multiprocessors
});
