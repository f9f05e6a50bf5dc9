//! Keeps a command's outputs off the files that its arguments name.
//!
//! Every path on the command line is an input unless it is listed in [`OUTPUTS`], so a new command
//! or option is guarded with no code of its own.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{ArgMatches, Command};
use sass_common::ensure_replaceable;
use sass2mlir::Session;

use crate::terminal::Stdout;

/// The arguments that name something to write, by their fields' names.
const OUTPUTS: [&str; 4] = ["output", "out", "log", "records"];
/// The `value_name` of each positional argument whose folders are searched for GPU code.
const SEARCHED: &str = "PATH";

/// Protects all that `arguments` name, and fails if an output is among that.
pub fn guard_arguments(syntax: &Command, arguments: &ArgMatches, session: &Session) -> Result<()> {
    let mut outputs = Vec::new();
    for argument in syntax.get_arguments() {
        let id = argument.get_id().as_str();
        let paths = arguments.try_get_many::<PathBuf>(id).into_iter().flatten().flatten();
        let names = argument.get_value_names().unwrap_or_default();
        if OUTPUTS.contains(&id) {
            outputs.extend(paths);
        } else if argument.is_positional() && names == [SEARCHED] {
            paths.for_each(|path| session.protect_searched(path));
        } else {
            paths.for_each(|path| {
                session.protect(if path == "-" { Path::new("/dev/stdin") } else { path })
            });
        }
        if let Ok(Some(words)) = arguments.try_get_many::<OsString>(id) {
            protect_program(&words.map(Path::new).collect::<Vec<_>>(), session);
        }
    }
    for output in outputs {
        ensure_replaceable(output).with_context(|| output.display().to_string())?;
        if is_standard_output(output) {
            Stdout::divert();
        }
    }
    match arguments.subcommand().and_then(|(name, it)| Some((syntax.find_subcommand(name)?, it))) {
        Some((syntax, arguments)) => guard_arguments(syntax, arguments, session),
        None => Ok(()),
    }
}

/// Protects a program and any file among its arguments, such as the script of an interpreter.
fn protect_program(words: &[&Path], session: &Session) {
    words.iter().for_each(|word| session.protect(word));
    if let (Some(program), Some(folders)) = (words.first(), env::var_os("PATH")) {
        env::split_paths(&folders).for_each(|folder| session.protect(&folder.join(program)));
    }
}

/// Whether our own lines would end up inside the output at `path`. A terminal or `/dev/null` does
/// not count, since they do no harm there.
fn is_standard_output(path: &Path) -> bool {
    let (Ok(output), Ok(stdout)) = (fs::metadata(path), fs::metadata("/dev/stdout")) else {
        return false;
    };
    (output.dev(), output.ino()) == (stdout.dev(), stdout.ino())
        && !output.file_type().is_char_device()
}
