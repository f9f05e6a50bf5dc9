//! Brings the faults that kernels have recorded to the command.
//!
//! They are fetched whenever the program has waited for the GPU, since it may well crash next.

use std::{
    process,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use sass_pass_sdk::ledger::{self, Fault};
use sass_shim::{
    command, gpus, memory,
    protocol::{Notice, Status},
    real::{self, Device},
};

use crate::{captures::unless_capturing, lock, table::Allocation};

/// Set once the last faults are sent. The driver may then shut down, so a later failure is no gap.
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// Makes a call that waits for the GPU.
pub fn after_waiting(forward: impl Fn() -> Status) -> Status {
    let watch = || {
        let status = forward();
        // A failure is ignored: `hand_in_last` tries again at exit, and reports a gap if it fails too.
        let _ = hand_in();
        status
    };
    crate::watching(watch, &forward)
}

/// Runs as the process ends. `device` has the ledger.
pub fn hand_in_last(device: Device) {
    const CONTEXT_IS_DESTROYED: Status = 709;
    let last = || {
        if unless_capturing(real::cuCtxSynchronize).transpose()?.is_none() {
            tell(
                "it ended during a stream capture, so its last kernels were not waited for".into(),
            );
        }
        hand_in()
    };
    let result = match gpus::in_context(|it| it == device, last) {
        // Many programs end with a reset, which the ledger outlives.
        Err(CONTEXT_IS_DESTROYED) => gpus::in_primary_context(device, last),
        result => result,
    };
    if let Err(status) = result {
        tell_of_gap("its last faults could not be read", status);
    }
    HAS_ENDED.store(true, Relaxed);
}

/// Reports a call that was given `address`, which lies in `found`. A tensor map has a `span`, which
/// follows the fault in the record; a free has none.
pub fn tell_of_call(call: &str, address: u64, found: Option<Allocation>, span: Option<u64>) {
    let (start, end, state) = found.map_or((0, 0, 0), |it| (it.start, it.end, it.state()));
    let mut record = Fault { address, start, end, state, ..Fault::default() }.to_record();
    record.extend(span.iter().flat_map(|span| span.to_le_bytes()));
    command::tell(&Notice::Call { pid: process::id(), call: call.into(), record: record.into() });
}

pub fn tell_of_gap(what: &str, status: Status) {
    tell(format!("{what} (error {status})"));
}

fn tell(reason: String) {
    if !HAS_ENDED.load(Relaxed) {
        command::tell(&Notice::Gap { pid: process::id(), reason });
    }
}

fn hand_in() -> Result<(), Status> {
    /// The number of faults that the command has, and the header as it was last read.
    static SEEN: Mutex<(usize, [u32; 2])> = Mutex::new((0, [0; 2]));
    let Some(token) = memory::token() else { return Ok(()) };
    let (seen, header) = &mut *lock(&SEEN);
    let words = memory::peek(0, ledger::HEAP_QUARANTINE as usize)?;
    let word = |place: u32| u32::from_le_bytes(words.as_chunks().0[place as usize / 4]);
    let new @ [count, overflowed] = [ledger::FAULT_COUNT, ledger::HEAP_OVERFLOWED].map(word);
    if std::mem::replace(header, new) != new {
        if count > ledger::MOST_FAULTS {
            tell(format!("only the first {} faulty sites were recorded", ledger::MOST_FAULTS));
        }
        if overflowed != 0 {
            tell("its kernels held more objects than the ledger has room for".into());
        }
    }
    let unseen = (count.min(ledger::MOST_FAULTS) as usize).saturating_sub(*seen);
    if unseen > 0 {
        let place = ledger::FAULTS as usize + *seen * Fault::BYTES;
        let mut records = memory::peek(place, unseen * Fault::BYTES)?;
        let whole = records.as_chunks().0.iter().map_while(Fault::read).count();
        records.truncate(whole * Fault::BYTES);
        command::tell(&Notice::Records { token, records: records.into() });
        *seen += whole;
    }
    Ok(())
}
