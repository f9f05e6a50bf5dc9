//! Typed accesses.

use sass_common::ByteOffset;
use sass_isa::{
    Control, OperandKind,
    memory::{Direction, Location, Ordering},
    semantics::{Scope, Space},
};

use crate::{all_tables, table};

#[test]
fn an_access_has_its_space_width_ordering_and_scope() {
    use Direction::*;
    let (weak, gpu) = (Ordering::Weak, Ordering::Strong(Some(Scope::Gpu)));
    for (sm, text, expected) in [
        (90, "LDG.E.S16 R0, desc[UR4][R2.64]", &[(Some(Space::Global), Read, 2, weak)][..]),
        (75, "STG.E.64.SYS [R2], R4", &[(Some(Space::Global), Write, 8, weak)]),
        (
            90,
            "REDG.E.ADD.F64.RN.STRONG.GPU desc[UR4][R2.64], R4",
            &[(Some(Space::Global), Update, 8, gpu)],
        ),
        (90, "LDSM.16.M88.4 R4, [R2]", &[(Some(Space::Shared), Read, 16, weak)]),
        (90, "LDC.U8 R0, c[0x3][R2]", &[(None, Read, 1, weak)]),
        (
            80,
            "LDGSTS.E.BYPASS.128 [R0], [R2.64]",
            &[(Some(Space::Shared), Write, 16, weak), (Some(Space::Global), Read, 16, weak)],
        ),
        (80, "IADD3 R0, R1, c[0x0][0x8], RZ", &[]),
    ] {
        let instruction = table(sm).assemble(text, Control::default(), ByteOffset(0)).unwrap();
        let accesses = instruction.memory_accesses().unwrap().into_iter().map(|it| {
            let space =
                if let Location::Memory(space, _) = it.location { Some(space) } else { None };
            (space, it.direction, it.bytes, it.ordering)
        });
        assert_eq!(Vec::from_iter(accesses), expected, "{text}");
    }
}

#[test]
fn an_unknown_modifier_leaves_the_width_unknown() {
    let mut load = table(90).assemble("LDS R0, [R2]", Control::default(), ByteOffset(0)).unwrap();
    load.modifiers.push("512".into());
    assert_eq!(load.memory_accesses(), None);
}

#[test]
fn plain_loads_are_as_wide_as_the_registers_that_probing_found() {
    let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
    for (_, table) in all_tables() {
        let loads = table
            .rows()
            .iter()
            .filter(|row| ["LD", "LDG", "LDS", "LDL", "LDC"].contains(&&*row.id.mnemonic));
        for mut word in loads.flat_map(|row| table.vectors(row)).flat_map(|vector| [vector.word; 8])
        {
            word.0 ^= u128::from(random.u8(..8)) << 73;
            let Some(load) = table.decode(word, ByteOffset(0)) else { continue };
            let Some(access) = load.memory_accesses().and_then(|it| it.first().copied()) else {
                continue;
            };
            let results = load.operands().filter(
                |it| matches!(it.kind(), OperandKind::Register(it) if !it.file.is_predicate()),
            );
            let words: u32 = results.map(|it| u32::from(it.terms[0].access.writes)).sum();
            if words > 0 && !load.has_reserved_value() && access.bytes < 32 {
                assert_eq!(access.bytes.div_ceil(4), words, "{load}");
                compared += 1;
            }
        }
    }
    assert!(compared > 1000, "{compared}");
}
