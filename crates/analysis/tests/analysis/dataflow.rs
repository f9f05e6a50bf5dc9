//! Def-use.

use sass_analysis::{Body, Calls, Dataflow, Node, Runners};
use sass_listing::Listing;

/// Asks a question about the last store of the first function.
fn ask<T>(code: &str, question: impl Fn(&Body<'_>, &Dataflow<'_>, Node) -> T) -> T {
    let listing = Listing::new(90, code);
    let program = listing.program();
    let calls = Calls::new(&program);
    let body = Body::new(&calls, 0);
    let is_store = |&node: &Node| body.mnemonic(node).is_some_and(|it| it.name() == "STS");
    let store = body.nodes().filter(is_store).last().unwrap();
    question(&body, &Dataflow::new(&body).unwrap(), store)
}

/// The offsets of the instructions whose results that store reads.
fn stored(code: &str) -> Vec<u32> {
    ask(code, |body, dataflow, store| {
        let definitions = dataflow.definitions(store).unwrap();
        definitions.into_iter().map(|node| body.place(node).offset.0).collect()
    })
}

#[test]
fn a_use_sees_each_definition_that_reaches_it() {
    let code = "kernel k
              POPC R0, R9
              POPC R0, R8
              @P0 BRA `join
              BREV R0, R8
        join: @P1 FLO.U32 R0, R8
              STS [RZ], R0
              EXIT";
    assert_eq!(stored(code), [0x10, 0x30, 0x40]);
}

#[test]
fn a_value_is_followed_through_copies_and_a_callee_s_spill() {
    let code = "kernel k
              POPC R2, R9
              IMAD.MOV.U32 R16, RZ, RZ, R2
        top:  CALL.ABS.NOINC 0x0 -> saves
              @P0 BRA `top
              STS [RZ], R16
              EXIT
        device saves
              IADD3 R1, R1, -0x8, RZ
              STL [R1+0x4], R16
              BREV R16, R4
              LDL R16, [R1+0x4]
              IADD3 R1, R1, 0x8, RZ
              RET.ABS.NODEC R20 0x0";
    assert_eq!(stored(code), [0x0]);
}

#[test]
fn a_copy_is_known_by_what_it_computes() {
    let through =
        |between: &str| stored(&format!("kernel k\nPOPC R2, R9\n{between}\nSTS [RZ], R0"));
    for copy in [
        "LOP3.LUT R0, RZ, R2, RZ, 0xfc, !PT",
        "SEL R0, R2, R3, PT",
        "SHF.R.U32.HI R0, RZ, RZ, R2",
        "IMAD.WIDE R0, RZ, RZ, R2",
    ] {
        assert_eq!(through(copy), [0x0], "{copy}");
    }
    for change in [
        "IMAD.MOV R0, RZ, RZ, -R2",
        "LOP3.LUT R0, RZ, R2, RZ, 0x33, !PT",
        // The linker replaces the zero and the truth table.
        "IADD3 R0, R2, 0x0, RZ -> data",
        "LOP3.LUT R0, RZ, R2, RZ, 0xfc, !PT -> data",
    ] {
        assert_eq!(through(change), [0x10], "{change}");
    }
}

#[test]
fn an_equality_of_the_thread_index_picks_one_thread() {
    use Runners::{OneOfEachBlock, Unknown};
    for (condition, expected) in [
        ("ISETP.EQ.AND P0, PT, R0, RZ, PT", OneOfEachBlock),
        ("ISETP.NE.AND P1, P0, R0, 0x5, PT", OneOfEachBlock),
        ("ISETP.EQ.AND P1, P0, R0, 0x5, PT", Unknown),
        ("ISETP.EQ.AND P1, PT, R0, RZ, PT\nFSETP.GT.AND P0, PT, R4, R5, P1", OneOfEachBlock),
        ("ISETP.EQ.AND P1, PT, R0, RZ, PT\nISETP.GT.OR P0, PT, R4, R5, P1", Unknown),
        (
            "ISETP.NE.AND P1, PT, R0, RZ, PT\nPLOP3.LUT P0, PT, P2, P1, PT, 0x20, 0x0",
            OneOfEachBlock,
        ),
        (
            "LOP3.LUT P1, RZ, R0, 0x1f, RZ, 0xc0, !PT\nPLOP3.LUT P0, PT, P1, PT, PT, 0x8, 0x0",
            Unknown,
        ),
        ("ELECT P0, URZ, PT", OneOfEachBlock),
    ] {
        let code = format!("kernel k\nS2R R0, SR_TID.X\n{condition}\n@P0 STS [RZ], R2\nEXIT");
        let runners = ask(&code, |_, dataflow, store| dataflow.runners(store));
        assert_eq!(runners, Some(expected), "{condition}");
    }
}

#[test]
fn a_result_that_is_plainly_used_is_used() {
    for (after, is_plain, is_used) in [
        ("SHFL.IDX PT, R4, R0, RZ, 0x1f", true, true),
        ("ISETP.NE.AND P0, PT, R0, RZ, PT", true, true),
        ("POPC R4, R0", false, true),
        ("IADD3 R4, R0, RZ, RZ", false, false),
        ("MOV R0, RZ\nSHFL.IDX PT, R4, R0, RZ, 0x1f", false, false),
        ("@!PT STS [RZ], R0", false, false),
    ] {
        let atomic = "ATOMG.E.ADD.STRONG.GPU PT, R0, desc[UR4][R2.64], R5";
        let code = format!("kernel k\n{atomic}\n{after}\nSTS [RZ], RZ\nEXIT");
        let found = ask(&code, |body, dataflow, _| {
            let atomic = body.nodes().next().unwrap();
            (body.is_plainly_used(atomic), dataflow.is_used(atomic))
        });
        assert_eq!(found, (is_plain, is_used), "{after}");
    }
}
