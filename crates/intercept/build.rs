//! Compiles the auditor and the plain shim, for `src/shim.rs` to embed.

fn main() {
    sass_shim_build::auditor();
    sass_shim_build::shim("../shim/plain/lib.rs", &[]);
}
