//! How much one file may cost.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::problem::{Problem, Result};

/// Bounds on the work that one file can cause, with all that is nested in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How many containers may lie inside each other.
    pub nesting: u32,
    /// How many members, fatbins and images a file may hold.
    pub entries: u64,
    /// How many bytes a file may unpack to. `None` is 1 GiB plus 64 times its own size.
    pub unpacked: Option<u64>,
}

impl Limits {
    /// No GPU code fits in fewer bytes than a cubin's first header has.
    pub(crate) const SHORTEST_CODE: u64 = 64;
    /// How many bytes one image may have. An image is the only thing that is held in memory whole.
    pub const IMAGE: u64 = 512 << 20;

    /// How far back a compressed stream may refer. It is twice what `xz -9` asks of a reader, and
    /// what zstd allows by itself.
    pub(crate) const WINDOW: u32 = 128 << 20;

    pub(crate) fn window_passed() -> Problem {
        Problem::Limit(format!("{} MiB for the window of a stream", Self::WINDOW >> 20))
    }

    pub(crate) fn check_image(size: u64) -> Result<()> {
        if size > Self::IMAGE {
            return Err(Problem::Limit(format!("{} MiB for one image", Self::IMAGE >> 20)));
        }
        Ok(())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { nesting: 16, entries: 1_000_000, unpacked: None }
    }
}

/// What one file has used of its [`Limits`].
#[derive(Debug)]
pub(crate) struct Budget {
    nesting: u32,
    entries: Allowance,
    bytes: Allowance,
}

#[derive(Debug)]
struct Allowance {
    limit: u64,
    left: AtomicU64,
}

impl Allowance {
    fn new(limit: u64) -> Self {
        Self { limit, left: limit.into() }
    }

    /// A request that is refused takes nothing, so one bomb does not starve its neighbours.
    fn take(&self, amount: u64, unit: &str) -> Result<()> {
        let taken = self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount));
        taken.map(drop).map_err(|_| Problem::Limit(format!("{} {unit} in one file", self.limit)))
    }
}

impl Budget {
    /// What one small read costs, counted as unpacked bytes.
    pub const READ: u64 = 4096;

    /// A budget for unpacking one thing of at most `count` bytes.
    pub fn of_bytes(count: u64) -> Self {
        Self::new(Limits { unpacked: Some(count), ..Limits::default() }, 0)
    }

    pub fn new(limits: Limits, file_size: u64) -> Self {
        let usual = file_size.saturating_mul(64).saturating_add(1 << 30);
        Self {
            nesting: limits.nesting,
            entries: Allowance::new(limits.entries),
            bytes: Allowance::new(limits.unpacked.unwrap_or(usual)),
        }
    }

    pub fn check_depth(&self, depth: u32) -> Result<()> {
        if depth > self.nesting {
            return Err(Problem::Limit(format!("{} nested containers", self.nesting)));
        }
        Ok(())
    }

    /// Whether `count` entries could still be taken.
    pub fn check_entries(&self, count: u64) -> Result<()> {
        if count > self.entries.left.load(Relaxed) { self.take_entries(count) } else { Ok(()) }
    }

    pub fn take_entries(&self, count: u64) -> Result<()> {
        self.entries.take(count, "entries")
    }

    /// Pays for unpacking `count` bytes, or for as much work on bytes that yield nothing.
    pub fn take_bytes(&self, count: u64) -> Result<()> {
        self.bytes.take(count, "unpacked bytes")
    }
}
