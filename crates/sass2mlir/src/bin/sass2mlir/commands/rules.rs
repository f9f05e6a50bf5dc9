//! `sass2mlir rules`.

mod test;

use std::path::PathBuf;

use anyhow::Result;
use sass_common::counted;
use sass_signatures::{Rule, Rules};
use sass2mlir::{Session, Status, scan::read_rule_files};

use crate::terminal::Stdout;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the built-in rules of every set, and your own
    List {
        /// Rule files, or folders of them
        paths: Vec<PathBuf>,
    },
    /// Check rule files for mistakes
    Check {
        /// Rule files, or folders of them
        #[arg(required = true)]
        paths: Vec<PathBuf>,
    },
    /// Scan the examples that rules name, and compare the verdicts with what they expect
    Test(test::Args),
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    match args.action {
        Action::List { paths } => list(&paths, session),
        Action::Check { paths } => check(&paths, session),
        Action::Test(args) => test::run(&args, session),
    }
}

fn list(paths: &[PathBuf], session: &Session) -> Result<Status> {
    let rules =
        Rules::parse(&[Rules::builtin_sources(), read_rule_files(paths, session)?].concat())?;
    let ids = rules.rules().iter().map(|rule| rule.id.len()).max().unwrap_or(0);
    let sets = rules.rules().iter().map(|rule| rule.ruleset.len()).max().unwrap_or(0);
    for Rule { id, ruleset, description, .. } in rules.rules() {
        Stdout::line(format!("{id:ids$}  {ruleset:sets$}  {description}"))?;
    }
    Ok(Status::Fine)
}

fn check(paths: &[PathBuf], session: &Session) -> Result<Status> {
    let sources = read_rule_files(paths, session)?;
    // Parse them with the built-in rules, as a scan would, to find clashing ids. A file that is itself
    // built in must not clash with itself.
    let mut builtin = Rules::builtin_sources();
    builtin.retain(|ours| sources.iter().all(|theirs| theirs.text != ours.text));
    let all = Rules::parse(builtin.iter().chain(&sources))?;
    let count = all.rules().len() - Rules::parse(&builtin)?.rules().len();
    Stdout::line(format!("rules: no mistake in {}", counted(count, "rule")))?;
    Ok(Status::Fine)
}
