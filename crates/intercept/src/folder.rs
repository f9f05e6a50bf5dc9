//! The user's private folder, which holds the shim and the cached verdicts.
//!
//! Whoever can write there can run code in the watched program, or pass a kernel as clean.

use std::{
    env,
    fs::{self, DirBuilder},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use sass_common::{printable, write_atomically};

use crate::{Error, Say, system};

/// The folder that the user `chose`, or else the first usual one that is fit.
pub fn home(chosen: Option<&Path>, say: Say) -> Result<PathBuf, Error> {
    if let Some(chosen) = chosen {
        return fit_for_libraries(chosen);
    }
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    match caches.map(|caches| fit_for_libraries(&caches.join("sass2mlir"))) {
        Some(Ok(home)) => return Ok(home),
        Some(Err(error)) => say(&printable(&format!("not using {error}"))),
        None => {}
    }
    fit_for_libraries(&env::temp_dir().join(format!("sass2mlir-{}", system::user())))
}

/// The loader would only warn of an auditor that it cannot load, and run the program unwatched.
fn fit_for_libraries(folder: &Path) -> Result<PathBuf, Error> {
    let home = private(folder)?;
    let fault = if home.as_os_str().as_bytes().iter().any(|byte| b":$".contains(byte)) {
        "the loader cannot be given a path with `:` or `$`"
    } else if system::forbids_execution(&home) {
        "its file system is mounted noexec"
    } else {
        return Ok(home);
    };
    Err(Error::at(folder)(io::Error::other(fault)))
}

/// Makes `folder` if need be, and returns its real path once sure that nobody else can change it.
pub fn private(folder: &Path) -> Result<PathBuf, Error> {
    const GROUP_WRITE: u32 = 0o020;
    const OTHERS_WRITE: u32 = 0o002;
    const STICKY: u32 = 0o1000;
    let check = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let real = fs::canonicalize(folder)?;
        let own = fs::metadata(&real)?;
        if own.uid() != system::user() || own.mode() & (GROUP_WRITE | OTHERS_WRITE) != 0 {
            return Err(io::Error::other("other users can write to this folder"));
        }
        for parent in real.ancestors().skip(1) {
            if fs::metadata(parent)?.mode() & (OTHERS_WRITE | STICKY) == OTHERS_WRITE {
                let parent = parent.display();
                return Err(io::Error::other(format!(
                    "other users can replace what is in {parent}"
                )));
            }
        }
        Ok(real)
    };
    check().map_err(Error::at(folder))
}

/// Writes the shim and its auditor under `home`, and returns the auditor's path.
///
/// They stay when the command ends. A process that outlives it and starts another must still get
/// the shim, which then refuses its loads; a missing auditor would let them through.
pub fn install_shim(home: &Path) -> Result<PathBuf, Error> {
    let folder = private(&home.join("shim"))?;
    let install = |stem: &str, bytes: &[u8]| {
        let path = folder.join(format!("{stem}-{}.so", &blake3::hash(bytes).to_hex()[..16]));
        if !fs::read(&path).is_ok_and(|present| present == bytes) {
            write_atomically(&path, bytes).map_err(Error::at(&path))?;
        }
        Ok(path)
    };
    let shim = install("shim", sass_shim::SHIM)?;
    let too_long = || Error::at(&shim)(io::Error::other("the path is too long"));
    install("auditor", &sass_shim::auditor(&shim).ok_or_else(too_long)?)
}
