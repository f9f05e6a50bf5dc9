//! A fatbin that is written again holds the same entries.
#![no_main]

use sass_container::{Entry, Fatbin};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(old) = Fatbin::parse(bytes.to_vec()) else { return };
    let Ok(written) = old.to_bytes() else { return };
    assert_eq!(Fatbin::declared_len(&written), Some(written.len() as u64));
    let new = Fatbin::parse(written).unwrap();
    let contents = |entry: &Entry| (entry.kind(), entry.sm(), entry.load().ok());
    assert!(old.entries.iter().map(contents).eq(new.entries.iter().map(contents)));
});
