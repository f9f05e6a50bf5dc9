//! Random edits of compiled kernels. One that counts as rescheduled must give the same results in the
//! emulator, which shares no logic with the proof.

use std::{env, fs};

use fastrand::Rng;
use sass_common::ByteOffset;
use sass_cubin::Cubin;
use sass_diff::{Module, compare};
use sass_emulator::{Device, Launch};
use sass_isa::{Catalog, Control, Instruction, Register, Table, Value, Word};

/// For each kernel, unless `MUTANTS` says otherwise.
const MUTANTS: usize = 12;

fn everyday(sm: &str) -> Vec<u8> {
    fs::read(sass_testkit::program("everyday", &[&format!("-arch={sm}")])).unwrap()
}

fn run(cubin: &Cubin, table: &Table, index: usize) -> Option<Vec<u8>> {
    let (mut device, mut input) = (Device::default(), vec![0; 4 * 4096]);
    Rng::with_seed(1).fill(&mut input);
    let module = sass_emulator::Module::load(cubin, table, &mut device).unwrap();
    let buffers = [&input[..], &[0; 2048]].map(|bytes| device.allocate("cells", bytes));
    let mut arguments = Vec::from_iter(buffers.map(|address| address.to_le_bytes().into()));
    arguments.push(37_i32.to_le_bytes().into());
    let launch = Launch::new([2, 1, 1], [128, 1, 1], arguments);
    module.launch(cubin.function(index)?, &launch, &mut device, &()).ok()?;
    device.contents(buffers[1])
}

/// Lets everything finish before the next instruction, so that few edits are told by a hazard alone.
fn slow_down(instruction: &mut Instruction) {
    instruction.control =
        Control { stall: 15, yields: true, wait_mask: 0x3f, reuse: 0, ..instruction.control };
    instruction.terms.iter_mut().for_each(|term| term.reuse = None);
}

fn mutate(code: &mut [Instruction], rng: &mut Rng) {
    let at = rng.usize(..code.len() - 1);
    match rng.u8(..8) {
        0..3 => code.swap(at, at + 1),
        3 => code[at].guard.negated ^= true,
        choice => {
            let all = Vec::from_iter(code.iter().flat_map(Instruction::defs));
            let one = all[rng.usize(..all.len())];
            let other = Register::new(one.file, all[rng.usize(..all.len())].index);
            let stretch = [0..code.len(), at..code.len(), at..at + 2, at..at + 1]
                [usize::from(choice - 4)]
            .clone();
            code[stretch].iter_mut().for_each(|it| exchange(it, one, other));
        }
    }
}

fn exchange(instruction: &mut Instruction, one: Register, other: Register) {
    let renamed = |it| {
        [(one, other), (other, one)].into_iter().find(|pair| pair.0 == it).map_or(it, |it| it.1)
    };
    instruction.guard.predicate = renamed(instruction.guard.predicate);
    for term in &mut instruction.terms {
        term.value = term.register().map_or(term.value, |it| Value::Register(renamed(it)));
    }
}

fn encode(code: &[Instruction], table: &Table) -> Option<Vec<u8>> {
    let words =
        code.iter().enumerate().map(|(at, it)| table.encode(it, ByteOffset::of_index(at)).ok());
    Some(words.collect::<Option<Vec<_>>>()?.into_iter().flat_map(Word::to_bytes).collect())
}

#[test]
fn a_rescheduled_mutant_gives_the_same_results() {
    let count = env::var("MUTANTS").map_or(MUTANTS, |it| it.parse().unwrap());
    let (mut rng, mut rescheduled, mut changed) = (Rng::with_seed(7), 0, 0);
    for image in ["sm_80", "sm_90"].map(everyday) {
        let cubin = Cubin::parse(&image).unwrap();
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        let module = Module::new(&cubin, Some(table));
        for function in cubin.functions().filter(|it| it.code().len() < 4096) {
            let (index, words) = (function.index(), Word::all(function.code()).enumerate());
            let mut code = Vec::from_iter(
                words.map(|(at, it)| table.decode(it, ByteOffset::of_index(at)).unwrap()),
            );
            code.truncate(code.iter().rposition(|it| it.mnemonic() != "NOP").unwrap() + 1);
            code.iter_mut().for_each(slow_down);
            let (old, expected) = (module.version(index).unwrap(), run(&cubin, table, index));
            for _ in 0..count {
                let (mut mutant, mut image) = (code.clone(), image.clone());
                mutate(&mut mutant, &mut rng);
                let Some(bytes) = encode(&mutant, table).filter(|_| mutant != code) else {
                    continue;
                };
                image[function.section().file_range()][..bytes.len()].copy_from_slice(&bytes);
                let edited = Cubin::parse(&image).unwrap();
                let new = Module::new(&edited, Some(table));
                if new.version(index).is_some_and(|new| compare(&old, &new, cubin.sm()).is_ok()) {
                    let edits = Vec::from_iter(
                        code.iter()
                            .zip(&mutant)
                            .filter(|it| it.0 != it.1)
                            .map(|it| format!("{} => {}", it.0, it.1)),
                    );
                    assert!(
                        run(&edited, table, index) == expected,
                        "{}: {edits:#?}",
                        function.name()
                    );
                    rescheduled += 1;
                } else {
                    changed += 1;
                }
            }
        }
    }
    println!("{rescheduled} mutants count as rescheduled, and {changed} as changed");
    assert!(rescheduled > 3 * count && changed > 3 * count, "{rescheduled}, {changed}");
}
