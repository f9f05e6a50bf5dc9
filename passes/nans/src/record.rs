//! The routine that enters sites in the ledger.

use sass_pass_sdk::ledger::{self, Fault, made};

pub const NAME: &str = "record";

/// Takes a bit for each site of one checkpoint: in A0 those that made an infinity, in A1 those that
/// made a NaN, and in A2 those that are blind. R3 has the address of the first site, where two such
/// words tell which have been recorded.
pub fn routine(ledger: u64) -> String {
    let (high, low) = (ledger >> u32::BITS, |place: u32| ledger as u32 + place);
    let (count, faults) = (low(ledger::FAULT_COUNT), low(ledger::FAULTS));
    let (most, size_shift) = (ledger::MOST_FAULTS, Fault::BYTES.ilog2());
    let (nan, blindly) = (made::NAN, made::BLINDLY);
    let claim = |bits: &str, known: &str, place: &str| {
        format!(
            "LOP3.LUT P0, {bits}, {bits}, {known}, RZ, 0x30, !PT
            @P0 ATOMG.E.OR.STRONG.GPU PT, {known}, {place}, {bits}
            LOP3.LUT {bits}, {bits}, {known}, RZ, 0x30, !PT"
        )
    };
    let (infinities, nans) = (claim("R4", "R8", "[R10]"), claim("R5", "R9", "[R10+0x4]"));
    format!(
        "MOV R10, R3; MOV R11, {high:#x}; LDL.64 R4, [A0]; LDL R6, [A2]
        LDG.E.64.STRONG.GPU R8, [R10]
        {infinities}
        {nans}

        next:
        LOP3.LUT P0, R0, R4, R5, RZ, 0xfc, !PT; VOTE.ANY P1, P0
        @!P1 BRA done
        // R7 is the number of the lowest bit, and R0 that bit.
        BREV R0, R0; FLO.U32.SH R7, R0; MOV R0, 0x1; SHF.L.U32 R0, R0, R7, RZ
        MOV R15, RZ
        LOP3.LUT P1, RZ, R5, R0, RZ, 0xc0, !PT; @P1 MOV R15, {nan:#x}
        LOP3.LUT P1, RZ, R6, R0, RZ, 0xc0, !PT; @P1 LOP3.LUT R15, R15, {blindly:#x}, RZ, 0xfc, !PT
        LOP3.LUT R4, R4, R0, RZ, 0x30, !PT; LOP3.LUT R5, R5, R0, RZ, 0x30, !PT
        MOV R12, RZ; MOV R13, RZ; IADD3 R14, PT, PT, R3, R7, RZ

        MOV R10, {count:#x}; MOV R0, 0x1
        @P0 ATOMG.E.ADD.STRONG.GPU PT, R7, [R10], R0
        ISETP.LT.U32.AND P0, PT, R7, {most:#x}, P0
        LEA R10, R7, {faults:#x}, {size_shift:#x}
        @P0 STG.E.128.STRONG.GPU [R10], R12
        S2R R12, SR_TID.X; S2R R13, SR_TID.Y; S2R R14, SR_TID.Z; MOV R15, RZ
        @P0 STG.E.128.STRONG.GPU [R10+0x20], R12
        S2R R12, SR_CTAID.X; S2R R13, SR_CTAID.Y; S2R R14, SR_CTAID.Z; MOV R15, 0x1
        @P0 STG.E.128.STRONG.GPU [R10+0x30], R12
        BRA next
        done:"
    )
}
