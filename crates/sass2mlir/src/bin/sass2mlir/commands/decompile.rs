//! `sass2mlir decompile`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sass_common::{AtomicFile, counted, is_stream, printable, write_sealed};
use sass2mlir::{
    Session, Status,
    decompile::{Language, Options, Outcome, Style, decompile},
};

use crate::{
    arguments::InputArgs,
    terminal::{Named, Stdout, is_quiet, warn},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Cubins, or anything that holds them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take only these kernels, by mangled or demangled name
    #[arg(long = "fn", value_name = "GLOB")]
    functions: Vec<String>,
    /// The language to print
    #[arg(long, value_enum, default_value_t = Format::Cuda)]
    format: Format,
    /// Print a refused kernel too, for reading; it does not compile
    #[arg(long)]
    partial: bool,
    /// Mark each statement with the offsets of the instructions that it came from
    #[arg(long)]
    offsets: bool,
    /// Write to this file, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// CUDA C++ that nvcc builds as it is
    Cuda,
    /// MLIR in upstream dialects, which stock mlir-opt lowers to PTX
    Mlir,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let Args { paths, functions, format, partial, offsets, output, inputs } = args;
    let language = match format {
        Format::Cuda => Language::Cuda,
        Format::Mlir => Language::Mlir,
    };
    let (inputs, options) =
        (inputs.of(paths), Options { functions, style: Style { language, offsets }, partial });
    let Some(path) = output else {
        let output = Named(Path::new("standard output"), io::stdout().lock());
        let (outcome, status) = decompile(session, &inputs, &options, output)?;
        report(&outcome, partial);
        return Ok(status);
    };
    inputs.paths.iter().for_each(|input| session.protect_searched(input));
    let name = || printable(&path.to_string_lossy()).into_owned();
    let (mut file, mut text) = (AtomicFile::create(&path).with_context(name)?, Vec::new());
    // A `.mlir` file gets a checksum of its whole text, by which a later run knows it to be unedited.
    let is_sealed = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mlir"));
    let output: &mut dyn Write = if is_sealed { &mut text } else { file.file() };
    let (outcome, status) = decompile(session, &inputs, &options, Named(&path, output))?;
    report(&outcome, partial);
    if outcome.kernels > 0 || partial {
        if is_sealed { write_sealed(&path, &text, |_| false) } else { file.commit() }
            .with_context(name)?;
        if !is_quiet() && !is_stream(&path) {
            Stdout::line(format!(
                "decompile: {}, in {}",
                counted(outcome.kernels, "kernel"),
                name()
            ))?;
        }
    }
    Ok(status)
}

fn report(outcome: &Outcome, partial: bool) {
    for it in &outcome.refused {
        warn(format_args!(
            "{}: {} is refused: {}",
            printable(&it.location),
            printable(&it.function),
            it.reason
        ));
    }
    if !outcome.refused.is_empty() && !partial {
        warn(format_args!(
            "{} left out; --partial prints kernels for reading",
            counted(outcome.refused.len(), "function")
        ));
    }
    if outcome.other_targets > 0 {
        let kernels = counted(outcome.other_targets, "kernel");
        warn(format_args!(
            "{kernels} left out that an earlier architecture has too; --sm chooses one"
        ));
    }
}
