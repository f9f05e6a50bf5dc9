//! What the `nans` pass records, in the emulator.

use std::{
    fs,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Editor};
use sass_emulator::{Device, Launch, Module};
use sass_isa::{Catalog, Word};
use sass_pass_sdk::ledger::{self, Fault, made};
use sass_rewrite::{Environment, EventKind, Memory, Outcome, Pipeline};
use sass_signatures::Rules;

use crate::{
    assembly::{assemble, each_instruction, print},
    rig::{Rig, named},
    source,
};

/// The thread that gets a case's operands. All others get ones.
const THREAD: usize = 5;
/// Where sites start in a ledger that has room for a few faults alone, and where it ends.
const SITES: u64 = 2 * ledger::FAULTS as u64;
const BYTES: u64 = 8 * SITES;

/// The first buffer of each device has the same address.
struct Ledger {
    address: u64,
    used: AtomicU64,
}

impl Memory for Ledger {
    fn reserve(&self, bytes: usize) -> Option<u64> {
        Some(self.address + self.used.fetch_add(bytes as u64, Relaxed))
    }

    fn ledger(&self) -> Option<u64> {
        Some(self.address)
    }
}

fn instrument(image: &[u8]) -> Outcome {
    let address = Device::default().allocate_zeroed("ledger", BYTES);
    let (memory, rules) = (Ledger { address, used: SITES.into() }, &Rules::default());
    let environment =
        Environment { catalog: Catalog::builtin(), rules, memory: Some(&memory), keep: None };
    let pipeline = Pipeline::new(&source("[[pass]]\nname = 'nans'\nmode = 'apply'"), None).unwrap();
    let outcome = pipeline.run(image, &environment).unwrap();
    let is_trouble = |kind| matches!(kind, EventKind::Refused | EventKind::Finding);
    assert_eq!(
        Vec::from_iter(outcome.events.iter().filter(|it| is_trouble(it.kind))),
        [&outcome.events[0]; 0]
    );
    outcome
}

/// What the kernel of `case` writes, and the faults that it records.
fn launch(image: &[u8], case: &str) -> (Vec<u8>, Vec<Fault>) {
    let [kernel, a, b] = Vec::from_iter(case.split_whitespace())[..] else { panic!("{case}") };
    let mut numbers = [1.0f64; 64];
    (numbers[THREAD], numbers[32 + THREAD]) = (a.parse().unwrap(), b.parse().unwrap());
    let input = match kernel.starts_with("double") {
        true => numbers.map(f64::to_le_bytes).concat(),
        false => numbers.map(|it| (it as f32).to_le_bytes()).concat(),
    };
    let (cubin, mut device) = (Cubin::parse(image).unwrap(), Device::default());
    let ledger = device.allocate_zeroed("ledger", BYTES);
    let buffers = [device.allocate("in", &input), device.allocate_zeroed("out", 256)];
    let module = Module::load(&cubin, Catalog::builtin().table(cubin.sm()).unwrap(), &mut device);
    // The second block must report nothing again.
    let mut launch =
        Launch::new([2, 1, 1], [32, 1, 1], buffers.map(|it| it.to_le_bytes().into()).into());
    // Only a linker states how much stack a kernel needs.
    if !cubin.header().relocatable {
        launch.spare_stack = 0;
    }
    let launched = module.unwrap().launch(named(&cubin, kernel), &launch, &mut device, &());
    launched.unwrap_or_else(|error| panic!("{case}: {error}"));
    let records = &device.contents(ledger).unwrap()[ledger::FAULTS as usize..SITES as usize];
    let faults = records.as_chunks().0.iter().filter_map(Fault::read).collect();
    (device.contents(buffers[1]).unwrap(), faults)
}

/// `image` with a `NOP` for each instruction of a warpgroup, which the emulator cannot run. So a
/// product leaves its sums as they were.
fn without_warpgroups(image: &[u8]) -> Vec<u8> {
    let (cubin, start) = (Cubin::parse(image).unwrap(), ByteOffset(0));
    let (table, mut editor) = (Catalog::builtin().table(cubin.sm()).unwrap(), Editor::new(&cubin));
    let nop = table.encode(&table.try_assemble("NOP", start).unwrap(), start).unwrap();
    let runnable = |word| match table.decode(word, start).unwrap().mnemonic() {
        "HGMMA" | "WARPGROUP" => nop.to_bytes(),
        _ => word.to_bytes(),
    };
    for function in cubin.functions() {
        let code = Vec::from_iter(Word::all(function.code()).flat_map(runnable));
        editor.overwrite(function, &code).unwrap();
    }
    editor.finish()
}

