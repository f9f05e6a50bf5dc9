//! A user's own tables, sound and unsound.

use sass_common::{ByteOffset, Sm};
use sass_isa::{Catalog, Table, Word};

/// Version 1 of the format, which every later release must read.
const SAMPLE: &str = r#"sass2mlir-table 1
targets sm_90 sm_130
uniform-registers 63

list @sizes ".U8;;.64;.128"

row PEEK_0x123
form 0x000fe200000000000000000002017123 PEEK.U8 R1, [R2]
  fixed 74=0
  spare 64-71=0xff
  allow 24-31=255:"1;0"
  guard P
  modifiers 72-73:@sizes
  , R(16-23) access 72-73:"w1;w1;w2;w4"
  , R(24-31) before "[" access "r1"
  + int(40-63;signed) after "]"
"#;

#[test]
fn a_users_table_comes_before_the_built_in_ones() {
    let catalog = Catalog::with_tables(vec![("own".into(), SAMPLE.into())]).unwrap();
    let word = Word(0x000fe200000002ff_fffff00002017123);
    for number in [90, 130] {
        let instruction = catalog.table(Sm::new(number)).unwrap().decode(word, ByteOffset(0));
        assert_eq!(instruction.unwrap().to_string(), "PEEK.64 R1, [R2+-0x10]");
    }
    assert!(catalog.table(Sm::new(80)).unwrap().rows().len() > 1);
}

#[test]
fn a_mistake_is_named_by_its_line() {
    for (right, wrong, message) in [
        ("table 1", "table 2", "own: this release reads table format 1, not 2"),
        ("targets sm_90", "targets hopper", "own: `targets sm_…` must follow the version"),
        ("PEEK_0x123", "PEEK_0x2123", "own:7: "),
        ("74=0", "74=2", "own:9: "),
        ("\"1;0\"", "\"1\"", "own:11: "),
        (":@sizes", ":@lost", "own:13: "),
        ("R(16-23)", "R(16-200)", "own:14: "),
    ] {
        let error = Table::parse("own", SAMPLE.replace(right, wrong)).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
