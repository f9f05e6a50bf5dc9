//! Def-use.

use sass_analysis::{Body, Budget, Calls, Dataflow, Node, Runners};
use sass_isa::semantics::Space;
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

#[test]
fn an_address_that_is_plainly_global_is_global() {
    use Space::{Global, Local, Shared};
    let (parameter, window) = ("LDC.64 R2, c[0x0][0x210]", "MOV R2, RZ\nS2R R3, SR_SWINHI");
    let (stack, spill) = ("MOV R2, R1\nMOV R3, RZ", "STL.64 [R1+0x8], R2\nCS2R R2, SRZ");
    let reload = "LDL.64 R2, [R1+0x8]";
    for (before, is_plain, space) in [
        (parameter.to_owned(), true, Global),
        (format!("{parameter}\nS2R R0, SR_TID.X\nIMAD.WIDE R2, R0, 0x4, R2"), true, Global),
        (format!("{window}\nLDG.E.64 R2, desc[UR4][R2.64]"), true, Global),
        (format!("{window}\n@P0 {parameter}"), true, Global),
        (format!("{parameter}\n{spill}\n{reload}"), true, Global),
        (format!("{parameter}\n@P0 {}", window.replace('\n', "\n@P0 ")), false, Global),
        (window.to_owned(), false, Shared),
        ("LDC.64 R2, c[0x0][0x18]".to_owned(), false, Shared),
        (format!("{window}\n@!PT {parameter}"), false, Shared),
        (format!("{window}\n{spill}\n{reload}"), false, Shared),
        // On the other path the registers are undefined.
        (format!("@P0 BRA `join\n{window}\njoin: NOP"), false, Shared),
        (stack.to_owned(), false, Local),
        (format!("{stack}\n{spill}\n{reload}"), false, Local),
        ("STL [R1], R1\nLDL R2, [R1]\nMOV R3, RZ".to_owned(), false, Local),
    ] {
        let code = format!("kernel k\n{before}\nST.E desc[UR4][R2.64], RZ\nSTS [RZ], RZ\nEXIT");
        let found = ask(&code, |body, dataflow, last| {
            let access = body.nodes().nth(last.index() - 1).unwrap();
            (body.is_plainly_global(access, &Budget::new(0)), dataflow.generic_space(access))
        });
        assert_eq!(found, (is_plain, space), "{before}");
    }
}

#[test]
fn a_test_decides_an_exit_across_a_branch_to_code_out_of_line() {
    let code = "kernel k
        top:  LD.E.STRONG.GPU R0, desc[UR4][R2.64]
              ISETP.NE.AND P0, PT, R0, RZ, PT
              @P1 BRA `far
              VOTE.ANY P0, P0
        back: @P0 BRA `top
              STS [RZ], RZ
              EXIT
        far:  NOP
              BRA `back";
    let found = ask(code, |body, dataflow, _| {
        let load = body.nodes().next().unwrap();
        (body.plainly_polls(load), dataflow.decides_exit(load), dataflow.decides_trip_count(load))
    });
    assert_eq!(found, (true, Some(true), Some(false)));
}

#[test]
fn a_large_callee_is_spliced_in_unless_many_calls_share_it() {
    let left_as_calls = |size: usize, other_calls: usize| {
        let call = "CALL.ABS.NOINC 0x0 -> shared\n";
        let (others, filler) = (call.repeat(other_calls), "NOP\n".repeat(size - 1));
        let code = format!(
            "kernel k\n{call}STS [RZ], RZ\nEXIT\nkernel others\n{others}EXIT
             device shared\n{filler}RET.ABS.NODEC R20 0x0"
        );
        ask(&code, |body, _, _| body.calls().count())
    };
    assert_eq!(
        [left_as_calls(1024, 100), left_as_calls(2048, 32), left_as_calls(2048, 33)],
        [0, 0, 1]
    );
}
