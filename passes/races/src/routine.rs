//! The routine that writes a record to the trace.

use sass_pass_sdk::{Error, Function, Op, Result};
use sass_trace::{Event, Kind, PRESENT, RING_BYTES, RING_UNITS, RINGS, UNIT_BYTES, device, ring};

use crate::probe::Probe;

pub const RECORD: &str = "record";

/// Spreads the numbers of launches, which count up, so that an address can be added to them.
const LAUNCH_FACTOR: u32 = 0x1e37_79b1;
/// A warp that waits for room polls a copy of the ring's tail in device memory. Once in so many
/// turns it reads the tail itself, from host memory.
const LOOKS_AT_COPY: u32 = 128;

/// What the new code depends on: the architecture, the function and the process.
pub struct Target {
    /// The tool's own device memory.
    memory: u64,
    is_ordered: bool,
    /// These are offsets in constant bank 0.
    block_size: u32,
    grid_size: u32,
    cluster_size: Option<u32>,
    grid_id: u32,
    /// Kernels that run at once have different addresses here, even where graphs give them one id.
    bank_address: u32,
}

impl Target {
    pub fn new(function: &mut Function, is_ordered: bool) -> Result<Self> {
        let memory = function.ledger()?;
        let unknown = |what| Error::Refused(format!("its architecture has no known {what}"));
        let offset = |name| function.driver_offset(name).ok_or_else(|| unknown(name));
        Ok(Self {
            memory,
            is_ordered,
            block_size: offset("block-size")?,
            grid_size: offset("grid-size")?,
            cluster_size: function.driver_offset("cluster-size"),
            grid_id: offset("grid-id")?,
            bank_address: offset("parameters-address").or_else(|_| offset("bank-0-address"))?,
        })
    }

    /// The probe at a kernel's `first` op.
    pub fn start(&self, first: Op) -> Probe {
        let mut probe = Probe::before(first, Kind::Start);
        probe.require_first_lanes(1);
        probe.line(format_args!("LDC T0, {}; MOV T2, RZ", constant(self.grid_size)));
        let sizes = [
            ("T1", Some(self.grid_size + 4), 2, 16),
            ("T2", self.cluster_size, 3, 8),
            ("T3", Some(self.block_size), 3, 11),
        ];
        for (to, first, count, bits) in sizes {
            let Some(first) = first else { continue };
            probe.line(format_args!("LDC {to}, {}", constant(first)));
            for nth in 1..count {
                let (size, shift) = (constant(first + 4 * nth), bits * nth);
                probe.line(format_args!("LDC T4, {size}; LEA {to}, T4, {to}, {shift:#x}"));
            }
        }
        probe.with_words(4)
    }

