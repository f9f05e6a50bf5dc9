//! `sass2mlir harvest`: one `.mlir` file for each function.

pub mod files;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use rayon::prelude::*;
use sass_common::{NameGlobs, counted};
use sass_ir::{Context, Function};
use sass_isa::Word;

use self::files::Files;
use crate::{
    inputs::{self, InputArgs, OpenCubin},
    session::{self, Session, Status, Stdout},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Cubins, or files and folders that hold some
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write to this folder; each cubin of several gets a folder in it
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Lift only functions whose mangled or demangled name matches
    #[arg(long = "fn", value_name = "GLOB")]
    functions: Vec<String>,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(Default)]
struct Tally {
    functions: usize,
    instructions: usize,
    unknown: usize,
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        Self {
            functions: self.functions + other.functions,
            instructions: self.instructions + other.instructions,
            unknown: self.unknown + other.unknown,
        }
    }
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let selection = match &args.functions[..] {
        [] => NameGlobs::ALL,
        globs => NameGlobs::new(globs).context("--fn")?,
    };
    let mut total = Tally::default();
    let work = |open: OpenCubin| harvest(open, &selection, &args.paths, &args.output);
    let status = args.inputs.map_cubins(&args.paths, session, work, |tally| {
        total = std::mem::take(&mut total).plus(tally);
        Ok(())
    })?;
    let Tally { functions, instructions, unknown } = total;
    ensure!(
        functions > 0 || args.functions.is_empty() || status == Status::Failed,
        "{}: no function matches --fn {}",
        inputs::describe(&args.paths),
        args.functions.join(" or "),
    );
    if !session.quiet && (functions > 0 || status != Status::Failed) {
        let [functions, instructions] =
            [counted(functions, "function"), counted(instructions, "instruction")];
        let folder = args.output.display();
        Stdout::line(format!("harvest: {functions}, {instructions}, in {folder}"))?;
    }
    if unknown > 0 {
        let words = counted(unknown, "word");
        session::warn(format_args!("{words} in no table, lifted as sass.unknown"));
        return Ok(status.max(Status::Incomplete));
    }
    Ok(status)
}

fn harvest(
    open: OpenCubin,
    selection: &NameGlobs,
    inputs: &[PathBuf],
    output: &Path,
) -> Result<Tally> {
    let files = Files::new(output, inputs, open.image, open.cubin);
    let selected: Vec<_> =
        open.cubin.functions().filter(|it| selection.matches(it.name())).collect();
    let write = |source: sass_cubin::Function| {
        let context = Context::current();
        let mut function = Function::lift(&context, open.table, source)
            .with_context(|| format!("{}: {}", open.image.location, source.name()))?;
        function.set_reference(source.code());
        files.write(source.index(), "mlir", &function.to_text())?;
        let words = Word::all(source.code());
        let unknown = words.clone().filter(|&word| open.table.recognize(word).is_none()).count();
        Ok(Tally { functions: 1, instructions: words.len(), unknown })
    };
    selected
        .into_par_iter()
        .with_max_len(1)
        .map(write)
        .try_reduce(Tally::default, |a, b| Ok(a.plus(b)))
}
