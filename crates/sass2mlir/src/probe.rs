//! Keeps a folder of opcode tables up to date with NVIDIA's disassembler.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use sass_common::{Sm, write_atomically};
use sass_isa::Table;
use sass_probe::Request;
pub use sass_probe::{Comparison, Disagreement, Nvdisasm, Probed, Progress, compare};

use crate::{Result, error::At, session::table_files};

/// Where `probe` reads and writes.
#[derive(Clone, Debug)]
pub struct Options {
    /// The folder of tables.
    pub folder: PathBuf,
    /// A folder in which the disassembler's answers stay. Without one they are kept in the user's
    /// cache, until the table is written.
    pub journals: Option<PathBuf>,
}

/// The table that serves an architecture.
#[derive(Debug)]
pub struct Served {
    /// Its file.
    pub path: PathBuf,
    /// What probing gave, unless the architecture has joined another's table.
    pub probed: Option<Probed>,
}

/// Gives `sm` a table in the folder: another's that fits, or else one of its own.
pub fn probe(
    nvdisasm: &Nvdisasm,
    sm: Sm,
    options: &Options,
    report: &dyn Fn(Progress),
) -> Result<Served> {
    fs::create_dir_all(&options.folder).at(options.folder.display())?;
    let mut tables = Vec::new();
    for (name, text) in table_files(&options.folder)? {
        tables.push((Table::parse(&name, text)?, PathBuf::from(name)));
    }
    let own = tables.extract_if(.., |(table, _)| table.targets()[0] == sm).next();
    if own.is_none() {
        tables.sort_by_key(|(table, _)| table.targets()[0].number.abs_diff(sm.number));
        for (table, path) in &tables {
            if sass_probe::shares_encoding(nvdisasm, sm, table)? {
                write_table(path, table, table.targets().iter().copied().chain([sm]))?;
                return Ok(Served { path: path.clone(), probed: None });
            }
        }
    }

    let (journal, old) = (journal_path(nvdisasm, sm, options), own.as_ref().map(|it| &it.0));
    let request = Request { sm, journal: Some(&journal), only: &[], old };
    let probed = sass_probe::probe(nvdisasm, request, report)?;
    let (targets, path) = own.map_or_else(
        || (vec![sm], options.folder.join(format!("{sm}.table"))),
        |(old, path)| (old.targets().to_vec(), path),
    );
    write_table(&path, &probed.table, targets)?;
    for (other, path) in tables.iter().filter(|(table, _)| table.targets().contains(&sm)) {
        write_table(path, other, other.targets().iter().copied().filter(|&target| target != sm))?;
    }
    if options.journals.is_none() {
        // A journal that cannot be removed only costs space.
        let _ = fs::remove_file(journal);
    }
    Ok(Served { path, probed: Some(probed) })
}

fn journal_path(nvdisasm: &Nvdisasm, sm: Sm, options: &Options) -> PathBuf {
    let in_cache = || {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
        cache.map_or_else(|| options.folder.clone(), |cache| cache.join("sass2mlir/probe"))
    };
    let folder = options.journals.clone().unwrap_or_else(in_cache);
    folder.join(format!("{sm}-{}.journal", nvdisasm.version()))
}

/// Writes `table` for `targets`, of which the first is the one that was probed.
fn write_table(path: &Path, table: &Table, targets: impl IntoIterator<Item = Sm>) -> Result<()> {
    let line = |targets: &[Sm]| {
        targets.iter().fold("\ntargets".to_owned(), |line, sm| format!("{line} {sm}"))
    };
    let mut targets: Vec<_> = targets.into_iter().collect();
    targets[1..].sort();
    targets.dedup();
    let text = table.text().replacen(&line(table.targets()), &line(&targets), 1);
    write_atomically(path, text.as_bytes()).at(path.display())
}
