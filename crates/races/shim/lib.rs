//! The side of `check --races` that runs in the watched process. It makes the trace, in memory that
//! both the GPU and the command reach.

use std::{
    ffi::{c_char, c_int, c_uint},
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd},
    process,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicU32, Ordering::Acquire},
    },
};

use sass_shim::{
    Tool, command, gpus, lock, memory,
    protocol::{Notice, Status},
    real::{self, Device, get},
};
use sass_trace::{BYTES, device, ring};

/// How often a warp looks for room in a full ring, which takes about half a minute.
/// Only a command that has died or was stopped keeps a warp waiting so long.
const PATIENCE: u64 = 1 << 26;

sass_shim::attach!(Races);

struct Races;

impl Tool for Races {
    fn before_launch(&self) {
        static TRACE: OnceLock<Option<u64>> = OnceLock::new();
        let fail = |cause| tell_of_gap(format!("no trace could be shared with it: {cause}"));
        if let Some(trace) = *TRACE.get_or_init(|| share().map_err(fail).ok())
            && gpus::current().is_some()
            && let Err(status) = register(trace)
        {
            tell_of_gap(format!("its GPU cannot reach the trace (error {status})"));
        }
    }

    /// Waits for the kernels that still run. If that fails, the command finds their records cut short.
    fn ending(&self, device: Device) {
        let _ = gpus::in_context(|it| it == device, real::cuCtxSynchronize);
    }
}

unsafe extern "C" {
    fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    fn mmap(at: usize, length: usize, access: c_int, flags: c_int, file: c_int, from: i64)
    -> isize;
}

/// Makes the trace, has the command read it, and returns its address.
fn share() -> io::Result<u64> {
    const CLOSE_ON_EXEC: c_uint = 1;
    const READ_WRITE: c_int = 3;
    const SHARED: c_int = 1;
    // SAFETY: the name is terminated.
    let file = match unsafe { memfd_create(c"sass2mlir-trace".as_ptr(), CLOSE_ON_EXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns the new descriptor.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.set_len(BYTES as u64)?;
    // SAFETY: the system chooses the place, so nothing is replaced.
    let trace = match unsafe { mmap(0, BYTES, READ_WRITE, SHARED, file.as_raw_fd(), 0) } {
        -1 => return Err(io::Error::last_os_error()),
        address => address as u64,
    };
    let record = file.as_raw_fd().to_le_bytes().to_vec().into();
    command::tell(&Notice::Call { pid: process::id(), call: "memfd_create".into(), record });
    // SAFETY: the word is aligned, and within a mapping that stays.
    let has_reader = unsafe { AtomicU32::from_ptr((trace + u64::from(ring::HAS_READER)) as _) };
    if has_reader.load(Acquire) == 0 {
        return Err(io::Error::other("the command does not read it"));
    }
    Ok(trace)
}

/// Lets kernels reach the trace. That lasts only as long as the context in which it was done.
fn register(trace: u64) -> Result<(), Status> {
    const PORTABLE_AND_MAPPED: c_uint = 3;
    /// The address that kernels have been given.
    static GIVEN: Mutex<u64> = Mutex::new(0);
    let mut given = lock(&GIVEN);
    let view = || get(|it| real::cuMemHostGetDevicePointer_v2(it, trace, 0));
    let register = || real::cuMemHostRegister_v2(trace, BYTES, PORTABLE_AND_MAPPED);
    let view = view().or_else(|_| memory::outside_capture(register).and_then(|()| view()));
    let address = view.unwrap_or(0);
    if address != *given {
        const { assert!(device::PATIENCE == device::TRACE + 8) };
        let (to, words) = (memory::address()? + u64::from(device::TRACE), [address, PATIENCE]);
        // SAFETY: the size is that of the array, which outlives the stream.
        memory::on_own_stream(|stream| unsafe {
            real::cuMemcpyHtoDAsync_v2(to, words.as_ptr().cast(), size_of_val(&words), stream)
        })?;
        *given = address;
    }
    view.map(drop)
}

fn tell_of_gap(reason: String) {
    command::tell(&Notice::Gap { pid: process::id(), reason });
}
