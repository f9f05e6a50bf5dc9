//! What the host tells a pass about an op, as a pass in C sees it through the header.

use std::{fs, process::Command};

use sass_common::ByteOffset;
use sass_cubin::Cubin;
use sass_isa::{Catalog, Control};
use sass_rewrite::{Environment, Pipeline};
use sass_signatures::Rules;
use sass_testkit::{cubin, output_of, repository};

use crate::source;

#[test]
fn a_pass_gets_operands_accesses_and_computations() {
    let plugins = tempfile::tempdir().unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", "-I"]);
    compiler.args(
        ["crates/pass-sdk/include", "crates/sass2mlir/tests/rewrite/describe.c"].map(repository),
    );
    output_of(compiler.arg("-o").arg(plugins.path().join("describe.so")));
    let config = source("[[pass]]\nname = 'describe'\nfn = 'store'");
    let pipeline = Pipeline::new(&config, Some(plugins.path())).unwrap();
    let (catalog, rules) = (Catalog::builtin(), &Rules::load(&[], &[]).unwrap());

    let original = fs::read(cubin("accesses.cu", "sm_90", &[])).unwrap();
    let cubin = Cubin::parse(&original).unwrap();
    let code = cubin.functions().find(|it| it.name() == "store").unwrap().code();
    let start = original.element_offset(&code[0]).unwrap();
    let table = catalog.table(cubin.sm()).unwrap();
    let describe = |line: &str| {
        let (text, _) = line.split_once(" =>").unwrap();
        let instruction = table.assemble(text, Control::default(), ByteOffset(0)).expect(text);
        let word = table.encode(&instruction, ByteOffset(0)).unwrap().0.to_le_bytes();
        let mut image = original.clone();
        image[start..][..word.len()].copy_from_slice(&word);
        let outcome =
            pipeline.run(&image, &Environment { catalog, rules, memory: None, keep: None });
        outcome.unwrap().events.remove(0).message
    };
    let expected = Vec::from_iter(include_str!("described.txt").lines().skip(1));
    assert_eq!(Vec::from_iter(expected.iter().map(|line| describe(line))), expected);
}
