//! Instructions that people and passes write.

use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Unprinted, Word};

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
fn numbers_are_read_as_people_write_them() {
    for (written, printed) in [
        ("FADD R1, R2, 0.1", "FADD R1, R2, 0.10000000149011611938"),
        ("FADD R1, R2, -.5f", "FADD R1, R2, -0.5"),
        ("FADD R1, R2, 25E-2", "FADD R1, R2, 0.25"),
        ("FADD R1, R2, 0x3fc00000", "FADD R1, R2, 1.5"),
        ("FADD R1, R2, 0f3FC00000", "FADD R1, R2, 1.5"),
        ("FADD R1, R2, -inf", "FADD R1, R2, -INF"),
        ("HADD2 R1, R2, 0.1, 0x3c00", "HADD2 R1, R2, 0.0999755859375, 1"),
        ("DADD R2, R2, 0x3ff80000", "DADD R2, R2, 1.5"),
        ("DADD R2, R2, 0xbff8000000000000", "DADD R2, R2, -1.5"),
        ("LDS R1, [R2-0x10]", "LDS R1, [R2+-0x10]"),
        ("LDS R1, [ R2 - 16 ]", "LDS R1, [R2+-0x10]"),
        ("MOV R1, 0X1F", "MOV R1, 0x1f"),
    ] {
        assert_eq!(assemble(written, Control::default()), printed);
    }
}

#[test]
fn a_refusal_says_what_would_fit() {
    let mut wrong = Vec::new();
    for (written, advice) in [
        ("IADD4 R1, R2", "sm_90 has no instruction IADD4; did you mean IADD3?"),
        ("fadd R1, R2, R3", "did you mean FADD?"),
        ("FADD R1, R2", "FADD takes `R, R, R`, `R, R, UR`, `R, R, imm`, "),
        ("LDG.E R1, R2", "LDG takes `R, [R]`"),
        ("LDG.E R1, [R2.64]", "writes such an access as `LDG.E R1, desc[UR4][R2.64]`"),
        ("LDS R1, desc[UR4][R2]", "writes such an access as `LDS R1, [R2]`"),
        ("LDS R1, [R2+0x1000000]", "does not fit its field, which holds -0x800000 to 0x7fffff"),
        ("UMOV UR70, 0x1", "UR70 does not fit its field, which holds UR0 to UR62"),
        ("MOV R1, 0.5", "which holds an integer; the bits of that float are 0x3f000000"),
        ("MOV R1, 1.0", "write 1 for that, or 0x3f800000 for the bits of the float"),
        ("FADD R1, R2, 1e39", "1e39 does not fit its field, which holds an f32"),
        ("DADD R2, R2, 0.1", "the upper 32 bits of an f64; write 0.10000002384185791016, or"),
        ("@UP0 EXIT", "its guard must be one of P0 to P6"),
        ("MEMBAR.SC.GUP", "MEMBAR has no modifier .GUP; did you mean .GPU?"),
        ("MEMBAR.SC.PLANET", "MEMBAR has no modifier .PLANET; it has .ALL, "),
        ("MEMBAR.GPU.SC", "did you mean `MEMBAR.SC.GPU`?"),
        ("ISETP.NE P0, PT, R1, RZ, PT", "did you mean `ISETP.NE.AND P0, PT, R1, RZ, PT`, "),
        ("IADD3 R1, |R2|, R3, RZ", "did you mean `IADD3 R1, R2, R3, RZ`?"),
        ("S2R R1, SR_TID_X", "it has no operand SR_TID_X; did you mean SR_TID.X?"),
    ] {
        let message = assemble(written, Control::default());
        wrong.extend((!message.contains(advice)).then_some(message));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    let message = assemble("NOP", Control { stall: 15, ..Control::default() });
    assert!(message.ends_with("it cannot be scheduled with `stall=15`; add `yield`"), "{message}");
}

#[test]
fn a_wrong_opcode_is_told_the_right_one() {
    let mut instruction = Instruction::parse("FADD R1, R2, 1.5").unwrap();
    instruction.row = "FADD_0x221".parse().unwrap();
    let message = table(90).encode(&instruction, HERE).unwrap_err().to_string();
    assert!(message.ends_with("with opcode 0x421, and not 0x221; leave the opcode out"));
}

#[test]
fn of_rows_that_print_alike_the_compilers_is_taken() {
    for (sm, text, row) in [
        (75, "BAR.SYNC 0x0", "BAR_0xb1d"),
        (90, "BAR.SYNC.DEFER_BLOCKING 0x0", "BAR_0xb1d"),
        (75, "SHFL.IDX PT, R0, R1, R2, R3", "SHFL_0x389"),
        (80, "LDL R0, [R1]", "LDL_0x983"),
    ] {
        assert_eq!(table(sm).try_assemble(text, HERE).unwrap().row.to_string(), row);
    }
}

#[test]
fn reuse_marks_give_their_flags() {
    let flags = |text| {
        let instruction = Instruction::parse(text).unwrap();
        table(90).reuse_flags(table(90).encode(&instruction, HERE).unwrap(), &instruction)
    };
    assert_eq!(flags("FFMA R1, R2.reuse, R3, -R4.reuse"), Some(0b101));
    assert_eq!(flags("IADD3 R1, PT, R2, R3.reuse, RZ"), Some(0b010));
    assert_eq!(flags("FFMA R1.reuse, R2, R3, R4"), None);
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
