//! Code that records a fault in shared memory with no call, and on scratch registers alone.

use sass_pass_sdk::ledger::{self, Fault, attempt};

use super::Code;
use crate::access::Reach;

/// Where a [`Fault`]'s record has each special register.
const INDICES: [(u32, &str); 6] = [
    (0x20, "SR_TID.X"),
    (0x24, "SR_TID.Y"),
    (0x28, "SR_TID.Z"),
    (0x30, "SR_CTAID.X"),
    (0x34, "SR_CTAID.Y"),
    (0x38, "SR_CTAID.Z"),
];

impl Code {
    /// Writes a [`Fault`] for the first of the threads of `Q0` at this site. `T0` holds the offset
    /// and `T1` the last good one. A record starts out as zeros.
    pub(super) fn record(&mut self, reach: &Reach, site: u32) {
        let [count, faults] = [ledger::FAULT_COUNT, ledger::FAULTS].map(|it| self.target.low(it));
        let (high, most, shift) = (self.target.high(), ledger::MOST_FAULTS, Fault::BYTES.ilog2());
        let (attempt, bytes) = (attempt::SHARED | reach.direction | reach.bytes, reach.bytes);
        emit!(
            self,
            "MOV T2, {site:#x}; MOV T3, {high:#x}; MOV T5, 0x1",
            "@Q0 ATOMG.E.OR.STRONG.GPU PT, T4, [T2], T5",
            "LOP3.LUT T4, T4, 0x1, RZ, 0xc0, !PT; ISETP.EQ.AND Q1, PT, T4, RZ, Q0",
            "MOV T2, {count:#x}",
            "@Q1 ATOMG.E.ADD.STRONG.GPU PT, T4, [T2], T5",
            "ISETP.LT.U32.AND Q1, PT, T4, {most:#x}, Q1",
            "LEA T2, T4, {faults:#x}, {shift:#x}",
            "@Q1 STG.E.STRONG.GPU [T2], T0",
            "MOV T4, {site:#x}; MOV T5, {attempt:#x}",
            "@Q1 STG.E.64.STRONG.GPU [T2+0x8], T4",
            "IADD3 T4, PT, PT, T1, {bytes:#x}, RZ",
            "@Q1 STG.E.STRONG.GPU [T2+0x18], T4"
        );
        for (place, index) in INDICES {
            emit!(self, "S2R T4, {index}", "@Q1 STG.E.STRONG.GPU [T2+{place:#x}], T4");
        }
        emit!(self, "MOV T4, 0x1", "@Q1 STG.E.STRONG.GPU [T2+0x3c], T4");
    }
}
