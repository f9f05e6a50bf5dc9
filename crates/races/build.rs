//! Compiles the shim of `check --races`, for `src/lib.rs` to embed.

fn main() {
    sass_shim_build::shim("shim/lib.rs", &["trace"]);
}
