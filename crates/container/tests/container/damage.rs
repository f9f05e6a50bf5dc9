//! Damage is reported, and never hides what is still whole.

use sass_container::Walk;

use crate::support::{cubin, fatbin, input, listing, nest};

/// The offset of a fatbin's first entry.
const ENTRY: usize = 16;

#[test]
fn an_entry_that_cannot_be_trusted_is_not_loaded() {
    for (at, bytes, expected) in [
        (ENTRY + 8, &[0, 0, 1][..], "the entry overruns its declared size or its fatbin"),
        (ENTRY + 16, &[0, 0, 1], "the entry overruns its declared size or its fatbin"),
        (ENTRY + 42, &[1], "the entry is obfuscated"),
        (ENTRY + 41, &[0x10], "unknown compression, flags 0x1000"),
        (ENTRY + 58, &[1], "damaged zstd stream: it does not unpack to the"),
        (ENTRY + 61, &[1], "over the limit of 512 MiB for one image"),
    ] {
        let mut fatbin = fatbin("size");
        fatbin[at..at + bytes.len()].copy_from_slice(bytes);
        let found = listing(&fatbin);
        assert!(found[0].starts_with(&format!("f!0.sm_80.cubin: {expected}")), "{found:?}");
    }
}

#[test]
fn no_cut_passes_for_a_whole_file() {
    for (inner, layers) in [
        (cubin("sm_90"), ""),
        (fatbin("none"), ""),
        (fatbin("speed"), "zip"),
        (fatbin("size"), "gzip"),
        (cubin("sm_90"), "zstd"),
        (cubin("sm_90"), "xz"),
        (cubin("sm_90"), "ar"),
        (cubin("sm_90"), "zlib"),
        (cubin("sm_90"), "bzip2"),
        (cubin("sm_90"), "lzma"),
        (cubin("sm_90"), "lz4"),
    ] {
        let whole = nest(&inner, layers);
        for len in (20..whole.len() - 1).step_by(37) {
            let walk = Walk::default();
            let is_sound = |found: sass_container::Found| {
                let Ok((Ok(bytes), kind)) = found.map(|it| (it.load(), it.kind)) else {
                    return false;
                };
                kind != sass_container::ImageKind::Cubin || sass_cubin::Cubin::parse(&bytes).is_ok()
            };
            assert!(!walk.iter(input(&whole[..len])).all(is_sound), "{layers} cut to {len}");
        }
    }
}

#[test]
fn what_comes_before_the_damage_is_still_found() {
    let zip = nest(&cubin("sm_90"), "zip");
    let found = listing(&zip[..zip.len() - 30]);
    assert!(found[0].starts_with("f: damaged zip") && found[1..] == ["f!in"], "{found:?}");

    let mut gzip = nest(&cubin("sm_90"), "tar gzip");
    gzip.truncate(gzip.len() - 4);
    let found = listing(&gzip);
    assert!(found[0] == "f!in" && found[1].starts_with("f: damaged gzip"), "{found:?}");
}

#[test]
fn changed_bytes_never_cause_a_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    let (fatbin, mut reported) = (fatbin("speed"), 0);
    let archives = ["", "object ar", "stored-zip", "zip", "pax", "squashfs", "lzma-zip"];
    let streams = ["zstd", "xz", "gzip", "zlib", "lzma", "lz4", "old-lz4", "pickle", "literal"];
    for layers in
        archives.map(String::from).into_iter().chain(streams.map(|it| format!("{it} noise")))
    {
        let whole = nest(&fatbin, &layers);
        for _ in 0..200 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..6) {
                // Headers are near the ends.
                let distance = random.usize(..bytes.len()) >> random.u32(..6);
                let at = if random.bool() { distance } else { bytes.len() - 1 - distance };
                bytes[at] = [0, 0xff, 0x7f, random.u8(..)][random.usize(..4)];
            }
            reported += usize::from(listing(&bytes).iter().any(|line| line.contains(": ")));
        }
    }
    assert!(reported > 500, "only {reported} changes were noticed");
}
