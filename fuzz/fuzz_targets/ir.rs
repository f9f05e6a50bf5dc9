//! IR text gives a message or code, and the same code after it is printed and read again.
#![no_main]

use std::hint::black_box;

use sass_common::Source;
use sass_ir::{Context, Module};
use sass_isa::Catalog;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(source) = Source::decode("ir", bytes) else { return };
    let context = Context::current();
    let Ok(module) = Module::parse(&context, Catalog::builtin(), &source) else { return };
    for (index, function) in module.functions().iter().enumerate() {
        black_box(function.reference().is_ok());
        let printed = Source::decode("printed", &function.to_text()).unwrap();
        match function.encode() {
            Ok(words) => {
                let again = Module::parse(&context, Catalog::builtin(), &printed);
                let again = again.unwrap_or_else(|message| panic!("{message}"));
                assert_eq!(again.functions()[0].encode(), Ok(words));
            }
            Err(error) => drop(module.explain(index, &error)),
        }
    }
});
