//! What a pass can ask of the [`Plan`](crate::calling::Plan) for its cubin.

use sass_common::ByteOffset;
use sass_ir::OpId;
use sass_signatures::Place;

use super::{HostError, Subject};

impl Subject<'_> {
    pub(super) fn has_selected_ops(&self) -> bool {
        let function = self.source.index();
        let mut later = self.plan.sites.range(Place { function, offset: ByteOffset(0) }..);
        later.next().is_some_and(|(place, _)| place.function == function)
    }

    pub(super) fn site_number(&mut self, op: OpId) -> Result<Option<u32>, HostError> {
        let (function, editor) = (self.source.index(), self.editor()?);
        let offset = if editor.is_original(op)? { editor.offset(op)? } else { None };
        Ok(offset.and_then(|offset| self.plan.sites.get(&Place { function, offset }).copied()))
    }

    pub(super) fn linked_routine(&self, prologue: &str, floor: u32) -> Result<String, HostError> {
        let unasked =
            || HostError::Misuse("it has no device function, or nothing is selected".into());
        let linked = self.plan.linked.as_ref().ok_or_else(unasked)?;
        let linked = linked.as_ref().map_err(|cause| HostError::Declined(cause.clone()))?;
        let routine = linked.routine(self.source, self.table, prologue, floor);
        routine.map_err(|cause| HostError::Declined(cause.to_string()))
    }
}
