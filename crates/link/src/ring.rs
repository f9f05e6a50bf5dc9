//! The ring through which kernels send records to the host. `include/sass2mlir.cuh` writes it.
//!
//! A thread draws a ticket, waits until that slot has been read, writes its values, and then the head
//! that makes them count. One thread of the host reads the slots in order.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU32,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::Value;

use crate::{Records, Type};

pub(crate) const SYMBOL: &str = "__sass2mlir_ring";
/// The variable that starts with the number of tickets drawn.
pub(crate) const STREAM: &str = "__sass2mlir_stream";

const SLOTS: u64 = 1 << 16;
const SLOT_WORDS: usize = 16;
/// The size of a ring in 32-bit words. Its header is as large as a slot.
pub const WORDS: usize = (SLOTS as usize + 1) * SLOT_WORDS;
/// Where the header has the fields `taken` and `patience` of `Sass2mlirRing`, in words.
const TAKEN: usize = 0;
const PATIENCE: usize = 2;
const TYPE_BITS: usize = 4;

/// How many records are read before their slots are handed back to the kernels.
const BATCH: usize = 1024;
const PAUSE: Duration = Duration::from_micros(200);

/// Reads one ring until it is finished or dropped.
#[derive(Debug)]
pub(crate) struct Reader {
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<u64>>,
}

impl Reader {
    pub fn start(
        ring: impl Deref<Target = [AtomicU32]> + Send + 'static,
        patience: u32,
        pid: Option<u32>,
        records: Arc<Records>,
    ) -> std::io::Result<Self> {
        ring[PATIENCE].store(patience, Release);
        let is_over = Arc::new(AtomicBool::new(false));
        let flag = is_over.clone();
        let read = move || {
            let mut taken = 0;
            loop {
                let was_over = flag.load(Acquire);
                let batch = Vec::from_iter((taken..).map_while(|it| record(&ring, it)).take(BATCH));
                taken += batch.len() as u64;
                // The low half goes first. A kernel that reads in between sees too low a count, and
                // only waits longer.
                ring[TAKEN].store(taken as u32, Release);
                ring[TAKEN + 1].store((taken >> u32::BITS) as u32, Release);
                match batch.is_empty() {
                    false => records.write_records(pid, &batch),
                    true if was_over => return taken,
                    true => thread::sleep(PAUSE),
                }
            }
        };
        Ok(Self { is_over, thread: Some(thread::Builder::new().spawn(read)?) })
    }

    /// Reads what is left, and returns how many records there were.
    pub fn finish(&mut self) -> u64 {
        self.is_over.store(true, Release);
        self.thread.take().and_then(|it| it.join().ok()).unwrap_or(0)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.finish();
    }
}

/// The values of the record with this ticket, if it has come.
fn record(ring: &[AtomicU32], ticket: u64) -> Option<Vec<Value>> {
    let slot = &ring[(ticket % SLOTS + 1) as usize * SLOT_WORDS..][..SLOT_WORDS];
    let ([types, lap], values) = slot.as_chunks().0.split_first()?;
    if lap.load(Acquire) != (ticket / SLOTS + 1) as u32 {
        return None;
    }
    let types = types.load(Relaxed);
    let value = |(nth, [low, high]): (usize, &[AtomicU32; 2])| {
        let bits = u64::from(low.load(Relaxed)) | u64::from(high.load(Relaxed)) << u32::BITS;
        Some(match types >> (nth * TYPE_BITS) & 0xf {
            0 => return None,
            1 => Type::U64.value(bits),
            2 => Type::I64.value(bits),
            3 => Type::F64.value(bits),
            _ => format!("{bits:#x}").into(),
        })
    };
    Some(values.iter().enumerate().map_while(value).collect())
}
