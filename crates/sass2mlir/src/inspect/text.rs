//! An inspection for people to read.

mod sheet;

use std::fmt;

use sass_common::{byte_size, counted, printable};

use super::{Function, Gpu, Inspection, Modules, Options, Runs};
use crate::columns::{self, joined, or_unknown, short_name};

/// How many of the largest things of each sort are shown.
const SHOWN: usize = 10;

/// Displays the functions that were asked for, or else the package.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a>(pub &'a Inspection, pub &'a Options);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(inspection, options) = *self;
        let functions = &inspection.functions;
        if !options.functions.is_empty() {
            functions.iter().try_for_each(|function| sheet::write(f, function, options))?;
            return gpus(f, &inspection.gpus);
        }
        targets(f, inspection)?;
        gpus(f, &inspection.gpus)?;
        match &functions[..] {
            [] => Ok(()),
            // The functions of a nested cubin are decoded only on request, and a sheet needs that.
            [only] if only.profile.is_some() => sheet::write(f, only, options),
            [first, ..] if functions.iter().all(|it| it.path == first.path) => {
                function_table(f, "Functions", functions)?;
                duplicates(f, inspection)?;
                writeln!(f, "`--fn GLOB` shows a function's parameters, instructions and loops.")
            }
            _ => {
                families(f, inspection)?;
                duplicates(f, inspection)?;
                spillers(f, functions)?;
                writeln!(
                    f,
                    "`--fn GLOB` shows single functions, and `--format json` lists them all."
                )
            }
        }
    }
}

fn targets(f: &mut fmt::Formatter<'_>, inspection: &Inspection) -> fmt::Result {
    let summary = inspection.summary;
    let (kernels, images) = (counted(summary.kernels, "kernel"), counted(summary.images, "image"));
    write!(f, "{images} with {kernels} in cubins, {} unpacked", byte_size(summary.bytes))?;
    let toolkits = inspection.toolkits.iter().map(|it| {
        let name =
            it.release.as_ref().map_or("an unnamed toolkit".into(), |it| format!("CUDA {it}"));
        format!("{name} ({})", counted(it.cubins, "cubin"))
    });
    if !inspection.toolkits.is_empty() {
        write!(f, "\nbuilt by {}", joined(toolkits))?;
    }
    writeln!(f, "\n\nTargets")?;
    let rows = inspection.targets.iter().map(|it| {
        let kernels = if it.kind == "cubin" { it.kernels.to_string() } else { String::new() };
        [or_unknown(it.sm), it.kind.into(), it.images.to_string(), kernels, byte_size(it.bytes)]
    });
    columns::write_table(f, "<<>>>", ["target", "kind", "images", "kernels", "size"], rows)?;
    writeln!(f)
}

fn gpus(f: &mut fmt::Formatter<'_>, gpus: &[Gpu]) -> fmt::Result {
    for Gpu { gpu, runs, modules, cubins, compiles, lacking } in gpus {
        let verdict = match runs {
            Runs::Native => "runs it natively",
            Runs::Ptx if modules.native > 0 => "runs it, partly through PTX",
            Runs::Ptx => "runs it through PTX",
            Runs::Perhaps => "may run it",
            Runs::Partly => "runs only part of it",
            Runs::No => "cannot run it",
        };
        writeln!(f, "{gpu} {verdict}")?;
        let Modules { native, ptx, perhaps, .. } = *modules;
        let mut ways = vec![
            (native, format!("from cubins for {}", joined(cubins))),
            (ptx, format!("that the driver compiles from code for {}", joined(compiles))),
            (perhaps, "from code that NVIDIA does not promise to run there".into()),
        ];
        ways.extend(
            lacking.iter().take(SHOWN).map(|it| {
                (it.modules, format!("only for {}, in {}", joined(&it.targets), it.path))
            }),
        );
        let others = lacking.iter().skip(SHOWN).map(|it| it.modules).sum();
        ways.push((others, "for other GPUs, in other files".into()));
        for (count, way) in ways.into_iter().filter(|(count, _)| *count > 0) {
            writeln!(f, "  {} {}", counted(count, "module"), printable(&way))?;
        }
        writeln!(f)?;
    }
    Ok(())
}

fn function_table<'a>(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    functions: impl IntoIterator<Item = &'a Function>,
) -> fmt::Result {
    writeln!(f, "{title}")?;
    let rows = functions.into_iter().map(|it| {
        let Function { resources, occupancy, .. } = it;
        [
            it.sm.to_string(),
            byte_size(resources.bytes),
            or_unknown(resources.registers),
            or_unknown(resources.stack_or_frame()),
            resources.shared.to_string(),
            or_unknown(resources.spills.map(|it| it.bytes())),
            occupancy.as_ref().map_or("-".into(), |it| format!("{}% at {}", it.percent, it.block)),
            short_name(&it.function),
        ]
    });
    let headings =
        ["target", "code", "registers", "stack", "shared", "spills", "occupancy", "function"];
    columns::write_table(f, "<>>>>>><", headings, rows)?;
    writeln!(f)
}

fn families(
    f: &mut fmt::Formatter<'_>,
    Inspection { families, summary, .. }: &Inspection,
) -> fmt::Result {
    writeln!(
        f,
        "Largest of {} families, in {} of code",
        families.len(),
        byte_size(summary.code_bytes)
    )?;
    let rows = families.iter().take(SHOWN).map(|it| {
        let share = format!("{}%", 100 * it.bytes / summary.code_bytes.max(1));
        [byte_size(it.bytes), share, it.functions.to_string(), short_name(&it.family)]
    });
    columns::write_table(f, ">>><", ["code", "share", "functions", "family"], rows)?;
    writeln!(f)
}

fn duplicates(
    f: &mut fmt::Formatter<'_>,
    Inspection { duplicates, summary, .. }: &Inspection,
) -> fmt::Result {
    if duplicates.is_empty() {
        return Ok(());
    }
    let copies = counted(duplicates.iter().map(|it| it.copies - 1).sum(), "function");
    writeln!(f, "Identical code: {} wasted on {copies}", byte_size(summary.wasted_bytes))?;
    let rows = duplicates.iter().take(SHOWN).map(|it| {
        let names = it.functions.len().to_string();
        [
            byte_size(it.wasted_bytes),
            it.copies.to_string(),
            names,
            it.sm.to_string(),
            short_name(&it.functions[0]),
        ]
    });
    columns::write_table(f, ">>><<", ["wasted", "copies", "names", "target", "function"], rows)?;
    writeln!(f)
}

fn spillers(f: &mut fmt::Formatter<'_>, functions: &[Function]) -> fmt::Result {
    let spilled = |it: &Function| it.resources.spills.map_or(0, |it| it.bytes());
    let mut spillers: Vec<_> = functions.iter().filter(|it| spilled(it) > 0).collect();
    spillers.sort_by_key(|it| std::cmp::Reverse(spilled(it)));
    let title = format!("Most spills, of {} with any", counted(spillers.len(), "function"));
    if spillers.is_empty() {
        Ok(())
    } else {
        function_table(f, &title, spillers.into_iter().take(SHOWN))
    }
}
