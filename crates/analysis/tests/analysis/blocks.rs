//! Blocks and liveness.

use sass_analysis::{Cfg, Liveness};

use crate::listing::{Listing, cases};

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
