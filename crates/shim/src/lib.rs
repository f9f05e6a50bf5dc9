//! The two libraries that enter a watched process.
//!
//! The *auditor* (`audit/`) is an `LD_AUDIT` library. Whenever the loader is about to open the
//! CUDA driver, it opens the *shim* (`driver/`) instead, with that driver as its dependency. The
//! shim exports the few calls that load or launch code or manage memory; all others resolve to the driver itself.
//! Neither library knows an instruction, a rule or a policy.
#![forbid(unsafe_code)]

use std::{ffi::OsString, os::unix::ffi::OsStrExt, path::Path};

use sass_protocol::names::{self, Mode};

/// The shim, as a shared library.
pub const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/driver.so"));

/// A shared library with nothing in it. Under the driver's name it shows whether the auditor works.
pub const EMPTY_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/empty.so"));

/// The auditor, as a shared library that opens the shim at `shim`. None if that path is too long.
pub fn auditor(shim: &Path) -> Option<Vec<u8>> {
    let mut library = include_bytes!(concat!(env!("OUT_DIR"), "/audit.so")).to_vec();
    let marker = names::UNFILLED_SLOT;
    let start = library.windows(marker.len()).position(|window| window == marker)?;
    let slot = &mut library[start..start + names::PATH_ROOM - 1];
    let path = shim.as_os_str().as_bytes();
    slot.fill(0);
    slot.get_mut(..path.len())?.copy_from_slice(path);
    Some(library)
}

/// The value of [`names::SESSION_VARIABLE`] for a command that listens at `socket`.
pub fn session(socket: &Path, mode: Mode) -> OsString {
    let mut value = OsString::from(Mode::ALL[mode as usize].1);
    value.push(socket);
    value
}
