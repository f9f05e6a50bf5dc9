//! The built-in rules on the kernels that they name as examples.

use std::fs;

use sass_cubin::Cubin;
use sass_isa::Catalog;
use sass_signatures::{Finding, Rules};

use crate::all_builtin_rules;

/// The names of the functions in `kernels/<file>`, and what the rules find in them.
fn scan(rules: &Rules, file: &str, sm: &str, flags: &[&str]) -> (Vec<String>, Vec<Finding>) {
    let bytes = match sm {
        "sm_70" | "sm_72" => sass_testkit::volta_cubin(file, sm),
        _ => fs::read(sass_testkit::cubin(file, sm, flags)).unwrap(),
    };
    let cubin = Cubin::parse(&bytes).unwrap();
    let verdict =
        rules.scan(&sass_load::program(&cubin, Catalog::builtin().table(cubin.sm()).unwrap()));
    assert_eq!(verdict.gaps, [], "{file} {sm} {flags:?}");
    (cubin.functions().map(|it| it.name().to_owned()).collect(), verdict.findings)
}

fn assert_examples_hold(file: &str, sm: &str, flags: &[&str]) {
    let rules = all_builtin_rules();
    let (names, findings) = scan(&rules, file, sm, flags);
    let (mut wrong, mut count) = (Vec::new(), 0);
    for rule in rules.rules() {
        let examples = rule.examples.iter().filter(|example| example.file.ends_with(file));
        for expectation in examples.flat_map(|example| &example.expectations) {
            for name in expectation.select(&names).unwrap().into_iter().map(|index| &names[index]) {
                let level = findings
                    .iter()
                    .find(|it| it.rule == rule.id && it.name == *name)
                    .map(|it| it.level);
                wrong.extend(
                    (level != expectation.level).then(|| format!("{} {name}: {level:?}", rule.id)),
                );
                count += 1;
            }
        }
    }
    assert!(count >= 9 && wrong.is_empty(), "{file} {sm} {flags:?}: {wrong:#?}");
}

#[test]
fn channel_examples_hold_on_each_generation() {
    for sm in ["sm_70", "sm_75", "sm_80", "sm_90", "sm_100", "sm_120"] {
        assert_examples_hold("idioms.cu", sm, &[]);
        assert_examples_hold("disguises.cu", sm, &[]);
    }
    assert_examples_hold("signatures.cu", "sm_90", &[]);
    assert_examples_hold("signatures.cu", "sm_120", &[]);
}

#[test]
fn channel_examples_hold_however_they_are_built() {
    for flags in [&["-rdc=true"][..], &["-Xptxas", "-O1"], &["-G"]] {
        assert_examples_hold("idioms.cu", "sm_90", flags);
    }
}

#[test]
fn memory_model_examples_hold_on_each_generation() {
    for sm in ["sm_72", "sm_75", "sm_90", "sm_120"] {
        assert_examples_hold("races.cu", sm, &[]);
    }
    assert_examples_hold("memory_model.cu", "sm_90", &[]);
}

#[test]
fn a_finding_names_its_loop_and_its_instructions() {
    let (_, findings) = scan(&Rules::load(&[], &[]).unwrap(), "infer.cu", "sm_90", &[]);
    let [finding] = &findings[..] else { panic!("{findings:#?}") };
    assert_eq!(finding.name, "infer_kernel");
    assert_eq!(finding.message, "MEMBAR.GPU counted loop, no ordered consumer (bb2, 7 insns)");
    let evidence: Vec<_> =
        finding.evidence.iter().map(|it| format!("{}: {}", it.role, it.text)).collect();
    assert_eq!(evidence, ["the instruction: MEMBAR.SC.GPU", "closes the loop: @!P0 BRA 0x80"]);
}
