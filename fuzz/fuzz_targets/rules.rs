//! A file of rules or an allow-list gives a message or can be applied.
#![no_main]

use std::slice;

use sass_common::Source;
use sass_isa::Catalog;
use sass_scan::{AllowList, Scanner};
use sass_signatures::Rules;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(source) = Source::decode("rules", bytes) else { return };
    let allowed = AllowList::parse(slice::from_ref(&source)).unwrap_or_default();
    if let Ok(rules) = Rules::parse([&source]) {
        let report =
            Scanner::new(Catalog::builtin(), rules, allowed).scan_cubin(&sass_fuzz::SAMPLE);
        assert_eq!(report.unanalysed, None);
    }
});
