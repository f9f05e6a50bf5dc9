//! Device memory that passes borrow from a process, and what comes back in it.

mod allocator;
mod borrower;

use std::{
    collections::HashMap,
    io,
    ops::Range,
    sync::{Arc, Mutex},
};

use blake3::Hash;
use sass_protocol::Order;
use sass_rewrite::Counter;

use self::allocator::Allocator;
pub use self::borrower::Borrower;
use crate::{Sites, Tool, conversation::Conversation, counts, journal::Journal, lock::lock};

/// The memory that each process has lent.
pub struct Arenas {
    by_token: Mutex<HashMap<u64, Arena>>,
    /// It keeps the start of each for itself.
    tool: Option<Arc<dyn Tool>>,
}

/// Nothing is given back: the counts of an unloaded image are still to be read.
struct Arena {
    pid: u32,
    address: u64,
    size: u64,
    allocator: Allocator,
    /// Each with the number of its load.
    counters: Vec<(u64, Counter)>,
    /// By cubin and by the memory that it was given.
    sites: HashMap<(Hash, Vec<Range<u64>>), Vec<Sites>>,
}

impl Arenas {
    pub fn new(tool: Option<Arc<dyn Tool>>) -> Self {
        Self { by_token: Mutex::default(), tool }
    }

    fn tool_bytes(&self) -> Option<u64> {
        self.tool.as_deref().map(Tool::own_bytes)
    }

    /// Gives `tool` the records that kernels have left in one arena.
    pub fn deliver(&self, token: u64, records: &[u8], tool: &dyn Tool) {
        if let Some(Arena { pid, sites, .. }) = lock(&self.by_token).get(&token) {
            tool.records(*pid, records, &Vec::from_iter(sites.values().flatten()));
        }
    }

    /// Reads the counts of a process that is ending, and logs them.
    pub fn collect(&self, token: u64, journal: &Journal, shim: &Conversation) -> io::Result<()> {
        let counted = |arena: &Arena| {
            (!arena.counters.is_empty()).then(|| arena.allocator.end() - arena.address)
        };
        let length = lock(&self.by_token).get(&token).and_then(counted);
        let read = |length| shim.ask_for_bytes(&Order::ReadMemory { length });
        let memory = length.map_or(Ok(Ok(Vec::new())), read)?;
        let Some(arena) = lock(&self.by_token).remove(&token) else { return Ok(()) };
        match memory {
            Ok(memory) => {
                for ((load, function), counts) in
                    counts::read(&arena.counters, arena.address, &memory)
                {
                    journal.counted(arena.pid, load, function, &counts);
                }
            }
            Err(status) => {
                journal.results_lost(arena.pid, &format!("reading them gave error {status}"));
            }
        }
        Ok(())
    }

    /// The processes whose results were never read.
    pub fn abandoned(&self) -> Vec<u32> {
        lock(&self.by_token).drain().map(|(_, arena)| arena.pid).collect()
    }
}
