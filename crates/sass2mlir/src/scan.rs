//! Finds kernels with a known attack signature.

mod ptxas;

use std::{
    io,
    path::{Path, PathBuf},
};

use sass_common::{Sm, Source, printable};
use sass_container::Selection;
use sass_scan::{AllowList, Ledger, PtxCompiler, Survey};
pub use sass_scan::{Format, Record, Report, Scanner, Summary};
use sass_signatures::Rules;
use serde_json::Value;

use self::ptxas::Ptxas;
use crate::{Error, Inputs, Result, Session, Status, inputs, read_file, session::expand_folders};

/// What counts as a finding.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    /// Rule files and folders of them, beside the built-in rules.
    pub rules: Vec<PathBuf>,
    /// The sets of rules to apply, beside the default one.
    pub rulesets: Vec<String>,
    /// Allow-lists.
    pub allow: Vec<PathBuf>,
}

impl Criteria {
    /// Reads the files. The scanner can serve any number of scans.
    pub fn load(&self, session: &Session) -> Result<Scanner<'static>> {
        let lists = self.allow.iter().map(|path| session.read_source(path));
        let allowed = AllowList::parse(&lists.collect::<Result<Vec<_>>>()?)?;
        let sources = read_rule_files(&self.rules, session)?;
        let rules = Rules::load(&sources, &self.rulesets)?;
        for Source { name, .. } in &sources {
            if rules.rules().iter().all(|rule| rule.source != *name) {
                session.warn(format!("{name}: its rules stay off until --ruleset names their set"));
            }
        }
        Ok(Scanner::new(session.catalog, rules, allowed))
    }
}

/// Reads rule files, and the `.toml` files of folders.
pub fn read_rule_files(paths: &[PathBuf], session: &Session) -> Result<Vec<Source>> {
    expand_folders(paths, "toml")?.iter().map(|file| session.read_source(file)).collect()
}

/// What a scan does with code that is not compiled yet.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Calls LTO IR and Tile IR unanalysed even where every GPU has a cubin in its place.
    pub strict: bool,
    /// Compiles the PTX that its text does not clear with this program, and scans the result.
    pub ptxas: Option<PathBuf>,
}

/// Scans `inputs`, and gives `consume` the records as they come, in order. A [`Report`] writes them.
pub fn scan(
    session: &Session,
    inputs: &Inputs,
    scanner: &Scanner,
    options: &Options,
    mut consume: impl FnMut(Vec<Record>) -> io::Result<()>,
) -> Result<Summary> {
    let mut walk = inputs.walk()?;
    let selection = walk.selection.clone();
    let mut gpus = session.catalog.targets();
    // A misspelt architecture must not pass for a scan that found nothing.
    let is_named = gpus.iter().copied().chain(Sm::known()).any(|sm| selection.names(sm));
    if !is_named {
        return Err(Error::UnknownArchitecture(inputs.selected()));
    }
    gpus.retain(|&sm| selection.names(sm));
    let gpu = if let Selection::Gpu(gpu) = selection { Some(gpu) } else { None };
    let ptxas = options.ptxas.as_deref().map(Ptxas::new).transpose()?;
    let compile =
        ptxas.as_ref().map(|ptxas| |ptx: &[u8], sm, linkage| ptxas.compile(ptx, sm, linkage));
    let mut survey = Survey::new(scanner, gpu, compile.as_ref().map(|it| it as &PtxCompiler));
    if inputs::lone_cubin(&inputs.paths).is_some() {
        survey.expect_no_copies();
    }
    if ptxas.is_some() {
        // The other cores must get far past a module that takes minutes, and results are small.
        walk.window = u64::MAX / 2;
    }

    let gpus = gpu.map_or(gpus, |gpu| vec![gpu]);
    let mut ledger = Ledger::new(gpus.clone(), options.strict);
    let examine = |found| survey.examine(found);
    inputs.run(&walk, gpus, session, examine, |examined| {
        let records = ledger.add(examined);
        for record in &records {
            if let Record::Unanalysed(location, gap) = record
                && gap.is_error
            {
                let error = Error::Damaged(gap.reason.clone());
                session.observer.error(&error.at(printable(&location.to_string())));
            }
        }
        if records.is_empty() { Ok(()) } else { Ok(consume(records)?) }
    })?;
    let (records, summary) = ledger.finish();
    if summary == Summary::default() && records.is_empty() {
        session.warn(format!("{}: no GPU code was found", inputs::describe(&inputs.paths)));
    }
    consume(records)?;
    Ok(summary)
}

impl From<&Summary> for Status {
    fn from(summary: &Summary) -> Self {
        match summary {
            Summary { matches: 1.., .. } => Status::Found,
            Summary { errors: 1.., .. } => Status::Failed,
            Summary { unanalysed: 1.., .. } => Status::Incomplete,
            _ => Status::Fine,
        }
    }
}

/// Whether `scan` wrote this file, in any of its formats. `scan . -o report.json` must work twice.
pub(crate) fn is_report(path: &Path) -> bool {
    let Ok(Ok(text)) = read_file(path).map(String::from_utf8) else { return false };
    match serde_json::Deserializer::from_str(&text).into_iter::<Value>().last() {
        Some(Ok(last)) => {
            let summary = last.get("summary").unwrap_or(&last);
            ["matches", "suspects", "unanalysed"].iter().all(|count| summary[count].is_u64())
                || last["runs"][0]["tool"]["driver"]["name"] == "sass2mlir"
        }
        _ => {
            let mut ending = text.lines().rev().take_while(|line| line.starts_with("scan: "));
            ending.any(|line| line.contains(" unanalysed"))
        }
    }
}
