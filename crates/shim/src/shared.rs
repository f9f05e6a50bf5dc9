//! Host memory that the command shares with this process's kernels.

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    sync::OnceLock,
};

use crate::{
    gpus, memory,
    protocol::{Answer, NOT_FOUND, SHARED_FILE, Status},
    real::{self, get},
    system::{self, MAP_SHARED, PROT_READ, PROT_WRITE},
};

/// Maps the file at `path`, the first time, and tells where kernels find it.
pub(crate) fn share(path: &str) -> Result<Answer<'static>, Status> {
    const PORTABLE_AND_MAPPED: u32 = 3;
    static MAPPED: OnceLock<Option<(u64, usize)>> = OnceLock::new();
    let (start, size) = MAPPED.get_or_init(|| map(path).ok()).ok_or(NOT_FOUND)?;
    let view = || get(|it| real::cuMemHostGetDevicePointer_v2(it, start, 0));
    let register = || real::cuMemHostRegister_v2(start, size, PORTABLE_AND_MAPPED);
    let reach = || view().or_else(|_| register().and_then(|()| view()));
    let address = gpus::in_context(|_| true, || memory::outside_capture(reach))?;
    Ok(Answer::Memory { token: 0, address, size: size as u64 })
}

fn map(path: &str) -> io::Result<(u64, usize)> {
    // In another namespace of processes, the same path may lead to any file.
    if !fs::read_link(path)?.to_string_lossy().starts_with(&format!("/memfd:{SHARED_FILE}")) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let file = File::options().read(true).write(true).open(path)?;
    let size = file.metadata()?.len() as usize;
    // SAFETY: the system chooses the place, so nothing is replaced.
    match unsafe { system::mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.as_raw_fd(), 0) }
    {
        -1 => Err(io::Error::last_os_error()),
        start => Ok((start as u64, size)),
    }
}
