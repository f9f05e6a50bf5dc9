//! Compiles the shim of `check`, for `src/memory.rs` to embed.

fn main() {
    sass_shim_build::shim("shim/lib.rs", &["pass-sdk"]);
}
