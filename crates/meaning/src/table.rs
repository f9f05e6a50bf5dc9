//! The files of `meaning/`, parsed when a meaning is first asked for.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::syntax::{self, Entry, Function, Item};

macro_rules! files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../meaning/", $name, ".meaning")))),*]
    };
}

const FILES: &[(&str, &str)] =
    &files!["integer", "bits", "float", "half", "convert", "memory", "atomic", "warp", "control"];

#[derive(Default)]
pub(crate) struct Table {
    pub functions: FxHashMap<&'static str, Function>,
    entries: Vec<Entry>,
    by_mnemonic: FxHashMap<&'static str, Vec<usize>>,
}

pub(crate) static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for (file, text) in FILES {
        let items = syntax::parse(text);
        for item in items.unwrap_or_else(|line| panic!("{file}.meaning:{line}: a syntax error")) {
            table.add(item);
        }
    }
    table
});

impl Table {
    fn add(&mut self, item: Item) {
        match item {
            Item::Function(name, function) => {
                assert!(
                    self.functions.insert(name, function).is_none(),
                    "`{name}` is defined twice"
                );
            }
            Item::Entry(mnemonics, entry) => {
                for mnemonic in mnemonics {
                    self.by_mnemonic.entry(mnemonic).or_default().push(self.entries.len());
                }
                self.entries.push(entry);
            }
        }
    }

    /// The entries that name `mnemonic`, in the order of the files.
    pub fn entries(&self, mnemonic: &str) -> impl Iterator<Item = &Entry> {
        self.by_mnemonic.get(mnemonic).into_iter().flatten().map(|&index| &self.entries[index])
    }
}
