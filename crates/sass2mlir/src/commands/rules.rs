//! `sass2mlir rules`, and the options by which other commands choose their rules.

mod test;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sass_common::{Source, counted, printable};
use sass_signatures::Rules;

use crate::session::{Session, Status, Stdout, read_source};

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
        Ok(Rules::load(&read_rule_files(&self.paths)?, &self.rulesets)?)
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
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
    let mut sources = Vec::new();
    for path in paths {
        let files = if path.is_dir() { rule_files_in(path)? } else { vec![path.clone()] };
        for file in files {
            sources.push(read_source(&file)?);
        }
    }
    Ok(sources)
}

fn rule_files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| folder.display().to_string())?;
    files.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")));
    ensure!(!files.is_empty(), "{}: no .toml file is in this folder", folder.display());
    files.sort();
    Ok(files)
}
