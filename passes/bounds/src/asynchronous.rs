//! What Hopper's asynchronous instructions touch: bulk and tensor copies, stores into another block,
//! and a warpgroup's matrix operations. The host has no accesses for most of them, since their
//! operands are packed. All was read off what ptxas emits for each PTX instruction.

use sass_pass_sdk::{
    Address, Function, Op, OperandKind, Register,
    ledger::attempt::{READS, WRITES},
};

use crate::{
    access::{Access, Only, Part, Reach, Space},
    roots::Sums,
};

/// The architecture on which these layouts were seen.
const HOPPER: u32 = 90;
/// Copies and matrices are laid out in units of this many bytes.
pub const UNIT: u32 = 16;
const MBARRIER_BYTES: u32 = 8;
/// A matrix is made of *core matrices*, each of this many rows of one unit.
pub const CORE_ROWS: u32 = 8;
/// The units in a row of a dense operand, whatever its type.
const DENSE_DEPTH: u32 = 2;

/// An operand of a warpgroup's operation, whose descriptor is in two uniform registers.
#[derive(Clone, Copy)]
pub struct Matrix {
    /// How many core matrices it has along M or N.
    pub length: u32,
    /// How many along K.
    pub depth: u32,
    /// Whether M or N runs along its rows in memory, and not K.
    pub is_transposed: bool,
}

/// None unless `op` is such an instruction, in a form that we know.
pub fn access(function: &Function, op: Op, sums: &mut Sums) -> Option<Access> {
    let mnemonic = function.mnemonic(op);
    let reaches = match mnemonic.as_str() {
        _ if function.sm() != HOPPER => return None,
        "UBLKCP" | "UBLKRED" => bulk_copy(function, op, sums)?,
        "UTMALDG" => {
            let place = address(function, op, 0)?;
            vec![shared(place, UNIT, WRITES), mbarrier(place)]
        }
        "UTMASTG" | "UTMAREDG" => vec![shared(address(function, op, 0)?, UNIT, READS)],
        "STAS" | "REDAS" => remote_store(function, op)?,
        "HGMMA" | "IGMMA" | "QGMMA" | "BGMMA" => matrices(function, op)?,
        _ => return None,
    };
    // Sums that start at zero stay zero if their operation is skipped. Any others stay as they were.
    let written = function.results(op).into_iter().filter_map(|it| function.register_holding(it));
    let is_fresh = |it: &Register| !it.file.is_predicate() && function.input_in(op, *it).is_none();
    let is_product = reaches.iter().any(|it| matches!(it.part, Part::EndOfMatrix(_)));
    Some(Access {
        op,
        guard: function.guard(op),
        signals: reaches.iter().any(|it| it.is_barrier),
        reaches,
        results: written.filter(|it| is_product && is_fresh(it)).collect(),
        is_collective: false,
        is_uniform: false,
        is_retried: false,
        is_asynchronous: true,
    })
}

/// `UBLKCP.S.G [UR6], [UR8], UR4` copies to shared memory from global memory.
fn bulk_copy(function: &Function, op: Op, sums: &mut Sums) -> Option<Vec<Reach>> {
    let OperandKind::Register(length) = function.operands(op).get(2)?.kind else { return None };
    let (text, mut reaches) = (function.text(op), Vec::new());
    let stores = if function.mnemonic(op) == "UBLKRED" { READS | WRITES } else { WRITES };
    for (nth, (letter, direction)) in modifiers(&text).zip([stores, READS]).enumerate() {
        let place = address(function, op, nth)?;
        let space = match letter {
            "G" => Space::Global(sums.ask(function, op, [place.uniform + 1])),
            "S" => Space::Shared,
            _ => return None,
        };
        let first = Reach { space, only: Only::Unless0(length), ..shared(place, UNIT, direction) };
        reaches.extend([first, Reach { part: Part::EndOfCopy(length), ..first }]);
        reaches.extend((nth == 0 && letter == "S").then(|| mbarrier(place)));
    }
    Some(reaches)
}

/// `STAS [R6.64], R5` stores at R6. Each block of a cluster has as much shared memory as this one.
fn remote_store(function: &Function, op: Op) -> Option<Vec<Reach>> {
    let &[access] = &function.accesses(op)?[..] else { return None };
    let place = access.address;
    let is_known = place.has_wide_base && place.uniform.is_constant();
    is_known.then(|| vec![shared(place, access.bytes, WRITES), mbarrier(place)])
}

/// `gdesc[UR4]` has the descriptor of A in UR4 and UR5, and that of B in UR6 and UR7. A register
/// before it holds A instead.
fn matrices(function: &Function, op: Op) -> Option<Vec<Reach>> {
    let text = function.text(op);
    let shape = modifiers(&text).find(|it| it.contains('x'))?;
    let sizes: Vec<u32> = shape.split('x').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let &[m, n, _] = &sizes[..] else { return None };
    let matrix = |place: Address, rows: u32, depth, mark| {
        let matrix = Matrix { length: rows / CORE_ROWS, depth, is_transposed: text.contains(mark) };
        Reach { part: Part::EndOfMatrix(matrix), ..shared(place, UNIT, READS) }
    };
    let a = address(function, op, 1);
    let pair = a.or_else(|| address(function, op, 2))?;
    // A sparse A is packed to half its depth.
    let depth = if function.has_modifier(op, "SP") { 2 * DENSE_DEPTH } else { DENSE_DEPTH };
    let b = matrix(Address { uniform: pair.uniform + 2, ..pair }, n, depth, ".tnspB");
    Some(a.map(|place| matrix(place, m, DENSE_DEPTH, ".tnspA")).into_iter().chain([b]).collect())
}

/// The words after the mnemonic, in order.
fn modifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(' ').find(|word| !word.starts_with('@')).unwrap_or_default().split('.').skip(1)
}

fn address(function: &Function, op: Op, nth: usize) -> Option<Address> {
    match function.operands(op).get(nth)?.kind {
        OperandKind::Address(address) => Some(address),
        _ => None,
    }
}

fn shared(address: Address, bytes: u32, direction: u32) -> Reach {
    Reach {
        space: Space::Shared,
        address,
        part: Part::Start,
        alignment: 1,
        bytes,
        direction,
        used_words: 0,
        condition: None,
        only: Only::All,
        is_barrier: false,
    }
}

/// The mbarrier that counts what is written at `place`. Its address is in the next register.
fn mbarrier(place: Address) -> Reach {
    let address = Address { base: place.base + 1, uniform: place.uniform + 1, offset: 0, ..place };
    Reach { is_barrier: true, ..shared(address, MBARRIER_BYTES, READS | WRITES) }
}
