//! Watching a function as it runs, and what that needs to know of its cubin.

use crate::{Function, Op, Place, Register, Result, Space, function::present, host::call};

/// "Probes" in the guide to writing a pass describes the texts. A pass may both probe and edit.
impl Function<'_> {
    /// Runs `code` at `place`.
    pub fn add_probe(&mut self, place: Place, code: &str) -> Result<()> {
        let (side, anchor) = place.split();
        self.accepted(call!(self.host, add_probe(side, anchor, code.into(), "".into())))
    }

    /// Runs `code` just before `op`, and then `handler` if that sets `Q0` in any thread of the warp.
    /// Threads in which the handler leaves `Q0` set skip the op.
    pub fn add_gate(&mut self, op: Op, code: &str, handler: &str) -> Result<()> {
        let (side, anchor) = Place::Before(op).split();
        self.accepted(call!(self.host, add_probe(side, anchor, code.into(), handler.into())))
    }

    /// Adds code that probes can `CALL` by `name`.
    pub fn add_routine(&mut self, name: &str, code: &str) -> Result<()> {
        self.accepted(call!(self.host, add_routine(name.into(), code.into())))
    }

    /// The number of the first of two registers that only probes touch, if the function has room.
    pub fn keep_registers(&mut self) -> Option<u32> {
        present(call!(self.host, keep_registers()))
    }

    /// The address of the [ledger](crate::ledger). Only `sass2mlir check` has one.
    pub fn ledger(&mut self) -> Result<u64> {
        let address = call!(self.host, ledger());
        self.accepted(address != 0).map(|()| address)
    }

    /// Has faults that name `address`, which was [reserved](Self::reserve), reported at `op`.
    pub fn add_site(&mut self, op: Op, address: u64) {
        call!(self.host, add_site(op.0, address));
    }

    /// As [`add_site`](Self::add_site), with what a report is to say of `op`.
    pub fn add_described_site(&mut self, op: Op, address: u64, description: &str) {
        call!(self.host, add_described_site(op.0, address, description.into()));
    }

    /// How many bytes below the stack pointer the code uses already, as a multiple of 16. Probes may
    /// keep words of their own below those, as `[R1+-0x14]`, until the next call or change of `R1`.
    pub fn stack_floor(&self) -> u32 {
        let ops = self.all_ops().into_iter().filter(|&op| self.accesses_memory(op));
        let slots = ops.filter_map(|op| self.accesses(op)).flatten().filter(|access| {
            access.space == Space::Local && access.address.base == Register::general(1)
        });
        let depths = slots.filter_map(|access| u32::try_from(-access.address.offset).ok());
        depths.max().unwrap_or(0).next_multiple_of(16)
    }

    /// The size of a kernel's static shared memory, after which its dynamic shared memory starts.
    /// None where its code may also use shared memory that the system has reserved, and for a
    /// device function.
    pub fn static_shared_memory(&self) -> Option<u32> {
        Some(call!(self.host, static_shared_memory())).filter(|&size| size != u32::MAX)
    }

    /// The symbol whose address a relocation puts into `op`.
    pub fn linked_symbol(&self, op: Op) -> Option<String> {
        Some(call!(self.host, linked_symbol(op.0).copied())).filter(|name| !name.is_empty())
    }

    /// The symbol whose address a relocation puts at `offset` in a constant bank.
    pub fn constant_symbol(&self, bank: u32, offset: u32) -> Option<String> {
        let name = call!(self.host, constant_symbol(bank, offset).copied());
        Some(name).filter(|name| !name.is_empty())
    }

    /// The size of the variable that starts at `offset` in a constant bank.
    pub fn constant_object_size(&self, bank: u32, offset: u32) -> Option<u32> {
        present(call!(self.host, constant_object_size(bank, offset)))
    }

    /// The size of a constant bank, if the cubin has it.
    pub fn constant_bank_size(&self, bank: u32) -> Option<u32> {
        present(call!(self.host, constant_bank_size(bank)))
    }
}
