//! The operand sets: random bits, and the values at which arithmetic changes its ways.

use fastrand::Rng;
use sass_meaning::float::Format;

/// The words of a set: those for registers, then the bytes in memory, then a bit for each predicate.
pub const WORDS: usize = 40;
pub const CELL: usize = 32;
pub const PREDICATES: usize = 36;

pub type Set = [u32; WORDS];

/// What an instruction takes its bytes in memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Any,
    /// The hardware traps on an mbarrier that no program could have made.
    Mbarrier,
}

/// The first `count` sets. Each is the same whatever the count.
pub fn sets(count: usize, cell: Cell) -> Vec<Set> {
    let set = |index: usize| {
        let mut random = Rng::with_seed(index as u64);
        // A tensor core mixes the values of a whole warp, so most warps have one kind of number.
        let of_warp = index / 32 % (KINDS + 4);
        let kind = if of_warp < KINDS { of_warp } else { random.usize(..KINDS) };
        let mut set = numbers(kind, &mut random);
        relate(&mut set, &mut random);
        set[PREDICATES] = random.u32(..);
        if cell == Cell::Mbarrier {
            mbarrier(&mut set, &mut random);
        }
        set
    };
    (0..count).map(set).collect()
}

const FORMATS: [Format; 4] = [Format::F32, Format::F64, Format::F16, Format::BF16];
const KINDS: usize = 4 + 3 * FORMATS.len();

fn numbers(kind: usize, random: &mut Rng) -> Set {
    let mut long = || match kind {
        0 => random.u64(..),
        1 => pack(32, || random.u64(..70)),
        2 => pack(32, || edge_integer(32, random)),
        3 => {
            let bits = [8, 16, 64][random.usize(..3)];
            pack(bits, || edge_integer(bits, random))
        }
        _ => {
            let format = FORMATS[kind % FORMATS.len()];
            pack(format.sign().ilog2() + 1, || float(format, kind / FORMATS.len(), random))
        }
    };
    let longs: [u64; WORDS / 2] = std::array::from_fn(|_| long());
    std::array::from_fn(|word| (longs[word / 2] >> (word % 2 * 32)) as u32)
}

fn pack(bits: u32, mut part: impl FnMut() -> u64) -> u64 {
    (0..64 / bits)
        .fold(0, |long: u64, _| long.unbounded_shl(bits) | part() & u64::MAX >> (64 - bits))
}

/// Zero or a power of two, or their neighbours or negations.
fn edge_integer(bits: u32, random: &mut Rng) -> u64 {
    let power = [0, 1 << (bits - 1), 1 << random.u32(..bits)][random.usize(..3)];
    let near = u64::wrapping_add_signed(power, random.i64(-1..=1));
    if random.bool() { near } else { near.wrapping_neg() }
}

/// `range` 1 is close to one, 2 is where integers and other formats end, and 3 is where this one does.
fn float(format: Format, range: usize, random: &mut Rng) -> u64 {
    let (exponent_bits, fraction_bits) = format.fields();
    let top = (1_i64 << exponent_bits) - 1;
    let limits = [-149, -126, -24, -14, -9, -6, -1, 0, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127];
    let exponent = match (range, random.u8(..4)) {
        (1, _) => top / 2 + random.i64(-4..=4),
        (2, _) => {
            (top / 2 + limits[random.usize(..limits.len())] + random.i64(-1..=1)).clamp(0, top - 1)
        }
        (_, 0) => 0,
        (_, 1) => top,
        _ => [1, top / 2, top - 1, top / 4][random.usize(..4)],
    };
    let fraction = match random.u8(..4) {
        0 => 0,
        1 => edge_integer(fraction_bits, random),
        // Few bits make ties.
        2 => random.u64(..) << random.u32(..fraction_bits),
        _ => random.u64(..),
    };
    (random.u64(..2) * format.sign())
        | (exponent.cast_unsigned() << fraction_bits)
        | fraction & ((1 << fraction_bits) - 1)
}

/// Makes some operands equal or nearly so, as random ones never are. Each has four words.
fn relate(set: &mut Set, random: &mut Rng) {
    for to in [4, 8, CELL] {
        if random.u8(..5) == 0 {
            set.copy_within(0..4, to);
            set[to + random.usize(..2)] ^= [0, 0, 1, 1 << 31][random.usize(..4)];
        }
    }
}

/// A barrier that waits for a few arrivals and bytes, and a count that it can take.
fn mbarrier(set: &mut Set, random: &mut Rng) {
    let negated = |count: u32, bits: u32| u64::from(count.wrapping_neg() & ((1 << bits) - 1));
    let pending = random.u32(1..4);
    let expected = pending + random.u32(1..100);
    let state = negated(expected, 20) << 1
        | negated(random.u32(..3), 21) << 21
        | negated(pending, 20) << 43;
    set[0] = random.u32(1..=pending);
    set[CELL..CELL + 2]
        .copy_from_slice(&[state as u32, (state >> 32) as u32 | random.u32(..2) << 31]);
}
