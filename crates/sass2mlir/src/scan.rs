//! Finds kernels with a known attack signature.

mod allow;
mod ptxas;

use std::{
    io,
    path::{Path, PathBuf},
};

use sass_common::{Sm, Source, printable};
use sass_container::Selection;
pub use sass_scan::{Additions, Format, Overview, Record, Report, Scanner, Summary, Verdict};
use sass_scan::{AllowList, PtxCompiler, Recorder, Setup, Survey};
use sass_signatures::Rules;

pub use self::allow::AllowFile;
use self::ptxas::Ptxas;
use crate::{
    Error, Inputs, Result, Session, Status, inputs, read_file,
    session::{expand_folders, resolve},
};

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
) -> Result<Overview> {
    let mut walk = inputs.walk()?;
    let gpus = selected_gpus(inputs, &walk.selection, session)?;
    let ptxas = options.ptxas.as_deref().map(Ptxas::new).transpose()?;
    let compile =
        ptxas.as_ref().map(|ptxas| |ptx: &[u8], sm, linkage| ptxas.compile(ptx, sm, linkage));
    let mut survey =
        Survey::new(scanner, &inputs.gpus, compile.as_ref().map(|it| it as &PtxCompiler));
    if inputs.lone_cubin().is_some() {
        survey.expect_no_copies();
    }
    if ptxas.is_some() {
        // One module may take minutes to compile. With no limit on how far the other cores run ahead,
        // they need not wait for it, and the results that pile up are small.
        walk.window = u64::MAX / 2;
    }

    let mut recorder = Recorder::new(gpus.clone(), options.strict, scanner.allowed());
    let examine = |traced| survey.examine(traced);
    inputs.run_traced(&walk, gpus, session, examine, |examined| {
        let records = recorder.add(examined);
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
    let named = inputs.paths.iter().flat_map(|path| [path, resolve(path)]);
    let (records, overview) = recorder.finish(setup(inputs, scanner, options), named);
    if overview.summary == Summary::default() {
        session.warn(format!("{}: no GPU code was found", inputs::describe(&inputs.paths)));
    }
    consume(records)?;
    Ok(overview)
}

/// The GPUs that `selection` is about. A misspelt one must not pass for a scan that found nothing.
fn selected_gpus(inputs: &Inputs, selection: &Selection, session: &Session) -> Result<Vec<Sm>> {
    let mut supported = session.catalog.targets();
    let is_known = |selection: &Selection| {
        supported.iter().copied().chain(Sm::known()).any(|sm| selection.names(sm))
    };
    if let Some(gpu) = inputs.gpus.iter().find(|&&gpu| !is_known(&Selection::Gpu(gpu))) {
        return Err(Error::UnknownArchitecture(gpu.to_string()));
    } else if !is_known(selection) {
        return Err(Error::UnknownArchitecture(inputs.selected()));
    }
    supported.retain(|&sm| selection.names(sm));
    Ok(if inputs.gpus.is_empty() { supported } else { inputs.gpus.clone() })
}

fn setup(inputs: &Inputs, scanner: &Scanner, options: &Options) -> Setup {
    let options = sass_scan::Options {
        sm: inputs.sm.clone(),
        gpu: inputs.gpus.clone(),
        strict: options.strict,
        ptxas: options.ptxas.as_ref().map(|path| path.display().to_string()),
        max_unpacked: inputs.max_unpacked,
        ..Default::default()
    };
    Setup::new(scanner, options)
}

impl From<&Summary> for Status {
    fn from(summary: &Summary) -> Self {
        match summary.verdict() {
            Verdict::Match => Status::Found,
            Verdict::Error => Status::Failed,
            Verdict::Incomplete => Status::Incomplete,
            Verdict::Pass => Status::Fine,
        }
    }
}

/// Whether `scan` wrote this file. `scan . -o report.json` must work twice.
pub(crate) fn is_report(path: &Path) -> bool {
    matches!(read_file(path).map(String::from_utf8), Ok(Ok(text)) if sass_scan::is_report(&text))
}
