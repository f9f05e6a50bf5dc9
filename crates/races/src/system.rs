//! What the analysis needs of the operating system.

use std::{
    fs::{self, File},
    io,
    sync::atomic::{AtomicU32, Ordering::Release},
};

use memmap2::MmapRaw;
use sass_trace::{BYTES, ring};

/// The trace of another process.
#[derive(Debug)]
pub struct Trace(MmapRaw);

impl Trace {
    /// Maps the file that process `pid` has open as `descriptor`, and tells it that it has a reader.
    pub fn open(pid: u32, descriptor: u32) -> io::Result<Self> {
        let path = format!("/proc/{pid}/fd/{descriptor}");
        // In another namespace of processes, the same numbers may name any file.
        if !fs::read_link(&path)?.to_string_lossy().starts_with("/memfd:sass2mlir-trace") {
            return Err(io::Error::other(format!("{path} is no trace")));
        }
        let map = MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)?;
        if map.len() != BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let trace = Self(map);
        trace.words()[ring::HAS_READER as usize / 4].store(1, Release);
        Ok(trace)
    }

    /// All of it.
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the mapping is aligned and lives as long as `self`, and others may change atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 4) }
    }
}

/// How many bytes of shadow memory this machine can spare: half of what it has.
pub fn shadow_budget() -> usize {
    // SAFETY: `sysconf` takes any number.
    let value = |name| usize::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0);
    let installed = value(libc::_SC_PHYS_PAGES).saturating_mul(value(libc::_SC_PAGESIZE));
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    installed.min(limit.trim().parse().unwrap_or(usize::MAX)) / 2
}
