//! Code that works out an access's address and its root.

use sass_pass_sdk::{Address, Register};

use super::{Code, Limit, Pair, Root, Scratch, T2, T4, pair};
use crate::{
    access::{Part, Reach},
    asynchronous::{CORE_ROWS, Matrix, UNIT},
    target::signed,
};

/// Each number in a matrix's descriptor counts units, in this many bits.
const DESCRIPTOR_FIELD: u32 = 0x3fff;
const ZERO: Register = Register::general(Register::CONSTANT);

impl Code {
    /// The pointer whose allocation `reach` is held to. It is not in `T0` to `T3`.
    pub(super) fn root(&mut self, reach: &Reach, limit: &Limit) -> Pair {
        let Limit::Allocation { roots, may_lack_pointer, .. } = limit else { return pair(ZERO) };
        let reach = &Reach { part: Part::Start, ..*reach };
        let Some((&first, others)) = roots.split_first() else { return self.address(reach, T4) };
        let mut best = self.fetch(first, T4);
        for &other in others {
            let other = self.fetch(other, T2);
            best = self.choose(&best, &other[1].clone(), &other);
        }
        if *may_lack_pointer {
            let address = self.address(reach, T2);
            best = self.choose(&best, "RZ", &address);
        }
        best
    }

    /// `first` where its upper half is above `bar`, and else `second`.
    fn choose(&mut self, first: &Pair, bar: &str, second: &Pair) -> Pair {
        let ([low, high], [other_low, other_high]) = (first, second);
        emit!(
            self,
            "ISETP.GT.AND Q1, PT, {high}, {bar}, PT",
            "SEL T4, {low}, {other_low}, Q1",
            "SEL T5, {high}, {other_high}, Q1"
        );
        T4.pair()
    }

    fn fetch(&mut self, root: Root, scratch: Scratch) -> Pair {
        match root {
            Root::Kept(first) => pair(Register::general(first as u8)),
            Root::Constant(bank, 0) => self.fetch_constant(bank, "RZ", scratch),
            Root::Constant(bank, at) => self.fetch_constant(bank, &format!("{at:#x}"), scratch),
        }
    }

    fn fetch_constant(&mut self, bank: u32, place: &str, scratch: Scratch) -> Pair {
        let [low, high] = scratch.pair();
        emit!(self, "LDC.64 {low}, c[{bank:#x}][{place}]");
        [low, high]
    }

    /// The 64-bit address, in the instruction's own registers or else in `scratch`.
    pub(super) fn address(&mut self, reach: &Reach, scratch: Scratch) -> Pair {
        let (address, [to_low, to_high]) = (&reach.address, scratch.pair());
        let upper_half = if address.has_wide_base { address.base + 1 } else { ZERO };
        let mut sum = [address.base, upper_half].map(|register| register.to_string());
        if let Part::EndOfCopy(length) = reach.part {
            self.last_unit(length, &to_low);
            sum = [to_low.clone(), ZERO.to_string()];
        }
        if !address.uniform.is_constant() {
            sum = self.add_pair(&sum, &pair(address.uniform), scratch);
        }
        if address.offset != 0 || (sum[1] == "RZ" && sum[0] != "RZ") {
            sum = self.add(&sum, address.offset, scratch);
        }
        if reach.alignment > 1 {
            let ([low, high], mask) = (sum, reach.alignment.wrapping_neg());
            emit!(
                self,
                "LOP3.LUT {to_low}, {low}, {mask:#x}, RZ, 0xc0, !PT",
                "MOV {to_high}, {high}"
            );
            sum = scratch.pair();
        }
        sum
    }

    pub(super) fn add(&mut self, to: &Pair, number: i32, scratch: Scratch) -> Pair {
        let high = if number < 0 { "-0x1" } else { "RZ" };
        self.add_pair(to, &[signed(number.cast_unsigned()), high.into()], scratch)
    }

