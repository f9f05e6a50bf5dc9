//! What an instruction touches in memory.

use sass_pass_sdk::{
    Error, Function, Op, Result, Role, Value,
    ledger::attempt::{READS, WRITES},
};

use crate::{
    roots::{Node, Sums},
    text::{self, Address, Text},
};

/// The constant bank of `__constant__` variables. The others are laid out by the compiler.
const VARIABLE_BANK: u32 = 3;
const WORD_BYTES: u32 = 4;

/// An instruction that is to be checked.
pub struct Access {
    pub op: Op,
    pub guard: Option<String>,
    /// A copy has two, and a generic access one for each space that it may turn out to be in.
    pub reaches: Vec<Reach>,
    /// The registers that it writes.
    pub results: Vec<String>,
    /// Whether a warp can only run it as a whole.
    pub is_collective: bool,
    /// Whether it belongs to the uniform datapath, where no thread can skip it.
    pub is_uniform: bool,
    /// Whether the code tries it again until its result says that it worked.
    pub is_retried: bool,
}

/// Bytes that an instruction touches.
#[derive(Clone)]
pub struct Reach {
    pub space: Space,
    pub address: Address,
    /// Whether the general register is the first of two.
    pub has_wide_base: bool,
    /// What the address is rounded down to. The bits below say how much of a copy is zeros.
    pub alignment: u32,
    pub bytes: u32,
    /// [`READS`], [`WRITES`] or both.
    pub direction: u32,
    /// A bit for each of its first four words that is read and used.
    pub used_words: u32,
    pub only: Only,
}

#[derive(Clone, Copy)]
pub enum Space {
    /// With the upper half of the address.
    Global(Node),
    Shared,
    Local,
    Constant {
        bank: u32,
        index: Node,
    },
}

/// Which threads, of those whose guard holds.
#[derive(Clone)]
pub enum Only {
    All,
    Where(String),
    FirstLanes(u32),
    /// Those whose generic address is in the space with this letter.
    Within(char),
}

/// [`READS`], [`WRITES`] or both, for the mnemonics whose addresses are followed.
pub fn direction(mnemonic: &str) -> Option<u32> {
    match mnemonic {
        "LD" | "LDG" | "LDGSTS" | "LDS" | "LDSM" | "LDL" | "LDC" | "LDCU" | "ULDC" => Some(READS),
        "ST" | "STG" | "STS" | "STSM" | "STL" => Some(WRITES),
        "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => Some(READS | WRITES),
        _ => None,
    }
}

impl Access {
    pub fn of(function: &Function, op: Op, sums: &mut Sums) -> Result<Option<Self>> {
        let mnemonic = function.mnemonic(op);
        let Some(direction) = direction(&mnemonic) else { return Ok(None) };
        let text = Text::of(function, op);
        if text.guard.as_deref() == Some("!PT") {
            return Ok(None);
        }
        let reaches = Reader { function, text: &text, sums, direction }.reaches();
        let reaches = reaches.ok_or_else(|| {
            Error::Refused(format!("the address of `{}` is not understood", function.text(op)))
        })?;
        Ok((!reaches.is_empty()).then(|| Self {
            op,
            reaches,
            results: match mnemonic.as_str() {
                "LDGSTS" | "LDCU" | "ULDC" => Vec::new(),
                _ => function.results(op).into_iter().map(|it| function.register(it)).collect(),
            },
            is_collective: mnemonic.ends_with("SM"),
            is_uniform: ["LDCU", "ULDC"].contains(&mnemonic.as_str()),
            is_retried: text.has("CAST"),
            guard: text.guard,
        }))
    }
}

struct Reader<'a> {
    function: &'a Function<'a>,
    text: &'a Text,
    sums: &'a mut Sums,
    direction: u32,
}

