//! The code before an access, and the handler for when that cannot pass it.
//!
//! A check leaves `Q0` set in the threads that it doubts. `Q1` is its scratch, and `Q2` gathers the
//! checks of one access. `ISETP.NE.EX` of two zeros gives its last operand, and so joins predicates.

use std::fmt::Display;

use sass_pass_sdk::{
    Register, RegisterFile,
    ledger::{self, attempt},
};

use crate::{
    access::{Access, Only, Part, Reach},
    mbarriers,
    routines::{JUDGE, SALT_SHIFT},
    target::{Target, signed},
};

/// The hardware ignores the other bits of a shared or local address, or has them name a block.
const WINDOW_MASK: u32 = 0xff_ffff;

pub struct Check<'a> {
    pub reach: &'a Reach,
    pub limit: Limit,
}

/// What an address is held to.
pub enum Limit {
    /// The allocation of the greatest of `roots`, since offsets are smaller than pointers.
    Allocation {
        roots: Vec<Root>,
        /// Whether the pointer may be a term that was not followed.
        may_lack_pointer: bool,
        /// Of [`attempt`].
        flags: u32,
        salt: u32,
    },
    SharedWindow,
    /// From the stack pointer to the top.
    Stack,
    Constant {
        start: u32,
        size: u32,
    },
}

/// Where the pointer is that an address was derived from.
#[derive(Clone, Copy)]
pub enum Root {
    /// A bank and an offset.
    Constant(u32, u32),
    /// The first of two registers.
    Kept(u32),
}

/// The registers of a 64-bit number.
type Pair = [String; 2];

/// The first of two scratch registers of a probe.
#[derive(Clone, Copy)]
struct Scratch(u8);

const T0: Scratch = Scratch(0);
const T2: Scratch = Scratch(2);
const T4: Scratch = Scratch(4);

fn pair(first: Register) -> Pair {
    [first, first + 1].map(|register| register.to_string())
}

impl Scratch {
    fn pair(self) -> Pair {
        [self.0, self.0 + 1].map(|number| format!("T{number}"))
    }
}

/// The code and the handler of the gate for `access`.
pub fn write(target: Target, access: &Access, checks: &[Check], site: u32) -> (String, String) {
    let [mut code, mut handler] = [(); 2].map(|()| Code { target, text: String::new() });
    if let [check] = checks {
        code.check(access, check);
        handler.judge(access, check, site);
    } else {
        code.gather(checks, |code, check| code.check(access, check));
        handler.gather(checks, |handler, check| {
            handler.check(access, check);
            handler.judge(access, check, site);
        });
    }
    if access.is_collective {
        handler.line("VOTE.ANY Q0, Q0");
    }
    if access.signals {
        handler.line(&mbarriers::break_grid(target));
    }
    // A load that is skipped gives zeros, and a retried atomic seems to work.
    let result = u32::from(access.is_retried);
    for register in &access.results {
        handler.line(&match register.file.is_predicate() {
            true => format!("@Q0 ISETP.EQ.AND {register}, PT, RZ, RZ, PT"),
            false => format!("@Q0 MOV {register}, {result:#x}"),
        });
    }
    (target.spell(&code.text), target.spell(&handler.text))
}

struct Code {
    target: Target,
    text: String,
}

macro_rules! emit {
    ($code:expr, $($line:literal),+) => {{ $($code.line(&format!($line));)+ }};
}

mod address;
mod record;

impl Code {
    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    /// Leaves `Q0` set where `each` does so for any of `checks`.
    fn gather(&mut self, checks: &[Check], each: impl Fn(&mut Self, &Check)) {
        for (nth, check) in checks.iter().enumerate() {
            each(self, check);
            let (to, so_far) = (if nth + 1 == checks.len() { "Q0" } else { "Q2" }, nth > 0);
            let so_far = if so_far { "Q2" } else { "!PT" };
            emit!(self, "ISETP.NE.OR.EX {to}, PT, RZ, RZ, {so_far}, Q0");
        }
    }

