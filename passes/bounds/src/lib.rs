//! Holds each memory access to the allocation of its root pointer, for `sass2mlir check`.
//!
//! A gate before each access tests it in line, against bounds that are known or cached. Only where
//! that fails does the warp call a routine, which searches the ledger and records any fault.

mod access;
mod asynchronous;
mod calls;
mod gate;
mod heap;
mod mbarriers;
mod planner;
mod roots;
mod routines;
mod target;

use std::collections::BTreeSet;

use sass_pass_sdk::{Function, Options, Pass, Result};

use crate::{
    access::{Access, Unchecked},
    heap::Calls,
    planner::Planner,
    roots::Sums,
    target::Target,
};

/// The `bounds` pass.
#[derive(Debug)]
pub struct Bounds {
    finds_uninitialized: bool,
}

/// A site's word has a bit for each kind of fault that it has recorded.
const SITE_BYTES: usize = size_of::<u32>();

impl Pass for Bounds {
    const NAME: &str = "bounds";

    fn new(options: &Options) -> Result<Self> {
        Ok(Self { finds_uninitialized: options.get("uninitialized")?.unwrap_or(false) })
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        let mut sums = Sums::default();
        let (mut accesses, mut unchecked) = (Vec::new(), BTreeSet::new());
        for op in function.all_ops() {
            match Access::of(function, op, &mut sums) {
                Ok(access) => accesses.extend(access),
                Err(Unchecked) => _ = unchecked.insert(function.mnemonic(op)),
            }
        }
        report_unchecked(function, &unchecked);
        let calls = Calls::find(function, &mut sums);
        sums.solve(function);
        let calls = calls.to_the_heap(function, &sums);
        if accesses.is_empty() && calls.is_empty() {
            return Ok(());
        }

        let target = Target::new(function)?;
        let first_site = function.reserve((accesses.len() + calls.len()) * SITE_BYTES)?;
        let mut sites = (first_site..).step_by(SITE_BYTES);
        let mut planner = Planner::new(function, &sums, target, self.finds_uninitialized);
        let mut gates = 0;
        for (access, site) in accesses.iter().zip(&mut sites) {
            gates += usize::from(planner.add_gate(access, site)?);
        }
        if gates > 0 {
            function.add_routine(routines::JUDGE, &routines::judge(target))?;
        }
        heap::follow(function, target, &calls, sites)?;
        function.describe_change(format_args!("{gates} accesses checked"));
        Ok(())
    }
}

fn report_unchecked(function: &Function, mnemonics: &BTreeSet<String>) {
    let unchecked: Vec<_> =
        mnemonics.iter().map(|it| if it.is_empty() { "unknown words" } else { it }).collect();
    if !unchecked.is_empty() {
        function.report(format_args!("its {} went unchecked", unchecked.join(", ")));
    }
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Bounds);