    fn add_pair(
        &mut self,
        [low, high]: &Pair,
        [more_low, more_high]: &Pair,
        scratch: Scratch,
    ) -> Pair {
        let [to_low, to_high] = scratch.pair();
        emit!(
            self,
            "IADD3 {to_low}, Q1, PT, {low}, {more_low}, RZ",
            "IADD3.X {to_high}, PT, PT, {high}, {more_high}, RZ, Q1, !PT"
        );
        [to_low, to_high]
    }

    /// Puts the lower half of the address, plus `more`, in `to`.
    pub(super) fn narrow_address(&mut self, reach: &Reach, more: u32, to: &str) {
        let Address { base, uniform, scale, offset, .. } = reach.address;
        let offset = more.wrapping_add_signed(offset);
        match scale.ilog2() {
            _ if let Part::EndOfCopy(length) = reach.part => self.last_unit(length, to),
            0 => self.line(&format!("IADD3 {to}, PT, PT, {base}, {}, RZ", signed(offset))),
            shift => emit!(self, "LEA {to}, {base}, {offset:#x}, {shift:#x}"),
        }
        if !uniform.is_constant() {
            emit!(self, "IADD3 {to}, PT, PT, {to}, {uniform}, RZ");
        }
    }

    pub(super) fn lower_half(&mut self, register: Register, to: &str) {
        emit!(self, "MOV {to}, {register}", "LOP3.LUT {to}, {to}, 0xffff, RZ, 0xc0, !PT");
    }

    /// Puts in `to` how far a copy's last unit lies from its first.
    fn last_unit(&mut self, length: Register, to: &str) {
        let (back, shift) = (UNIT.wrapping_neg(), UNIT.ilog2());
        self.lower_half(length, to);
        emit!(self, "LEA {to}, {to}, {back:#x}, {shift:#x}");
    }

    /// Puts in `T0` where the last row of a matrix starts, by PTX's canonical layouts.
    ///
    /// A descriptor has a start, a leading offset (`T3`), a stride (`T1`) and a mode (`T2`). Modes 1
    /// to 3 swizzle rows of `16 >> mode` units. The stride then steps from eight rows to the next
    /// eight, and the leading offset to where the rows go on. In mode 0, a row has one unit, the
    /// stride steps along M or N, and the leading offset along K.
    pub(super) fn end_of_matrix(&mut self, descriptor: Register, matrix: Matrix) {
        let [low, high] = pair(descriptor);
        let (along, down, rows) = (matrix.length - 1, matrix.depth - 1, CORE_ROWS - 1);
        let (widest, shift) = (16 * rows, UNIT.ilog2());
        emit!(self, "MOV T0, {low}; MOV T1, {high}");
        emit!(self, "SHF.R.U32.HI T2, RZ, 0x1e, T1; SHF.R.U32.HI T3, RZ, 0x10, T0");
        for field in ["T0", "T1", "T3"] {
            emit!(self, "LOP3.LUT {field}, {field}, {DESCRIPTOR_FIELD:#x}, RZ, 0xc0, !PT");
        }
        emit!(
            self,
            "ISETP.NE.AND Q1, PT, T2, RZ, PT",
            "MOV T4, {widest:#x}; SHF.R.U32.HI T4, RZ, T2, T4; SEL T4, T4, {rows:#x}, Q1",
            "IADD3 T0, PT, PT, T0, T4, RZ; MOV T5, {along:#x}"
        );
        // `T4` is to count leading offsets, and `T5` strides.
        if matrix.is_transposed {
            emit!(self, "SHF.L.U32 T4, T5, T2, RZ; SHF.R.U32.HI T4, RZ, 0x4, T4");
            emit!(self, "SEL T4, T4, {down:#x}, Q1; @Q1 MOV T5, {down:#x}");
        } else {
            emit!(self, "SEL T4, RZ, {down:#x}, Q1");
        }
        emit!(self, "IMAD T0, T3, T4, T0; IMAD T0, T1, T5, T0; SHF.L.U32 T0, T0, {shift:#x}, RZ");
    }
}
