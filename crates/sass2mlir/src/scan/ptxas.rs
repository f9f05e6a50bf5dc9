//! Compiles PTX with NVIDIA's assembler, so that it can be scanned.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use sass_common::Sm;
use sass_scan::Linkage;

use crate::{Error, Result, error::At};

/// PTX from a stranger must not hold up a scan for ever.
const TIME_LIMIT: Duration = Duration::from_secs(600);

pub struct Ptxas {
    program: PathBuf,
}

impl Ptxas {
    /// Checks that `program` runs.
    pub fn new(program: &Path) -> Result<Self> {
        let name = format!("--ptxas {}", program.display());
        // It will run in another folder, and a bare name is left for the search of PATH.
        let is_bare = program.components().count() == 1;
        let program = if is_bare { program.into() } else { std::path::absolute(program)? };
        let version = Command::new(&program).arg("--version").output().at(&name)?;
        if !version.status.success() {
            return Err(Error::Ptxas(version.status).at(name));
        }
        Ok(Self { program })
    }

    pub fn compile(&self, ptx: &[u8], target: Sm, linkage: Linkage) -> Result<Vec<u8>, String> {
        self.compile_for(ptx, target, linkage)
            .unwrap_or_else(|error| Err(format!("ptxas: {error}")))
    }

    fn compile_for(
        &self,
        ptx: &[u8],
        target: Sm,
        linkage: Linkage,
    ) -> io::Result<Result<Vec<u8>, String>> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("module.ptx"), ptx)?;
        let mut command = Command::new(&self.program);
        command.current_dir(&folder).args(["module.ptx", "-o", "module.cubin"]);
        command.args((linkage == Linkage::Object).then_some("--compile-only"));
        command.arg(format!("-arch={target}")).stdin(Stdio::null()).stdout(Stdio::null());
        let child = command.stderr(File::create(folder.path().join("log"))?).spawn()?;
        if wait(child)?.success() {
            return fs::read(folder.path().join("module.cubin")).map(Ok);
        }
        let log = fs::read(folder.path().join("log"))?;
        let log = String::from_utf8_lossy(&log);
        let cause = log.lines().find(|line| !line.contains("warning")).unwrap_or("no message");
        let cause = cause.split_whitespace().skip_while(|word| *word == "ptxas").take(40);
        Ok(Err(format!("ptxas refuses it: {}", cause.collect::<Vec<_>>().join(" "))))
    }
}

fn wait(mut child: Child) -> io::Result<ExitStatus> {
    let start = Instant::now();
    while start.elapsed() < TIME_LIMIT {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_secs(1)),
        );
    }
    child.kill()?;
    child.wait()?;
    Err(io::Error::other(format!("stopped after {} seconds", TIME_LIMIT.as_secs())))
}