    fn check(&mut self, access: &Access, Check { reach, limit }: &Check) {
        match *limit {
            Limit::Allocation { flags, salt, .. } => {
                let root = self.root(reach, limit);
                let has_root = !is_rootless(limit) || !matches!(reach.part, Part::Start);
                self.allocation(reach, &root, salt, has_root);
                self.keep_where(access, reach);
                return self.poison(access, reach, flags);
            }
            Limit::SharedWindow => self.shared_window(reach),
            Limit::Stack => self.stack(reach),
            Limit::Constant { start, size } => {
                self.narrow_address(reach, start.wrapping_neg(), "T0");
                let last = size - reach.bytes;
                emit!(self, "MOV T1, {last:#x}", "ISETP.GT.U32.AND Q0, PT, T0, T1, PT");
            }
        }
        self.keep_where(access, reach);
    }

    /// Clears `Q0` in the threads that do not touch `reach`.
    fn keep_where(&mut self, access: &Access, reach: &Reach) {
        let keep = |it: &dyn Display| format!("ISETP.NE.AND.EX Q0, PT, RZ, RZ, {it}, Q0\n");
        self.text.extend(reach.condition.map(|it| keep(&it)));
        match reach.only {
            Only::All => {}
            Only::FirstLanes(count) => {
                emit!(self, "S2R T2, SR_LANEID", "ISETP.LT.U32.AND Q0, PT, T2, {count:#x}, Q0");
            }
            Only::Within(space) => {
                let [address, _] = self.address(reach, T2);
                emit!(self, "QSPC.E.{space} Q1, RZ, [{address}]");
                self.text += &keep(&"Q1");
            }
            Only::Unless0(length) => {
                self.lower_half(length, "T2");
                emit!(self, "ISETP.NE.AND Q0, PT, T2, RZ, Q0");
            }
        }
        match access.guard {
            Some(guard) if guard.register.file == RegisterFile::UniformPredicate => {
                emit!(self, "PLOP3.LUT Q0, PT, Q0, PT, {guard}, 0x80, 0x0")
            }
            guard => self.text.extend(guard.map(|it| keep(&it))),
        }
    }

    /// Doubts an address unless the cache holds bounds around it and around `root`.
    fn allocation(&mut self, reach: &Reach, [low, high]: &Pair, salt: u32, has_root: bool) {
        let (target, bytes) = (self.target, reach.bytes);
        let (slots, ledger) = (target.low(ledger::CACHE + 16 * salt), target.high());
        let load = target.cached_load;
        emit!(
            self,
            "SHF.R.U32.HI T0, RZ, 0x10, {low}",
            "MOV T1, {ledger:#x}",
            "LEA T0, T0, {slots:#x}, 0x4",
            "{load} T0, [T0]",
            "ISETP.LT.U32.AND Q1, PT, {low}, T0, PT",
            "ISETP.LT.U32.AND.EX Q0, PT, {high}, T1, PT, Q1"
        );
        let mut address = [low.clone(), high.clone()];
        if has_root {
            self.doubt("GT", &address, T2);
            address = self.address(reach, T4);
            self.doubt("LT", &address, T0);
        }
        let end = self.add(&address, bytes as i32, T4);
        self.doubt("GT", &end, T2);
    }

    fn doubt(&mut self, relation: &str, [low, high]: &Pair, bound: Scratch) {
        let [bound_low, bound_high] = bound.pair();
        emit!(
            self,
            "ISETP.{relation}.U32.AND Q1, PT, {low}, {bound_low}, PT",
            "ISETP.{relation}.U32.OR.EX Q0, PT, {high}, {bound_high}, Q0, Q1"
        );
    }

