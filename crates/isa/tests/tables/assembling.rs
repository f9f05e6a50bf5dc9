//! Instructions that people and passes write.

use sass_common::ByteOffset;
use sass_isa::{Control, Unprinted, Word};

use crate::table;

const HERE: ByteOffset = ByteOffset(0x40);

fn assemble(text: &str, control: Control) -> String {
    table(90)
        .assemble(text, control, HERE)
        .map_or_else(|error| error.to_string(), |it| it.to_string())
}

#[test]
fn spellings_that_follow_from_a_value_are_optional() {
    for (written, printed) in [
        ("IMAD R1, R2, 0x1, R3", "IMAD.IADD R1, R2, 0x1, R3"),
        ("LDS R1, [R2+0x0]", "LDS R1, [R2]"),
        ("IADD3 R1, R2, 0xffffffff, RZ", "IADD3 R1, R2, -0x1, RZ"),
        ("MOV R1, -0x1", "MOV R1, 0xffffffff"),
        ("MOV R1, 16", "MOV R1, 0x10"),
        ("@!P0 BRA 0x0;", "@!P0 BRA 0x0"),
    ] {
        assert_eq!(assemble(written, Control::default()), printed);
    }
}

#[test]
fn a_refusal_gives_the_cause() {
    for (written, cause) in [
        ("IADD4 R1, R2", "has no instruction IADD4; did you mean IADD3?"),
        ("IADD3 R1, R2", "IADD3 takes other operands"),
        ("MOV R1, 0x100000000", "0x100000000 does not fit its field"),
        ("FADD R1, R2, 0.1", "0.10000000000000000555 does not fit its field"),
        ("@UP0 EXIT", "it cannot take this guard"),
        ("MEMBAR.SC.PLANET", "no word has these modifiers, marks and names together"),
    ] {
        let message = assemble(written, Control::default());
        assert!(message.ends_with(cause), "{message}");
    }
    let message = assemble("NOP", Control { stall: 15, ..Control::default() });
    assert_eq!(message, "`NOP` cannot be encoded: it cannot be scheduled with `stall=15`");
}

#[test]
fn new_instructions_get_the_spare_bits_that_compilers_write() {
    let control = Control::default();
    let instruction = table(90).assemble("IADD3 R2, R2, R3, RZ", control, HERE).unwrap();
    assert_eq!(table(90).encode(&instruction, HERE), Ok(Word(0x000fe20007ffe0ff_0000000302027210)));
}

#[test]
fn words_that_print_alike_differ_in_a_named_bit() {
    let first_carry = table(90).decode(Word(0x000fe20007f1e0ff_0000000302027210), HERE).unwrap();
    let second_carry = table(90).decode(Word(0x000fe200078fe0ff_0000000302027210), HERE).unwrap();
    assert_eq!(first_carry.to_string(), second_carry.to_string());
    assert_eq!(first_carry.unprinted, []);
    assert_eq!(second_carry.unprinted, [Unprinted { first_bit: 81, value: 1 }]);
}

#[test]
fn a_lone_carry_is_assembled_as_the_first() {
    for text in ["IADD3 R2, P0, R2, c[0x0][0x8], R3", "IADD3.X R2, P0, R2, 0x5, R3, P1, !PT"] {
        let instruction = table(90).assemble(text, Control::default(), HERE).unwrap();
        assert_eq!(table(90).encode(&instruction, HERE).unwrap().0 >> 81 & 0x3f, 0o70, "{text}");
    }
}

/// A Hopper GPU refuses these with zeros there.
#[test]
fn rows_that_no_compiler_emits_get_the_spare_bits_of_their_siblings() {
    for text in ["IMAD R2, R2, R3, c[0x0][0x8]", "LEA R2, R2, c[0x0][0x8], 0x2"] {
        let instruction = table(90).assemble(text, Control::default(), HERE).unwrap();
        assert_eq!(table(90).encode(&instruction, HERE).unwrap().0 >> 87 & 0xf, 0xf, "{text}");
    }
}

#[test]
fn an_arrival_at_a_bare_uniform_address_decodes() {
    for sm in [80, 86, 89] {
        let instruction =
            table(sm).decode(Word(0x000fe2000c800404_00000000ffff7f8c), HERE).unwrap();
        assert_eq!(instruction.to_string(), "ATOMS.ARRIVE.64 RZ, [UR4]");
    }
}
