//! Blocks and liveness.

use sass_analysis::{Calls, Cfg, Function, Liveness, Program};
use sass_common::ByteOffset;
use sass_isa::Instruction;
use sass_listing::{Listing, cases};

#[test]
fn blocks_end_and_lead_on_as_listed() {
    for (title, expected, code) in cases(include_str!("blocks.sass")) {
        let listing = Listing::new(90, &code);
        let program = listing.program();
        let cfg = Cfg::new(&program.functions[0]);
        let liveness = Liveness::new(&program.functions[0], &cfg);
        let describe = |(index, block): (usize, &sass_analysis::Block)| {
            let (successors, live) = (cfg.graph().successors(index), liveness.live_in(index));
            let live = if live.len() > 100 { "nearly all".into() } else { format!("{live:?}") };
            format!("{:?} {:?} to {successors:?}, live {live}", block.instructions, block.ending)
        };
        assert_eq!(
            cfg.blocks().iter().enumerate().map(describe).collect::<Vec<_>>(),
            expected,
            "{title}"
        );
    }
}

/// Equal words are decoded once, across functions. There are more distinct ones here than are kept.
#[test]
fn words_give_the_blocks_that_their_instructions_do() {
    const LENGTH: usize = 1500;
    let (mut rng, mut text) = (fastrand::Rng::with_seed(0), String::new());
    for function in 0..8 {
        text += &format!("kernel k{function}\n");
        for index in 0..LENGTH {
            let reach = if rng.bool() { 4 } else { LENGTH };
            let target = ByteOffset::of_index((index + rng.usize(..reach)) % (LENGTH + 2)).0;
            let guard = rng.choice(["", "@P0", "@!P1", "@!PT"]).unwrap();
            text += &match rng.u8(..8) {
                0 => format!("{guard} EXIT\n"),
                1 => format!("{guard} BSSY B0, {target:#x}\n"),
                2 => format!("{guard} CALL.REL.NOINC {target:#x}\n"),
                3 => format!("{guard} BRA.DIV UR4, {target:#x}\n"),
                _ => format!("{guard} BRA {target:#x}\n"),
            };
        }
    }
    let listing = Listing::new(90, &text);
    let encoded = listing.program();
    let decode = |function: &Function| -> Vec<_> {
        let one = |index| function.code.instruction(index, &mut Instruction::default()).cloned();
        (0..function.code.count()).map(one).collect()
    };
    let functions = encoded.functions.iter().map(|it| Function::new(it.name, decode(it)));
    let decoded = Program { sm: encoded.sm, functions: functions.collect() };
    let (ours, expected) = (Calls::new(&encoded), Calls::new(&decoded));
    for function in 0..encoded.functions.len() {
        assert_eq!(ours.cfg(function).blocks(), expected.cfg(function).blocks());
    }
}
