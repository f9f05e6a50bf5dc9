//! `latencies mine PATH…` prints `distances.txt` for the GPU code under the paths.
//! `latencies check PATH…` prints the hazards in that code, of which there should be none.

use std::{env, process::ExitCode};

use anyhow::{Result, bail};
use rayon::prelude::*;
use sass_analysis::{Function, Program};
use sass_container::{ImageKind, Input, Walk};
use sass_cubin::Cubin;
use sass_isa::{Catalog, Instruction};
use sass_verify::{Hazard, Miner};

fn main() -> Result<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let verb = arguments.next().unwrap_or_default();
    let inputs = arguments.map(|path| Input::Path(path.into())).collect();
    match verb.to_str() {
        Some("mine") => mine(inputs),
        Some("check") => check(inputs),
        _ => bail!("usage: latencies mine|check PATH…"),
    }
}

fn mine(inputs: Vec<Input>) -> Result<ExitCode> {
    let mut all = Miner::default();
    let observe = |program: &Program<'_>, _: &str| {
        let miners = program.functions.par_iter().fold(Miner::default, |mut miner, function| {
            miner.observe(function, program.sm);
            miner
        });
        miners.reduce(Miner::default, Miner::merge)
    };
    each_program(inputs, observe, |seen| all = std::mem::take(&mut all).merge(seen))?;
    print!("{all}");
    Ok(ExitCode::SUCCESS)
}

fn check(inputs: Vec<Input>) -> Result<ExitCode> {
    let (mut functions, mut instructions, mut faulty) = (0, 0, 0);
    let check_all = |program: &Program<'_>, path: &str| -> Vec<(usize, Vec<String>)> {
        let check_one = |function| {
            let hazards = sass_verify::check(function, program.sm);
            let lines = hazards
                .iter()
                .map(|it| format!("{path} {} {}", program.sm, describe(function, it)));
            (function.code.count(), lines.collect())
        };
        program.functions.par_iter().map(check_one).collect()
    };
    each_program(inputs, check_all, |checked| {
        for (count, lines) in checked {
            (functions, instructions) = (functions + 1, instructions + count);
            faulty += usize::from(!lines.is_empty());
            lines.iter().for_each(|line| println!("{line}"));
        }
    })?;
    println!("hazards in {faulty} of {functions} functions, with {instructions} instructions");
    Ok(if faulty == 0 && functions > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(function: &Function<'_>, hazard: &Hazard) -> String {
    let mut scratch = Instruction::default();
    let [earlier, later] = [hazard.earlier, hazard.later].map(|offset| {
        let instruction = function.code.instruction(offset.index(), &mut scratch);
        instruction.map_or("?".into(), |it| format!("{it} ({})", it.control))
    });
    format!("{}: {hazard}; {earlier}; {later}", function.name)
}

/// Calls `work` with each cubin that has a table, and `consume` with its results in order.
fn each_program<R: Send>(
    inputs: Vec<Input>,
    work: impl Fn(&Program<'_>, &str) -> R + Sync,
    mut consume: impl FnMut(R),
) -> Result<()> {
    let open = |found: sass_container::Found| {
        let image = found.ok().filter(|image| image.kind == ImageKind::Cubin)?;
        let bytes = image.load().ok()?;
        let cubin = Cubin::parse(&bytes).ok()?;
        let table = Catalog::builtin().table(cubin.sm()).ok()?;
        Some(work(&sass_load::program(&cubin, table), &image.location.to_string()))
    };
    Walk::default().run(inputs, open, |result, _| {
        result.into_iter().for_each(&mut consume);
        Ok(())
    })
}