fn compiled(sm: &str, flags: &[&str]) -> Vec<u8> {
    fs::read(sass_testkit::cubin("non_finite.cu", sm, flags)).unwrap()
}

fn holds_for(sm: &str, flags: &[&str]) {
    holds(&compiled(sm, flags), include_str!("nans.txt"), <[u8]>::to_vec);
}

/// `cases` are lines as in `nans.txt`. Each expected report is the start of the one that is made.
/// The emulator runs what `prepare` makes of a cubin.
fn holds(original: &[u8], cases: &str, prepare: fn(&[u8]) -> Vec<u8>) {
    let Outcome { cubin, sites, .. } = instrument(original);
    let (original, cubin) = (prepare(original), prepare(&cubin.unwrap()));
    let describe = |fault: &Fault| {
        let site = sites.iter().find(|site| site.address as u32 == fault.site).unwrap();
        let text = site.description.as_deref().unwrap();
        let text = text.strip_prefix('@').map_or(text, |it| it.split_once(' ').unwrap().1);
        format!("{} {text}", if fault.attempt & made::NAN != 0 { "nan" } else { "infinity" })
    };
    let mut wrong = Vec::new();
    for line in cases.lines().filter(|line| !line.starts_with('#')) {
        let (case, expected) = line.split_once("=>").unwrap();
        let (results, mut faults) = launch(&cubin, case);
        assert_eq!(results, launch(&original, case).0, "{case}");
        // The blocks run side by side, and either may be the first at a site.
        faults.sort_by_key(|fault| fault.site);
        let expected =
            Vec::from_iter(expected.split(',').map(str::trim).filter(|it| !it.is_empty()));
        let reports = Vec::from_iter(faults.iter().map(describe));
        let is_in_thread =
            |it: &Fault| it.thread == [THREAD as u32, 0, 0] || case.starts_with("tensor");
        if reports.len() != expected.len()
            || !reports.iter().zip(expected).all(|(report, start)| report.starts_with(start))
            || !faults.iter().all(is_in_thread)
        {
            wrong.push(format!("{line}, but: {reports:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn only_what_makes_a_nan_or_an_infinity_is_recorded_on_hopper() {
    holds_for("sm_90", &[]);
}

#[test]
fn so_it_is_on_blackwell() {
    holds_for("sm_120", &[]);
}

#[test]
fn so_it_is_on_ampere_where_slow_paths_are_functions_of_their_own() {
    holds_for("sm_80", &["-rdc=true"]);
}

#[test]
fn the_result_of_a_slow_path_is_followed_through_an_exchange_of_registers() {
    let xor = |to| format!("'LOP3.LUT {to}, {{to}}, R5, RZ, 0x3c, !PT'");
    let exchange = ["{to}", "R5", "{to}"].map(xor).join(", ");
    let pass = format!(
        "name = 'replace'\nfn = 'double_quotient'\npattern = 'MOV {{to}}, R5'\nwith = [{exchange}]"
    );
    let image = Rig::new().apply(&pass, &compiled("sm_80", &["-rdc=true"])).unwrap().cubin.unwrap();
    let cases = "double_quotient 0 0 => nan a division\ndouble_quotient 1e-320 1e-320 =>";
    holds(&image, cases, <[u8]>::to_vec);
}

/// One checkpoint for all seven would leave no predicate for its own tests.
#[test]
fn sites_under_all_seven_predicates_are_checked() {
    let image = compiled("sm_90", &[]);
    let add_products = |line: &str| {
        let Some((_, operands)) = line.split_once(" FMUL ") else { return line.to_owned() };
        let (factors, _) = operands.split_once(',').unwrap().1.split_once(';').unwrap();
        let guards = (0..7).map(|it| format!("ISETP.EQ.AND P{it}, PT, %thread, {it}, PT\n"));
        let products = (0..7).map(|it| format!("@P{it} FMUL R2{it}, {factors}\n"));
        format!("S2R %thread, SR_TID.X\n{}{line}", String::from_iter(guards.chain(products)))
    };
    let text = each_instruction(&print(&image, "product"), add_products);
    let cases = "product 3 4 =>\nproduct 1e30 1e30 => infinity FMUL R25, infinity FMUL";
    holds(&assemble(&text, &image, true).unwrap(), cases, <[u8]>::to_vec);
}

#[test]
fn a_mask_on_the_sums_of_a_warpgroup_is_no_infinity_of_theirs() {
    let image = fs::read(sass_testkit::cubin("masked_product.cu", "sm_90a", &[])).unwrap();
    let cases = "masked 1 2 =>\nmasked nan 1 => nan HGMMA\nunmasked inf 1 => infinity HGMMA";
    holds(&image, cases, without_warpgroups);
}
