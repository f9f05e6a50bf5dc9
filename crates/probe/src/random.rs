//! Random words, drawn with no knowledge of any table.

use fastrand::Rng;
use sass_isa::{Control, Opcode, Word};

/// A word in which each bit is set with a chance of one in `2^rarity`.
pub(crate) fn sparse_bits(rng: &mut Rng, rarity: u32) -> u128 {
    (0..rarity).fold(u128::MAX, |bits, _| bits & rng.u128(..))
}

/// `bits` under `opcode`, with a control that nearly every instruction accepts.
pub(crate) fn calm_word(opcode: Opcode, bits: u128) -> Word {
    let control = Control::default().bits().expect("the default control is in range");
    Word(bits & !(Opcode::MASK | Control::MASK) | opcode.word().0 | control)
}

/// A word with the opcode of `model`, anywhere from close to it to unrelated.
///
/// Uniform bits alone would seldom hold `RZ` or a zero offset, which real code is full of, and
/// would mostly be rejected for their control.
pub(crate) fn near(model: Word, rng: &mut Rng) -> Word {
    let rarity = [1, 1, 2, 3, 4, 5][rng.usize(..6)];
    let control = if rng.u8(..4) == 0 { sparse_bits(rng, 3) } else { 0 };
    let mut bits = model.0 ^ (sparse_bits(rng, rarity) & !Control::MASK | control & Control::MASK);
    for _ in 0..rng.u8(..3) {
        let (first, bytes) = (rng.u32(2..9), [1, 1, 3, 4][rng.usize(..4)]);
        let span = ((1u128 << (8 * bytes)) - 1) << (8 * first);
        let fill = [0, span, 1 << (8 * first + rng.u32(..8 * bytes))][rng.usize(..3)];
        bits = bits & !span | fill;
    }
    Word(bits & !Opcode::MASK | model.opcode().word().0)
}
