//! All the figures of one function.

use std::fmt;

use sass_common::{byte_size, counted, demangle, printable};

use crate::{
    columns::{self, joined, or_unknown},
    inspect::{
        Count, Function, LaunchBounds, Loop, Occupancy, Options, Profile, Resources, Spills,
    },
};

/// How many of the most frequent mnemonics are named.
const MNEMONICS: usize = 10;

pub fn write(f: &mut fmt::Formatter<'_>, function: &Function, options: &Options) -> fmt::Result {
    let Function { function: symbol, kind, sm, path, resources, occupancy, profile } = function;
    let name = demangle(symbol);
    writeln!(f, "{} ({kind}, {sm})", printable(&name))?;
    let mut rows = vec![
        ("symbol", if name == *symbol { String::new() } else { symbol.clone() }),
        ("in", path.clone()),
    ];
    rows.extend(needs(resources, profile.as_ref()));
    if function.is_kernel() {
        let unknown = || "not known for this target".into();
        rows.push((
            "occupancy",
            occupancy.as_ref().map_or_else(unknown, |it| describe(it, options)),
        ));
    }
    match profile {
        Some(profile) => rows.extend(instructions(profile, resources.bytes)),
        None => {
            rows.push(("code", format!("{}, which we cannot decode", byte_size(resources.bytes))))
        }
    }
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    columns::write(f, "<<", rows.map(|(label, value)| [label.into(), value]))?;
    if let Some(Profile { loops, .. }) = profile.as_ref().filter(|it| !it.loops.is_empty()) {
        writeln!(f)?;
        let headings =
            ["loop", "instructions", "stall cycles", "live registers", "tensor", "spills"];
        columns::write_table(
            f,
            "<>>>>>",
            headings,
            loops.iter().map(|it| loop_row(it, resources)),
        )?;
    }
    writeln!(f)
}

fn needs(resources: &Resources, profile: Option<&Profile>) -> [(&'static str, String); 8] {
    let Resources {
        registers, stack, frame, shared, constant, barriers, spills, parameters, ..
    } = resources;
    let places = parameters.iter().map(|it| format!("{} B at {:#x}", it.size, it.offset));
    let live = profile.map_or(String::new(), |it| format!(", at most {} live", it.max_live));
    let own_stack = || format!("{} B of its own, and what its callees take", or_unknown(*frame));
    let spills = match *spills {
        None => "not marked by its compiler; they are among the accesses to local memory".into(),
        Some(Spills { stores: 0, loads: 0, .. }) => "none".into(),
        Some(it) => {
            let [stores, loads] = [(it.stores, "store"), (it.loads, "load")]
                .map(|(n, noun)| counted(n as usize, noun));
            format!("{} B in {stores}, {} B in {loads}", it.store_bytes, it.load_bytes)
        }
    };
    [
        ("parameters", joined(places)),
        ("launch bounds", bounds(resources.launch_bounds)),
        ("registers", or_unknown(*registers) + &live),
        (
            "stack",
            stack.filter(|_| resources.linked).map_or_else(own_stack, |bytes| format!("{bytes} B")),
        ),
        ("spills", spills),
        ("shared", format!("{shared} B static")),
        (
            "constant",
            joined(constant.iter().map(|(bank, bytes)| format!("{bytes} B in bank {bank}"))),
        ),
        ("barriers", if *barriers == 0 { String::new() } else { barriers.to_string() }),
    ]
}

fn bounds(bounds: LaunchBounds) -> String {
    let shape = |[x, y, z]: [u32; 3]| {
        if (y, z) == (1, 1) { x.to_string() } else { format!("{x}×{y}×{z}") }
    };
    let parts = [
        bounds.required_threads.map(|it| format!("exactly {} threads", shape(it))),
        bounds.max_threads.map(|it| format!("at most {} threads", shape(it))),
        bounds.max_registers.map(|it| format!("at most {it} registers")),
        bounds.cluster.map(|it| format!("clusters of {} blocks", shape(it))),
    ];
    joined(parts.into_iter().flatten())
}

fn describe(occupancy: &Occupancy, options: &Options) -> String {
    let Occupancy { gpu, block, blocks, warps, max_warps, percent, limited_by, .. } = occupancy;
    let dynamic = match options.launch.dynamic_shared {
        0 => "no".into(),
        bytes => format!("{bytes} B of"),
    };
    let (blocks, limits) = (counted(*blocks as usize, "block"), joined(limited_by));
    format!(
        "{percent}% on {gpu}, limited by {limits}: {warps} of {max_warps} warps, in {blocks} of {block} threads with \
        {dynamic} dynamic shared memory"
    )
}

fn instructions(profile: &Profile, bytes: u64) -> [(&'static str, String); 4] {
    let list = |counts: &[Count], most: usize| {
        let rest: u32 = counts.iter().skip(most).map(|it| it.count).sum();
        let named = counts.iter().take(most).map(|it| format!("{} {}", it.count, it.name));
        joined(named.chain((rest > 0).then(|| format!("{rest} others"))))
    };
    let unknown = if profile.unknown == 0 {
        String::new()
    } else {
        format!(", {} not understood", profile.unknown)
    };
    let count = counted(profile.instructions as usize, "instruction");
    [
        ("code", format!("{}, {count}{unknown}", byte_size(bytes))),
        ("classes", list(&profile.classes, usize::MAX)),
        ("mnemonics", list(&profile.mix, MNEMONICS)),
        ("tensor", list(&profile.tensor, usize::MAX)),
    ]
}

fn loop_row(it: &Loop, resources: &Resources) -> [String; 6] {
    /// Deeper loops are indented no further.
    const DEEPEST: u32 = 16;
    let place =
        format!("{}{}-{}", "  ".repeat(it.depth.min(DEEPEST) as usize - 1), it.first, it.last);
    let [size, stalls, live, tensor] =
        [it.instructions, it.stall_cycles, it.max_live, it.tensor].map(|it| it.to_string());
    [place, size, stalls, live, tensor, or_unknown(resources.spills.map(|_| it.spills))]
}
