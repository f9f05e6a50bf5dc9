//! Which bytes of an instruction are checked.

use sass_pass_sdk::{
    self as sdk, Address, Direction, Function, Op, Predicate, Register, RegisterFile, Value,
    ledger::attempt::{READS, WRITES},
};

use crate::{
    asynchronous::{self, Matrix},
    mbarriers,
    roots::{Node, Sums},
};

/// The constant bank of `__constant__` variables. The others are laid out by the compiler.
const VARIABLE_BANK: u32 = 3;
const STACK_POINTER: Register = Register::general(1);
const WORD_BYTES: u32 = 4;
const LANES: u32 = 32;

/// An instruction that is to be checked.
pub struct Access {
    pub op: Op,
    pub guard: Option<Predicate>,
    /// A copy has two, and a generic access one for each space that it may turn out to be in.
    pub reaches: Vec<Reach>,
    /// The registers that it writes.
    pub results: Vec<Register>,
    /// Whether a warp can only run it as a whole.
    pub is_collective: bool,
    /// Whether it loads uniform registers. It then goes ahead, since no probe can zero those.
    pub is_uniform: bool,
    /// Whether the code tries it again until its result says that it worked.
    pub is_retried: bool,
    /// Whether it may stand amid a warpgroup's operations, during which no routine can be called.
    pub is_asynchronous: bool,
    /// Whether an mbarrier's phase may never end if it is skipped.
    pub signals: bool,
}

/// An instruction touches memory in a way that is not followed: as a texture, or in a way that
/// the host does not understand.
pub struct Unchecked;

/// Bytes that an instruction touches.
#[derive(Clone, Copy)]
pub struct Reach {
    pub space: Space,
    pub address: Address,
    pub part: Part,
    /// What the address is rounded down to. The bits below say how much of a copy is zeros.
    pub alignment: u32,
    pub bytes: u32,
    /// [`READS`], [`WRITES`] or both.
    pub direction: u32,
    /// A bit for each of its first four words that is read and used.
    pub used_words: u32,
    /// What must hold for it to happen, besides the guard.
    pub condition: Option<Predicate>,
    pub only: Only,
    pub is_barrier: bool,
}

/// Which part of a long access is checked. The whole is within bounds if its first and its last
/// unit are.
#[derive(Clone, Copy)]
pub enum Part {
    /// Those at the address.
    Start,
    /// The last of as many units as the lower half of this register says.
    EndOfCopy(Register),
    /// The start of the last row. The address's registers hold a descriptor.
    EndOfMatrix(Matrix),
}

#[derive(Clone, Copy)]
pub enum Space {
    /// Global memory, with the upper half of the address, which leads to its root pointer.
    Global(Node),
    Shared,
    Local,
    Constant {
        bank: u32,
        index: Node,
    },
}

/// Which threads, of those whose guard and condition hold.
#[derive(Clone, Copy)]
pub enum Only {
    All,
    FirstLanes(u32),
    /// Those whose generic address is in the space with this letter.
    Within(char),
    /// All, unless the lower half of this register is zero.
    Unless0(Register),
}

impl Access {
    /// None where there is nothing to check.
    pub fn of(function: &Function, op: Op, sums: &mut Sums) -> Result<Option<Self>, Unchecked> {
        let guard = function.guard(op);
        if guard.is_some_and(|it| it.register.is_constant() && it.is_negated) {
            return Ok(None);
        }
        let mut accesses = match function.accesses(op) {
            Some(all) if all.iter().all(|it| it.space != sdk::Space::Cluster) => all,
            None if mbarriers::only_flushes(function, op) => return Ok(None),
            _ => return asynchronous::access(function, op, sums).map(Some).ok_or(Unchecked),
        };
        accesses.retain(|access| !is_compilers_own(access));
        let Some(&first) = accesses.first() else { return Ok(None) };
        let results = function.results(op);
        let is_used =
            |&it: &Value| !function.users(it).is_empty() || !function.outgoing(it).is_empty();
        let registers =
            Vec::from_iter(results.iter().filter_map(|&it| function.register_holding(it)));
        let words = results.iter().zip(&registers).filter(|(_, it)| !it.file.is_predicate());
        let used = Vec::from_iter(words.map(|(value, _)| is_used(value)));

        let mut reaches = Vec::new();
        for access in &accesses {
            let reach = |(space, only)| Reach::new(access, space, only, &used);
            reaches.extend(spaces(function, op, access, sums)?.into_iter().map(reach));
        }
        let is_uniform = registers.iter().any(|it| it.file == RegisterFile::Uniform);
        // A copy writes no register, though the tables count its predicate as written.
        let is_copy = accesses.len() > 1;
        Ok(Some(Self {
            op,
            guard,
            reaches,
            results: if is_uniform || is_copy { Vec::new() } else { registers },
            is_collective: first.rows > 0,
            is_uniform: is_uniform && !first.is_barrier,
            is_retried: first.is_retried,
            is_asynchronous: first.is_barrier,
            signals: first.is_barrier,
        }))
    }
}

