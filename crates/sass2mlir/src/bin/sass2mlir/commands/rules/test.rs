//! `sass2mlir rules test`.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use sass_common::{Sm, printable};
use sass_cubin::Cubin;
use sass_signatures::{Example, Level, Rule, Rules, Verdict};
use sass2mlir::{Session, Status, read_file, scan::read_rule_files};

use crate::terminal::{Stdout, warn};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Rule files, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Compile examples in CUDA or PTX for this architecture; may be repeated
    #[arg(long, value_name = "SM", default_value = "sm_90")]
    arch: Vec<Sm>,
    /// The compiler for such examples
    #[arg(long, value_name = "PATH", default_value = "nvcc")]
    nvcc: PathBuf,
}

/// What all rules say of one build of an example.
struct Scanned {
    sm: Sm,
    names: Vec<String>,
    verdict: Verdict,
}

#[derive(Default)]
struct Tally {
    right: usize,
    wrong: usize,
}

pub fn run(args: &Args, session: &Session) -> Result<Status> {
    let rules = Rules::parse(&read_rule_files(&args.paths, session)?)?;
    let (mut scans, mut tally) = (BTreeMap::new(), Tally::default());
    for rule in rules.rules() {
        if rule.examples.is_empty() {
            warn(format_args!("{} has no [[rule.example]]", rule.id));
        }
        for example in &rule.examples {
            let path = Path::new(&rule.source).with_file_name(&example.file);
            if !scans.contains_key(&path) {
                let context = || format!("{}, an example of {}", path.display(), rule.id);
                scans.insert(
                    path.clone(),
                    scan(&path, &rules, args, session).with_context(context)?,
                );
            }
            for scanned in scans[&path].iter().filter(|scanned| rule.applies_to(scanned.sm)) {
                compare(rule, example, scanned, &mut tally)?;
            }
        }
    }
    let Tally { right, wrong } = tally;
    ensure!(right + wrong > 0, "no example selects any function, so nothing was tested");
    writeln!(Stdout, "rules: {right}/{} verdicts as expected", right + wrong)?;
    Ok(if wrong == 0 { Status::Fine } else { Status::Found })
}

fn compare(rule: &Rule, example: &Example, scanned: &Scanned, tally: &mut Tally) -> Result<()> {
    let say = |level: Option<Level>| level.map_or("no finding".into(), |level| level.to_string());
    let place = format!("{}: {} for {}", rule.id, printable(&example.file), scanned.sm);
    for expectation in &example.expectations {
        let selected = expectation.select(&scanned.names).with_context(|| place.clone())?;
        if selected.is_empty() {
            warn(format_args!("{place} has no function {}", expectation.glob));
        }
        for name in selected.into_iter().map(|index| &scanned.names[index]) {
            let mut findings = scanned.verdict.findings.iter();
            let level =
                findings.find(|it| it.rule == rule.id && it.name == *name).map(|it| it.level);
            if level == expectation.level {
                tally.right += 1;
            } else {
                tally.wrong += 1;
                let (name, expected) = (printable(name), say(expectation.level));
                writeln!(Stdout, "{place}: {name} gives {}, expected {expected}", say(level))?;
            }
        }
    }
    Ok(())
}

fn scan(path: &Path, rules: &Rules, args: &Args, session: &Session) -> Result<Vec<Scanned>> {
    let bytes = read_file(path)?;
    if !path.extension().is_some_and(|extension| extension == "cu" || extension == "ptx") {
        return Ok(vec![scan_cubin(&bytes, rules, session)?]);
    }
    args.arch
        .iter()
        .map(|&sm| scan_cubin(&compile(path, sm, &args.nvcc)?, rules, session))
        .collect()
}

fn scan_cubin(bytes: &[u8], rules: &Rules, session: &Session) -> Result<Scanned> {
    let cubin = Cubin::parse(bytes)?;
    let verdict = rules.scan(&sass_load::program(&cubin, session.catalog.table(cubin.sm())?));
    let names: Vec<_> = cubin.functions().map(|function| function.name().to_owned()).collect();
    if let Some(gap) = verdict.gaps.first() {
        bail!("{} has {} at {}", names[gap.place.function], gap.cause, gap.place.offset);
    }
    Ok(Scanned { sm: cubin.sm(), names, verdict })
}

fn compile(source: &Path, sm: Sm, nvcc: &Path) -> Result<Vec<u8>> {
    // nvcc hands its file names to a shell, so it gets a copy under a name of our choosing.
    let folder = tempfile::tempdir()?;
    let copy = Path::new("example").with_extension(source.extension().unwrap_or_default());
    fs::copy(source, folder.path().join(&copy))?;
    let nvcc = if nvcc.components().count() > 1 { std::path::absolute(nvcc)? } else { nvcc.into() };
    let mut command = Command::new(&nvcc);
    command
        .current_dir(&folder)
        .args(["-cubin", "-o", "example.cubin", "-arch", &sm.to_string()])
        .arg(copy);
    let output = command
        .output()
        .with_context(|| format!("cannot run {}; name it with --nvcc", nvcc.display()))?;
    ensure!(
        output.status.success(),
        "nvcc failed:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(fs::read(folder.path().join("example.cubin"))?)
}
