//! Tests of the built-in tables, and of reading tables. None needs NVIDIA's tools.

mod assembling;
mod damaged;
mod dataflow;
mod memory;
mod vectors;

use sass_common::Sm;
use sass_isa::{Catalog, Table};

fn table(number: u16) -> &'static Table {
    Catalog::builtin().table(Sm::new(number)).unwrap()
}

/// Each built-in table once, with the target that it was probed for.
fn all_tables() -> impl Iterator<Item = (Sm, &'static Table)> {
    let targets = Catalog::builtin().targets().into_iter();
    targets.map(|sm| (sm, table(sm.number))).filter(|(sm, table)| table.targets()[0] == *sm)
}
