//! Borrows device memory for the passes over one cubin.

use std::{
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use blake3::Hash;
use sass_protocol::{Answer, Order};
use sass_rewrite::Memory;

use super::{
    Arena, Arenas,
    allocator::Allocator,
    tools::{Lender, Tools},
};
use crate::{
    Watches, conversation::Conversation, examination::Placement, journal::Journal, judge::Judge,
    lock::lock,
};

const ALIGNMENT: usize = size_of::<u64>();

/// The [`Memory`] that the passes over one cubin get. It asks the process for an arena on first use.
pub struct Borrower<'a> {
    arenas: &'a Arenas,
    journal: &'a Journal,
    shim: &'a Conversation,
    pid: u32,
    /// The number of the load that brought the cubin.
    load: u64,
    /// The cubin's key in the cache.
    key: Hash,
    token: OnceLock<Option<u64>>,
    /// What was reserved, or None for each time that nothing could be.
    parts: Mutex<Vec<Option<Range<u64>>>>,
}

impl<'a> Borrower<'a> {
    pub fn new(judge: &'a Judge, shim: &'a Conversation, pid: u32, load: u64, key: Hash) -> Self {
        let (Judge { arenas, journal, .. }, token, parts) =
            (judge, OnceLock::new(), Mutex::default());
        Self { arenas, journal, shim, pid, load, key, token, parts }
    }

    pub fn key(&self) -> Hash {
        self.key
    }

    pub fn has_asked(&self) -> bool {
        self.token.get().is_some()
    }

    /// Notes the counters of the new code. Under a tool, returns the addresses that the code holds,
    /// which the cache keeps with it.
    pub fn finish(&self, Watches { counters, sites }: Watches) -> Option<Placement> {
        let counters = counters.into_iter().map(|it| (self.load, it));
        self.has_asked().then(|| self.with_arena(|arena| arena.counters.extend(counters)))?;
        let ledger = self.ledger()?;
        let parts = lock(&self.parts).iter().flatten().cloned().collect();
        Some(Placement { ledger, parts, sites })
    }

    /// Whether every reservation succeeded.
    pub fn is_satisfied(&self) -> bool {
        lock(&self.parts).iter().all(Option::is_some)
    }

    /// Reserves the very addresses that cached code holds. Returns whether they were free in this process.
    pub fn reclaim(&self, Placement { ledger, parts, .. }: &Placement) -> bool {
        let take = |arena: &mut Arena| {
            arena.sites.contains_key(&(self.key, parts.clone()))
                || arena.allocator.take_exactly(parts)
        };
        self.ledger() == Some(*ledger) && self.with_arena(take) == Some(true)
    }

    /// Notes where the code records its faults.
    pub fn register_sites(&self, Placement { parts, sites, .. }: Placement) {
        self.arenas.tool.iter().for_each(|tool| tool.placed(self.pid, &sites));
        self.with_arena(|arena| arena.sites.insert((self.key, parts), sites));
    }

    fn with_arena<T>(&self, work: impl FnOnce(&mut Arena) -> T) -> Option<T> {
        let token = (*self.token.get_or_init(|| self.ask()))?;
        lock(&self.arenas.by_token).get_mut(&token).map(work)
    }

    fn ask(&self) -> Option<u64> {
        let pid = self.pid;
        match self.shim.ask(&Order::LendMemory).ok()? {
            Answer::Memory { token, address, size } => {
                let kept = self.arenas.tool_bytes().unwrap_or(0);
                let allocator =
                    Allocator::new(address.checked_add(kept)?..address.checked_add(size)?);
                let (counters, sites) = Default::default();
                let tools = Arc::new(Mutex::new(Tools::new(self.arenas.records.clone(), pid)));
                let arena = Arena { pid, address, size, allocator, counters, sites, tools };
                lock(&self.arenas.by_token).entry(token).or_insert(arena);
                Some(token)
            }
            Answer::Status { status } => {
                let why =
                    format!("the driver gave no memory that all its GPUs reach (error {status})");
                self.journal.results_lost(pid, &why);
                None
            }
            _ => None,
        }
    }
}

impl Memory for Borrower<'_> {
    /// With no tool, parts are packed, since counters are read in one piece. Under a tool, a cubin's
    /// first part goes to a page that its key picks. A later run, which may load other cubins first,
    /// then mostly finds those addresses free and can use the cached code.
    fn reserve(&self, size: usize) -> Option<u64> {
        let take = |Arena { allocator, .. }: &mut Arena| {
            let mut parts = lock(&self.parts);
            let hint = match (self.arenas.tool_bytes(), parts.last()) {
                (None, _) => allocator.end(),
                (_, Some(Some(latest))) => latest.end,
                _ => allocator.place_for(u64::from_le_bytes(self.key.as_bytes().as_chunks().0[0])),
            };
            let size = size.max(1).checked_next_multiple_of(ALIGNMENT);
            parts.push(size.and_then(|size| allocator.take(hint, size as u64)));
            Some(parts.last()?.as_ref()?.start)
        };
        self.with_arena(take)?
    }

    fn with_process(&self, work: &mut dyn FnMut(&mut dyn sass_link::Process)) {
        if let Some(tools) = self.with_arena(|arena| arena.tools.clone()) {
            work(&mut Lender { tools: &mut lock(&tools), memory: self, shim: self.shim });
        }
    }

    fn ledger(&self) -> Option<u64> {
        self.arenas.tool_bytes()?;
        self.with_arena(|it| it.address.is_multiple_of(it.size).then_some(it.address))?
    }
}