    /// Takes a lane's operands in the last of A0 to A3, and the event in A4.
    ///
    /// R4 to R7 become the first half of the record's header. R10 and R11 point into the device's
    /// memory, and R20 and R21 into the trace. P0 holds in the lanes that take part, and P1 in one of those.
    pub fn record(&self) -> String {
        let (high, trace) = ((self.memory >> u32::BITS) as u32, self.low(device::TRACE));
        let (identify, reserve, wait) = (self.identify(), self.reserve(), self.wait_for_room());
        let (words, header) = (Event::WORDS_MASK, ring::RECORDS);
        let (second_half, operands) = (header + UNIT_BYTES / 2, header + UNIT_BYTES);
        let (places, unit_shift) = (RING_UNITS - 1, UNIT_BYTES.ilog2());
        format!(
            "MOV R10, {trace:#x}; MOV R11, {high:#x}
            LDG.E.64.STRONG.GPU R20, [R10]
            LDL R15, [A4]
            {identify}
            ISETP.NE.AND P0, PT, R3, RZ, PT; MOV R6, R3
            VOTE.ANY R7, PT, P0
            LOP3.LUT R8, R15, {words:#x}, RZ, 0xc0, !PT
            LOP3.LUT R0, R20, R21, RZ, 0xfc, !PT; ISETP.EQ.AND P2, PT, R0, RZ, PT
            VOTE.ANY P2, P2
            @P2 BRA done
            {reserve}
            {wait}

            LOP3.LUT R16, R16, {places:#x}, RZ, 0xc0, !PT; SHF.L.U32 R16, R16, {unit_shift:#x}, RZ
            IADD3 R20, P2, PT, R20, R16, RZ; IADD3.X R21, PT, PT, R21, RZ, RZ, P2, !PT
            MOV R12, RZ; MOV R13, RZ
            @P1 STG.E.128.STRONG.SYS [R20+{header:#x}], R4
            @P1 STG.E.128.STRONG.SYS [R20+{second_half:#x}], R12

            // A lane's operands follow those of the lanes before it.
            LDL.64 R16, [A0]; LDL.64 R18, [A2]
            S2R R0, SR_LTMASK; LOP3.LUT R0, R0, R7, RZ, 0xc0, !PT; POPC R0, R0
            IMAD R0, R0, R8, RZ; SHF.L.U32 R0, R0, 0x2, RZ
            IADD3 R20, P2, PT, R20, R0, RZ; IADD3.X R21, PT, PT, R21, RZ, RZ, P2, !PT
            LOP3.LUT R19, R19, {PRESENT:#x}, RZ, 0xfc, !PT
            ISETP.EQ.AND P2, PT, R8, 0x1, P0; ISETP.EQ.AND P3, PT, R8, 0x2, P0
            ISETP.EQ.AND P4, PT, R8, 0x4, P0
            @P2 STG.E.STRONG.SYS [R20+{operands:#x}], R19
            @P3 STG.E.64.STRONG.SYS [R20+{operands:#x}], R18
            @P4 STG.E.128.STRONG.SYS [R20+{operands:#x}], R16
            done:"
        )
    }

    /// Puts the launch in R4, the block's number in R5 and the warp's in R14.
    fn identify(&self) -> String {
        let [id, bank] = [self.grid_id, self.bank_address].map(constant);
        let [columns, rows] = [0, 4].map(|it| constant(self.grid_size + it));
        let [width, height] = [0, 4].map(|it| constant(self.block_size + it));
        format!(
            "S2R R5, SR_CTAID.X; S2R R6, SR_CTAID.Y; S2R R7, SR_CTAID.Z
            S2R R14, SR_TID.X; S2R R12, SR_TID.Y; S2R R13, SR_TID.Z
            LDC R4, {id}; LDC R0, {bank}
            LDC R8, {columns}; LDC R9, {rows}; LDC R16, {width}; LDC R17, {height}
            IMAD R4, R4, {LAUNCH_FACTOR:#x}, R0
            IMAD R6, R7, R9, R6; IMAD R5, R6, R8, R5
            IMAD R12, R13, R17, R12; IMAD R14, R12, R16, R14; SHF.R.U32.HI R14, RZ, 0x5, R14"
        )
    }

    /// Takes the record's place. Leaves the position in R16, and in R17 where the tail must be for it.
    /// The pointers then lead to the ring's head and to the ring.
    fn reserve(&self) -> String {
        let (block, rings) = (if self.is_ordered { "RZ" } else { "R5" }, RINGS - 1);
        let (head, head_shift) = (self.low(device::HEAD), device::HEAD_BYTES.ilog2());
        let unit_words = UNIT_BYTES / 4;
        let (header_and_padding, unit_shift) = (2 * unit_words - 1, unit_words.ilog2());
        format!(
            "IADD3 R0, PT, PT, R4, {block}, RZ; LOP3.LUT R0, R0, {rings:#x}, RZ, 0xc0, !PT
            LEA R10, R0, {head:#x}, {head_shift:#x}
            IMAD R0, R0, {RING_BYTES:#x}, RZ
            IADD3 R20, P2, PT, R20, R0, RZ; IADD3.X R21, PT, PT, R21, RZ, RZ, P2, !PT
            POPC R9, R7; FLO.U32 R17, R7; S2R R0, SR_LANEID
            IMAD R9, R9, R8, RZ; IADD3 R9, PT, PT, R9, {header_and_padding:#x}, RZ
            SHF.R.U32.HI R9, RZ, {unit_shift:#x}, R9
            ISETP.EQ.AND P1, PT, R0, R17, PT
            @P1 ATOMG.E.ADD.STRONG.SYS PT, R16, [R10], R9
            SHFL.IDX PT, R16, R16, R17, 0x1f
            IADD3 R17, PT, PT, R16, -{RING_UNITS:#x}, R9"
        )
    }

    /// Spins until the ring has room. It neither sleeps nor yields, since the compiler counts on
    /// the warp's other lanes staying put. A warp that runs out of patience ends all recording,
    /// which the command reports.
    fn wait_for_room(&self) -> String {
        let [trace, patience] = [device::TRACE, device::PATIENCE].map(|it| self.low(it));
        let (copy, overflowed, looks) = (device::TAIL_COPY, ring::OVERFLOWED, LOOKS_AT_COPY - 1);
        const { assert!(ring::TAIL == 0) };
        format!(
            "MOV R19, RZ
            look:
            LDG.E.STRONG.GPU R18, [R10+{copy:#x}]
            IADD3 R18, PT, PT, R18, -R17, RZ; ISETP.GE.AND P2, PT, R18, RZ, PT
            VOTE.ANY P2, P2
            @P2 BRA room
            IADD3 R19, PT, PT, R19, 0x1, RZ
            LOP3.LUT R0, R19, {looks:#x}, RZ, 0xc0, !PT; ISETP.NE.AND P2, PT, R0, RZ, PT
            VOTE.ANY P2, P2
            @P2 BRA look
            MOV R12, {patience:#x}; MOV R13, R11
            LDG.E.STRONG.GPU R0, [R12]
            @P1 LDG.E.STRONG.SYS R18, [R20]
            @P1 STG.E.STRONG.GPU [R10+{copy:#x}], R18
            ISETP.LT.U32.AND P2, PT, R19, R0, PT
            VOTE.ANY P2, P2
            @P2 BRA look
            MOV R12, {trace:#x}
            STG.E.STRONG.SYS [R20+{overflowed:#x}], R19
            STG.E.64.STRONG.GPU [R12], RZ
            BRA done
            room:"
        )
    }

    /// The lower half of the address of a `place` in the tool's device memory.
    fn low(&self, place: u32) -> u32 {
        self.memory as u32 + place
    }
}

fn constant(offset: u32) -> String {
    if offset == 0 { "c[0x0][RZ]".into() } else { format!("c[0x0][{offset:#x}]") }
}
