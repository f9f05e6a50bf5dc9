//! `sass2mlir rules`, and the options by which other commands choose their rules.

mod test;

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use sass_common::{Source, counted, printable};
use sass_signatures::Rules;

use crate::session::{Session, Status, Stdout, expand_folders, read_source, warn};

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

/// The options that choose rules.
#[derive(Debug, Default, clap::Args)]
pub struct RuleArgs {
    /// Add the rules in this file, or in the .toml files of this folder
    #[arg(long = "rules", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also apply this set of rules, such as memory-model
    #[arg(long = "ruleset", value_name = "NAME")]
    rulesets: Vec<String>,
}

impl RuleArgs {
    /// The built-in rules and the user's, of the default set and those asked for.
    pub fn load(&self) -> Result<Rules> {
        let sources = read_rule_files(&self.paths)?;
        let rules = Rules::load(&sources, &self.rulesets)?;
        for Source { name, .. } in &sources {
            if rules.rules().iter().all(|rule| rule.source != *name) {
                warn(format_args!("{name}: its rules stay off until --ruleset names their set"));
            }
        }
        Ok(rules)
    }
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    match args.action {
        Action::List { paths } => list(&paths),
        Action::Check { paths } => check(&paths),
        Action::Test(args) => test::run(&args, session),
    }
}

fn list(paths: &[PathBuf]) -> Result<Status> {
    let rules = Rules::parse(&[Rules::builtin_sources(), read_rule_files(paths)?].concat())?;
    let ids = rules.rules().iter().map(|rule| rule.id.len()).max().unwrap_or(0);
    let sets = rules.rules().iter().map(|rule| rule.ruleset.len()).max().unwrap_or(0);
    let mut out = io::stdout().lock();
    for rule in rules.rules() {
        writeln!(
            out,
            "{:ids$}  {:sets$}  {}",
            rule.id,
            rule.ruleset,
            printable(&rule.description)
        )?;
    }
    Ok(Status::Fine)
}

fn check(paths: &[PathBuf]) -> Result<Status> {
    let sources = read_rule_files(paths)?;
    // A scan would load them beside the built-in rules, unless they are those very files.
    let mut builtin = Rules::builtin_sources();
    builtin.retain(|ours| sources.iter().all(|theirs| theirs.text != ours.text));
    let all = Rules::parse(builtin.iter().chain(&sources))?;
    let count = all.rules().len() - Rules::parse(&builtin)?.rules().len();
    Stdout::line(format!("rules: no mistake in {}", counted(count, "rule")))?;
    Ok(Status::Fine)
}

fn read_rule_files(paths: &[PathBuf]) -> Result<Vec<Source>> {
    expand_folders(paths, "toml")?.iter().map(|file| read_source(file)).collect()
}
