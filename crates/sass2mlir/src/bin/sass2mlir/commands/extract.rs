//! `sass2mlir extract`.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use sass_common::printable;
use sass2mlir::{Session, Status, extract::extract};

use crate::{arguments::InputArgs, terminal::Stdout};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders: wheels, archives, libraries, executables, fatbins
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write the images to this folder
    #[arg(short, long, value_name = "DIR", required_unless_present = "list")]
    output: Option<PathBuf>,
    /// Only list the images: kind, target, size and nested path
    #[arg(short, long, conflicts_with = "output")]
    list: bool,
    /// Take only the cubins and PTX that hold one of these functions, by mangled or demangled name
    #[arg(long = "fn", value_name = "GLOB")]
    functions: Vec<String>,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let inputs = args.inputs.of(args.paths);
    Ok(extract(session, &inputs, &args.functions, args.output.as_deref(), |image, path| {
        let head =
            path.map(|path| printable(&path.to_string_lossy()).into_owned()).unwrap_or_else(|| {
                let target = image.sm.map_or("-".into(), |sm| sm.to_string());
                format!("{}\t{target}\t{}", image.kind.extension(), image.size().unwrap_or(0))
            });
        writeln!(Stdout, "{head}\t{}", printable(&image.location.to_string()))
    })?)
}
