//! Def-use.

use sass_analysis::{Body, Calls, Dataflow};

use crate::listing::Listing;

/// The offsets of the instructions whose results the last store of the first function reads.
fn stored(code: &str) -> Vec<u32> {
    let listing = Listing::new(90, code);
    let program = listing.program();
    let calls = Calls::new(&program);
    let body = Body::new(&calls, 0);
    let store = body
        .nodes()
        .filter(|&node| body.mnemonic(node).is_some_and(|it| it.name() == "STS"))
        .last()
        .unwrap();
    let definitions = Dataflow::new(&body).unwrap().definitions(store).unwrap();
    definitions.into_iter().map(|node| body.place(node).offset.0).collect()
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
