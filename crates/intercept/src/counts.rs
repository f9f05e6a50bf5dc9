//! Device memory that passes borrow from a process, and the counts that come back in it.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::{Mutex, OnceLock},
};

use sass_common::ByteOffset;
use sass_shim::protocol::{Answer, Order};
use serde::Serialize;

use crate::{Counter, conversation::Conversation, load::Load, lock, server::Server};

const COUNTER_SIZE: usize = size_of::<u64>();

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
}

/// What the threads of one function executed, in one process.
#[derive(Default, Serialize)]
pub struct Counts {
    pub instructions: u64,
    pub opcodes: BTreeMap<String, u64>,
    /// The blocks that were entered.
    pub blocks: Vec<BlockCount>,
}

#[derive(Serialize)]
pub struct BlockCount {
    offset: ByteOffset,
    threads: u64,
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

    pub fn reserve(&self, size: usize) -> Option<u64> {
        let token = (*self.token.get_or_init(|| self.ask()))?;
        let mut arenas = lock(&self.server.arenas.0);
        let arena = arenas.get_mut(&token)?;
        let size = size.checked_next_multiple_of(COUNTER_SIZE)? as u64;
        let address = arena.address.checked_add(arena.used)?;
        arena.used = arena.used.checked_add(size).filter(|&used| used <= arena.size)?;
        Some(address)
    }

    /// Notes `counters` for when the process ends.
    pub fn keep(&self, counters: Vec<Counter>) {
        let mut arenas = lock(&self.server.arenas.0);
        if let Some(arena) = self.token.get().and_then(|token| arenas.get_mut(token.as_ref()?)) {
            arena.counters.extend(counters.into_iter().map(|it| (self.load.number, it)));
        }
    }

    fn ask(&self) -> Option<u64> {
        let pid = self.load.pid;
        match self.shim.ask(&Order::LendMemory).ok()? {
            Answer::Memory { token, address, size } => {
                let arena = Arena { pid, address, size, used: 0, counters: Vec::new() };
                lock(&self.server.arenas.0).entry(token).or_insert(arena);
                Some(token)
            }
            Answer::Status { status } => {
                let why =
                    format!("the driver gave no memory that all its GPUs reach (error {status})");
                self.server.journal.counts_lost(pid, &why);
                None
            }
            Answer::Bytes { .. } => None,
        }
    }
}

impl Arenas {
    /// Reads the counts of a process that is ending, and logs them.
    pub fn collect(&self, token: u64, server: &Server, shim: &Conversation) -> io::Result<()> {
        let Some(length) = lock(&self.0).get(&token).map(|arena| arena.used) else { return Ok(()) };
        let memory = shim.ask_for_bytes(&Order::ReadMemory { length })?;
        let Some(arena) = lock(&self.0).remove(&token) else { return Ok(()) };
        match memory {
            Ok(memory) => {
                for ((load, function), counts) in arena.counts(&memory) {
                    server.journal.counted(arena.pid, load, function, &counts);
                }
            }
            Err(status) => {
                server.journal.counts_lost(arena.pid, &format!("reading them gave error {status}"));
            }
        }
        Ok(())
    }

    /// The processes whose counts were never read.
    pub fn abandoned(&self) -> Vec<u32> {
        lock(&self.0).drain().map(|(_, arena)| arena.pid).collect()
    }
}

impl Arena {
    /// By load and function, for those that ran.
    fn counts(&self, memory: &[u8]) -> BTreeMap<(u64, &str), Counts> {
        let value = |counter: &Counter| {
            let start = usize::try_from(counter.address.checked_sub(self.address)?).ok()?;
            Some(u64::from_le_bytes(*memory.get(start..)?.first_chunk()?))
        };
        let mut all = BTreeMap::<_, Counts>::new();
        for (load, counter) in &self.counters {
            let Some(threads) = value(counter).filter(|&threads| threads > 0) else { continue };
            let counts = all.entry((*load, counter.function.as_str())).or_default();
            counts.blocks.push(BlockCount { offset: counter.offset, threads });
            for (mnemonic, times) in &counter.opcodes {
                let executed = threads.saturating_mul((*times).into());
                add(&mut counts.instructions, executed);
                add(counts.opcodes.entry(mnemonic.clone()).or_default(), executed);
            }
        }
        all
    }
}

/// A kernel that scribbles over the counters must not make us overflow.
pub fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}
