//! Whatever parses as a cubin answers every question, and still parses after each kind of edit.
#![no_main]

use std::hint::black_box;

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Destination, Editor, Function, Relayout, image_len};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let len = image_len(bytes);
    let Ok(cubin) = Cubin::parse(bytes) else { return };
    assert!(len.is_ok_and(|len| len <= bytes.len()));
    cubin.functions().for_each(ask);

    let mut editor = Editor::new(&cubin);
    cubin.functions().for_each(|it| editor.replace(it, &[], [1; 16]).unwrap());
    let replaced = editor.finish();
    for function in same_functions(&cubin, &replaced).functions() {
        assert!(function.code().iter().all(|&byte| byte == 1));
        assert_eq!(function.relocations().count(), 0);
    }

    let spreads: Vec<_> = cubin.functions().map(spread).collect();
    let mut editor = Editor::new(&cubin);
    for (function, (code, places)) in cubin.functions().zip(&spreads) {
        let new = Relayout {
            code,
            places,
            new_exits: &[ByteOffset(0x10)],
            table_reads: &[-0x8000, -0x7ff0],
            registers: Some(32),
            extra_stack: 16,
        };
        let _refusal = editor.relayout(function, &new);
    }
    same_functions(&cubin, &editor.finish());
});

fn ask(function: Function) {
    black_box((function.subroutines().count(), function.indirect_branches()));
    black_box((function.parameters(), function.safe_register_limit()));
    black_box((function.shared_memory_size(), function.constant_bank(2)));
    black_box(function.source_location(ByteOffset(0x20)));
    for relocation in function.relocations() {
        black_box(function.cubin().code_target(function.section().index, &relocation));
    }
}

/// Moves each instruction to twice its offset, and erases every seventh.
fn spread(function: Function) -> (Vec<u8>, Vec<Destination>) {
    let place = |index| {
        let entry = ByteOffset::of_index(2 * index);
        Destination { entry, instruction: (index % 7 != 6).then_some(entry) }
    };
    (function.code().repeat(2), (0..function.code().len() / 16).map(place).collect())
}

fn same_functions<'a>(old: &Cubin, image: &'a [u8]) -> Cubin<'a> {
    let new = Cubin::parse(image).unwrap();
    assert!(old.functions().map(|it| it.name()).eq(new.functions().map(|it| it.name())));
    new
}
