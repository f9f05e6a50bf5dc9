//! The user's private folders, which hold the shim and the cached verdicts.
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

use sass_common::printable;

use crate::{Error, Say, system};

/// The folder for verdicts: the one that the user `chose`, or else the first usual one that is fit.
pub fn for_cache(chosen: Option<&Path>, say: Say) -> Result<PathBuf, Error> {
    chosen.map_or_else(|| first_fit(["XDG_CACHE_HOME", ".cache", "cache"], private, say), private)
}

/// The folder for the shim. It is no part of the cache, which anyone may delete at any time.
pub fn for_shim(say: Say) -> Result<PathBuf, Error> {
    first_fit(["XDG_STATE_HOME", ".local/state", "shim"], fit_for_libraries, say)
}

/// `$variable/sass2mlir`, or where that is not set, `$HOME/in_home/sass2mlir`. If `fit` refuses that
/// folder, one in the temporary folder that is named after its `purpose`.
fn first_fit(
    [variable, in_home, purpose]: [&str; 3],
    fit: fn(&Path) -> Result<PathBuf, Error>,
    say: Say,
) -> Result<PathBuf, Error> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)));
    match base.map(|base| fit(&base.join("sass2mlir"))) {
        Some(Ok(folder)) => return Ok(folder),
        Some(Err(error)) => say(&printable(&format!("not using {error}"))),
        None => {}
    }
    fit(&env::temp_dir().join(format!("sass2mlir-{purpose}-{}", system::user())))
}

fn fit_for_libraries(folder: &Path) -> Result<PathBuf, Error> {
    let real = private(folder)?;
    let fault = if real.as_os_str().as_bytes().iter().any(|byte| b":$".contains(byte)) {
        "the loader cannot be given a path with `:` or `$`"
    } else if system::forbids_execution(&real) {
        "its file system is mounted noexec"
    } else {
        return Ok(real);
    };
    let advice = "set XDG_STATE_HOME to choose another folder for the shim";
    Err(Error::at(folder)(io::Error::other(format!("{fault}; {advice}"))))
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
