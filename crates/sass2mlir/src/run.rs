//! `sass2mlir run`.

mod argument;
mod array;
mod kernel;
mod terminal;

use std::{path::PathBuf, slice};

use anyhow::{Context, Result, anyhow};
use sass_common::{NameGlobs, counted, demangle, printable};
use sass_cubin::{Cubin, Parameter};
use sass_emulator::{Cause, Device, Error, Launch, Module, Thread};

use self::{argument::Argument, kernel::Candidates, terminal::Terminal};
use crate::{
    inputs::{InputArgs, OpenCubin},
    session::{self, Session, Status},
};

#[derive(Debug, clap::Args)]
#[command(after_help = argument::HELP)]
pub struct Args {
    /// A cubin, or anything that holds one
    #[arg(value_name = "PATH")]
    path: PathBuf,
    /// The kernel, by mangled or demangled name [default: the only one]
    #[arg(long = "fn", value_name = "GLOB")]
    function: Option<String>,
    /// The number of blocks
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = size)]
    grid: [u32; 3],
    /// The number of threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = size)]
    block: [u32; 3],
    /// One for each parameter of the kernel, in order; see below
    #[arg(long = "arg", value_name = "ARGUMENT")]
    arguments: Vec<Argument>,
    /// The bytes of dynamic shared memory
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u32,
    /// Stop after all warps together have run this many instructions
    #[arg(long, value_name = "N", default_value_t = Launch::MAX_STEPS)]
    max_steps: u64,
    /// Print each instruction of one thread with its values, such as 5 or 1,0:3,2 [default: the first]
    #[arg(long, value_name = "[BLOCK:]THREAD", num_args = 0..=1, default_missing_value = "0")]
    trace: Option<Thread>,
    #[command(flatten)]
    inputs: InputArgs,
}

fn size(text: &str) -> Result<[u32; 3], String> {
    Launch::triple(text, 1)
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let globs = args.function.as_ref().map_or(Ok(NameGlobs::ALL), |glob| NameGlobs::new(&[glob]));
    let (globs, mut candidates) = (globs.context("--fn")?, Candidates::default());
    let (paths, find) =
        (slice::from_ref(&args.path), |open: OpenCubin| Ok(kernel::find(open, &globs)));
    args.inputs.map_cubins(paths, session, find, |found| {
        candidates.add(found);
        Ok(())
    })?;
    let chosen = candidates
        .choose(args.function.as_deref())
        .with_context(|| args.path.display().to_string())?;
    let cubin = Cubin::parse(&chosen.cubin)?;
    let kernel = cubin.function(chosen.index).context("the kernel is gone")?;

    let mut device = Device::default();
    let (arguments, outputs) = argument::bind(&args.arguments, &mut device)?;
    let mut launch = Launch::new(args.grid, args.block, arguments);
    (launch.shared_memory, launch.max_steps, launch.traced) =
        (args.shared, args.max_steps, args.trace);
    let (table, terminal) = (session.catalog.table(cubin.sm())?, Terminal::default());
    let module = Module::load(&cubin, table, &mut device);
    let outcome = module.and_then(|module| module.launch(kernel, &launch, &mut device, &terminal));
    terminal.finish()?;

    let name = format!("{} ({})", printable(&demangle(kernel.name())), cubin.sm());
    let statistics = match outcome {
        Ok(statistics) => statistics,
        Err(error) => return report(&name, error, &launch),
    };
    outputs.iter().try_for_each(|output| output.save(&device))?;
    if !session.quiet {
        eprintln!("run: {name} ended after {}", counted(statistics.steps as usize, "step"));
    }
    Ok(Status::Fine)
}

fn report(name: &str, error: Error, launch: &Launch) -> Result<Status> {
    match error {
        Error::Fault(fault) => {
            let is_unknown = fault.cause.is_unknown();
            eprintln!("{} {name}: {fault}", if is_unknown { "UNKNOWN" } else { "FAULT" });
            if matches!(fault.cause, Cause::Steps(_)) {
                eprintln!("  If it should take longer, raise --max-steps.");
            }
            Ok(if is_unknown { Status::Incomplete } else { Status::Found })
        }
        Error::Unsupported(why) => {
            session::warn(format!("{name}: {why}"));
            Ok(Status::Incomplete)
        }
        Error::Arguments(parameters) => {
            Err(anyhow!("{name} takes {}", layout(&parameters, launch)))
        }
        other => Err(anyhow!("{name}: {other}")),
    }
}

/// Each parameter, beside what was given for it and what would fit.
fn layout(parameters: &[Parameter], launch: &Launch) -> String {
    let mut text = format!(
        "{}, and {} given",
        counted(parameters.len(), "parameter"),
        match launch.arguments.len() {
            1 => "1 --arg was".into(),
            count => format!("{count} --arg were"),
        }
    );
    for (nth, parameter) in parameters.iter().enumerate() {
        let size = parameter.size as usize;
        let given = match launch.arguments.get(nth).map(Vec::len) {
            Some(len) if len == size => String::new(),
            Some(len) => format!("; the argument has {len}"),
            None => "; it has no argument".into(),
        };
        let (offset, bytes) = (parameter.offset - parameters[0].offset, counted(size, "byte"));
        text += &format!(
            "\n  {}: {bytes} at offset {offset}, as {}{given}",
            nth + 1,
            argument::that_fit(size)
        );
    }
    text
}
