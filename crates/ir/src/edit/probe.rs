//! Probes: text that runs beside an op, on registers and not on values.

use sass_codegen::{Probe, Routine, reservable_pair};
use sass_isa::semantics::Kind;

use super::{Editor, OpId, Side};
use crate::{
    Cause, Result,
    mlir::{self, Key},
};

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
        self.op_after(side, anchor)?;
        let op = if handler.is_some() { self.plain_op(anchor)? } else { self.op(anchor)? };
        let probes = &mut self.function.probes.at;
        let has_handler =
            probes.get(&op.key()).into_iter().flatten().any(|it| it.handler.is_some());
        if handler.is_some() && (side == Side::After || has_handler) {
            return Err(Cause::MisplacedHandler.into());
        }
        probes.entry(op.key()).or_default().push(Probe { side, code, handler });
        self.is_changed = true;
        Ok(())
    }

    /// Adds code that probes can call by `name`.
    pub fn add_routine(&mut self, name: String, code: String) -> Result<()> {
        let routines = &mut self.function.probes.routines;
        if routines.iter().any(|known| known.name == name) {
            return Err(Cause::RepeatedRoutine(name).into());
        }
        routines.push(Routine { name, code });
        Ok(())
    }

    /// The first of two registers that only probes touch, if the kernel can be given them.
    pub fn keep_registers(&mut self, source: sass_cubin::Function) -> Option<u8> {
        let calls_out = *self.calls_out.get_or_init(|| {
            let ops = self.blocks.items.iter().flat_map(|&block| mlir::ops(block));
            let mut skeletons = ops.filter_map(|op| self.skeleton(op).ok());
            skeletons
                .any(|skeleton| skeleton.is(Kind::Call) && skeleton.template.has_modifier("ABS"))
        });
        let reserved = &mut self.function.probes.reserved;
        let pair = reservable_pair(source, *reserved, calls_out)?;
        reserved.extend(pair);
        Some(pair[0].index)
    }
}
