//! The subcommands, one module each.

mod apply;
mod assemble;
mod check;
mod crosscheck;
mod decompile;
mod diff;
mod disasm;
mod doctor;
mod extract;
mod generate;
mod harvest;
mod inspect;
mod intercept;
mod new_pass;
mod probe;
mod rules;
mod run;
mod scan;

use std::io;

use anyhow::Result;
use sass2mlir::{Error, Session, Status};

#[derive(Debug, clap::Subcommand)]
// Only the command that runs has its arguments built. clap then takes a doc comment on a struct of
// arguments for the summary of the command, so those structs have plain comments.
#[command(defer = true)]
pub enum Command {
    /// Find kernels with a known attack signature, in anything that carries GPU code
    Scan(scan::Args),
    /// Show what a package holds and which GPUs run it, or the resources and loops of a kernel
    Inspect(inspect::Args),
    /// Show which functions have changed between two builds, and how
    Diff(diff::Args),
    /// List the instructions of each function
    Disasm(disasm::Args),
    /// Print kernels as CUDA C++ or upstream MLIR that builds again
    Decompile(decompile::Args),
    /// Write out the cubins and other images that a file holds
    Extract(extract::Args),
    /// Lift each function to a .mlir file
    Harvest(harvest::Args),
    /// Encode .sass or .mlir files into a copy of a cubin, library or wheel
    Assemble(assemble::Args),
    /// Check that lifted code encodes to the bytes that it came from
    Crosscheck(crosscheck::Args),
    /// Run passes over the functions of a file, and write a patched copy
    Apply(apply::Args),
    /// Execute a kernel on the CPU, with no GPU and no CUDA
    Run(run::Args),
    /// Make a crate for a pass of your own
    NewPass(new_pass::Args),
    /// Run a program, and capture, refuse or neutralize the GPU code that it loads
    Intercept(intercept::Args),
    /// Run a program, and report the memory errors of its kernels
    Check(check::Args),
    /// Show the driver, the GPUs and whether they are supported
    Doctor(doctor::Args),
    /// List, check and test signature rules
    Rules(rules::Args),
    /// Derive an architecture's opcode table from NVIDIA's disassembler
    Probe(probe::Args),
    /// Write shell completions and manual pages
    #[command(hide = true)]
    Generate(generate::Args),
}

impl Command {
    /// Whether it serves a program that it runs.
    pub fn is_server(&self) -> bool {
        matches!(self, Self::Intercept(_) | Self::Check(_))
    }

    pub fn run(self, session: &Session) -> Result<Status> {
        match self {
            Self::Scan(args) => scan::run(args, session),
            Self::Inspect(args) => inspect::run(args, session),
            Self::Diff(args) => diff::run(args, session),
            Self::Disasm(args) => disasm::run(args, session).or_else(end_listing),
            Self::Decompile(args) => decompile::run(args, session).or_else(end_listing),
            Self::Extract(args) => extract::run(args, session),
            Self::Harvest(args) => harvest::run(args, session),
            Self::Assemble(args) => assemble::run(args, session),
            Self::Crosscheck(args) => crosscheck::run(args, session),
            Self::Apply(args) => apply::run(args, session),
            Self::Run(args) => run::run(args, session),
            Self::NewPass(args) => new_pass::run(args),
            Self::Intercept(args) => intercept::run(args, session),
            Self::Check(args) => check::run(args, session),
            Self::Doctor(args) => doctor::run(args, session),
            Self::Rules(args) => rules::run(args, session),
            Self::Probe(args) => probe::run(args, session),
            Self::Generate(args) => generate::run(args),
        }
    }
}

/// A listing ends quietly once its reader has left. No command with a verdict may end this way.
fn end_listing(error: anyhow::Error) -> Result<Status> {
    if is_closed_pipe(&error) { Ok(Status::Fine) } else { Err(error) }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes =
        error.chain().filter_map(|cause| match cause.downcast_ref().map(Error::root) {
            Some(Error::Io(cause)) => Some(cause),
            _ => cause.downcast_ref::<io::Error>(),
        });
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use crate::Cli;

    #[test]
    fn building_its_arguments_leaves_each_command_its_summary() {
        let summaries = |cli: &clap::Command| -> Vec<_> {
            cli.get_subcommands().map(|it| it.get_about().unwrap().to_string()).collect()
        };
        let mut cli = Cli::command().disable_help_subcommand(true);
        let before = summaries(&cli);
        cli.build();
        assert_eq!(summaries(&cli), before);
    }
}
