//! The side of `check` that runs in the watched process: it keeps the ledger, and hands in its faults.
#![allow(non_snake_case, reason = "the driver's calls keep their names")]

mod allocations;
mod captures;
mod contexts;
mod faults;
mod heap;
mod hooks;
mod nvtx;
mod pools;
mod quarantine;
mod reservations;
mod table;
mod tensor_maps;
mod variables;

use std::cell::Cell;

use sass_pass_sdk::ledger::Allocator;
use sass_shim::{
    Product, Tool, gpus,
    hooks::Hook,
    lock, outermost,
    protocol::Status,
    real::{Device, Handle},
};

sass_shim::attach!(Check);

struct Check;

impl Tool for Check {
    fn hooks(&self) -> &'static [Hook] {
        hooks::ALL
    }

    fn loaded(&self, owner: Handle, product: Product, variables: Vec<String>) {
        variables::loaded(owner, product, variables);
    }

    fn unloading(&self, owner: Handle) {
        variables::unloading(owner);
    }

    fn before_launch(&self) {
        if let context @ 1.. = gpus::current_context() {
            heap::note_launch(context);
            variables::enter_libraries(context);
        }
    }

    fn graph_allocates(&self, start: u64, size: usize) {
        allocations::adopt(Allocator::Graph, &[(start, size)]);
    }

    fn ending(&self, device: Device) {
        faults::hand_in_last(device);
    }
}

/// Runs `watch`, or only `forward` if the driver has re-entered us from within another hooked call.
fn watching(watch: impl FnOnce() -> Status, forward: impl FnOnce() -> Status) -> Status {
    thread_local!(static WATCHING: Cell<bool> = const { Cell::new(false) });
    outermost(&WATCHING, watch, forward)
}