/// Whether the compiler chose the address, as for a spill or a parameter, so that it needs no
/// check.
fn is_compilers_own(&sdk::Access { space, bank, address, .. }: &sdk::Access) -> bool {
    match space {
        sdk::Space::Local => address.base == STACK_POINTER && address.uniform.is_constant(),
        sdk::Space::Constant => bank != VARIABLE_BANK || address.is_fixed(),
        _ => false,
    }
}

/// Each space that `access` may be in, with the threads for which it is.
fn spaces(
    function: &Function,
    op: Op,
    access: &sdk::Access,
    sums: &mut Sums,
) -> Result<Vec<(Space, Only)>, Unchecked> {
    let Address { base, uniform, has_wide_base, has_wide_uniform, .. } = access.address;
    let has_upper_half = match uniform.is_constant() {
        true => has_wide_base || base.is_constant(),
        false => has_wide_uniform,
    };
    let upper_halves = [has_wide_base.then_some(base + 1), Some(uniform + 1)];
    let mut global = || Space::Global(sums.ask(function, op, upper_halves.into_iter().flatten()));
    let lanes =
        if (1..LANES).contains(&access.rows) { Only::FirstLanes(access.rows) } else { Only::All };
    Ok(match access.space {
        sdk::Space::Global if has_upper_half => vec![(global(), lanes)],
        sdk::Space::Generic if has_upper_half => vec![
            (global(), Only::Within('G')),
            (Space::Shared, Only::Within('S')),
            (Space::Local, Only::Within('L')),
        ],
        sdk::Space::Shared => vec![(Space::Shared, lanes)],
        sdk::Space::Local => vec![(Space::Local, lanes)],
        sdk::Space::Constant => {
            let index = sums.ask(function, op, [base, uniform]);
            vec![(Space::Constant { bank: access.bank, index }, lanes)]
        }
        sdk::Space::Global | sdk::Space::Generic | sdk::Space::Cluster => return Err(Unchecked),
    })
}

impl Reach {
    /// `used` tells, for each word that the instruction writes, whether anything reads it.
    fn new(access: &sdk::Access, space: Space, only: Only, used: &[bool]) -> Self {
        // Of a partial copy, only the first byte is sure to be read.
        let (alignment, bytes) =
            if access.is_partial { (access.bytes, 1) } else { (1, access.bytes) };
        let mut used_words = (1_u32 << bytes.div_ceil(WORD_BYTES)) - 1;
        if access.direction == Direction::Read && access.rows == 0 && used.len() > 1 {
            // The compiler may widen a load past its object, and then drops what lies there.
            used_words = used.iter().rfold(0, |words, &it| words << 1 | u32::from(it)).max(1);
        }
        let direction = match access.direction {
            Direction::Read => READS,
            Direction::Write => WRITES,
            Direction::Update => READS | WRITES,
        };
        Self {
            space,
            address: access.address,
            part: Part::Start,
            alignment,
            bytes: bytes.min(WORD_BYTES * (used_words.ilog2() + 1)),
            direction,
            used_words: if direction & READS == 0 { 0 } else { used_words & 0xf },
            condition: Some(access.condition).filter(|&it| it != Predicate::ALWAYS),
            only,
            is_barrier: access.is_barrier,
        }
    }
}
