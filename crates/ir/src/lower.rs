//! Out of SSA form, and on to the back end.
//!
//! Values that must share a register are coalesced, and those that have none yet become virtual
//! registers. All that follows is the work of [`sass_codegen`].

mod classes;
mod clobbers;
mod translate;

use sass_analysis::Cfg;
use sass_codegen::{Assignment, Patch, Probes};
use sass_isa::{Table, Word};

use self::translate::Translation;
use crate::{
    Cause, Error, Function, Result,
    body::Body,
    labels::Labels,
    mlir::{self, Key},
};

impl<'c> Function<'c> {
    /// Verifies the function and encodes it on its own, with no padding.
    pub fn encode(&self) -> Result<Vec<Word>> {
        self.through_back_end(sass_codegen::Function::encode)
    }

    /// Verifies the function and encodes it to take the place of `source`.
    ///
    /// Each op's location tells which instruction of `source` it was. From that follows what has
    /// been inserted, erased and moved.
    pub fn lower(&self, source: sass_cubin::Function<'_>) -> Result<Patch> {
        let added = &self.probes;
        let ops = mlir::blocks(self.op()).flat_map(mlir::ops).take_while(|_| !added.at.is_empty());
        let at = ops.zip(0..).filter_map(|(op, nth)| Some((nth, &added.at.get(&op.key())?[..])));
        let probes =
            Probes { at: at.collect(), routines: &added.routines, reserved: added.reserved };
        let patch = self.through_back_end(|function| function.patch(source, &probes))?;
        if patch.moves_code() {
            require_movable(self.table, source)?;
        }
        Ok(patch)
    }

    fn through_back_end<T>(
        &self,
        run: impl FnOnce(sass_codegen::Function<'c>) -> Result<(T, Assignment), sass_codegen::Error>,
    ) -> Result<T> {
        self.verify_structure()?;
        let mut body = Body::read(self)?;
        let Translation { function, registers } = Translation::new(self, &mut body)?;
        let is_new: Vec<_> = body.slots.iter().map(|slot| slot.index.is_none()).collect();
        clobbers::check(&body, |_| true)?;
        let (output, assignment) = run(function)?;
        // The values of one class share their registers, so one may overwrite another.
        if is_new.contains(&true) {
            for (slot, register) in body.slots.iter_mut().zip(registers) {
                slot.index = assignment.get(register).map(|it| it.index);
            }
            clobbers::check(&body, |value| is_new[value])?;
        }
        Ok(output)
    }
}

fn require_movable(table: &Table, source: sass_cubin::Function) -> Result<()> {
    let view = sass_load::function(source, table);
    let all: Vec<_> = (0..view.code.count()).collect();
    match Labels::new(&view, &Cfg::new(&view), source.index(), &all).obstacle {
        None => Ok(()),
        Some((offset, cause)) => {
            Err(Error { offset: Some(offset), ..Cause::Immovable(cause).into() })
        }
    }
}
