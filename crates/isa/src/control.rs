//! The scheduling decisions that the compiler stores in each word.

use std::fmt;

use crate::Word;

/// One of the six counters by which a warp waits for an instruction of variable latency.
pub type Scoreboard = u8;

/// How the hardware schedules an instruction. All architectures keep it in bits 105–125.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Control {
    /// Cycles before the warp's next instruction may issue, up to 15.
    pub stall: u8,
    /// Whether the scheduler should prefer another warp next. The word holds the opposite.
    pub yields: bool,
    /// The scoreboard that is released once the results are written.
    pub write_barrier: Option<Scoreboard>,
    /// The scoreboard that is released once the sources are read.
    pub read_barrier: Option<Scoreboard>,
    /// One bit for each scoreboard to wait for before issue.
    pub wait_mask: u8,
    /// Four bits that mostly keep a source in the operand cache, one for each operand slot.
    pub reuse: u8,
}

const FIRST_BIT: u32 = 105;
const NO_BARRIER: u8 = 7;

impl Control {
    /// The bits of a word that hold its control.
    pub const MASK: u128 = ((1 << 21) - 1) << FIRST_BIT;

    /// The control of `word`.
    pub fn of(word: Word) -> Self {
        let bits = (word.0 >> FIRST_BIT) as u32;
        let field = |first: u32, width: u32| (bits >> first & ((1 << width) - 1)) as u8;
        let barrier = |first| Some(field(first, 3)).filter(|&number| number != NO_BARRIER);
        Self {
            stall: field(0, 4),
            yields: field(4, 1) == 0,
            write_barrier: barrier(5),
            read_barrier: barrier(8),
            wait_mask: field(11, 6),
            reuse: field(17, 4),
        }
    }

    /// The control's bits in their place in a word, or `None` where a field is out of range.
    pub fn bits(self) -> Option<u128> {
        let barrier = |barrier: Option<u8>| u32::from(barrier.unwrap_or(NO_BARRIER));
        let bits = u32::from(self.stall)
            | u32::from(!self.yields) << 4
            | barrier(self.write_barrier) << 5
            | barrier(self.read_barrier) << 8
            | u32::from(self.wait_mask) << 11
            | u32::from(self.reuse) << 17;
        let bits = u128::from(bits) << FIRST_BIT;
        (Self::of(Word(bits)) == self).then_some(bits)
    }
}

impl Default for Control {
    /// One cycle of stall, and no barrier, wait or reuse.
    fn default() -> Self {
        Self {
            stall: 1,
            yields: false,
            write_barrier: None,
            read_barrier: None,
            wait_mask: 0,
            reuse: 0,
        }
    }
}

impl fmt::Display for Control {
    /// Prints as `stall=4 yield wr=0 rd=1 wait=0,2 reuse=0x1`, leaving out what is unset.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stall={}", self.stall)?;
        if self.yields {
            f.write_str(" yield")?;
        }
        for (name, barrier) in [("wr", self.write_barrier), ("rd", self.read_barrier)] {
            barrier.map_or(Ok(()), |number| write!(f, " {name}={number}"))?;
        }
        for (nth, number) in (0..6).filter(|number| self.wait_mask >> number & 1 == 1).enumerate() {
            write!(f, "{}{number}", if nth == 0 { " wait=" } else { "," })?;
        }
        if self.reuse != 0 {
            write!(f, " reuse={:#x}", self.reuse)?;
        }
        Ok(())
    }
}
