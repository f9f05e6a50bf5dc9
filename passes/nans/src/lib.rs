//! Finds the instructions that make NaNs and infinities, for `sass2mlir check --nans`.
//!
//! A *site* is an instruction that may make one. A test after each would cost more than the
//! arithmetic, so one *checkpoint* tests the results of many sites at once, before any is overwritten.
//! Only where it finds one that is not finite does cold code look at each site and its inputs.

mod checkpoints;
mod code;
mod joins;
mod listing;
mod record;
mod sites;
mod slow_paths;
mod unloaded;

use std::collections::BTreeSet;

use sass_pass_sdk::{Function, Operation, Options, Pass, Result};

use crate::{code::Layout, listing::Listing};

/// The `nans` pass.
#[derive(Debug)]
pub struct Nans;

impl Pass for Nans {
    const NAME: &str = "nans";

    fn new(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        let listing = Listing::new(function);
        let slow_paths = slow_paths::find(&listing);
        report_unchecked(&listing, slow_paths.unmatched);
        let mut sites = sites::find(&listing, &slow_paths);
        unloaded::exclude(&listing, &mut sites);
        let joins = joins::find(&listing, &mut sites);
        let count = sites.len();
        let checkpoints = checkpoints::place(&listing, sites, joins);
        if count == 0 {
            return Ok(());
        }

        let (floor, ledger) = (function.stack_floor(), function.ledger()?);
        let sites = function.reserve(checkpoints.len() * checkpoints::MOST_SITES)?;
        let layout = Layout { floor, sites };
        for (index, checkpoint) in checkpoints.iter().enumerate() {
            function.add_probe(checkpoint.place, &code::write(checkpoint, index, layout))?;
            for (site, address) in checkpoint.sites.iter().zip(layout.sites_of(index)..) {
                function.add_described_site(site.op, address, &site.description);
            }
        }
        function.add_routine(record::NAME, &record::routine(ledger))?;
        function.describe_change(format_args!("{count} instructions checked"));
        Ok(())
    }
}

fn report_unchecked(listing: &Listing, has_unmatched_call: bool) {
    let unknown = listing.ops().filter(|&op| listing.operation(op) == Some(Operation::Unknown));
    let name = |op| Some(listing.function.mnemonic(op)).filter(|it| !it.is_empty());
    let mut unchecked =
        BTreeSet::from_iter(unknown.map(|op| name(op).unwrap_or("unknown words".into())));
    unchecked.extend(has_unmatched_call.then(|| "slow path of a division or root".into()));
    if !unchecked.is_empty() {
        let list = Vec::from_iter(unchecked).join(", ");
        listing.function.report(format_args!("its {list} went unchecked"));
    }
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Nans);
