//! Has each warp write its accesses and its synchronization to a [trace](sass_trace), for
//! `sass2mlir check --races`. The probes judge nothing: the command does, as it reads the trace.

mod accesses;
mod calls;
mod flags;
mod probe;
mod routine;
mod synchronization;

use std::collections::BTreeSet;

use sass_pass_sdk::{Function, Op, Options, Pass, Place, Result};
use sass_trace::{Flag, Kind, Strength};

use crate::{calls::Callee, flags::Flags, probe::Probe, routine::Target};

/// The `races` pass.
#[derive(Debug)]
pub struct Races;

/// An instruction touches memory, or synchronizes, in a way that is not followed.
struct Unchecked;

impl Pass for Races {
    const NAME: &str = "races";

    fn new(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        let ops = live_ops(function);
        let mut probes = plan(function, &ops);
        // Only a kernel that calls no other function is known not to synchronize elsewhere.
        let is_whole = function.is_kernel()
            && !ops.iter().any(|&op| Callee::of(function, op) == Some(Callee::Other));
        let is_ordered = !is_whole || probes.iter().any(releases_to_grid);
        let releases = is_ordered || probes.iter().any(releases_to_block);
        if !releases {
            // Elections and shuffles only pass on what was released or acquired.
            probes.retain(|it| !matches!(it.event.kind(), Some(Kind::Elect | Kind::Shuffle)));
        }
        let target = Target::new(function, is_ordered)?;
        if let Some(&first) = ops.first().filter(|_| function.is_kernel()) {
            let mut start = target.start(first);
            start.event =
                start.event.with(Flag::IsOrdered, is_ordered).with(Flag::Releases, releases);
            probes.insert(0, start);
        }
        if probes.is_empty() {
            return Ok(());
        }

        // A site needs an address of its own, and keeps nothing there.
        let first_site = function.reserve(probes.len())?;
        for (probe, site) in probes.iter().zip(first_site..) {
            function.add_probe(probe.place, &probe.code(site as u32))?;
            function.add_site(probe.op, site);
            // The command takes a strong read to be done by the warp's next record. To use its
            // result here makes the warp wait for that.
            if let Some(result) = probe.awaited.filter(|_| releases) {
                function.add_probe(Place::After(probe.op), &format!("MOV T0, {result}"))?;
            }
        }
        function.add_routine(routine::RECORD, &target.record())?;
        function.describe_change(format_args!("{} sites traced", probes.len()));
        Ok(())
    }
}

/// All but the padding after the code.
fn live_ops(function: &Function) -> Vec<Op> {
    let mut ops = function.all_ops();
    while ops.pop_if(|&mut op| function.mnemonic(op) == "NOP").is_some() {}
    ops
}

/// The probes for `ops`. What cannot have one is reported.
fn plan(function: &Function, ops: &[Op]) -> Vec<Probe> {
    let flags = Flags::find(function, ops);
    let (mut probes, mut unchecked) = (Vec::new(), BTreeSet::new());
    let mut rest = ops;
    while let [op, ..] = *rest {
        let length = synchronization::collective_length(function, rest);
        let planned = match length {
            Some(length) => synchronization::of_collective(function, &rest[..length]),
            None if function.guard(op).is_some_and(probe::is_never) => Ok(Vec::new()),
            None => match synchronization::of(function, op) {
                Some(probe) => probe.map(|it| vec![it]),
                None => accesses::of(function, op, &flags),
            },
        };
        match planned {
            Ok(planned) => probes.extend(planned),
            Err(Unchecked) => _ = unchecked.insert(function.mnemonic(op)),
        }
        rest = &rest[length.unwrap_or(1)..];
    }
    let names = unchecked.iter().map(|it| if it.is_empty() { "unknown words" } else { it });
    if let names @ [_, ..] = &Vec::from_iter(names)[..] {
        function.report(format_args!("its {} went unchecked", names.join(", ")));
    }
    probes
}

fn releases_to_grid(probe: &Probe) -> bool {
    match probe.event.kind() {
        Some(Kind::Fence) => probe.event.strength() == Strength::Gpu,
        kind => matches!(kind, Some(Kind::SignalCluster | Kind::Free)),
    }
}

fn releases_to_block(probe: &Probe) -> bool {
    matches!(probe.event.kind(), Some(Kind::Fence | Kind::Signal | Kind::SignalCopies))
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Races);
