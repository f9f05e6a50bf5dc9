//! Code that works out an access's address and its root.

use super::{Code, Limit, Pair, Root, pair};
use crate::{access::Reach, text::signed};

impl Code {
    /// The pointer whose allocation `reach` is held to. It is not in `T0` to `T3`.
    pub(super) fn root(&mut self, reach: &Reach, limit: &Limit) -> Pair {
        let Limit::Allocation { roots, may_lack_pointer, .. } = limit else { return pair("RZ") };
        let Some((&first, others)) = roots.split_first() else { return self.address(reach, "T4") };
        let mut best = self.fetch(first, "T4");
        for &other in others {
            let other = self.fetch(other, "T2");
            best = self.choose(&best, &other[1].clone(), &other);
        }
        if *may_lack_pointer {
            let address = self.address(reach, "T2");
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
        pair("T4")
    }

    fn fetch(&mut self, root: Root, scratch: &str) -> Pair {
        match root {
            Root::Kept(first) => pair(&format!("R{first}")),
            Root::Constant(bank, 0) => self.fetch_constant(bank, "RZ", scratch),
            Root::Constant(bank, at) => self.fetch_constant(bank, &format!("{at:#x}"), scratch),
        }
    }

    fn fetch_constant(&mut self, bank: u32, place: &str, scratch: &str) -> Pair {
        emit!(self, "LDC.64 {scratch}, c[{bank:#x}][{place}]");
        pair(scratch)
    }

    /// The 64-bit address, in the instruction's own registers or else in `scratch`.
    pub(super) fn address(&mut self, reach: &Reach, scratch: &str) -> Pair {
        let (address, [to_low, to_high]) = (&reach.address, pair(scratch));
        let base = address.base.as_deref().unwrap_or("RZ");
        let mut sum = if reach.has_wide_base { pair(base) } else { [base.into(), "RZ".into()] };
        if let Some(uniform) = &address.uniform {
            sum = self.add_pair(&sum, &pair(uniform), scratch);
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
            sum = pair(scratch);
        }
        sum
    }

    pub(super) fn add(&mut self, to: &Pair, number: i32, scratch: &str) -> Pair {
        let high = if number < 0 { "-0x1" } else { "RZ" };
        self.add_pair(to, &[signed(number.cast_unsigned()), high.into()], scratch)
    }

    fn add_pair(
        &mut self,
        [low, high]: &Pair,
        [more_low, more_high]: &Pair,
        scratch: &str,
    ) -> Pair {
        let [to_low, to_high] = pair(scratch);
        emit!(
            self,
            "IADD3 {to_low}, Q1, PT, {low}, {more_low}, RZ",
            "IADD3.X {to_high}, PT, PT, {high}, {more_high}, RZ, Q1, !PT"
        );
        [to_low, to_high]
    }

    /// Puts the lower half of the address, plus `more`, in `to`.
    pub(super) fn narrow_address(&mut self, reach: &Reach, more: u32, to: &str) {
        let address = &reach.address;
        let base = address.base.as_deref().unwrap_or("RZ");
        let offset = more.wrapping_add_signed(address.offset);
        match address.suffix.strip_prefix('X').and_then(|scale| scale.parse().ok()).map(u32::ilog2)
        {
            Some(shift) => emit!(self, "LEA {to}, {base}, {offset:#x}, {shift:#x}"),
            None => self.line(&format!("IADD3 {to}, PT, PT, {base}, {}, RZ", signed(offset))),
        }
        if let Some(uniform) = &address.uniform {
            emit!(self, "IADD3 {to}, PT, PT, {to}, {uniform}, RZ");
        }
    }
}
