//! The kernels of `kernels/programs`, built for each architecture, give what a Hopper GPU gave.

use std::{collections::BTreeMap, fs};

use sass_cubin::Cubin;
use sass_testkit::repository;
use sha3::{
    Shake128,
    digest::{ExtendableOutput, Update},
};

use crate::{launch, run};

pub fn build(program: &str, flags: &[&str]) -> Vec<u8> {
    fs::read(sass_testkit::program(program, flags)).unwrap()
}

fn are_near(ours: &[u8], theirs: &[u8]) -> bool {
    let floats = |bytes: &[u8]| {
        Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)))
    };
    floats(ours)
        .into_iter()
        .zip(floats(theirs))
        .all(|(a, b)| (a - b).abs() <= 1e-5_f32.max(1e-4 * b.abs()))
}

/// `lacking` is how many of the program's kernels need a newer architecture.
fn check(program: &str, flags: &[&str], lacking: usize) {
    let record =
        fs::read(repository("kernels/programs").join(program).with_extension("json")).unwrap();
    let recorded: BTreeMap<String, String> = serde_json::from_slice(&record).unwrap();
    let (image, input) =
        (build(program, flags), Shake128::default().chain("sass2mlir").finalize_boxed(4 * 4096));
    let cubin = Cubin::parse(&image).unwrap();
    let built =
        Vec::from_iter(recorded.iter().filter(|(name, _)| !cubin.indices_named(name).is_empty()));
    assert_eq!(built.len() + lacking, recorded.len(), "{program} {flags:?}");
    for (name, expected) in built {
        let outcome = run(&image, name, &[&input, &[0; 2048]], 37, launch(2, 128));
        let (actual, _) = outcome.unwrap_or_else(|error| panic!("{name} {flags:?}: {error}"));
        let expected = hex::decode(expected).unwrap();
        assert!(
            actual == expected || name.starts_with("near_") && are_near(&actual, &expected),
            "{name} {flags:?}"
        );
    }
}

#[test]
fn everyday_kernels_on_every_architecture() {
    for sm in [75, 80, 86, 89, 90, 100, 103, 110, 120] {
        check("everyday", &[&format!("-arch=sm_{sm}")], 0);
    }
}

#[test]
fn everyday_kernels_with_relocations() {
    check("everyday", &["-arch=sm_75", "-G"], 0);
    check("everyday", &["-arch=sm_120", "-G"], 0);
}

#[test]
fn rarer_arithmetic_and_calls() {
    check("numeric", &["-arch=sm_75"], 3);
    check("numeric", &["-arch=sm_80"], 1);
    check("numeric", &["-arch=sm_90", "-G"], 0);
    check("numeric", &["-arch=sm_120"], 0);
}

#[test]
fn threads_that_work_together() {
    for sm in [75, 80, 90, 120] {
        check("cooperative", &[&format!("-arch=sm_{sm}")], 0);
    }
}
