//! Device memory that passes borrow from a process, and what comes back in it.

use std::{
    collections::HashMap,
    io,
    sync::{Mutex, OnceLock},
};

use sass_pass_sdk::ledger::{self, Fault};
use sass_shim::protocol::{Answer, Order};

use crate::{
    Counter, Memory, Site, Watches, conversation::Conversation, counts, load::Load, lock,
    server::Server,
};

const ALIGNMENT: usize = size_of::<u64>();

/// The memory that each process has lent, by its token.
#[derive(Default)]
pub struct Arenas(Mutex<HashMap<u64, Arena>>);

/// Nothing is given back: the counts of an unloaded image are still to be read.
struct Arena {
    pid: u32,
    address: u64,
    size: u64,
    used: u64,
    /// Each with the number of its load.
    counters: Vec<(u64, Counter)>,
    /// By the lower half of the address.
    sites: HashMap<u32, Site>,
}

/// Borrows for one load. The process is asked only once a pass wants memory.
pub struct Borrower<'a> {
    server: &'a Server,
    shim: &'a Conversation,
    load: &'a Load<'a>,
    token: OnceLock<Option<u64>>,
}

impl<'a> Borrower<'a> {
    pub fn new(server: &'a Server, shim: &'a Conversation, load: &'a Load<'a>) -> Self {
        Self { server, shim, load, token: OnceLock::new() }
    }

    pub fn has_asked(&self) -> bool {
        self.token.get().is_some()
    }

    /// Notes where the new code leaves counts and faults.
    pub fn keep(&self, Watches { counters, sites }: Watches) {
        let mut arenas = lock(&self.server.arenas.0);
        if let Some(arena) = self.token.get().and_then(|token| arenas.get_mut(token.as_ref()?)) {
            arena.counters.extend(counters.into_iter().map(|it| (self.load.number, it)));
            arena.sites.extend(sites.into_iter().map(|site| (site.address as u32, site)));
        }
    }

    fn with_arena<T>(&self, work: impl FnOnce(&mut Arena) -> Option<T>) -> Option<T> {
        let token = (*self.token.get_or_init(|| self.ask()))?;
        work(lock(&self.server.arenas.0).get_mut(&token)?)
    }

    fn ask(&self) -> Option<u64> {
        let pid = self.load.pid;
        match self.shim.ask(&Order::LendMemory).ok()? {
            Answer::Memory { token, address, size } => {
                let used = self.server.options.checks.map_or(0, |_| ledger::BYTES.into());
                let (counters, sites) = Default::default();
                let arena = Arena { pid, address, size, used, counters, sites };
                lock(&self.server.arenas.0).entry(token).or_insert(arena);
                Some(token)
            }
            Answer::Status { status } => {
                let why =
                    format!("the driver gave no memory that all its GPUs reach (error {status})");
                self.server.journal.results_lost(pid, &why);
                None
            }
            Answer::Bytes { .. } => None,
        }
    }
}

impl Memory for Borrower<'_> {
    fn reserve(&self, size: usize) -> Option<u64> {
        let size = size.checked_next_multiple_of(ALIGNMENT)? as u64;
        self.with_arena(|arena| {
            let address = arena.address.checked_add(arena.used)?;
            arena.used = arena.used.checked_add(size).filter(|&used| used <= arena.size)?;
            Some(address)
        })
    }

    fn ledger(&self) -> Option<u64> {
        self.server.options.checks?;
        let is_aligned = |it: &&mut Arena| it.address.is_multiple_of(it.size);
        self.with_arena(|arena| Some(arena).filter(is_aligned).map(|arena| arena.address))
    }
}

impl Arenas {
    /// Logs the faults in `records`.
    pub fn take_faults(&self, token: u64, records: &[u8], server: &Server) {
        let arenas = lock(&self.0);
        let Some(Arena { pid, sites, .. }) = arenas.get(&token) else { return };
        for fault in records.as_chunks().0.iter().filter_map(Fault::read) {
            server.journal.found(|findings| match sites.get(&fault.site) {
                Some(site) => findings.add_fault(*pid, site, &fault),
                None => findings.add_gap(*pid, "something has written over the ledger"),
            });
        }
    }

    /// Reads the counts of a process that is ending, and logs them.
    pub fn collect(&self, token: u64, server: &Server, shim: &Conversation) -> io::Result<()> {
        let counted = |arena: &Arena| (!arena.counters.is_empty()).then_some(arena.used);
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
