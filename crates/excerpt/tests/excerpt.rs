//! Excerpts of sound and of damaged cubins. The tests of `check` run them.

use std::{collections::HashMap, fs, iter};

use sass_cubin::{Cubin, Function, FunctionKind};
use sass_excerpt::{bind, cut, survey};
use sass_isa::Catalog;
use sass_testkit::cubin;

fn resources(function: Function) -> impl PartialEq + use<> {
    let sizes = (function.register_count(), function.stack_size(), function.shared_memory_size());
    (function.code().to_vec(), sizes, function.parameters(), function.relocations().count())
}

#[test]
fn a_kernel_keeps_its_code_its_resources_and_its_lines() {
    for flag in ["-lineinfo", "-G"] {
        let image = fs::read(cubin("accesses.cu", "sm_90", &[flag])).unwrap();
        let whole = Cubin::parse(&image).unwrap();
        let staying = survey(&whole, Catalog::builtin().table(whole.sm()).unwrap()).unwrap();
        assert_eq!(Vec::from_iter(staying), ["load_constant"]);
        for kernel in whole.functions().filter(|it| it.kind() == FunctionKind::Kernel) {
            let excerpt = cut(kernel).cubin;
            let excerpt = Cubin::parse(&excerpt).unwrap();
            let kernels = excerpt.functions().filter(|it| it.kind() == FunctionKind::Kernel);
            assert_eq!(Vec::from_iter(kernels.map(Function::name)), [kernel.name()]);
            for new in excerpt.functions() {
                let old = whole.function(whole.indices_named(new.name())[0]).unwrap();
                assert!(resources(new) == resources(old), "{flag} {}", new.name());
                let start = Default::default();
                assert_eq!(new.source_location(start), old.source_location(start));
            }
        }
    }
}

#[test]
fn whatever_passes_the_survey_can_be_cut_and_bound() {
    let sound = fs::read(cubin("accesses.cu", "sm_90", &["-lineinfo"])).unwrap();
    let table = Catalog::builtin().table("sm_90".parse().unwrap()).unwrap();
    let (mut random, mut passed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let mut image = sound.clone();
        for _ in 0..20 {
            image[random.usize(..sound.len())] = random.u8(..);
        }
        let Ok(whole) = Cubin::parse(&image) else { continue };
        let Some(kernel) = whole.function(random.usize(..whole.functions().len())) else {
            continue;
        };
        if survey(&whole, table).is_ok() {
            let excerpt = cut(kernel);
            let addresses = iter::zip(excerpt.variables.iter().map(String::as_str), 1..);
            let addresses = HashMap::from_iter(addresses);
            passed +=
                Cubin::parse(&excerpt.cubin).map_or(0, |it| bind(&it, &addresses).len().min(1));
        }
    }
    assert!(passed > 20, "{passed}");
}
