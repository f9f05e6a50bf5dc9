//! Device memory that is lent to passes, for counters and the like. A tool may keep its start.
//!
//! Rewritten code holds its addresses as immediates, and a library's code runs in any context.
//! The memory therefore comes from the virtual memory calls, which tie it to no context: it is
//! seen by all of them, and outlives a device reset.

use std::{
    io, process,
    sync::OnceLock,
    time::{SystemTime, UNIX_EPOCH},
};

use crate::{
    command, gpus,
    protocol::{Answer, NO_BINARY_FOR_GPU, NOT_FOUND, Notice, Order, Status},
    real::{self, Access, AllocationProperties, Device, Handle, Location, get, status_of},
    system,
    tool::tool,
};

/// Room for 16 million counters.
const SIZE: usize = 128 << 20;
/// Where the memory is put if it can be, so that cached code with its addresses can be used again.
/// Linux maps nothing near it.
const USUAL_ADDRESS: u64 = 0x3000_0000_0000;

struct Lent {
    pid: u32,
    token: u64,
    device: Device,
    address: u64,
}

static LENT: OnceLock<Result<Lent, Status>> = OnceLock::new();

/// Carries out an order that is about this memory.
pub(crate) fn obey(order: &Order) -> io::Result<Answer<'static>> {
    match *order {
        Order::LendMemory => Ok(lend()),
        Order::ReadMemory { length } => Ok(read(length).into()),
        Order::WriteMemory { address, ref bytes } => {
            // SAFETY: the length is that of the bytes, which outlive the stream.
            let written = on_own_stream(|stream| unsafe {
                real::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr(), bytes.len(), stream)
            });
            Ok(Answer::Status { status: status_of(written) })
        }
        Order::ShareMemory { ref path } => {
            Ok(crate::shared::share(path).unwrap_or_else(|status| Answer::Status { status }))
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn lend() -> Answer<'static> {
    match *LENT.get_or_init(allocate) {
        Ok(Lent { token, address, .. }) => Answer::Memory { token, address, size: SIZE as u64 },
        Err(status) => Answer::Status { status },
    }
}

/// Where the memory is. It is made if need be.
pub fn address() -> Result<u64, Status> {
    LENT.get_or_init(allocate).as_ref().map(|lent| lent.address).map_err(|&status| status)
}

/// What the command calls the memory, if there is any yet.
pub fn token() -> Option<u64> {
    Some(LENT.get()?.as_ref().ok()?.token)
}

/// Some of the memory as it is now, whatever is running.
pub fn peek(place: usize, length: usize) -> Result<Vec<u8>, Status> {
    let (from, mut bytes) = (address()? + place as u64, vec![0; length]);
    // SAFETY: `bytes` has that length, and outlives the stream.
    on_own_stream(|it| unsafe {
        real::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), from, length, it)
    })?;
    Ok(bytes)
}

/// The first `length` bytes, once the kernels that write them have finished.
fn read(length: u64) -> Result<Vec<u8>, Status> {
    let Some(Ok(lent)) = LENT.get() else { return Err(NOT_FOUND) };
    let mut bytes = vec![0; SIZE.min(length as usize)];
    let copy = || {
        real::cuCtxSynchronize()?;
        // SAFETY: `bytes` has that length.
        unsafe { real::cuMemcpyDtoH_v2(bytes.as_mut_ptr(), lent.address, bytes.len()) }
    };
    gpus::in_context(|device| device == lent.device, copy)?;
    Ok(bytes)
}

fn allocate() -> Result<Lent, Status> {
    const PINNED: u32 = 1;
    const ON_DEVICE: u32 = 1;
    const READ_WRITE: u32 = 3;
    let devices = gpus::all();
    let device = gpus::current().or(devices.first().copied()).ok_or(NO_BINARY_FOR_GPU)?;
    let location = |device| Location { kind: ON_DEVICE, device };
    let properties = AllocationProperties {
        kind: PINNED,
        handle_kinds: 0,
        location: location(device),
        rest: [0; 2],
    };
    let memory = get(|it| real::cuMemCreate(it, SIZE, &properties, 0))?;
    // Aligned to its size, all its addresses share their upper 32 bits, so code can store just the lower.
    let reserve = |hint| get(|it| real::cuMemAddressReserve(it, SIZE, SIZE, hint, 0));
    let address = reserve(USUAL_ADDRESS).or_else(|_| reserve(0))?;
    real::cuMemMap(address, SIZE, 0, memory, 0)?;
    // If one GPU cannot reach the memory, no code may be given its address.
    let grant = |device| Access { location: location(device), flags: READ_WRITE };
    let grants: Vec<_> = devices.into_iter().map(grant).collect();
    // SAFETY: the pointer and the count are those of one vector.
    unsafe { real::cuMemSetAccess(address, SIZE, grants.as_ptr(), grants.len()) }?;
    let clear = || on_own_stream(|stream| real::cuMemsetD8Async(address, 0, SIZE, stream));
    gpus::in_context(|candidate| candidate == device, clear)?;

    // Handlers run in reverse order, so this one runs before the runtime shuts the driver down.
    system::atexit(on_exit);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let pid = process::id();
    Ok(Lent { pid, token: now.as_nanos() as u64 ^ u64::from(pid) << 40, device, address })
}

/// Runs `work`, and waits for what it puts into a stream that waits for none of the program's.
pub fn on_own_stream(work: impl FnOnce(Handle) -> Result<(), Status>) -> Result<(), Status> {
    const NON_BLOCKING: u32 = 1;
    let run = || {
        let stream = get(|it| real::cuStreamCreate(it, NON_BLOCKING))?;
        let done = work(stream).and(real::cuStreamSynchronize(stream));
        real::cuStreamDestroy_v2(stream).and(done)
    };
    gpus::in_context(|_| true, || outside_capture(run))
}

/// Runs `work` without disturbing a stream capture that may be under way.
pub fn outside_capture<T>(work: impl FnOnce() -> Result<T, Status>) -> Result<T, Status> {
    const RELAXED_CAPTURE: u32 = 2;
    let mut mode = RELAXED_CAPTURE;
    real::cuThreadExchangeStreamCaptureMode(&mut mode)?;
    let result = work();
    real::cuThreadExchangeStreamCaptureMode(&mut mode).and(result)
}

extern "C" fn on_exit() {
    // A forked child inherits this handler, but not the memory.
    if let Some(Ok(lent)) = LENT.get()
        && lent.pid == process::id()
    {
        tool().ending(lent.device);
        let _ = hand_in(lent.token);
    }
}

fn hand_in(token: u64) -> io::Result<()> {
    let mut channel = command::call(&Notice::Exit { token })?;
    while let Order::ReadMemory { length } = channel.receive()? {
        channel.send(&Answer::from(read(length)))?;
    }
    Ok(())
}
