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
use sass_common::{ensure_replaceable, protect_file, protect_folder};
use serde_json::Value;

use super::{Stdout, read_file};

/// The arguments that name something to write, by their fields' names.
const OUTPUTS: [&str; 3] = ["output", "out", "log"];
/// What the help calls a positional argument that is searched for GPU code, at any depth.
const SEARCHED: &str = "PATH";

/// Protects all that `arguments` name, and fails if an output is among that.
pub fn guard_arguments(syntax: &Command, arguments: &ArgMatches) -> Result<()> {
    let mut outputs = Vec::new();
    for argument in syntax.get_arguments() {
        let id = argument.get_id().as_str();
        let paths = arguments.try_get_many::<PathBuf>(id).into_iter().flatten().flatten();
        let names = argument.get_value_names().unwrap_or_default();
        if OUTPUTS.contains(&id) {
            outputs.extend(paths);
        } else if argument.is_positional() && names == [SEARCHED] {
            paths.for_each(|path| protect_searched(path));
        } else {
            paths.for_each(|path| protect_named(path));
        }
        if let Ok(Some(words)) = arguments.try_get_many::<OsString>(id) {
            protect_program(&words.map(Path::new).collect::<Vec<_>>());
        }
    }
    for output in outputs {
        ensure_replaceable(output).with_context(|| output.display().to_string())?;
        if is_standard_output(output) {
            Stdout::divert();
        }
    }
    match arguments.subcommand().and_then(|(name, it)| Some((syntax.find_subcommand(name)?, it))) {
        Some((syntax, arguments)) => guard_arguments(syntax, arguments),
        None => Ok(()),
    }
}

/// Protects a file, or all of a folder, that will be searched for GPU code.
pub fn protect_searched(path: &Path) {
    if path.is_dir() { protect_folder(path, is_scan_report) } else { protect_named(path) }
}

fn protect_named(path: &Path) {
    protect_file(if path == "-" { Path::new("/dev/stdin") } else { path });
}

/// Protects a program and any file among its arguments, such as the script of an interpreter.
fn protect_program(words: &[&Path]) {
    words.iter().for_each(|word| protect_file(word));
    if let (Some(program), Some(folders)) = (words.first(), env::var_os("PATH")) {
        env::split_paths(&folders).for_each(|folder| protect_file(&folder.join(program)));
    }
}

/// Lines do no harm on a terminal or in `/dev/null`, so those do not count.
fn is_standard_output(path: &Path) -> bool {
    let (Ok(output), Ok(stdout)) = (fs::metadata(path), fs::metadata("/dev/stdout")) else {
        return false;
    };
    (output.dev(), output.ino()) == (stdout.dev(), stdout.ino())
        && !output.file_type().is_char_device()
}

/// Whether `scan` wrote this file, in any of its formats. `scan . -o report.json` must work twice.
fn is_scan_report(path: &Path) -> bool {
    let Ok(Ok(text)) = read_file(path).map(String::from_utf8) else { return false };
    match serde_json::Deserializer::from_str(&text).into_iter::<Value>().last() {
        Some(Ok(last)) => {
            let summary = last.get("summary").unwrap_or(&last);
            ["matches", "suspects", "unanalysed"].iter().all(|count| summary[count].is_u64())
                || last["runs"][0]["tool"]["driver"]["name"] == "sass2mlir"
        }
        _ => {
            let mut ending = text.lines().rev().take_while(|line| line.starts_with("scan: "));
            ending.any(|line| line.contains(" unanalysed"))
        }
    }
}
