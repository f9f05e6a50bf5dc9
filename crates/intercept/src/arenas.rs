//! Device memory that passes borrow from a process, and what comes back in it.

mod allocator;
mod borrower;
mod tools;

use std::{
    collections::HashMap,
    io,
    ops::Range,
    sync::{Arc, Mutex},
};

use blake3::Hash;
use sass_link::Records;
use sass_protocol::Order;
use sass_rewrite::Counter;

pub use self::borrower::Borrower;
use self::{allocator::Allocator, tools::Tools};
use crate::{Sites, Tool, conversation::Conversation, counts, journal::Journal, lock::lock};

/// The memory that each process has lent.
pub struct Arenas {
    by_token: Mutex<HashMap<u64, Arena>>,
    /// The tool, if any, has the first [`Tool::own_bytes`] of each arena for itself.
    tool: Option<Arc<dyn Tool>>,
    records: Arc<Records>,
}

/// The memory that one process has lent. No part is ever freed, since the counters of an unloaded
/// image are still to be read.
struct Arena {
    pid: u32,
    address: u64,
    size: u64,
    allocator: Allocator,
    /// Each with the number of its load.
    counters: Vec<(u64, Counter)>,
    /// By the cubin's key in the cache, and the parts of the arena that its code uses.
    sites: HashMap<(Hash, Vec<Range<u64>>), Vec<Sites>>,
    /// It has its own lock, which is held while waiting for the process and must not stall the others.
    tools: Arc<Mutex<Tools>>,
}

impl Arenas {
    pub fn new(tool: Option<Arc<dyn Tool>>, records: Records) -> Self {
        Self { by_token: Mutex::default(), tool, records: records.into() }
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
        let used =
            |it: &Arena| (it.counters.len(), it.tools.clone(), it.allocator.end() - it.address);
        let used = lock(&self.by_token).get(&token).map(used);
        let used =
            used.filter(|(counters, tools, _)| *counters > 0 || lock(tools).results.is_in_use());
        let length = used.map(|(.., length)| length);
        let read = |length| shim.ask_for_bytes(&Order::ReadMemory { length });
        let memory = length.map_or(Ok(Ok(Vec::new())), read)?;
        let Some(arena) = lock(&self.by_token).remove(&token) else { return Ok(()) };
        arena.finish_tools(memory.as_deref().ok(), journal);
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

    /// Tells of the processes whose results were never read.
    pub fn abandon(&self, journal: &Journal) {
        let arenas = std::mem::take(&mut *lock(&self.by_token));
        // A process that only loaded code had no results to lose.
        for arena in arenas.into_values().filter(|it| journal.has_launched(it.pid)) {
            arena.finish_tools(None, journal);
            journal.results_lost(arena.pid, "it did not end by calling `exit`");
        }
    }
}

impl Arena {
    /// `memory` is the start of the arena, if that could be read.
    fn finish_tools(&self, memory: Option<&[u8]>, journal: &Journal) {
        let read = |address: u64, size| {
            Some(memory?.get((address - self.address) as usize..)?.get(..size)?.to_vec())
        };
        let results = &mut lock(&self.tools).results;
        if results.is_in_use() {
            journal.tools_reported(self.pid, results.finish(read));
        }
    }
}
