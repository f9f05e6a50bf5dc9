//! Enters an image's variables in the ledger, before any of its kernels runs in a context.
//!
//! The load is too early: it may have no context, and asking would undo lazy loading.

use std::{
    ffi::CString,
    sync::{Mutex, PoisonError},
};

use super::allocations;
use crate::{
    ledger::Allocator,
    load::Product,
    memory::outside_capture,
    real::{self, Handle, get},
};

pub struct Variables {
    owner: Handle,
    product: Product,
    names: Vec<CString>,
    /// The contexts for which they have been entered.
    contexts: Mutex<Vec<u64>>,
}

impl Variables {
    /// None if there are no `names`.
    pub fn new(owner: Handle, product: Product, names: Vec<String>) -> Option<Self> {
        let names: Vec<_> = names.into_iter().filter_map(|it| CString::new(it).ok()).collect();
        (!names.is_empty()).then(|| Self { owner, product, names, contexts: Mutex::default() })
    }

    pub fn enter(&self) {
        // A reset keeps a context's handle, and changes its id.
        let handle = get(real::cuCtxGetCurrent).unwrap_or_default();
        let context = get(|it| real::cuCtxGetId(handle, it)).unwrap_or(handle as u64);
        let mut contexts = self.contexts.lock().unwrap_or_else(PoisonError::into_inner);
        if !contexts.contains(&context) {
            let ranges = || Ok(self.names.iter().filter_map(|name| self.find(name)).collect());
            let ranges: Vec<_> = outside_capture(ranges).unwrap_or_default();
            allocations::adopt(Allocator::Variable, &ranges);
            contexts.push(context);
        }
    }

    fn find(&self, name: &CString) -> Option<(u64, usize)> {
        let (owner, name, mut size) = (self.owner, name.as_ptr(), 0);
        // SAFETY: the name is terminated.
        let start = get(|it| unsafe {
            match self.product {
                Product::Module => real::cuModuleGetGlobal_v2(it, &mut size, owner, name),
                Product::Library => real::cuLibraryGetGlobal(it, &mut size, owner, name)
                    .or_else(|_| real::cuLibraryGetManaged(it, &mut size, owner, name)),
            }
        });
        Some((start.ok()?, size))
    }
}
