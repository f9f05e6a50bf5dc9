//! Builds a tool from CUDA source.

use std::{env, fs, os::unix::fs::symlink, path::Path, process::Command};

use sass_common::{Sm, folder_of};

use crate::{Error, Result};

const HEADER: &str = include_str!("../include/sass2mlir.cuh");
/// The lowest register limit that nvcc accepts. Every kernel may have as many registers, whatever
/// its launch bounds.
const REGISTERS: &str = "-maxrregcount=24";
/// Otherwise the compiler keeps wide numbers in a constant bank, which the kernel does not have.
const NO_CONSTANTS: &str = "-Xptxas=--disable-optimizer-constants";

/// The relocatable cubin of `source`, which is the text of the file at `path`.
pub fn cubin(source: &[u8], path: &Path, sm: Sm) -> Result<Vec<u8>> {
    // nvcc hands its file names to a shell, so it gets only names of our choosing.
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("tool.cu"), source)?;
    fs::write(folder.path().join("sass2mlir.cuh"), HEADER)?;
    symlink(std::path::absolute(folder_of(path))?, folder.path().join("beside"))?;

    let nvcc = env::var_os("NVCC").unwrap_or("nvcc".into());
    let nvcc = Path::new(&nvcc);
    let nvcc = if nvcc.components().count() > 1 { std::path::absolute(nvcc)? } else { nvcc.into() };
    let mut command = Command::new(nvcc);
    command.current_dir(&folder).args([
        "-cubin",
        "-rdc=true",
        "-std=c++17",
        REGISTERS,
        NO_CONSTANTS,
    ]);
    command.args(["-I.", "-Ibeside", "tool.cu", "-o", "tool.cubin", "-arch", &sm.to_string()]);
    let output = command.output().map_err(Error::NoCompiler)?;
    if !output.status.success() {
        let complaints = String::from_utf8_lossy(&output.stderr);
        let errors = complaints.lines().filter(|it| it.contains("error") || it.contains("fatal"));
        let first = errors.chain(complaints.lines()).next().unwrap_or_default();
        return Err(Error::Compiler(sm, first.replace("tool.cu", &path.to_string_lossy())));
    }
    Ok(fs::read(folder.path().join("tool.cubin"))?)
}
