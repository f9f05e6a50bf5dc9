//! Embeds every table in `opcode-tables/`, so that a new architecture needs no change of code. It also
//! turns `semantics.toml` into JSON, which each run reads in a fraction of the time.

use std::{env, error::Error, fs, io, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = Path::new("../../opcode-tables").canonicalize()?;
    println!("cargo::rerun-if-changed={}", folder.display());
    let paths = fs::read_dir(&folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "table"));
    paths.sort();

    let (mut headers, mut files) = (String::new(), String::new());
    for path in paths {
        let (name, text) = (path.file_name().unwrap_or_default(), fs::read_to_string(&path)?);
        headers.extend(text.split_inclusive("\n\n").next());
        let starts: Vec<_> = text.match_indices("\nrow ").map(|(at, _)| at + 1).collect();
        let rows =
            String::from_iter(text.split_inclusive('\n').filter(|it| it.starts_with("row ")));
        files += &format!(
            "File {{ name: {name:?}, text: include_str!({path:?}), starts: &{starts:?}, rows: {rows:?} }},"
        );
    }
    let out = env::var("OUT_DIR")?;
    let source = format!("BuiltIn {{ headers: {headers:?}, files: &[{files}] }}");
    fs::write(Path::new(&out).join("tables.rs"), source)?;

    let semantics: toml::Table = fs::read_to_string(folder.join("semantics.toml"))?.parse()?;
    Ok(fs::write(Path::new(&out).join("semantics.json"), serde_json::to_string(&semantics)?)?)
}
