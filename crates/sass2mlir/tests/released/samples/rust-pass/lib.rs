//! The `old` pass for sass2mlir. `cargo doc --open -p sass-pass-sdk` shows all that it can do.

use sass_pass_sdk::{Function, Options, Pass, Result};

struct Finder {
    mnemonic: String,
}

impl Pass for Finder {
    const NAME: &str = "old";

    fn new(options: &Options) -> Result<Self> {
        Ok(Self { mnemonic: options.get("mnemonic")?.unwrap_or("MEMBAR".into()) })
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        for op in function.find(&self.mnemonic) {
            let (name, offset, text) = (function.name(), function.offset(op), function.text(op));
            let depth = function.loop_depth(function.block_of(op));
            function.report(format_args!("{name} at {offset:#06x}: {text}, in {depth} loops"));
        }
        Ok(())
    }
}

sass_pass_sdk::export_pass!(Finder);
