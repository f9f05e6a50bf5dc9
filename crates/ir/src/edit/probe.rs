//! Probes: code that watches an op, and that the IR does not show.

use sass_cubin::FunctionKind;
use sass_isa::semantics::Kind;

use super::{Editor, OpId, Side};
use crate::{
    Error, Result,
    lower::{Probe, RESERVED_REGISTERS},
    mlir::{self, Key},
};

const PAIR: u32 = 2;
/// The registers that are left above the kept ones, for probes' scratch.
const HEADROOM: u32 = 8;

impl Editor<'_> {
    /// Runs `code` on this side of `anchor`, and where that asks for it, `handler`.
    ///
    /// "Probes" in the guide to writing a pass describes the two texts.
    pub fn add_probe(
        &mut self,
        side: Side,
        anchor: OpId,
        code: String,
        handler: Option<String>,
    ) -> Result<()> {
        let next = self.op_after(side, anchor)?.key();
        if handler.is_some() {
            self.plain_op(anchor)?;
        }
        let probes = self.function.probes.before.entry(next).or_default();
        if handler.is_some() && (side == Side::After || probes.iter().any(Probe::has_handler)) {
            return Err(Error::new("an op takes one probe with a handler, just before it"));
        }
        probes.push(Probe { code, handler, follows: side == Side::After });
        probes.sort_by_key(|probe| (!probe.follows, probe.has_handler()));
        self.is_changed = true;
        Ok(())
    }

    /// Adds code that probes can call by `name`.
    pub fn add_routine(&mut self, name: String, code: String) -> Result<()> {
        let routines = &mut self.function.probes.routines;
        if routines.iter().any(|(known, _)| *known == name) {
            return Err(Error::new(format_args!("there is a routine `{name}` already")));
        }
        routines.push((name, code));
        Ok(())
    }

    /// The first of two registers that only probes touch, if the kernel can be given them.
    pub fn keep_registers(&mut self, source: sass_cubin::Function) -> Option<u8> {
        let count = source.register_count().filter(|_| source.kind() == FunctionKind::Kernel)?;
        let unused = count.saturating_sub(RESERVED_REGISTERS).next_multiple_of(PAIR);
        let lowest = self.function.probes.kept.last().map_or(unused, |&it| u32::from(it) + PAIR);
        let calls_out = *self.calls_out.get_or_init(|| {
            let ops = self.blocks.items.iter().flat_map(|&block| mlir::ops(block));
            let mut forms = ops.filter_map(|op| self.form(op).ok());
            forms.any(|form| form.is(Kind::Call) && form.template.has_modifier("ABS"))
        });
        let mut pairs = (lowest..u8::MAX.into()).step_by(PAIR as usize);
        let first = pairs.find(|&first| !calls_out || is_callee_saved(first))?;
        let fits = first + PAIR + HEADROOM + RESERVED_REGISTERS <= source.safe_register_limit();
        let first = fits.then_some(first as u8)?;
        self.function.probes.kept.push(first);
        Some(first)
    }
}

/// The calling convention has a callee preserve R22 to R31, and then every other four.
fn is_callee_saved(register: u32) -> bool {
    register >= 22 && (register < 32 || register & 4 != 0)
}
