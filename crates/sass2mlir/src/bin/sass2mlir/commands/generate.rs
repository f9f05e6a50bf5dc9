//! `sass2mlir generate`, for those who package it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use sass_common::{folder_of, write_atomically};
use sass2mlir::Status;

use crate::Cli;

/// Where each shell looks, under a `share` folder.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/sass2mlir"),
    (Shell::Zsh, "zsh/site-functions/_sass2mlir"),
    (Shell::Fish, "fish/vendor_completions.d/sass2mlir.fish"),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A `share` folder, such as ~/.local/share
    #[arg(value_name = "DIR")]
    share: PathBuf,
}

pub fn run(Args { share }: Args) -> Result<Status> {
    let write_all = || {
        for (shell, file) in COMPLETIONS {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sass2mlir", &mut script);
            write(&share.join(file), &script)?;
        }
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        write_pages(&command, &share.join("man/man1"))
    };
    write_all().with_context(|| share.display().to_string())?;
    Ok(Status::Fine)
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    let (page, mut text) = (Man::new(command.clone()), Vec::new());
    page.render(&mut text)?;
    write(&folder.join(page.get_filename()), &text)?;
    let mut shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    shown.try_for_each(|it| write_pages(it, folder))
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    write_atomically(path, bytes)
}
