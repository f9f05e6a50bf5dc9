//! `sass2mlir scan`.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sass_common::{AtomicFile, counted, decode_text, is_stream, printable, scratch_for};
use sass2mlir::{
    Session, Status,
    explain::explain,
    read_all, read_file,
    scan::{self, Additions, AllowFile, Options, Record, Report},
};

use crate::{
    arguments::{InputArgs, ScannerArgs},
    terminal::{Named, Stdout, UnlessClosed, is_quiet, note, warn},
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
    /// After a text report, show each finding as decompiled source with its evidence marked
    #[arg(long)]
    explain: bool,
    /// Add entries to this allow-list for all that is unanalysed now, and for no finding
    #[arg(long, value_name = "FILE")]
    write_allow: Option<PathBuf>,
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
    #[value(alias = "md")]
    Markdown,
    Html,
}

impl From<Format> for scan::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
            Format::Jsonl => Self::JsonLines,
            Format::Sarif => Self::Sarif,
            Format::Markdown => Self::Markdown,
            Format::Html => Self::Html,
        }
    }
}

pub fn run(mut args: Args, session: &Session) -> Result<Status> {
    if let Some(list) = &args.files_from {
        let listed = read_list(list).with_context(|| list.display().to_string())?;
        // The program that wrote the list may have failed, and a scan of nothing must not pass for clean.
        ensure!(!listed.is_empty(), "{}: the list of files is empty", list.display());
        listed.iter().for_each(|path| session.protect_searched(path));
        args.paths.extend(listed);
    }
    if args.explain {
        ensure!(matches!(args.format, Format::Text), "--explain needs --format text");
        let is_rereadable =
            |path: &PathBuf| path.as_os_str() != "-" && !is_stream(path) || path.is_dir();
        ensure!(
            args.paths.iter().all(is_rereadable),
            "--explain reads its input twice; save it to a file first"
        );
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
        return scan(args, session, UnlessClosed(Named(path, stream)));
    }
    AtomicFile::create(path).with_context(name)?;
    // The draft has no name, so that the scan does not find it if it lies in a scanned folder.
    let mut draft = scratch_for(path).with_context(name)?;
    let status = scan(args, session, Named(path, &mut draft))?;
    let mut output = AtomicFile::create(path).with_context(name)?;
    io::Seek::rewind(&mut draft)?;
    io::copy(&mut draft, output.file()).and_then(|_| output.commit()).with_context(name)?;
    Ok(status)
}

fn scan(args: &Args, session: &Session, mut output: impl Write) -> Result<Status> {
    let scanner = args.scanner.criteria().load(session)?;
    let inputs = args.inputs.of(args.paths.clone());
    let options = Options { strict: args.strict, ptxas: args.ptxas.clone() };
    let mut allow_file = args.write_allow.as_deref().map(AllowFile::open).transpose()?;
    let mut report = Report::new(args.format.into(), BufWriter::new(&mut output));
    let mut findings = Vec::new();
    let overview = scan::scan(session, &inputs, &scanner, &options, |records| {
        allow_file.iter_mut().for_each(|file| file.note(&records));
        findings.extend(records.iter().filter(|_| args.explain).filter_map(|it| match it {
            Record::Finding(location, finding) => Some((location.clone(), (**finding).clone())),
            _ => None,
        }));
        report.add(records)
    })?;
    report.finish(&overview)?;
    explain(session, &inputs, &findings, output)?;
    if let Some((file, path)) = allow_file.zip(args.write_allow.as_deref()) {
        tell_of(&file.write(session)?, path, overview.summary.matches);
    }
    Ok(Status::from(&overview.summary))
}

fn tell_of(additions: &Additions, list: &Path, matches: usize) {
    let list = printable(&list.to_string_lossy()).into_owned();
    if !is_quiet() {
        let digests = counted(additions.digests, "digest");
        note(format!("{list}: added {digests}; review the list, and scan with `--allow {list}`"));
    }
    if additions.unread > 0 {
        let places = counted(additions.unread, "place");
        warn(format_args!("{list}: no entry for {places} whose bytes could not be read"));
    }
    if matches > 0 {
        let matches = counted(matches, "match");
        warn(format_args!("{list}: no entry for {matches}; only you can allow a finding"));
    }
}

fn read_list(list: &Path) -> Result<Vec<PathBuf>> {
    let mut bytes =
        if list == Path::new("-") { read_all(io::stdin(), 0)? } else { read_file(list)? };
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
