//! Enters variables in the ledger, before any kernel can reach them.
//!
//! All are entered up front, since a kernel of any image may be given the address of one, and the
//! runtime looks those up by a way that we do not see. A library has a copy of its variables in each
//! context, so those are entered at the next launch in that context.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use sass_pass_sdk::ledger::Allocator;
use sass_shim::{Product, gpus, memory::outside_capture, real::Handle};

use crate::{allocations, lock};

struct Libraries {
    /// In the order of their loads, each with the names of its variables. One that is gone has none.
    all: Vec<(Handle, Vec<String>)>,
    /// How many of them have been entered for each context.
    entered: BTreeMap<u64, usize>,
}

fn libraries() -> MutexGuard<'static, Libraries> {
    static ALL: Mutex<Libraries> =
        Mutex::new(Libraries { all: Vec::new(), entered: BTreeMap::new() });
    lock(&ALL)
}

pub fn loaded(owner: Handle, product: Product, names: Vec<String>) {
    match product {
        _ if names.is_empty() => {}
        Product::Library => libraries().all.push((owner, names)),
        Product::Module => enter(owner, product, &names),
    }
}

pub fn unloading(owner: Handle) {
    libraries().all.iter_mut().filter(|it| it.0 == owner).for_each(|(_, names)| names.clear());
}

/// Enters the variables that `handle`, the current context, has not had entered yet.
pub fn enter_libraries(handle: Handle) {
    let Libraries { all, entered } = &mut *libraries();
    let first = entered.insert(gpus::context_id(handle), all.len()).unwrap_or(0);
    all[first..].iter().for_each(|(library, names)| enter(*library, Product::Library, names));
}

fn enter(owner: Handle, product: Product, names: &[String]) {
    let ranges = || names.iter().filter_map(|name| product.variable(owner, name));
    let ranges = outside_capture(|| Ok(ranges().collect::<Vec<_>>()));
    allocations::adopt(Allocator::Variable, &ranges.unwrap_or_default());
}
