//! Any text gets a verdict as PTX, and a fence that follows it is never cleared.
#![no_main]

use std::sync::LazyLock;

use sass_signatures::Rules;

static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::load(&[], &[]).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if RULES.screen_ptx(bytes).is_empty() {
        let fenced = [bytes, b"\n.entry k() { membar.gl; }"].concat();
        assert!(!RULES.screen_ptx(&fenced).is_empty());
    }
});
