//! The prober and the built-in tables, against the real disassembler.

use std::cell::Cell;

use sass_common::Sm;
use sass_isa::{Catalog, Opcode, Table};
use sass_probe::{Nvdisasm, Request, compare, probe, shares_encoding};

fn nvdisasm() -> Nvdisasm {
    Nvdisasm::at(&sass_testkit::tool("nvdisasm")).unwrap()
}

fn table(number: u16) -> &'static Table {
    Catalog::builtin().table(Sm::new(number)).unwrap()
}

#[test]
fn every_target_agrees_with_nvdisasm_on_random_words() {
    let nvdisasm = nvdisasm();
    // The older ones need the disassembler of CUDA 12, and `make differential-volta` tests those.
    for sm in Catalog::builtin().targets().into_iter().filter(|sm| !sm.is_before_turing()) {
        let comparison = compare(&nvdisasm, sm, table(sm.number), 5000, 1).unwrap();
        assert_eq!(comparison.disagreements, [], "{sm}");
        assert!(comparison.legal >= 5000 && comparison.rejected > 0, "{sm}");
    }
}

#[test]
fn the_differential_test_notices_a_wrong_table() {
    let text = table(90).text().replace(".FTZ", ".FLUSH");
    let wrong = Table::parse("wrong", text).unwrap();
    let comparison = compare(&nvdisasm(), Sm::new(90), &wrong, 1000, 1).unwrap();
    assert!(comparison.disagreements.iter().any(|it| it.ours.contains(".FLUSH")));
    assert!(!shares_encoding(&nvdisasm(), Sm::new(80), table(90)).unwrap());
}

#[test]
fn probing_gives_the_built_in_row_and_resumes_from_its_journal() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    let only = [Opcode::new(0x421).unwrap()];
    let run = || {
        let asked = Cell::new(0);
        let request = Request { sm: Sm::new(90), journal: Some(&journal), only: &only, old: None };
        let probed = probe(&nvdisasm(), request, &|progress| asked.set(progress.words)).unwrap();
        (probed.table.text().to_owned(), asked.get())
    };
    let (text, asked) = run();
    let row = &text[text.find("\nrow FADD_0x421\n").unwrap()..];
    assert!(table(90).text().contains(row), "{row}");
    assert!(asked > 0);
    assert_eq!(run(), (text, 0));
}

#[test]
fn an_unknown_target_or_program_is_an_error() {
    let request = Request { sm: Sm::new(999), journal: None, only: &[], old: None };
    let error = probe(&nvdisasm(), request, &|_| ()).unwrap_err().to_string();
    assert!(error.ends_with("it prints no life ranges for sm_999"), "{error}");
    let error = Nvdisasm::at("no-such-nvdisasm".as_ref()).unwrap_err().to_string();
    assert!(error.starts_with("no-such-nvdisasm: No such file"), "{error}");
}
