//! Damaged code may end its own launch, and no more.

use sass_cubin::{Cubin, FunctionKind};
use sass_emulator::Error;
use sass_isa::Catalog;

use crate::{launch, programs, run};

#[test]
fn no_word_makes_the_emulator_panic_or_hang() {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(13), [0; 2]);
    for sm in ["-arch=sm_80", "-arch=sm_120"] {
        let sound = programs::build("everyday", &[sm]);
        let cubin = Cubin::parse(&sound).unwrap();
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        let words = Vec::from_iter(
            table.rows().iter().flat_map(|row| table.vectors(row)).map(|it| it.word.0),
        );
        for kernel in
            cubin.functions().filter(|it| it.kind() == FunctionKind::Kernel).flat_map(|it| [it; 40])
        {
            let mut image = sound.clone();
            let code = image[kernel.section().file_range()].as_chunks_mut::<16>().0;
            for _ in 0..random.usize(1..4) {
                let word = &mut code[random.usize(..code.len().min(40))];
                // Any instruction with no guard, or the same one with other operands.
                let model = if random.bool() {
                    words[random.usize(..words.len())] | 0x7000
                } else {
                    u128::from_le_bytes(*word)
                };
                *word = (model ^ 1 << random.u32(12..92)).to_le_bytes();
            }
            let mut launch = launch(1, 48);
            launch.max_steps = 5000;
            let outcome = run(&image, kernel.name(), &[&[1; 4 * 4096], &[0; 2048]], 37, launch);
            assert!(matches!(outcome, Ok(_) | Err(Error::Fault(_))), "{outcome:?}");
            outcomes[usize::from(outcome.is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
