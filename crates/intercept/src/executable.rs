//! Finds the dynamic loader that will start a program.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use object::{
    Endianness, ReadCache,
    elf::{DT_SONAME, ELFMAG, FileHeader64},
    read::elf::{Dyn, FileHeader, ProgramHeader},
};

use crate::{Error, system};

/// Linux reads this much of a script's first line, and follows this many scripts.
const LONGEST_FIRST_LINE: u64 = 256;
const MOST_SCRIPTS: usize = 5;

/// The loader of the command `program`, or of its interpreter if it is a script. It is an error if
/// there is none, or if that loader would be told to ignore `LD_AUDIT`.
pub fn loader_of(program: &OsStr) -> Result<PathBuf, Error> {
    let mut path = on_search_path(program).map_err(Error::at(program))?;
    for _ in 0..MOST_SCRIPTS {
        match interpreter_of(&path).map_err(Error::at(&path))? {
            Some(interpreter) => path = interpreter,
            None => break,
        }
    }
    let unwatchable = |cause: &str| Error::Unwatchable {
        program: path.clone(),
        cause: format!("{cause}. If it only starts other programs, put `env` before it"),
    };
    if changes_privileges(&path).map_err(Error::at(&path))? {
        return Err(unwatchable("it is set-user-id, set-group-id or has file capabilities"));
    }
    match named_loader(&path) {
        Ok(Some(loader)) => Ok(loader),
        Ok(None) => Err(unwatchable("it is statically linked")),
        Err(_) => Err(unwatchable("it is no 64-bit ELF executable")),
    }
}

/// The file that `execvp` would take.
fn on_search_path(program: &OsStr) -> io::Result<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Ok(program.into());
    }
    let folders = env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    let is_executable =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    let found = env::split_paths(&folders).map(|folder| folder.join(program)).find(is_executable);
    found.ok_or(io::Error::from_raw_os_error(libc::ENOENT))
}

/// None for an ELF file. Anything else that names no interpreter goes to the shell.
fn interpreter_of(path: &Path) -> io::Result<Option<PathBuf>> {
    // To open a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::from_raw_os_error(libc::EACCES));
    }
    let mut head = Vec::new();
    File::open(path)?.take(LONGEST_FIRST_LINE).read_to_end(&mut head)?;
    let mut words = head.strip_prefix(b"#!").unwrap_or_default().split(|it| b" \t\n".contains(it));
    let interpreter = words.find(|word| !word.is_empty()).unwrap_or(b"/bin/sh");
    Ok((!head.starts_with(&ELFMAG)).then(|| OsStr::from_bytes(interpreter).into()))
}

/// Whether the kernel would start the file in secure mode, where the loader distrusts its variables.
fn changes_privileges(path: &Path) -> io::Result<bool> {
    let file = fs::metadata(path)?;
    Ok(file.mode() & libc::S_ISUID != 0 && file.uid() != system::user()
        || file.mode() & libc::S_ISGID != 0 && file.gid() != system::group()
        || system::user() != 0 && system::has_capabilities(path))
}

fn named_loader(path: &Path) -> Result<Option<PathBuf>, Box<dyn std::error::Error>> {
    let file = &ReadCache::new(File::open(path)?);
    let header = FileHeader64::<Endianness>::parse(file)?;
    let endian = header.endian()?;
    let mut is_library = false;
    for segment in header.program_headers(endian, file)? {
        if let Some(loader) = segment.interpreter(endian, file)? {
            return Ok(Some(OsStr::from_bytes(loader).into()));
        }
        let entries = segment.dynamic(endian, file)?.unwrap_or_default();
        is_library |= entries.iter().any(|entry| entry.tag32(endian) == Some(DT_SONAME));
    }
    // A library that runs with no loader is one itself, as in `ld.so ./app`.
    Ok(is_library.then(|| path.canonicalize()).transpose()?)
}
