//! `sass2mlir run`.

mod terminal;

use std::path::PathBuf;

use anyhow::Result;
use sass_common::counted;
use sass_emulator::{Cause, Launch, Thread};
use sass2mlir::{
    Session, Status,
    run::{self, Argument, Ending, Options},
};

use self::terminal::Terminal;
use crate::{
    arguments::InputArgs,
    terminal::{is_quiet, note, warn},
};

const HELP: &str = "\
Values of --arg:
  in:FILE            a buffer with the file's bytes, or with its array if it is a .npy file
  out:SIZE:FILE      a buffer of zeros, saved afterwards. SIZE is bytes, or such as f32[16x32]
  inout:FILE:COPY    a buffer with the file's bytes, saved afterwards as COPY
  zeros:SIZE         a buffer of zeros that is not saved
  null               a null pointer
  i32:-7, f32:0.5    a number: bool, i8 to i64, u8 to u64, f16, bf16, f32 or f64
  bytes:01ff         these bytes, in hexadecimal
  {in:a.bin,i32:5}   a structure, with each field aligned as in C

Exit codes: 0 it ran to its end, 1 it faulted, 2 an error, 3 it reached something that is not understood.";

#[derive(Debug, clap::Args)]
#[command(after_help = HELP)]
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
    /// Write the sites, records and variables of the `call` pass's tools to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
}

fn size(text: &str) -> Result<[u32; 3], String> {
    Launch::triple(text, 1)
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let mut launch = Launch::new(args.grid, args.block, Vec::new());
    (launch.shared_memory, launch.max_steps, launch.traced) =
        (args.shared, args.max_steps, args.trace);
    let options = Options {
        function: args.function,
        launch,
        arguments: args.arguments,
        records: args.records,
    };
    let terminal = Terminal::default();
    let outcome = run::run(session, &args.inputs.of(vec![args.path]), &options, &terminal)?;
    terminal.finish()?;

    outcome.tools.lines.iter().for_each(|line| note(format_args!("call: {line}")));
    let name = &outcome.kernel;
    let status = match &outcome.ending {
        Ending::Completed(statistics) => {
            outcome.save()?;
            if !is_quiet() {
                let steps = counted(statistics.steps as usize, "step");
                note(format_args!("run: {name} ended after {steps}"));
            }
            if outcome.tools.has_lost { Status::Incomplete } else { Status::Fine }
        }
        Ending::Fault(fault) => {
            let is_unknown = fault.cause.is_unknown();
            let title = if is_unknown { "UNKNOWN" } else { "FAULT" };
            note(format_args!("{title} {name}: {fault}"));
            if matches!(fault.cause, Cause::Steps(_)) {
                note("  If it should take longer, raise --max-steps.");
            }
            if is_unknown { Status::Incomplete } else { Status::Found }
        }
        Ending::Unsupported(why) => {
            warn(format!("{name}: {why}"));
            Status::Incomplete
        }
    };
    Ok(if outcome.has_damaged_input { status.max(Status::Failed) } else { status })
}
