//! What the new code depends on: the architecture, the function and the process.

use sass_pass_sdk::{Function, Result, ledger};

use crate::text;

#[derive(Clone, Copy)]
pub struct Target {
    sm: u32,
    ledger: u64,
    /// Where dynamic shared memory starts, if the size of that can be read.
    pub static_shared_memory: Option<u32>,
    /// Differs from function to function.
    pub seed: u32,
}

impl Target {
    /// Where the driver puts the size of dynamic shared memory, before sm_100.
    pub const DYNAMIC_SHARED_MEMORY: &str = "c[0x0][0x2c]";

    pub fn new(function: &mut Function) -> Result<Self> {
        let mix = |seed: u32, byte: u8| (seed ^ u32::from(byte)).wrapping_mul(ledger::HASH_FACTOR);
        let sm = function.sm();
        Ok(Self {
            sm,
            ledger: function.ledger()?,
            static_shared_memory: function.static_shared_memory().filter(|_| sm < 100),
            seed: function.name().bytes().fold(0, mix),
        })
    }

    /// The lower half of the address of a `place` in the ledger.
    pub fn low(self, place: u32) -> u32 {
        self.ledger as u32 + place
    }

    /// The upper half of any such address, and of any site.
    pub fn high(self) -> u32 {
        (self.ledger >> u32::BITS) as u32
    }

    /// Where a kernel's parameters start in constant bank 0. What lies before is the driver's.
    pub fn parameters(self) -> u32 {
        match self.sm {
            ..90 => 0x160,
            90..100 => 0x210,
            _ => 0x380,
        }
    }

    /// Whether `function` reads one of the driver's pointers: to the kernel's parameters, to its
    /// constants, or to the workspace of a grid's barrier.
    pub fn reads_drivers_pointer(self, function: &Function) -> bool {
        let places = match self.sm {
            ..90 => [0x40, 0x50, 0x8c],
            90..100 => [0x198, 0xd0, 0x44],
            _ => [0x348, 0x120, 0x254],
        };
        let is_pointer = |operand: &str| {
            let constant = text::constant(operand.trim_start_matches(['-', '~']));
            constant.is_some_and(|(bank, address)| bank == 0 && places.contains(&address.offset))
        };
        // From sm_90 on, the compiler reads constants only by loading them.
        let may_read = |&op: &_| self.sm < 90 || function.mnemonic(op).contains("LDC");
        let mut readers = function.all_ops().into_iter().filter(may_read);
        readers.any(|op| function.text(op).split(", ").any(is_pointer))
    }

    /// What a kernel loads its stack pointer from.
    pub fn top_of_stack(self) -> &'static str {
        if self.sm < 100 { "c[0x0][0x28]" } else { "c[0x0][0x37c]" }
    }

    /// A load that the SM's own cache may answer.
    pub fn cached_load(self) -> &'static str {
        if self.sm < 80 { "LDG.E.128.SYS" } else { "LDG.E.128" }
    }

    /// `code` as this architecture spells it. Before sm_100, a sum names no carry that it drops.
    pub fn spell(self, code: &str) -> String {
        let drops = |line: &str| self.sm < 100 && line.contains("IADD3");
        let lines = code.split_inclusive(['\n', ';']);
        lines.map(|it| if drops(it) { it.replace(", PT", "") } else { it.into() }).collect()
    }
}
