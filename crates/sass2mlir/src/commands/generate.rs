//! `sass2mlir generate`, for those who package it.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, session::Status};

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
    let write = || {
        for (shell, file) in COMPLETIONS {
            let (path, mut script) = (share.join(file), Vec::new());
            clap_complete::generate(shell, &mut Cli::command(), "sass2mlir", &mut script);
            fs::create_dir_all(path.parent().unwrap_or(&share))?;
            sass_common::write_atomically(&path, &script)?;
        }
        fs::create_dir_all(share.join("man/man1"))?;
        clap_mangen::generate_to(Cli::command(), share.join("man/man1"))
    };
    write().with_context(|| share.display().to_string())?;
    Ok(Status::Fine)
}
