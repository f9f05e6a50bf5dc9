//! More registers and stack, for a function and for the kernels that call it.

use std::collections::BTreeMap;

use super::{Contents, Refusal, Relayout};
use crate::{
    AttributeKind, Cubin, Function, FunctionKind, SymbolIndex,
    attribute::Attributes,
    bytes::{LE, put},
    header::SectionHeader,
    section::SHT_CUDA_INFO,
};

/// No GPU gives a thread more local memory.
const LARGEST_STACK: u32 = 512 << 10;

/// The new values of attributes, by function index.
#[derive(Debug, Default)]
pub(super) struct RaisedResources(BTreeMap<(usize, AttributeKind), u32>);

impl RaisedResources {
    /// Records the registers and stack that `new` asks for. If it refuses, it records nothing.
    pub fn raise(&mut self, function: Function, new: &Relayout) -> Result<(), Refusal> {
        let registers = new.registers.filter(|&count| Some(count) > function.register_count());
        if registers.is_none() && new.extra_stack == 0 {
            return Ok(());
        }
        let users = function.cubin.calls().with_kernels(function);
        let mut raised = Vec::new();
        if let Some(count) = registers {
            let limit = function.register_limit();
            if count > limit {
                let reason = format!("{count} registers pass the {limit} that launch bounds allow");
                return Err(Refusal::new(reason));
            }
            // In a linked cubin, only kernels have a register count.
            for user in users
                .iter()
                .filter(|it| it.kind() == FunctionKind::Kernel || it.register_count().is_some())
            {
                let key = (user.index, AttributeKind::REGCOUNT);
                raised.push((key, self.value(key, user.register_count())?.max(count)));
            }
        }
        if new.extra_stack != 0 {
            if !function.cubin.header().has_stack_pointer() {
                return Err(Refusal::new(
                    "it needs a stack, and this cubin's ABI keeps none in R1",
                ));
            }
            let frame = ((function.index, AttributeKind::FRAME_SIZE), function.frame_size());
            let known = users.iter().filter(|user| user.stack_size().is_some());
            let stacks =
                known.map(|it| ((it.index, AttributeKind::MIN_STACK_SIZE), it.stack_size()));
            for (key, old) in stacks.chain([frame]) {
                // The extra bytes lie below a frame and hold nothing across a call. So a kernel needs the
                // most that any one function asks for, and not the sum.
                let latest = self.value(key, old)?;
                let size = old.unwrap_or(0).saturating_add(new.extra_stack).max(latest);
                if size > LARGEST_STACK {
                    return Err(Refusal::new(format_args!("a stack of {size} bytes is too large")));
                }
                raised.push((key, size));
            }
        }
        self.0.extend(raised);
        Ok(())
    }

    fn value(&self, key: (usize, AttributeKind), old: Option<u32>) -> Result<u32, Refusal> {
        let value = self.0.get(&key).copied().or(old);
        value.ok_or_else(|| Refusal::new(format_args!("the cubin has no {:?} to raise", key.1)))
    }

    pub fn store(&self, cubin: &Cubin, contents: &mut Contents, headers: &mut [SectionHeader]) {
        if self.0.is_empty() {
            return;
        }
        for section in cubin.sections.iter().filter(|it| it.kind() == SHT_CUDA_INFO) {
            let data = contents.get(&section.index).map_or(section.data, AsRef::as_ref);
            let (mut raised, mut end) = (data.to_vec(), 0);
            for attribute in (Attributes { rest: data }) {
                let symbol = attribute.words().next().filter(|_| attribute.value.len() == 8);
                end += attribute.record.len();
                if let Some(function) = symbol.and_then(|it| cubin.started_by(SymbolIndex(it)))
                    && let Some(&value) = self.0.get(&(function, attribute.kind))
                {
                    put(&mut raised, end - 4, 4, value.into());
                }
            }
            contents.insert(section.index, raised.into());
        }
        for (&(function, kind), &count) in &self.0 {
            let info = &mut headers[cubin.slots[function].section.get()].sh_info;
            if kind == AttributeKind::REGCOUNT && info.get(LE) >> 24 != 0 {
                info.set(LE, count << 24 | info.get(LE) & 0xff_ffff);
            }
        }
    }
}
