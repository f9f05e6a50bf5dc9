//! The registers that instructions read and write.

use sass_common::ByteOffset;
use sass_isa::{Control, Register, Word};

use crate::table;

/// An architecture, an instruction, what it writes and what it reads.
const CASES: &[(u16, &str, &str, &str)] = &[
    (90, "@P1 IMAD.WIDE R2, R4, R5, R6", "R2 R3", "P1 R4 R5 R6 R7"),
    (90, "LDG.E.128 R4, desc[UR8][R2.64]", "R4 R5 R6 R7", "UR8 UR9 R2 R3"),
    (80, "LDG.E R0, [R2.64]", "R0", "R2 R3 UR4 UR5"),
    (75, "F2FP.PACK_AB R0, R1, R2", "R0", "R1 R2"),
    (90, "HMMA.16816.F32 R4, R8, R12, RZ", "R4 R5 R6 R7", "R8 R9 R10 R11 R12 R13"),
    (90, "HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ", "R24 R25 R26 R27", "UR4 UR5 UR6 UR7"),
    (90, "ULDC.64 UR4, c[0x0][0x208]", "UR4 UR5", ""),
    (90, "R2P PR, R0, 0x5", "P0 P2", "R0"),
    (90, "P2R R0, PR, RZ, 0x6", "R0", "P1 P2"),
    (120, "DADD R2, R4, R6", "R2 R3", "R4 R5 R6 R7"),
];

fn names(registers: impl Iterator<Item = Register>) -> String {
    registers.map(|register| register.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn widths_follow_the_modifiers() {
    for &(sm, text, writes, reads) in CASES {
        let instruction = table(sm).assemble(text, Control::default(), ByteOffset(0)).unwrap();
        assert_eq!(
            (&*names(instruction.defs()), &*names(instruction.uses())),
            (writes, reads),
            "{text}"
        );
    }
}

#[test]
fn matrices_that_are_wider_than_the_gaps_of_probing_keep_their_widths() {
    let product = table(90)
        .assemble("DMMA.16x8x16 R0, R8, R24, R32", Control::default(), ByteOffset(0))
        .unwrap();
    let reads: Vec<_> = product.terms.iter().map(|term| term.access.reads).collect();
    assert_eq!(reads, [0, 16, 8, 8]);
}

#[test]
fn a_copy_to_shared_memory_reads_its_unprinted_descriptor() {
    for sm in [80, 86, 89] {
        let copy =
            table(sm).decode(Word(0x0003e20008101d4a_00000000503e7fae), ByteOffset(0)).unwrap();
        assert_eq!(copy.to_string(), "LDGSTS.E.BYPASS.LTC128B.128 [R62], [R80.64], P0");
        assert_eq!(names(copy.uses()), "R62 R80 R81 P0 UR10 UR11");
    }
}
