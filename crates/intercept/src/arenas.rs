//! Device memory that passes borrow from a process, and what comes back in it.

mod borrower;
mod room;

use std::{collections::HashMap, io, ops::Range, sync::Mutex};

use blake3::Hash;
use sass_pass_sdk::ledger::Fault;
use sass_shim::protocol::Order;

pub use self::borrower::{Borrower, Placement};
use self::room::Room;
use crate::{Counter, Sites, conversation::Conversation, counts, lock, server::Server};

/// The memory that each process has lent, by its token.
#[derive(Default)]
pub struct Arenas(Mutex<HashMap<u64, Arena>>);

/// Nothing is given back: the counts of an unloaded image are still to be read.
struct Arena {
    pid: u32,
    address: u64,
    size: u64,
    room: Room,
    /// Each with the number of its load.
    counters: Vec<(u64, Counter)>,
    /// By cubin and by the memory that it was given.
    sites: HashMap<(Hash, Vec<Range<u64>>), Vec<Sites>>,
}

impl Arenas {
    /// Logs the faults in `records`.
    pub fn take_faults(&self, token: u64, records: &[u8], server: &Server) {
        let arenas = lock(&self.0);
        let Some(Arena { pid, sites, .. }) = arenas.get(&token) else { return };
        for fault in records.as_chunks().0.iter().filter_map(Fault::read) {
            let found = sites.values().flatten().find_map(|Sites { function, sites }| {
                Some((function, sites.iter().find(|site| site.address == fault.site)?))
            });
            server.journal.found(|findings| match found {
                Some((function, site)) => findings.add_fault(*pid, function, site, &fault),
                None => findings.add_gap(*pid, "something has written over the ledger"),
            });
        }
    }

    /// Reads the counts of a process that is ending, and logs them.
    pub fn collect(&self, token: u64, server: &Server, shim: &Conversation) -> io::Result<()> {
        let counted =
            |arena: &Arena| (!arena.counters.is_empty()).then(|| arena.room.end() - arena.address);
        let length = lock(&self.0).get(&token).and_then(counted);
        let read = |length| shim.ask_for_bytes(&Order::ReadMemory { length });
        let memory = length.map_or(Ok(Ok(Vec::new())), read)?;
        let Some(arena) = lock(&self.0).remove(&token) else { return Ok(()) };
        match memory {
            Ok(memory) => {
                for ((load, function), counts) in
                    counts::read(&arena.counters, arena.address, &memory)
                {
                    server.journal.counted(arena.pid, load, function, &counts);
                }
            }
            Err(status) => {
                server
                    .journal
                    .results_lost(arena.pid, &format!("reading them gave error {status}"));
            }
        }
        Ok(())
    }

    /// The processes whose results were never read.
    pub fn abandoned(&self) -> Vec<u32> {
        lock(&self.0).drain().map(|(_, arena)| arena.pid).collect()
    }
}