impl Reader<'_> {
    fn reaches(&mut self) -> Option<Vec<Reach>> {
        let text = self.text;
        let mut addresses = (0..text.operands.len()).filter(|&it| text.operands[it].ends_with(']'));
        let (first, second) = (addresses.next()?, addresses.next());
        Some(match text.mnemonic() {
            "LDG" | "STG" | "ATOMG" | "RED" | "REDG" => vec![self.global(first)?],
            "LDS" | "STS" | "ATOMS" => vec![self.reach(first, Space::Shared)?],
            "LDSM" | "STSM" => {
                // Each of eight lanes for each matrix names a row.
                let matrices = [4, 2].into_iter().find(|it| text.has(&it.to_string()));
                let only = matrices.map_or(Only::FirstLanes(8), |count| match count {
                    4 => Only::All,
                    _ => Only::FirstLanes(8 * count),
                });
                vec![Reach { bytes: 16, only, ..self.reach(first, Space::Shared)? }]
            }
            "LDGSTS" => {
                let to = Reach { direction: WRITES, ..self.reach(first, Space::Shared)? };
                let from = self.global(second?)?;
                let partial =
                    || Reach { alignment: from.bytes, bytes: 1, used_words: 1, ..from.clone() };
                vec![to, if text.has("ZFILL") { partial() } else { from }]
            }
            "LDL" | "STL" => {
                // The compiler itself keeps its fixed places within the frame.
                let is_fixed =
                    |it: &Address| it.base.as_deref() == Some("R1") && it.uniform.is_none();
                let reach = self.reach(first, Space::Local)?;
                if is_fixed(&reach.address) { Vec::new() } else { vec![reach] }
            }
            "LDC" | "LDCU" | "ULDC" => match text::constant(&text.operands[first]) {
                Some((bank @ VARIABLE_BANK, address)) if !address.is_fixed() => {
                    let values: Vec<_> = text.values(Role::Operand(first)).collect();
                    let index = self.sums.ask(&values, text.condition());
                    vec![self.reach(first, Space::Constant { bank, index })?]
                }
                _ => Vec::new(),
            },
            _ => {
                let global = self.global(first)?;
                let within =
                    |(space, it)| Reach { space, only: Only::Within(it), ..global.clone() };
                [(global.space, 'G'), (Space::Shared, 'S'), (Space::Local, 'L')].map(within).into()
            }
        })
    }

    fn global(&mut self, operand: usize) -> Option<Reach> {
        let text = self.text;
        let reach = self.reach(operand, Space::Shared)?;
        let upper_half = |register: &Option<String>| {
            let name = text::beside(register.as_ref()?, 1);
            text.values(Role::Operand(operand)).rfind(|&it| self.function.register(it) == name)
        };
        let (base, uniform) = (upper_half(&reach.address.base), upper_half(&reach.address.uniform));
        let is_narrow = reach.address.base.is_some() && base.is_none();
        if (is_narrow && reach.address.suffix != "U32")
            || reach.address.uniform.is_some() != uniform.is_some()
        {
            return None;
        }
        let halves: Vec<_> = base.into_iter().chain(uniform).collect();
        // A load gives zeros, and reads nothing, where a predicate after its address is false.
        let last = text.operands[operand + 1..].last().filter(|it| text::is_predicate(it));
        Some(Reach {
            space: Space::Global(self.sums.ask(&halves, text.condition())),
            has_wide_base: base.is_some(),
            only: last.cloned().map_or(Only::All, Only::Where),
            ..reach
        })
    }

    fn reach(&self, operand: usize, space: Space) -> Option<Reach> {
        let address = Address::parse(&self.text.operands[operand])?;
        ["", "64", "U32", "X4", "X8", "X16"].contains(&address.suffix.as_str()).then_some(())?;
        let bytes = self.text.modifiers().find_map(bytes_of).unwrap_or(WORD_BYTES);
        let mut used_words = (1 << bytes.div_ceil(WORD_BYTES)) - 1;
        let results = self.text.words_written(self.function);
        if self.direction == READS && results.len() > 1 {
            // The compiler may widen a load past its object, and then drops what lies there.
            let used = results.iter().enumerate().filter(|&(_, &it)| self.is_used(it));
            used_words = used.fold(0, |words: u32, (nth, _)| words | 1 << nth).max(1);
        }
        Some(Reach {
            space,
            address,
            has_wide_base: false,
            alignment: 1,
            bytes: bytes.min(WORD_BYTES * (used_words.ilog2() + 1)),
            direction: self.direction,
            used_words: if self.direction & READS == 0 { 0 } else { used_words & 0xf },
            only: Only::All,
        })
    }

    fn is_used(&self, value: Value) -> bool {
        !self.function.users(value).is_empty() || !self.function.outgoing(value).is_empty()
    }
}

fn bytes_of(modifier: &str) -> Option<u32> {
    Some(match modifier {
        "U8" | "S8" => 1,
        "U16" | "S16" => 2,
        "64" | "S64" | "F64" | "F32x2" | "F16x4" | "BF16x4" => 8,
        "128" | "F32x4" | "F16x8" | "BF16x8" => 16,
        "256" => 32,
        _ => return None,
    })
}
