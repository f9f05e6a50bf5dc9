//! Installs the shim, and proves that it attaches to a program.
//!
//! A loader that cannot use an auditor at most warns, and runs the program unwatched.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use sass_common::write_atomically;
use sass_protocol::names;

use crate::{Error, executable};

/// The shim with no tool in it, as a shared library.
pub const PLAIN_SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// A shared library with nothing in it. Under the driver's name it shows whether the auditor works.
const EMPTY_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/empty.so"));

/// The auditor, as a shared library that opens the shim at `shim`. None if that path is too long.
pub fn auditor(shim: &Path) -> Option<Vec<u8>> {
    let mut library = include_bytes!(concat!(env!("OUT_DIR"), "/auditor.so")).to_vec();
    let marker = names::UNFILLED_SLOT;
    let start = library.windows(marker.len()).position(|window| window == marker)?;
    let slot = &mut library[start..start + names::PATH_ROOM - 1];
    let path = shim.as_os_str().as_bytes();
    slot.fill(0);
    slot.get_mut(..path.len())?.copy_from_slice(path);
    Some(library)
}

/// The shim and its auditor, on disk.
///
/// They stay when the command ends. A process that outlives it and starts another must still get
/// the shim, which then refuses its loads.
pub struct Shim {
    library: PathBuf,
    auditor: PathBuf,
    /// An empty library with a name that the auditor takes for the driver's.
    decoy: PathBuf,
}

impl Shim {
    pub fn install(library: &[u8], folder: &Path) -> Result<Self, Error> {
        let install = |stem: &str, bytes: &[u8]| {
            let path = folder.join(format!("{stem}-{}.so", &blake3::hash(bytes).to_hex()[..16]));
            if !fs::read(&path).is_ok_and(|present| present == bytes) {
                write_atomically(&path, bytes).map_err(Error::at(&path))?;
            }
            Ok(path)
        };
        let library = install("shim", library)?;
        let too_long = || Error::at(&library)(io::Error::other("the path is too long"));
        let auditor = install("auditor", &auditor(&library).ok_or_else(too_long)?)?;
        let decoy = install("libcuda.so.decoy", EMPTY_LIBRARY)?;
        Ok(Self { library, auditor, decoy })
    }

    /// The value for `LD_AUDIT`, which keeps any auditors that the user has.
    pub fn auditors(&self) -> OsString {
        let mut auditors = self.auditor.clone().into_os_string();
        if let Some(others) = env::var_os("LD_AUDIT").filter(|others| !others.is_empty()) {
            auditors.extend([":".into(), others]);
        }
        auditors
    }

    /// Has the loader of `program` open the decoy, and sees that it gets the shim. None of the
    /// program's own code runs.
    pub fn prove_it_attaches(&self, program: &OsStr) -> Result<(), Error> {
        let loader = executable::loader_of(program)?;
        let mut listing = Command::new(&loader);
        // With `--list` it maps an object and its dependencies, and prints their paths. A list of
        // libraries to preload is split at spaces, which the folder's path may hold.
        listing.arg("--list").arg(&self.decoy).env("LD_AUDIT", self.auditors());
        let (folder, name) = (self.decoy.parent(), self.decoy.file_name());
        listing.current_dir(folder.unwrap_or(&self.decoy));
        listing.env("LD_PRELOAD", Path::new(".").join(name.unwrap_or_default()));
        let output = listing.output().map_err(Error::at(&loader))?;
        let shim = self.library.as_os_str().as_bytes();
        if output.status.success() && output.stdout.windows(shim.len()).any(|it| it == shim) {
            return Ok(());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        let why =
            complaint.lines().next().unwrap_or("it ignores LD_AUDIT, and only glibc's will do");
        let cause = format!("its loader, {}, did not take the shim: {why}", loader.display());
        Err(Error::Unwatchable { program: program.into(), cause })
    }

    /// Whether a process that starts now would still be watched.
    pub fn is_installed(&self) -> bool {
        self.auditor.exists()
    }
}
