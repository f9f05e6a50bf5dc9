//! The slow paths: the code that searches the ledger and writes to it.
//!
//! All threads of a warp go through a routine together, so each branch is on a vote and the rest is
//! guarded. R3 holds the site, or zero in a thread that takes no part. Throughout, R10 and R11 point
//! into the ledger, R12 to R15 hold an entry's bounds, and R0, R18 to R21 and P1 to P3 are scratch.

use sass_pass_sdk::ledger::{self, Allocator, attempt};

use crate::target::{Target, signed};

pub const JUDGE: &str = "judge";
pub const ALLOCATED: &str = "allocated";
pub const FREEING: &str = "freeing";

/// The bits of an attempt from this on choose among the cache's slots.
pub const SALT_SHIFT: u32 = 18;

const HEAP: u32 = Allocator::Heap as u32;

/// Takes an address in A0, its root in A2 and the attempt in A4; or for a window, an offset and the
/// last good one in A0. Answers whether the access is to be skipped.
pub fn judge(target: Target) -> String {
    use attempt::{BYTES, MAY_BE_UNLISTED, READ_POISON, SPACE};
    let (high, cache) = (target.high(), target.low(ledger::CACHE));
    let by_address = search(target, "address", ["R4", "R5"], "P4", "R16");
    let by_root = search(target, "root", ["R6", "R7"], "P4", "R17");
    let (entry, poison, record) = (load_entry(), find_poison(), record(target));
    let (freed, heap) = (ledger::FREED, HEAP);
    target.spell(&format!(
        "ISETP.NE.AND P0, PT, R3, RZ, PT
        MOV R11, {high:#x}
        LDL.64 R4, [A0]; LDL.64 R6, [A2]; LDL R8, [A4]
        LOP3.LUT R0, R8, {SPACE:#x}, RZ, 0xc0, !PT
        ISETP.EQ.AND P4, PT, R0, RZ, P0
        {by_address}
        {entry}

        // P5: the access lies within a live allocation.
        LOP3.LUT R0, R8, {BYTES:#x}, RZ, 0xc0, !PT
        IADD3 R18, P1, PT, R4, R0, RZ; IADD3.X R19, PT, PT, R5, RZ, RZ, P1, !PT
        ISETP.NE.AND P5, PT, R9, RZ, PT; ISETP.LT.U32.AND P5, PT, R9, {freed:#x}, P5
        ISETP.LE.U32.AND P1, PT, R18, R14, PT; ISETP.LE.U32.AND.EX P5, PT, R19, R15, P5, P1
        // P6: so does its root, which may also point just past it.
        ISETP.GE.U32.AND P1, PT, R6, R12, PT; ISETP.GE.U32.AND.EX P6, PT, R7, R13, P5, P1
        ISETP.LE.U32.AND P1, PT, R6, R14, PT; ISETP.LE.U32.AND.EX P6, PT, R7, R15, P6, P1

        // A kernel can free the heap's objects at any time, so those are not cached.
        ISETP.NE.AND P1, PT, R9, {heap:#x}, P6
        SHF.R.U32.HI R0, RZ, 0x10, R6; SHF.R.U32.HI R18, RZ, {SALT_SHIFT:#x}, R8
        IADD3 R0, PT, PT, R0, R18, RZ; LEA R10, R0, {cache:#x}, 0x4
        @P1 STG.E.128.STRONG.GPU [R10], R12

        // A root in another allocation is a fault. One in none says nothing.
        @P6 ISETP.NE.AND P4, PT, RZ, RZ, PT
        {by_root}
        ISETP.EQ.AND P5, PT, R17, RZ, P5
        ISETP.NE.AND P1, PT, R17, RZ, PT; SEL R16, R17, R16, P1
        LOP3.LUT R0, R8, {MAY_BE_UNLISTED:#x}, RZ, 0xc0, !PT
        ISETP.NE.AND P1, PT, R0, RZ, PT; ISETP.EQ.AND P1, PT, R16, RZ, P1
        @P1 ISETP.NE.AND P0, PT, RZ, RZ, PT
        @P5 ISETP.NE.AND P0, PT, RZ, RZ, PT
        SEL R17, RZ, 0x1, !P0

        {poison}
        @P6 LOP3.LUT R8, R8, {READ_POISON:#x}, RZ, 0xfc, !PT
        @P6 ISETP.EQ.AND P0, PT, RZ, RZ, PT
        {entry}
        LOP3.LUT R0, R8, {SPACE:#x}, RZ, 0xc0, !PT; ISETP.NE.AND P1, PT, R0, RZ, PT
        LOP3.LUT R0, R8, {BYTES:#x}, RZ, 0xc0, !PT
        @P1 IADD3 R14, PT, PT, R5, R0, RZ; @P1 MOV R5, RZ
        {record}
        MOV R3, R17"
    ))
}

/// Sets P6 in the threads of P5 that would use a word of poison.
fn find_poison() -> String {
    let (first, poison) = (attempt::USED_WORDS.trailing_zeros(), signed(ledger::POISON));
    let word = |nth: u32| {
        let bit = 1 << (first + nth);
        format!(
            "LOP3.LUT R0, R8, {bit:#x}, RZ, 0xc0, !PT; ISETP.NE.AND P1, PT, R0, RZ, P5
            MOV R0, RZ; @P1 LDG.E.STRONG.GPU R0, [R18]
            ISETP.EQ.OR P6, PT, R0, {poison}, P6; IADD3 R18, PT, PT, R18, 0x4, RZ\n"
        )
    };
    let start = "ISETP.NE.AND P6, PT, RZ, RZ, PT
        LOP3.LUT R18, R4, 0xfffffffc, RZ, 0xc0, !PT; MOV R19, R5\n";
    (0..4).map(word).fold(start.into(), |all, word| all + &word)
}

/// Takes what `malloc` gave in A0 and the size that it was asked for in A2, and files the object.
pub fn allocated(target: Target) -> String {
    let high = target.high();
    let [levels, overflowed] =
        [ledger::LEVELS_IN_USE + 4, ledger::HEAP_OVERFLOWED].map(|it| target.low(it));
    let last = signed(target.low(ledger::BYTES - ledger::ENTRY_BYTES));
    let shifts = (0..).map(|level| ledger::FIRST_SHIFT + ledger::SHIFT_STEP * level);
    let level = |(shift, next): (u32, u32)| {
        format!(
            "ISETP.GT.U32.AND P1, PT, R6, {:#x}, PT; @P1 MOV R18, {:#x}\n",
            1 << shift,
            2 * next
        )
    };
    let levels_by_size: String = shifts.take_while(|&it| it < 31).zip(1..).map(level).collect();
    let (top, slot) = (2 * (ledger::LEVELS - 1), first_slot(target, ["R4", "R5"]));
    let (state, step) = (ledger::ENTRY_STATE, ledger::ENTRY_BYTES);
    target.spell(&format!(
        "MOV R11, {high:#x}; LDL.64 R4, [A0]; LDL.64 R6, [A2]
        LOP3.LUT R0, R4, R5, RZ, 0xfc, !PT; ISETP.NE.AND P0, PT, R0, RZ, PT
        // Even an empty object must be found when it is freed.
        LOP3.LUT R0, R6, R7, RZ, 0xfc, !PT; ISETP.EQ.AND P1, PT, R0, RZ, PT; @P1 MOV R6, 0x1
        MOV R18, RZ
        {levels_by_size}
        ISETP.NE.AND P1, PT, R7, RZ, PT; @P1 MOV R18, {top:#x}
        MOV R0, 0x3; SHF.L.U32 R0, R0, R18, RZ; MOV R10, {levels:#x}
        @P0 ATOMG.E.OR.STRONG.GPU PT, R0, [R10], R0
        IADD3 R18, PT, PT, R18, 0x10, RZ
        {slot}
        IADD3 R6, P1, PT, R4, R6, RZ; IADD3.X R7, PT, PT, R5, R7, RZ, P1, !PT
        MOV R14, R4; MOV R15, R5; MOV R9, {HEAP:#x}

        claim:
        @P0 LDG.E.64.STRONG.GPU R12, [R10]
        // It is free if its start is all zeros or all ones.
        IADD3 R0, PT, PT, R12, 0x1, RZ
        ISETP.LT.U32.AND P1, PT, R0, 0x2, P0; ISETP.EQ.AND P1, PT, R12, R13, P1
        @P1 ATOMG.E.CAS.64.STRONG.GPU PT, R16, [R10], R12, R14
        ISETP.EQ.AND P1, PT, R16, R12, P1; ISETP.EQ.AND P1, PT, R17, R13, P1
        @P1 STG.E.STRONG.GPU [R10+{state:#x}], R9
        @P1 STG.E.64.STRONG.GPU [R10+0x8], R6
        @P1 ISETP.NE.AND P0, PT, RZ, RZ, PT
        IADD3 R10, PT, PT, R10, {step:#x}, RZ
        ISETP.EQ.AND P1, PT, R10, {last}, P0
        @P1 MOV R10, {overflowed:#x}
        @P1 STG.E.STRONG.GPU [R10], R9
        @P1 ISETP.NE.AND P0, PT, RZ, RZ, PT
        VOTE.ANY P1, P0
        @P1 BRA claim"
    ))
}

/// Takes what is to be freed in A0, and leaves there what the heap is to get instead: nothing after
/// a fault, and otherwise the object that has been in quarantine for longest.
pub fn freeing(target: Target) -> String {
    let high = target.high();
    let [frees, ring] = [ledger::HEAP_FREES, ledger::HEAP_QUARANTINE].map(|it| target.low(it));
    let find = search(target, "object", ["R4", "R5"], "P0", "R16");
    let (entry, record) = (load_entry(), record(target));
    let (state, freed) = (ledger::ENTRY_STATE, HEAP | ledger::FREED);
    let (largest, places) = (ledger::LARGEST_QUARANTINED_OBJECT, ledger::QUARANTINED_OBJECTS - 1);
    target.spell(&format!(
        "MOV R11, {high:#x}; LDL.64 R4, [A0]; MOV R8, RZ
        LOP3.LUT R0, R4, R5, RZ, 0xfc, !PT; ISETP.NE.AND P0, PT, R0, RZ, PT
        {find}
        {entry}
        // P5: this thread is the one that frees a live object.
        ISETP.EQ.AND P5, PT, R9, {HEAP:#x}, PT; ISETP.EQ.AND P5, PT, R12, R4, P5
        MOV R0, {freed:#x}
        @P5 ATOMG.E.EXCH.STRONG.GPU PT, R9, [R10+{state:#x}], R0
        ISETP.EQ.AND P5, PT, R9, {HEAP:#x}, P5
        @P5 ISETP.NE.AND P0, PT, RZ, RZ, PT
        {record}

        SEL R16, R16, RZ, P5
        IADD3 R0, PT, PT, R14, -R12, RZ; ISETP.LE.U32.AND P4, PT, R0, {largest:#x}, P5
        MOV R10, {frees:#x}; MOV R0, 0x1
        @P4 ATOMG.E.ADD.STRONG.GPU PT, R0, [R10], R0
        LOP3.LUT R0, R0, {places:#x}, RZ, 0xc0, !PT; LEA R10, R0, {ring:#x}, 0x2
        @P4 ATOMG.E.EXCH.STRONG.GPU PT, R16, [R10], R16
        ISETP.NE.AND P4, PT, R16, RZ, PT
        MOV R10, R16; MOV R4, RZ; MOV R5, RZ
        @P4 LDG.E.64.STRONG.GPU R4, [R10]
        STL.64 [A0], R4
        MOV R12, 0xffffffff; MOV R13, 0xffffffff; MOV R14, RZ; MOV R15, RZ
        @P4 STG.E.128.STRONG.GPU [R10], R12"
    ))
}

/// Points `found` at the entry that holds an address, in the threads of `wanted`; or zeroes it.
fn search(target: Target, label: &str, address: [&str; 2], wanted: &str, found: &str) -> String {
    let ([low, high], slot) = (address, first_slot(target, address));
    let (levels, step) = (target.low(ledger::LEVELS_IN_USE), ledger::ENTRY_BYTES);
    format!(
        "MOV {found}, RZ; MOV R10, {levels:#x}
        LDG.E.64.STRONG.GPU R18, [R10]
        LEA R0, R19, R18, 0x10

        {label}_cell:
        ISETP.NE.AND P1, PT, R0, RZ, {wanted}; ISETP.EQ.AND P1, PT, {found}, RZ, P1
        VOTE.ANY P2, P1
        @!P2 BRA {label}_done
        FLO.U32 R18, R0
        MOV R19, 0x1; SHF.L.U32 R19, R19, R18, RZ; LOP3.LUT R0, R0, R19, RZ, 0x3c, !PT
        {slot}

        {label}_slot:
        @P1 LDG.E.128.STRONG.GPU R12, [R10]
        LOP3.LUT R19, R12, R13, RZ, 0xfc, !PT; ISETP.NE.AND P1, PT, R19, RZ, P1
        ISETP.GE.U32.AND P3, PT, {low}, R12, PT; ISETP.GE.U32.AND.EX P2, PT, {high}, R13, P1, P3
        ISETP.LT.U32.AND P3, PT, {low}, R14, PT; ISETP.LT.U32.AND.EX P2, PT, {high}, R15, P2, P3
        SEL {found}, R10, {found}, P2; ISETP.EQ.AND P1, PT, {found}, RZ, P1
        IADD3 R10, PT, PT, R10, {step:#x}, RZ
        VOTE.ANY P2, P1
        @P2 BRA {label}_slot
        BRA {label}_cell
        {label}_done:"
    )
}

/// Points R10 at the slot that [`ledger::filing`] gives. R18 is the number of a bit among the levels
/// in use: it names the table, the level, and whether the cell is the one before the address's own.
fn first_slot(target: Target, [low, high]: [&str; 2]) -> String {
    use ledger::{FIRST_SHIFT, SHIFT_STEP, SLOTS};
    let (levels, factor) = (ledger::LEVELS - 1, signed(ledger::HASH_FACTOR));
    let (dropped, table) = (u32::BITS - ledger::HASH_BITS, target.low(ledger::TABLE));
    let entry_shift = ledger::ENTRY_BYTES.ilog2();
    format!(
        "SHF.R.U32.HI R19, RZ, 0x1, R18; LOP3.LUT R19, R19, {levels:#x}, RZ, 0xc0, !PT
        MOV R20, {FIRST_SHIFT:#x}; IMAD R19, R19, {SHIFT_STEP:#x}, R20
        SHF.R.U64 R20, {low}, R19, {high}
        LOP3.LUT R21, R18, 0x1, RZ, 0xc0, !PT; IADD3 R20, PT, PT, R20, -R21, R19
        IMAD R20, R20, {factor}, RZ; SHF.R.U32.HI R20, RZ, {dropped:#x}, R20
        SHF.R.U32.HI R21, RZ, 0x4, R18; IMAD R20, R21, {SLOTS:#x}, R20
        LEA R10, R20, {table:#x}, {entry_shift:#x}"
    )
}

/// Loads the bounds of the entry in R16, and its state into R9. They are zeros if there is none.
fn load_entry() -> String {
    let state = ledger::ENTRY_STATE;
    format!(
        "MOV R9, RZ; MOV R12, RZ; MOV R13, RZ; MOV R14, RZ; MOV R15, RZ
        MOV R10, R16; ISETP.NE.AND P1, PT, R16, RZ, PT
        @P1 LDG.E.128.STRONG.GPU R12, [R10]
        @P1 LDG.E.STRONG.GPU R9, [R10+{state:#x}]"
    )
}

/// Writes a [`ledger::Fault`] for the first of the threads of P0 at this site. R4 holds the
/// address, R8 the attempt and R9 the state. Reads of poison count apart from other faults.
fn record(target: Target) -> String {
    let (count, faults) = (target.low(ledger::FAULT_COUNT), target.low(ledger::FAULTS));
    let (most, size_shift) = (ledger::MOST_FAULTS, ledger::Fault::BYTES.ilog2());
    let poison = attempt::READ_POISON;
    format!(
        "VOTE.ANY P1, P0
        @!P1 BRA recorded
        LOP3.LUT R0, R8, {poison:#x}, RZ, 0xc0, !PT; ISETP.NE.AND P1, PT, R0, RZ, PT
        SEL R0, R0, 0x1, P1; MOV R10, R3
        @P0 ATOMG.E.OR.STRONG.GPU PT, R18, [R10], R0
        LOP3.LUT R18, R18, R0, RZ, 0xc0, !PT; ISETP.EQ.AND P0, PT, R18, RZ, P0
        MOV R10, {count:#x}; MOV R0, 0x1
        @P0 ATOMG.E.ADD.STRONG.GPU PT, R18, [R10], R0
        ISETP.LT.U32.AND P0, PT, R18, {most:#x}, P0
        LEA R10, R18, {faults:#x}, {size_shift:#x}
        MOV R6, R3; MOV R7, R8
        @P0 STG.E.128.STRONG.GPU [R10], R4
        @P0 STG.E.128.STRONG.GPU [R10+0x10], R12
        S2R R4, SR_TID.X; S2R R5, SR_TID.Y; S2R R6, SR_TID.Z; MOV R7, R9
        @P0 STG.E.128.STRONG.GPU [R10+0x20], R4
        S2R R4, SR_CTAID.X; S2R R5, SR_CTAID.Y; S2R R6, SR_CTAID.Z; MOV R7, 0x1
        @P0 STG.E.128.STRONG.GPU [R10+0x30], R4
        recorded:"
    )
}