    /// Also doubts an access that is within bounds, where it would read poison.
    fn poison(&mut self, access: &Access, reach: &Reach, flags: u32) {
        let words = (flags & attempt::USED_WORDS) >> attempt::USED_WORDS.trailing_zeros();
        if words == 0 {
            return;
        }
        // `T0` keeps the doubt, while `Q0` tells who may load.
        emit!(self, "SEL T0, RZ, 0x1, !Q0", "ISETP.EQ.AND Q0, PT, T0, RZ, PT");
        self.keep_where(access, reach);
        let ([low, high], poison) = (self.address(reach, T4), signed(ledger::POISON));
        emit!(self, "LOP3.LUT T4, {low}, 0xfffffffc, RZ, 0xc0, !PT", "MOV T5, {high}");
        for word in (0..4).filter(|word| words >> word & 1 == 1) {
            let offset = if word == 0 { String::new() } else { format!("+{:#x}", 4 * word) };
            emit!(
                self,
                "@Q0 LDG.E.STRONG.GPU T1, [T4{offset}]",
                "ISETP.EQ.AND Q1, PT, T1, {poison}, Q0",
                "SEL T0, T0, 0x1, !Q1"
            );
        }
        emit!(self, "ISETP.NE.AND Q0, PT, T0, RZ, PT");
    }

    /// Like the other windows, this leaves the offset in `T0` and the last good one in `T1`.
    fn shared_window(&mut self, reach: &Reach) {
        let (source, fixed) = match self.target.static_shared_memory {
            Some(fixed) => {
                (format!("LDC T1, c[0x0][{:#x}]", self.target.dynamic_shared_memory), fixed)
            }
            None => ("S2R T1, SR_SMEMSZ".into(), 0),
        };
        match reach.part {
            Part::EndOfMatrix(matrix) => self.end_of_matrix(reach.address.uniform, matrix),
            _ => self.narrow_address(reach, 0, "T0"),
        }
        self.line(&source);
        let last = signed(fixed.wrapping_sub(reach.bytes));
        emit!(
            self,
            "LOP3.LUT T0, T0, {WINDOW_MASK:#x}, RZ, 0xc0, !PT",
            "IADD3 T1, PT, PT, T1, {last}, RZ",
            "ISETP.GT.AND Q0, PT, T0, T1, PT"
        );
    }

    fn stack(&mut self, reach: &Reach) {
        let (top, bytes) = (self.target.top_of_stack, reach.bytes);
        emit!(self, "LDC T1, c[0x0][{top:#x}]");
        self.narrow_address(reach, 0, "T0");
        emit!(
            self,
            "IADD3 T0, PT, PT, T0, -R1, RZ",
            "IADD3 T1, PT, PT, -R1, -{bytes:#x}, T1",
            "LOP3.LUT T0, T0, {WINDOW_MASK:#x}, RZ, 0xc0, !PT",
            "ISETP.GT.AND Q0, PT, T0, T1, PT"
        );
    }

    /// Asks the routine about the threads that `check` has just doubted.
    fn judge(&mut self, access: &Access, Check { reach, limit }: &Check, site: u32) {
        let space = match *limit {
            Limit::SharedWindow if access.is_asynchronous => return self.record(reach, site),
            Limit::Allocation { flags, salt, .. } => {
                let [root, _] = self.root(reach, limit);
                let [address, _] = self.address(reach, T2);
                emit!(self, "STL.64 [A2], {root}", "STL.64 [A0], {address}");
                attempt::GLOBAL | flags | salt << SALT_SHIFT
            }
            Limit::SharedWindow => attempt::SHARED,
            Limit::Stack => attempt::LOCAL,
            Limit::Constant { .. } => attempt::CONSTANT,
        };
        if space & attempt::SPACE != attempt::GLOBAL {
            emit!(self, "STL.64 [A0], T0");
        }
        let attempt = space | reach.direction | reach.bytes;
        emit!(self, "MOV T0, {attempt:#x}", "STL [A4], T0", "CALL Q0, {JUDGE}, {site:#x}, Q0");
    }
}

fn is_rootless(limit: &Limit) -> bool {
    matches!(limit, Limit::Allocation { roots, .. } if roots.is_empty())
}
