//! Code that works out an access's address and its root.

use sass_pass_sdk::{Address, Register};

use super::{Code, Limit, Pair, Root, Scratch, T2, T4, pair};
use crate::{access::Reach, target::signed};

const ZERO: Register = Register::general(Register::CONSTANT);

impl Code {
    /// The pointer whose allocation `reach` is held to. It is not in `T0` to `T3`.
    pub(super) fn root(&mut self, reach: &Reach, limit: &Limit) -> Pair {
        let Limit::Allocation { roots, may_lack_pointer, .. } = limit else { return pair(ZERO) };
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
            0 => self.line(&format!("IADD3 {to}, PT, PT, {base}, {}, RZ", signed(offset))),
            shift => emit!(self, "LEA {to}, {base}, {offset:#x}, {shift:#x}"),
        }
        if !uniform.is_constant() {
            emit!(self, "IADD3 {to}, PT, PT, {to}, {uniform}, RZ");
        }
    }
}
