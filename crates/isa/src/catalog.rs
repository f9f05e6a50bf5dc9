//! Which table serves which architecture.

use std::sync::{LazyLock, OnceLock};

use sass_common::Sm;

use crate::{
    Table,
    table::{Header, lines},
};

/// The tables of `opcode-tables/`. The build indexes them, so that a short run need not page them in.
struct BuiltIn {
    /// A copy of the first paragraph of each file.
    headers: &'static str,
    files: &'static [File],
}

struct File {
    name: &'static str,
    text: &'static str,
    /// Where each `row` line starts.
    starts: &'static [usize],
    /// A copy of those lines.
    rows: &'static str,
}

static BUILT_IN: BuiltIn = include!(concat!(env!("OUT_DIR"), "/tables.rs"));

static LAZY_TABLES: LazyLock<Vec<LazyTable>> = LazyLock::new(|| {
    let new = |(file, header): (&'static File, _)| {
        let header =
            Header::parse(file.name, header).expect("the tests parse every built-in table");
        LazyTable { file, targets: header.targets, table: OnceLock::new() }
    };
    BUILT_IN.files.iter().zip(BUILT_IN.headers.split("\n\n")).map(new).collect()
});

/// A built-in table, of which only the header has been read until it is asked for.
struct LazyTable {
    file: &'static File,
    targets: Vec<Sm>,
    table: OnceLock<Table>,
}

/// The opcode tables: a user's own, which take precedence, and the built-in ones.
#[derive(Debug)]
pub struct Catalog {
    own: Vec<Table>,
}

/// No table can be had for an architecture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CatalogError {
    /// No table lists the architecture.
    #[error("{} is not supported: {}", .0, why_unsupported(*.0))]
    Unsupported(Sm),
    /// A table's text is wrong.
    #[error("{0}")]
    Damaged(String),
}

fn why_unsupported(sm: Sm) -> String {
    match Catalog::builtin().targets().first() {
        Some(oldest) if sm < *oldest => format!("it is older than {oldest}"),
        _ => "there is no opcode table for it".to_owned(),
    }
}

impl Catalog {
    /// The tables that are compiled in.
    pub fn builtin() -> &'static Self {
        static CATALOG: Catalog = Catalog { own: Vec::new() };
        &CATALOG
    }

    /// The tables in `files`, each a name and a text, and the built-in ones for other targets.
    pub fn with_tables(files: Vec<(String, String)>) -> Result<Self, CatalogError> {
        let own = files.into_iter().map(|(name, text)| Table::parse(&name, text));
        Ok(Self { own: own.collect::<Result<_, _>>()? })
    }

    /// The table for `sm`. An `a` or `f` variant is encoded as its base is.
    pub fn table(&self, sm: Sm) -> Result<&Table, CatalogError> {
        let serves = |targets: &[Sm]| targets.iter().any(|target| target.number == sm.number);
        if let Some(table) = self.own.iter().find(|table| serves(table.targets())) {
            return Ok(table);
        }
        let found = LAZY_TABLES.iter().find(|lazy| serves(&lazy.targets));
        let LazyTable { file, table, .. } = found.ok_or(CatalogError::Unsupported(sm))?;
        let index = || Table::index(file.name, file.text.into(), file.starts, lines(file.rows));
        Ok(table.get_or_init(|| index().expect("the tests parse every built-in table")))
    }

    /// Every target that has a table, in order and without variants.
    pub fn targets(&self) -> Vec<Sm> {
        let built_in = LAZY_TABLES.iter().flat_map(|lazy| &lazy.targets);
        let mut all: Vec<_> =
            self.own.iter().flat_map(Table::targets).chain(built_in).copied().collect();
        all.sort();
        all.dedup();
        all
    }

    /// A hash of a user's tables, for a cache key. The built-in ones go with the version.
    pub fn fingerprint(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        for table in &self.own {
            hasher.update(blake3::hash(table.text().as_bytes()).as_bytes());
        }
        hasher.finalize().into()
    }
}
