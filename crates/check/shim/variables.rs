//! Enters variables in the ledger, before any kernel can reach them.
//!
//! That may be a kernel of any image, and the runtime learns their addresses by a way that we do not
//! see. A library has its variables anew in each context, so they wait for a launch in one.

use std::{
    collections::BTreeMap,
    ffi::{CString, c_char},
    sync::{Mutex, MutexGuard},
};

use sass_pass_sdk::ledger::Allocator;
use sass_shim::{
    Product,
    memory::outside_capture,
    protocol::Status,
    real::{self, Handle, get},
};

use crate::{allocations, lock};

struct Libraries {
    /// In the order of their loads, each with the names of its variables. One that is gone has none.
    all: Vec<(Handle, Vec<CString>)>,
    /// How many of them have been entered for each context.
    entered: BTreeMap<u64, usize>,
}

fn libraries() -> MutexGuard<'static, Libraries> {
    static ALL: Mutex<Libraries> =
        Mutex::new(Libraries { all: Vec::new(), entered: BTreeMap::new() });
    lock(&ALL)
}

pub fn loaded(owner: Handle, product: Product, names: Vec<String>) {
    let names: Vec<_> = names.into_iter().filter_map(|name| CString::new(name).ok()).collect();
    match product {
        _ if names.is_empty() => {}
        Product::Library => libraries().all.push((owner, names)),
        // SAFETY: `enter` gives a C string.
        Product::Module => enter(&names, |start, size, name| unsafe {
            real::cuModuleGetGlobal_v2(start, size, owner, name)
        }),
    }
}

pub fn unloading(owner: Handle) {
    libraries().all.iter_mut().filter(|it| it.0 == owner).for_each(|(_, names)| names.clear());
}

/// Enters the variables that `handle`, the current context, has not had entered yet.
pub fn enter_libraries(handle: Handle) {
    // A reset keeps a context's handle, and changes its id.
    let context = get(|it| real::cuCtxGetId(handle, it)).unwrap_or(handle as u64);
    let Libraries { all, entered } = &mut *libraries();
    let first = entered.insert(context, all.len()).unwrap_or(0);
    for &(library, ref names) in &all[first..] {
        // SAFETY: `enter` gives a C string.
        enter(names, |start, size, name| unsafe {
            real::cuLibraryGetGlobal(start, size, library, name)
                .or_else(|_| real::cuLibraryGetManaged(start, size, library, name))
        });
    }
}

fn enter(
    names: &[CString],
    find: impl Fn(&mut u64, &mut usize, *const c_char) -> Result<(), Status>,
) {
    let range = |name: &CString| get(|(start, size)| find(start, size, name.as_ptr())).ok();
    let ranges = outside_capture(|| Ok(names.iter().filter_map(range).collect::<Vec<_>>()));
    allocations::adopt(Allocator::Variable, &ranges.unwrap_or_default());
}
