//! Edits in which nothing moves.

use sass_cubin::{Cubin, Editor, FunctionKind};

use crate::support::*;

#[test]
fn unchanged_code_gives_the_same_file() {
    for image in BUILDS.map(build) {
        let cubin = Cubin::parse(&image).unwrap();
        let mut editor = Editor::new(&cubin);
        cubin.functions().for_each(|it| editor.overwrite(it, it.code()).unwrap());
        assert!(editor.finish() == image);
    }
}

#[test]
fn a_patch_touches_only_its_slot() {
    let mut random = fastrand::Rng::with_seed(2);
    for image in [PLAIN, DEBUG, RELOCATABLE].map(build) {
        let cubin = Cubin::parse(&image).unwrap();
        for _ in 0..50 {
            let function = random.choice(cubin.functions()).unwrap();
            let mut expected = image.clone();
            let code = &mut expected[function.section().file_range()];
            random.fill(code);
            let mut editor = Editor::new(&cubin);
            editor.overwrite(function, code).unwrap();
            assert!(editor.finish() == expected, "{function:?}");
        }
    }
}

#[test]
fn a_replaced_kernel_keeps_all_but_its_code_and_relocations() {
    for image in BUILDS.map(build) {
        let old = Cubin::parse(&image).unwrap();
        let mut editor = Editor::new(&old);
        let kernels = old.functions().filter(|it| it.kind() == FunctionKind::Kernel);
        kernels.clone().for_each(|kernel| editor.replace(kernel, &EXIT, NOP).unwrap());
        let patched = editor.finish();
        nvidia("nvdisasm", &[], &patched);
        let listing = nvidia("cuobjdump", &["-sass"], &patched);
        assert!(listing.matches("EXIT").count() >= kernels.count());

        let new = Cubin::parse(&patched).unwrap();
        assert_eq!((patched.len(), new.functions().len()), (image.len(), old.functions().len()));
        for (old, new) in old.functions().zip(new.functions()) {
            assert_eq!((old.name(), old.parameters()), (new.name(), new.parameters()));
            assert!(old.attributes().eq(new.attributes()));
            if old.kind() == FunctionKind::Kernel {
                let nops = NOP.repeat(old.code().len() / 16 - 1);
                assert!(new.code() == [&EXIT, &nops[..]].concat());
                assert_eq!(new.relocations().count(), 0);
            } else {
                assert!(old.code() == new.code() && old.relocations().eq(new.relocations()));
            }
        }
    }
}

#[test]
fn a_patch_removes_the_second_copy() {
    let image = build(BLACKWELL);
    let old = Cubin::parse(&image).unwrap();
    let mut editor = Editor::new(&old);
    editor.replace(named(&old, "rotates"), &EXIT, NOP).unwrap();
    let patched = editor.finish();

    let new = Cubin::parse(&patched).unwrap();
    assert!(old.has_second_copy() && !new.has_second_copy());
    let capsule = old.section_named(".nv.capmerc.text.rotates").unwrap();
    assert!(patched[capsule.file_range()].iter().all(|&byte| byte == 0));
    // Data that both copies name must stay.
    let kept = old.sections().iter().filter(|it| !it.name.contains("merc."));
    for (old, new) in kept.zip(new.sections()).filter(|(it, _)| it.name != ".text.rotates") {
        assert_eq!((old.name, old.data), (new.name, new.data));
    }
    assert!(!nvidia("cuobjdump", &["-elf"], &patched).contains(".nv.capmerc"));
}

#[test]
fn an_edit_that_does_not_fit_changes_nothing() {
    let image = build(JUMP_TABLE);
    let cubin = Cubin::parse(&image).unwrap();
    let (mut editor, function) = (Editor::new(&cubin), named(&cubin, "jump_table"));
    assert!(editor.overwrite(function, &EXIT).is_err());
    assert!(editor.replace(function, &EXIT[..8], NOP).is_err());
    assert!(editor.replace(function, &EXIT.repeat(1000), NOP).is_err());
    assert!(!editor.is_changed());
    editor.replace(function, &EXIT, NOP).unwrap();
    assert!(editor.overwrite(function, function.code()).is_err());
}
