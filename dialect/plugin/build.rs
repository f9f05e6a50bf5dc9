//! Exports the statics in which MLIR's headers keep the identities of traits and interfaces.
//!
//! Rust hides every symbol of a `cdylib` that is not its own. The plugin would then have a notion of
//! "terminator" that `mlir-opt` does not share, whenever the two come from different C++ compilers.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let script = Path::new(&env::var("OUT_DIR")?).join("exports.map");
    fs::write(&script, "{ global: _ZZN4mlir*; _ZGVZN4mlir*; };")?;
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--version-script={}", script.display());
    Ok(())
}
