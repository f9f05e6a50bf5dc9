//! A config gives a message or passes that run, and what they write is a cubin.
#![no_main]

use std::sync::LazyLock;

use sass_common::Source;
use sass_cubin::Cubin;
use sass_isa::Catalog;
use sass_rewrite::{Environment, Pipeline};
use sass_signatures::Rules;

static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::load(&[], &[]).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(source) = Source::decode("config", bytes) else { return };
    let Ok(pipeline) = Pipeline::new(&source, None) else { return };
    // Each pass may double the code, as a user who lists it many times has asked for.
    if source.text.matches("pass").count() > 4 {
        return;
    }
    let environment =
        Environment { catalog: Catalog::builtin(), rules: &RULES, memory: None, keep: None };
    if let Some(cubin) = pipeline.run(&sass_fuzz::SAMPLE, &environment).ok().and_then(|it| it.cubin)
    {
        Cubin::parse(&cubin).unwrap();
    }
});
