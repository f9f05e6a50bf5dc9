//! What analyses read off a meaning.

use sass_common::{ByteOffset, Sm};
use sass_isa::Catalog;
use sass_meaning::{Fact, Meaning, Node, Place, Sum, Term};

fn meaning(text: &str) -> Meaning {
    let table = Catalog::builtin().table(Sm::new(90)).unwrap();
    Meaning::of(&table.assemble(text, Default::default(), ByteOffset(0)).unwrap()).unwrap()
}

fn show_sum(sum: &Sum) -> String {
    let terms = sum.terms.iter().map(|(term, weight)| match weight {
        1 => show_term(term),
        _ => format!("{weight}*{}", show_term(term)),
    });
    let number = (sum.number != 0 || sum.terms.is_empty()).then(|| format!("{:#x}", sum.number));
    Vec::from_iter(terms.chain(number)).join(" + ")
}

fn show_term(term: &Term) -> String {
    match term {
        Term::Register(register) => register.to_string(),
        Term::Constant { bank, index, offset } => format!("c[{bank}][{index:?} + {offset}]"),
        Term::Loaded(nth) => format!("loaded[{nth}]"),
        Term::Carry => "carry".into(),
        Term::Product(it) => format!("({}) * ({})", show_sum(&it[0]), show_sum(&it[1])),
        Term::Mask(word, bits) => format!("({}) & {bits:#x}", show_sum(word)),
        Term::Choice(it) => format!("({}) or ({})", show_sum(&it[0]), show_sum(&it[1])),
        Term::Other(_) => "other".into(),
    }
}

#[test]
fn each_word_is_a_weighted_sum() {
    for (text, register, expected) in [
        ("IMAD.MOV.U32 R0, RZ, RZ, R2", "R0", "R2"),
        ("HFMA2.MMA R0, -RZ, RZ, 0, 2.384185791015625e-07", "R0", "0x4"),
        ("CS2R R0, SRZ", "R1", "0x0"),
        ("LDC.64 R0, c[0x3][R4+0x10]", "R1", "c[3][Some(R4) + 20]"),
        ("LDC.U8 R0, c[0x0][0x10]", "R0", "other"),
        ("LDG.E.64 R0, desc[UR4][R2.64]", "R1", "loaded[1]"),
        ("IADD3 R0, -R1, 0x8, R2", "R0", "-1*R1 + R2 + 0x8"),
        ("VIADD R0, R1, 0x8", "R0", "R1 + 0x8"),
        ("LEA R0, R1, R2, 0x3", "R0", "8*R1 + R2"),
        ("SHF.L.U32 R0, R1, 0x2, RZ", "R0", "4*R1"),
        ("IMAD.WIDE R2, R0, 0x4, R6", "R2", "4*R0 + R6"),
        ("IMAD.WIDE R2, R0, 0x4, R6", "R3", "carry + R7 + carry"),
        ("IMAD.X R1, R3, 0x1, ~R5, P0", "R1", "R3 + -1*R5 + carry + 0xffffffff"),
        ("LEA.HI.X R1, R0, R5, R3, 0x2, P0", "R1", "other + R5 + carry"),
        ("IMAD R0, R1, R2, R3", "R0", "(R1) * (R2) + R3"),
        ("LOP3.LUT R0, R1, 0x7c, RZ, 0xc0, !PT", "R0", "(R1) & 0x7c"),
        ("SEL R0, R1, 0x5, P0", "R0", "(R1) or (0x5)"),
    ] {
        let sum = meaning(text).sum(register.parse().unwrap()).unwrap();
        assert_eq!(show_sum(&sum), expected, "{register} of {text}");
    }
}

#[test]
fn a_predicate_implies_what_all_its_rows_agree_on() {
    for (text, holds, expected) in [
        ("ISETP.EQ.AND P0, PT, R1, R2, !P1", true, "R1 = R2, P1 is false"),
        ("ISETP.EQ.AND P0, PT, R1, R2, !P1", false, ""),
        ("ISETP.EQ.AND P2, P0, R1, R2, PT", false, "R1 = R2"),
        ("ISETP.NE.OR P0, PT, R1, RZ, P1", false, "R1 = 0, P1 is false"),
        ("ISETP.GE.U32.AND P0, PT, R1, 0x1, PT", false, "R1 = 0"),
        ("ISETP.GE.U32.AND P0, PT, R1, 0x2, PT", false, ""),
        ("ISETP.GT.U32.AND.EX P0, PT, R1, RZ, PT, P1", false, "P1 is false, R1 = 0"),
        ("LOP3.LUT P0, RZ, R1, R2, R3, 0xfe, !PT", false, "R1 = 0, R2 = 0, R3 = 0"),
        ("PLOP3.LUT P0, PT, P1, P2, PT, 0x20, 0x0", true, "P1 is true, P2 is false"),
    ] {
        let meaning = meaning(text);
        let show = |id| show_sum(&meaning.sum_at(id));
        let facts =
            meaning.facts("P0".parse().unwrap(), holds).into_iter().map(|fact| match fact {
                Fact::Predicate(predicate, value) => format!("{predicate} is {value}"),
                Fact::Zero(word) => format!("{} = 0", show(word)),
                Fact::Equal([a, b]) => format!("{} = {}", show(a), show(b)),
            });
        assert_eq!(Vec::from_iter(facts).join(", "), expected, "{text} gives {holds}");
    }
}

#[test]
fn factors_sums_and_comparisons_of_floats_are_told_apart() {
    for (text, factors, adds, only_decides) in [
        ("FFMA R0, R1, R2, R3", "R1 R2", true, false),
        ("FADD R0, R1, R2", "", true, false),
        ("FMUL R0, R1, 2", "R1", false, false),
        ("FSET.BF.LT.AND R0, R1, R2, PT", "", false, true),
    ] {
        let meaning = meaning(text);
        let mut found = Vec::from_iter(meaning.factors().iter().map(show_term));
        found.sort();
        let found = (&*found.join(" "), meaning.adds(), meaning.only_decides());
        assert_eq!(found, (factors, adds, only_decides), "{text}");
    }
}

#[test]
fn a_bit_is_followed_through_a_permutation() {
    let meaning = meaning("PRMT R0, R1, 0x654, R2");
    let source = |bit| {
        let (node, bit) = meaning.bit_source(meaning.written("R0".parse().unwrap())?, bit)?;
        Some((meaning[node].clone(), bit))
    };
    let read = |name: &str| Node::Read(Place::Register(name.parse().unwrap()));
    assert_eq!([source(9), source(25)], [Some((read("R2"), 9)), Some((read("R1"), 1))]);
}
