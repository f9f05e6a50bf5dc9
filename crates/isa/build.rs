//! Embeds every table in `opcode-tables/`, so that a new architecture needs no change of code.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let folder = Path::new("../../opcode-tables").canonicalize()?;
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut tables = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "table") {
            let name = path.file_name().unwrap_or_default();
            tables.push(format!("({name:?}, include_str!({path:?})),"));
        }
    }
    tables.sort();
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("tables.rs"), format!("&[{}]", tables.concat()))
}
