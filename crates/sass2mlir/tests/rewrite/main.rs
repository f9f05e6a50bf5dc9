//! The dialect, the passes and the commands around them.

mod assembly;
mod bounds;
mod call;
mod execution;
mod filetests;
mod lowering;
mod nans;
mod races;
mod random;
mod rig;
mod roundtrip;
mod scheduling;
mod sdk;
mod sessions;

use std::{fs, path::PathBuf};

use sass_common::{ByteOffset, Source};
use sass_cubin::Cubin;
use sass_isa::{Catalog, Instruction, Word};
use sass_testkit::{cubin, repository};

/// Builds with subroutines, calls through pointers, jump tables, relocations and line tables, on
/// four encodings.
fn samples() -> Vec<(String, Vec<u8>)> {
    let builds: [(&str, &str, &[&str]); 8] = [
        ("shapes.cu", "sm_100", &[]),
        ("shapes.cu", "sm_80", &[]),
        ("shapes.cu", "sm_90", &[]),
        ("shapes.cu", "sm_90", &["-G"]),
        ("shapes.cu", "sm_90", &["-rdc=true"]),
        ("shapes.cu", "sm_120", &[]),
        ("jump_table.ptx", "sm_90", &[]),
        ("infer.cu", "sm_90", &[]),
    ];
    let build = |(file, sm, flags): (&str, &str, &[&str])| {
        (format!("{file} {sm} {flags:?}"), fs::read(cubin(file, sm, flags)).unwrap())
    };
    builds.map(build).into()
}

fn source(text: impl Into<String>) -> Source {
    Source { name: "test".into(), text: text.into() }
}

/// The files of one of this test's folders, in order.
fn cases(folder: &str) -> Vec<PathBuf> {
    let folder = repository("crates/sass2mlir/tests/rewrite").join(folder);
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

/// The instructions of each function.
fn listings(image: &[u8]) -> Vec<Vec<Instruction>> {
    let cubin = Cubin::parse(image).unwrap();
    let table = Catalog::builtin().table(cubin.sm()).unwrap();
    let decode = |(index, word)| table.decode(word, ByteOffset::of_index(index)).unwrap();
    cubin.functions().map(|it| Word::all(it.code()).enumerate().map(decode).collect()).collect()
}

/// Whether `text` reads as `pattern`, in which `...` stands for anything.
fn fits(pattern: &str, text: &str) -> bool {
    let [first, ref between @ .., last] = pattern.split("...").collect::<Vec<_>>()[..] else {
        return pattern == text;
    };
    let rest = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| between.iter().try_fold(rest, |rest, it| Some(rest.split_once(it)?.1)))
        .is_some()
}
