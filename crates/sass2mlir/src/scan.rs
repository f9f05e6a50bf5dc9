//! `sass2mlir scan`.

mod ptxas;

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sass_common::{AtomicFile, Sm, decode_text, is_stream, scratch_for};
use sass_container::Selection;
use sass_scan::{AllowList, Ledger, PtxCompiler, Record, Report, Scanner, Summary, Survey};

use self::ptxas::Ptxas;
use super::rules::RuleArgs;
use crate::{
    inputs::{self, InputArgs},
    session::{self, Named, Session, Status, Stdout},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders: wheels, archives, libraries, executables, fatbins, cubins; - is standard input
    #[arg(id = "scanned", required_unless_present = "files_from", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also scan the paths in this file, one a line or ended by NUL; - is standard input
    #[arg(long, value_name = "FILE")]
    files_from: Option<PathBuf>,
    /// How to write the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write the report to this file, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Call LTO IR and Tile IR unanalysed even where every GPU has a cubin in its place
    #[arg(long)]
    strict: bool,
    /// Compile the PTX that its text does not clear with this ptxas, and scan the result
    #[arg(long, value_name = "PATH")]
    ptxas: Option<PathBuf>,
    #[command(flatten)]
    scanner: ScannerArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "json-lines")]
    Jsonl,
    Sarif,
}

impl From<Format> for sass_scan::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
            Format::Jsonl => Self::JsonLines,
            Format::Sarif => Self::Sarif,
        }
    }
}

/// What counts as a finding.
#[derive(Debug, clap::Args)]
pub struct ScannerArgs {
    #[command(flatten)]
    rules: RuleArgs,
    /// Accept the findings that this allow-list names
    #[arg(long, value_name = "FILE")]
    allow: Vec<PathBuf>,
}

impl ScannerArgs {
    pub fn load(&self, session: &Session) -> Result<Scanner<'static>> {
        let lists = self.allow.iter().map(|path| session::read_source(path));
        let allowed = AllowList::parse(&lists.collect::<Result<Vec<_>>>()?)?;
        Ok(Scanner::new(session.catalog, self.rules.load()?, allowed))
    }
}

pub fn run(mut args: Args, session: &Session) -> Result<Status> {
    if let Some(list) = &args.files_from {
        let listed = read_list(list).with_context(|| list.display().to_string())?;
        // What makes such a list may have failed, and a scan of nothing must not pass for clean.
        ensure!(!listed.is_empty(), "{}: the list of files is empty", list.display());
        listed.iter().for_each(|path| session::protect_searched(path));
        args.paths.extend(listed);
    }
    match &args.output {
        Some(path) if path.as_os_str() != "-" => scan_into(path, &args, session),
        _ => scan(&args, session, Stdout),
    }
}

fn scan_into(path: &Path, args: &Args, session: &Session) -> Result<Status> {
    let name = || path.display().to_string();
    if is_stream(path) {
        let stream = File::options().append(true).open(path).with_context(name)?;
        return scan(args, session, Named(path, stream));
    }
    AtomicFile::create(path).with_context(name)?;
    // Until the scan is over the report has no name, or a folder that is scanned would hold it.
    let mut draft = scratch_for(path).with_context(name)?;
    let status = scan(args, session, Named(path, &mut draft))?;
    let mut output = AtomicFile::create(path).with_context(name)?;
    io::Seek::rewind(&mut draft)?;
    io::copy(&mut draft, output.file()).and_then(|_| output.commit()).with_context(name)?;
    Ok(status)
}

fn scan(args: &Args, session: &Session, output: impl Write) -> Result<Status> {
    let scanner = args.scanner.load(session)?;
    let mut walk = args.inputs.walk()?;
    let selection = walk.selection.clone();
    let mut gpus = session.catalog.targets();
    // A misspelt architecture must not pass for a scan that found nothing.
    let is_named = gpus.iter().copied().chain(Sm::known()).any(|sm| selection.names(sm));
    ensure!(is_named, "{} is no architecture that we know", args.inputs.selected());
    gpus.retain(|&sm| selection.names(sm));
    let gpu = if let Selection::Gpu(gpu) = selection { Some(gpu) } else { None };
    let ptxas = args.ptxas.as_deref().map(Ptxas::new).transpose()?;
    let compile =
        ptxas.as_ref().map(|ptxas| |ptx: &[u8], sm, linkage| ptxas.compile(ptx, sm, linkage));
    let mut survey = Survey::new(&scanner, gpu, compile.as_ref().map(|it| it as &PtxCompiler));
    if inputs::lone_cubin(&args.paths).is_some() {
        survey.expect_no_copies();
    }
    if ptxas.is_some() {
        // The other cores must get far past a module that takes minutes, and results are small.
        walk.window = u64::MAX / 2;
    }

    let gpus = gpu.map_or(gpus, |gpu| vec![gpu]);
    let mut ledger = Ledger::new(gpus.clone(), args.strict);
    let mut report = Report::new(args.format.into(), scanner.rules(), BufWriter::new(output));
    let examine = |found| survey.examine(found);
    inputs::run(&walk, gpus, &args.paths, session, examine, |examined, progress| {
        let records = ledger.add(examined);
        if !records.is_empty() {
            progress.hidden(|| {
                records.iter().for_each(report_error);
                report.add(records)
            })?;
        }
        Ok(())
    })?;
    let (records, summary) = ledger.finish();
    if summary == Summary::default() && records.is_empty() {
        session::warn(format!("{}: no GPU code was found", inputs::describe(&args.paths)));
    }
    report.add(records)?;
    report.finish(&summary)?;
    Ok(status(&summary))
}

fn report_error(record: &Record) {
    if let Record::Unanalysed(location, gap) = record
        && gap.is_error
    {
        let name = location.to_string();
        session::report_error(&anyhow::anyhow!(
            "{}: {}",
            sass_common::printable(&name),
            gap.reason
        ));
    }
}

fn status(summary: &Summary) -> Status {
    match summary {
        Summary { matches: 1.., .. } => Status::Found,
        Summary { errors: 1.., .. } => Status::Failed,
        Summary { unanalysed: 1.., .. } => Status::Incomplete,
        _ => Status::Fine,
    }
}

fn read_list(list: &Path) -> Result<Vec<PathBuf>> {
    let mut bytes = if list == Path::new("-") {
        session::read_all(io::stdin(), 0)?
    } else {
        session::read_file(list)?
    };
    // Paths need not be text, so only a byte-order mark makes us decode them.
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0xef, 0xbb, 0xbf, ..] = bytes[..] {
        bytes = decode_text("the list", &bytes)?.into();
    }
    let separator = if bytes.contains(&0) { 0 } else { b'\n' };
    let names = bytes.split(|&byte| byte == separator).map(|name| match name {
        [name @ .., b'\r'] if separator == b'\n' => name,
        name => name,
    });
    Ok(names
        .filter(|name| !name.trim_ascii().is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect())
}
