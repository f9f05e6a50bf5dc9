//! What a cubin states about a function. No instruction is decoded but the spills.

use std::collections::BTreeMap;

use sass_common::ByteOffset;
use sass_cubin::{Function, FunctionKind};
use sass_isa::{Table, Word, memory::Direction};
use serde::Serialize;

use crate::{Demand, Launch};

/// The block for which occupancy is given, if neither the user nor the kernel names one.
const USUAL_BLOCK: u32 = 256;
/// The banks that compilers fill: parameters, literals, `__constant__` variables and addresses.
const BANKS: [u8; 4] = [0, 2, 3, 4];

/// What a function needs in order to run. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Resources {
    /// The size of its code, with its subroutines.
    pub bytes: u64,
    /// The general registers of each thread.
    pub registers: Option<u32>,
    /// The stack of each thread, with that of its callees, unless that has no bound. As for
    /// `cuobjdump`, it is 0 until the cubin is linked.
    pub stack: Option<u32>,
    /// Whether its cubin is ready to load, and needs no linker.
    pub linked: bool,
    /// The stack that it takes itself.
    pub frame: Option<u32>,
    /// The static shared memory of each block. From sm_90 on, the system's 1 KiB is in it.
    pub shared: u64,
    /// The size of each constant bank that it can read, by number.
    pub constant: BTreeMap<u8, u64>,
    /// The named barriers of each block.
    pub barriers: u32,
    /// Its spills, unless it has a stack and its compiler does not mark them.
    pub spills: Option<Spills>,
    /// A kernel's parameters, in order.
    pub parameters: Vec<Parameter>,
    /// The limits that the source put on it.
    pub launch_bounds: LaunchBounds,
    /// The part of `shared` that is the kernel's own, or `None` if it is no kernel.
    #[serde(skip)]
    own_shared: Option<u64>,
    #[serde(skip)]
    declared_block: Option<u32>,
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Parameter {
    /// Where it is in constant bank 0.
    pub offset: u32,
    /// Its length in bytes.
    pub size: u32,
}

/// The limits that the source put on a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LaunchBounds {
    /// The largest block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_threads: Option<[u32; 3]>,
    /// The only block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_threads: Option<[u32; 3]>,
    /// The most registers that the compiler was allowed, if that is less than all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_registers: Option<u32>,
    /// The only cluster, in blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<[u32; 3]>,
}

/// The instructions that move registers to the stack and back for want of room, each counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Spills {
    /// How many store.
    pub stores: u32,
    /// How many load.
    pub loads: u32,
    /// The bytes that they store, which `ptxas -v` calls spill stores.
    pub store_bytes: u32,
    /// The bytes that they load.
    pub load_bytes: u32,
}

impl Resources {
    /// The resources of `function`. Without a `table`, spills are known only where there are none.
    pub fn of(function: Function<'_>, table: Option<&Table>) -> Self {
        let (cubin, bounds) = (function.cubin(), function.launch_bounds());
        let shared = function.shared_memory_size();
        let linked = !cubin.header().relocatable;
        let reserved = if linked { cubin.reserved_shared_memory() } else { 0 };
        let bank = |number| Some((number, function.constant_bank(number)?.size()));
        let parameters = function.parameters().into_iter();
        Self {
            bytes: function.code().len() as u64,
            registers: function.register_count(),
            stack: function.stack_size().or((!linked).then_some(0)),
            linked,
            frame: function.frame_size(),
            shared,
            constant: BANKS.into_iter().filter_map(bank).collect(),
            barriers: function.barrier_count(),
            spills: function.spills().and_then(|marked| Spills::count(function, &marked, table)),
            parameters: parameters
                .map(|it| Parameter { offset: it.offset, size: it.size })
                .collect(),
            launch_bounds: LaunchBounds {
                max_threads: bounds.max_threads,
                required_threads: bounds.required_threads,
                max_registers: bounds.max_registers.filter(|&count| count < 255),
                cluster: bounds.cluster,
            },
            own_shared: (function.kind() == FunctionKind::Kernel)
                .then(|| shared.saturating_sub(reserved)),
            declared_block: function.block(),
        }
    }

    /// The stack of a kernel that is linked, and the frame of any other function.
    pub fn stack_or_frame(&self) -> Option<u32> {
        if self.linked && self.own_shared.is_some() { self.stack } else { self.frame }
    }

    /// What each block of `launch` takes, if this is a kernel that states its registers.
    pub fn demand(&self, launch: Launch) -> Option<Demand> {
        let threads = launch.block.or(self.declared_block).unwrap_or(USUAL_BLOCK);
        let is_required = self.launch_bounds.required_threads.is_some();
        let allows = |declared| threads == declared || threads < declared && !is_required;
        Some(Demand {
            threads,
            is_within_bounds: self.declared_block.is_none_or(allows),
            registers: self.registers?,
            shared: self.own_shared?.saturating_add(launch.dynamic_shared),
            barriers: self.barriers,
        })
    }
}

impl Spills {
    fn count(function: Function<'_>, marked: &[ByteOffset], table: Option<&Table>) -> Option<Self> {
        let mut spills = Self::default();
        for &offset in marked {
            let word = Word::all(function.code().get(offset.0 as usize..)?).next()?;
            let instruction = table?.decode(word, offset)?;
            for access in instruction.memory_accesses()? {
                let (count, bytes) = match access.direction {
                    Direction::Read => (&mut spills.loads, &mut spills.load_bytes),
                    _ => (&mut spills.stores, &mut spills.store_bytes),
                };
                (*count, *bytes) = (*count + 1, bytes.saturating_add(access.bytes));
            }
        }
        Some(spills)
    }

    /// The bytes that are stored and loaded.
    pub fn bytes(self) -> u64 {
        u64::from(self.store_bytes) + u64::from(self.load_bytes)
    }
}
