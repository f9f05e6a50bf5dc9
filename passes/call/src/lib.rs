//! Calls a device function of the user's before or after the instructions that a condition selects.
//!
//! The host links that function into a routine. A probe leaves the arguments on the stack, and the
//! routine's prologue loads them into the registers of the calling convention.

mod arguments;
mod code;

use std::collections::BTreeSet;

use sass_pass_sdk::{Function, Op, Options, Pass, Place, Register, Result};

use crate::{
    arguments::{Argument, Parameter},
    code::Frame,
};

const ROUTINE: &str = "tool";

/// The `call` pass.
#[derive(Debug)]
pub struct Call {
    parameters: Vec<Parameter>,
    is_after: bool,
}

impl Pass for Call {
    const NAME: &str = "call";

    fn new(options: &Options) -> Result<Self> {
        let arguments = options.list("arguments");
        let place = options.get::<String>("place");
        let parameters = arguments::assign(&arguments);
        options.use_condition("when");
        let words =
            Vec::from_iter(parameters.iter().flatten().map(|it| it.argument.words().into()));
        options.use_device_function(["file", "function", "variables"], &words);
        let is_after = match place?.as_deref() {
            None | Some("before") => false,
            Some("after") => true,
            Some(_) => return Err(options.reject("place", r#"expected "before" or "after""#)),
        };
        Ok(Self { parameters: parameters.map_err(|it| options.reject("arguments", it))?, is_after })
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        if !function.has_selected_ops() {
            return Ok(());
        }
        let numbered = |op| Some((op, function.site_number(op)?));
        let mut sites = Vec::from_iter(function.all_ops().into_iter().filter_map(numbered));
        sites.retain(|&(op, _)| !self.is_after || falls_through(function, op));
        if sites.is_empty() {
            return Ok(());
        }
        self.report_unknown_addresses(function, &sites);

        let frame = Frame { floor: function.stack_floor(), parameters: &self.parameters };
        let probes = Vec::from_iter(sites.iter().flat_map(|&it| self.probes(function, frame, it)));
        function.add_linked_routine(ROUTINE, &frame.prologue(), frame.bottom())?;
        probes.iter().try_for_each(|(place, code)| function.add_probe(*place, code))?;
        function.describe_change(format_args!("{} calls added", sites.len()));
        Ok(())
    }
}

impl Call {
    fn probes(
        &self,
        function: &Function,
        frame: Frame,
        (op, site): (Op, u32),
    ) -> Vec<(Place, String)> {
        let (facts, values) = (frame.store_facts(function, op), frame.store_values(function, op));
        let call = format!("{values}CALL Q0, {ROUTINE}, {site:#x}, PT");
        let mut results = function.results(op).into_iter();
        if !self.is_after {
            vec![(Place::Before(op), facts + &call)]
        } else if results.any(|it| function.register_holding(it) == Some(Register::general(1))) {
            // The op changes the stack pointer, so what was stored before it would be lost.
            vec![(Place::After(op), facts + &call)]
        } else {
            // The guard and the address are stored first, since the op may overwrite them.
            vec![(Place::Before(op), facts), (Place::After(op), call)]
        }
    }

    fn report_unknown_addresses(&self, function: &Function, sites: &[(Op, u32)]) {
        let ops = sites.iter().map(|&(op, _)| op);
        let unknown =
            ops.filter(|&op| function.accesses_memory(op) && function.accesses(op).is_none());
        let names = Vec::from_iter(BTreeSet::from_iter(unknown.map(|op| function.mnemonic(op))));
        let is_asked = |it: &Parameter| matches!(it.argument, Argument::Address | Argument::Width);
        if !names.is_empty() && self.parameters.iter().any(is_asked) {
            let (name, list) = (function.name(), names.join(", "));
            function.report(format_args!("{name}: its {list} get an address and a width of 0"));
        }
    }
}

/// Whether the next thing to run after `op` is always the next op.
fn falls_through(function: &Function, op: Op) -> bool {
    let block = function.block_of(op);
    function.ops(block).last() != Some(&op) || !function.transfers_control(op)
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Call);
