//! Calling a device function of the user's, at the ops that a condition selects.

use crate::{Function, Op, Options, Result, abi, host::call};

/// The host reads these options itself, once the pass is made, and reports their mistakes.
impl Options<'_> {
    /// Has the option `key` read as the condition of a rule, for [`Function::site_number`]. Without
    /// that option, all ops are selected.
    pub fn use_condition(&self, key: &str) {
        call!(self.host, use_condition(key.into()));
    }

    /// Has a device function loaded for [`Function::add_linked_routine`]. `keys` are the options that
    /// give its file, its name, and the types of its variables. Its parameters take so many `words` each.
    pub fn use_device_function(&self, keys: [&str; 3], words: &[u32]) {
        let [file, name, types] = keys.map(abi::Text::from);
        call!(self.host, use_device_function(file, name, types, abi::List::of(words)));
    }
}

impl Function<'_> {
    /// Whether the condition selects any op. The function need not be lifted for this.
    pub fn has_selected_ops(&self) -> bool {
        call!(self.host, has_selected_ops())
    }

    /// The number by which a process knows `op`, if the condition holds for it or may hold.
    pub fn site_number(&self, op: Op) -> Option<u32> {
        Some(call!(self.host, site_number(op.0))).filter(|&number| number != u32::MAX)
    }

    /// Whether `op` may jump, call, return or exit.
    pub fn transfers_control(&self, op: Op) -> bool {
        call!(self.host, transfers_control(op.0))
    }

    /// Adds a routine that runs `prologue`, and then the device function in the threads in which that
    /// sets `P0`. The function's stack starts `floor` bytes below the stack pointer.
    pub fn add_linked_routine(&mut self, name: &str, prologue: &str, floor: u32) -> Result<()> {
        self.accepted(call!(self.host, add_linked_routine(name.into(), prologue.into(), floor)))
    }
}
