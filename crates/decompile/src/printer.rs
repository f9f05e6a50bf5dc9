//! What the printers of both languages read, and the names that they agree on.

use std::collections::BTreeSet;

use crate::{
    Launch,
    ir::{Effect, Kernel, Routine, RoutineId},
    schedule::Schedule,
    signature::routine_name,
    types::Types,
    value::Values,
};

/// Prints one routine. `cuda` and `mlir` each add their methods, for an `Output` of their own.
pub struct Printer<'a, Output> {
    pub launch: &'a Launch<'a>,
    pub kernel: &'a Kernel,
    pub values: &'a Values,
    pub types: &'a Types,
    pub routine: &'a Routine,
    pub schedule: &'a Schedule<'a>,
    pub out: Output,
}

/// The routines that are still called, and then the kernel's own code.
pub fn printed_routines(kernel: &Kernel) -> impl Iterator<Item = RoutineId> {
    let callees = kernel
        .statements()
        .filter_map(|it| if let Effect::Call(id) = it.effect { Some(id) } else { None });
    BTreeSet::from_iter(callees).into_iter().chain([0])
}

impl<Output> Printer<'_, Output> {
    pub fn name_of(&self, id: RoutineId) -> String {
        routine_name(self.launch.kernel, id, &self.kernel.routines[id].name)
    }
}
