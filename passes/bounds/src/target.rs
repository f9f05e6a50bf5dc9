//! What the new code depends on: the architecture, the function and the process.

use sass_pass_sdk::{Error, Function, Operand, OperandKind, Result, ledger};

/// The ways to spell a load that the SM's own cache may answer. The first that assembles is taken.
const CACHED_LOADS: [&str; 2] = ["LDG.E.128.SYS", "LDG.E.128"];
/// The driver's pointers to its own memory, by the names that the host knows them by.
const DRIVERS_POINTERS: [&str; 4] =
    ["bank-0-address", "bank-3-address", "parameters-address", "grid-barrier"];

#[derive(Clone, Copy)]
pub struct Target {
    ledger: u64,
    /// Where a kernel's parameters start in constant bank 0. What lies before is the driver's.
    pub parameters: u32,
    /// Where that bank has the value that a stack pointer starts as.
    pub top_of_stack: u32,
    /// Where it has the size of dynamic shared memory.
    pub dynamic_shared_memory: u32,
    /// Where it has the number that tells a launch from the others.
    pub grid_id: u32,
    /// Where dynamic shared memory starts, if that is known.
    pub static_shared_memory: Option<u32>,
    /// One of [`CACHED_LOADS`].
    pub cached_load: &'static str,
    /// Whether a sum has a `PT` for each carry that it drops.
    names_dropped_carries: bool,
    /// A hash of the function's name, which spreads functions over the cache of bounds.
    pub seed: u32,
}

impl Target {
    pub fn new(function: &mut Function) -> Result<Self> {
        let ledger = function.ledger()?;
        let unknown = |what| Error::Refused(format!("its architecture has no known {what}"));
        let offset = |name| function.driver_offset(name).ok_or_else(|| unknown(name));
        let assembles = |load: &&str| function.can_assemble(&format!("{load} R0, [R0]"));
        let mix = |seed: u32, byte: u8| (seed ^ u32::from(byte)).wrapping_mul(ledger::HASH_FACTOR);
        Ok(Self {
            ledger,
            parameters: offset("parameters")?,
            top_of_stack: offset("top-of-stack")?,
            dynamic_shared_memory: offset("dynamic-shared-memory")?,
            grid_id: offset("grid-id")?,
            static_shared_memory: function.static_shared_memory(),
            cached_load: CACHED_LOADS.into_iter().find(assembles).ok_or_else(|| unknown("load"))?,
            names_dropped_carries: function.can_assemble("IADD3 R0, PT, PT, R0, R0, R0"),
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

    /// `code` as this architecture spells it.
    pub fn spell(self, code: &str) -> String {
        let drops = |line: &str| !self.names_dropped_carries && line.contains("IADD3");
        let lines = code.split_inclusive(['\n', ';']);
        lines.map(|it| if drops(it) { it.replace(", PT", "") } else { it.into() }).collect()
    }
}

/// Whether `function` reads one of the driver's pointers: to the kernel's parameters, to its
/// constants, or to the workspace of a grid's barrier.
pub fn reads_drivers_pointer(function: &Function) -> bool {
    let places = DRIVERS_POINTERS.map(|name| function.driver_offset(name));
    let is_pointer = |operand: &Operand| match operand.kind {
        OperandKind::Constant(0, address) => places.contains(&Some(address.offset as u32)),
        _ => false,
    };
    function.all_ops().into_iter().any(|op| function.operands(op).iter().any(is_pointer))
}

/// `bits` as the instructions that take a signed immediate spell it.
pub fn signed(bits: u32) -> String {
    let number = bits.cast_signed();
    format!("{}{:#x}", if number < 0 { "-" } else { "" }, number.unsigned_abs())
}
