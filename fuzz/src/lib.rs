//! What several targets share.

use std::{fs, sync::LazyLock};

/// A small cubin, for rules and passes to work on.
pub static SAMPLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/sample.cubin");
    fs::read(path).expect("seed.py has built the sample")
});
