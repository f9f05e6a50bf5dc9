//! Any word is unknown or encodes as itself, and any code gets a verdict.
#![no_main]

use std::sync::LazyLock;

use sass_analysis::{Encoded, Function, Program};
use sass_common::ByteOffset;
use sass_isa::{Catalog, Word};
use sass_signatures::Rules;

static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::parse(&Rules::builtin_sources()).unwrap());

// The last byte picks the architecture.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, code)) = bytes.split_last() else { return };
    let targets = Catalog::builtin().targets();
    let sm = targets[usize::from(choice) % targets.len()];
    let table = Catalog::builtin().table(sm).unwrap();
    for (index, word) in Word::all(code).enumerate() {
        let offset = ByteOffset::of_index(index);
        let decoded = table.decode(word, offset);
        assert_eq!(table.recognize(word).is_some(), decoded.is_some(), "{sm} {word}");
        if let Some(instruction) = decoded {
            assert_eq!(table.encode(&instruction, offset), Ok(word), "{sm} {instruction}");
            assert!(instruction.to_string().contains(instruction.mnemonic()));
        }
    }
    let mut kernel = Function::new("kernel", Encoded::new(table, code));
    kernel.is_kernel = true;
    let verdict = RULES.scan(&Program { sm, functions: vec![kernel] });
    assert!(!verdict.gaps.is_empty() || Word::all(code).all(|it| table.recognize(it).is_some()));
});
