//! What a function needs in order to run: registers, stack, shared memory and parameters.

use sass_common::ByteOffset;

use crate::{
    AttributeKind, Cubin, Function, FunctionKind, SymbolIndex,
    attribute::{Attributes, SPILL},
    bytes::{LE, number},
    section::SHT_CUDA_INFO,
};

const MOST_REGISTERS: u32 = 255;
const MOST_THREADS: u32 = 1024;
/// A block's warps are dealt out to four schedulers, each with 512 registers for each lane.
const THREADS_PER_ROUND: u32 = 4 * 32;
const REGISTERS_PER_LANE: u32 = 512;
const REGISTER_STEP: u32 = 8;

/// The most registers with which a block of `threads` can be launched.
fn registers_for(threads: u32) -> u32 {
    let warps = threads.clamp(1, MOST_THREADS).div_ceil(THREADS_PER_ROUND);
    (REGISTERS_PER_LANE / warps / REGISTER_STEP * REGISTER_STEP).min(MOST_REGISTERS)
}

/// What the cubin's own `.nv.info` says about one function.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resources {
    registers: Option<u32>,
    frame_size: Option<u32>,
    stack_size: Option<u32>,
}

/// The limits that the source put on a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LaunchBounds {
    /// The largest block, from `__launch_bounds__` or `.maxntid`.
    pub max_threads: Option<[u32; 3]>,
    /// The only block, from `.reqntid`.
    pub required_threads: Option<[u32; 3]>,
    /// The most registers that the compiler was allowed.
    pub max_registers: Option<u32>,
    /// The only cluster, in blocks, from `__cluster_dims__`.
    pub cluster: Option<[u32; 3]>,
    /// The most blocks of a cluster.
    pub max_cluster_blocks: Option<u32>,
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Parameter {
    /// Its position in the kernel's signature, from zero.
    pub ordinal: u16,
    /// Where it is in constant bank 0.
    pub offset: u32,
    /// Its length in bytes.
    pub size: u32,
}

impl Cubin<'_> {
    /// The bytes at the start of shared memory that the system keeps, and that sizes include.
    pub fn reserved_shared_memory(&self) -> u64 {
        if self.sm().number >= 90 { 0x400 } else { 0 }
    }

    /// Each function's register count and stack sizes, so that no lookup searches all of `.nv.info`.
    fn read_resources(&self) -> Vec<Resources> {
        let mut resources = vec![Resources::default(); self.slots.len()];
        let sections = self.sections.iter().filter(|it| it.kind() == SHT_CUDA_INFO);
        for attribute in sections.flat_map(|section| Attributes { rest: section.data }) {
            let field: fn(&mut Resources) -> &mut Option<u32> = match attribute.kind {
                AttributeKind::REGCOUNT => |it| &mut it.registers,
                AttributeKind::FRAME_SIZE => |it| &mut it.frame_size,
                AttributeKind::MIN_STACK_SIZE => |it| &mut it.stack_size,
                _ => continue,
            };
            let mut words = attribute.words();
            if let Some(function) = words.next().and_then(|it| self.started_by(SymbolIndex(it))) {
                *field(&mut resources[function]) = words.next();
            }
        }
        resources
    }

    /// The index of the function whose start `symbol` names.
    pub(crate) fn started_by(&self, symbol: SymbolIndex) -> Option<usize> {
        let symbol = self.symbol(symbol).filter(|symbol| symbol.value == 0)?;
        Some(self.function_in(symbol.section?)?.index)
    }
}

impl Function<'_> {
    /// How many general registers each thread is given.
    pub fn register_count(self) -> Option<u32> {
        // Before sm_90 the count also stands above the symbol in the section's header.
        let in_header = Some(self.section().info() >> 24).filter(|&count| count != 0);
        self.resources().registers.or(in_header)
    }

    /// The other kernels that may call it.
    pub fn calling_kernels(self) -> impl Iterator<Item = Self> {
        self.cubin.calls().with_kernels(self).into_iter().skip(1)
    }

    /// The most registers that it can be given within its launch bounds, and those of each kernel
    /// that calls it.
    pub fn register_limit(self) -> u32 {
        let users = self.cubin.calls().with_kernels(self);
        users.into_iter().map(Self::own_register_limit).min().unwrap_or(MOST_REGISTERS)
    }

    /// As [`register_limit`](Self::register_limit), and so that every block that fits now still
    /// does. The two differ where the source declares no largest block.
    pub fn safe_register_limit(self) -> u32 {
        let users = self.cubin.calls().with_kernels(self).into_iter();
        let kernels = users.filter(|it| it.kind() == FunctionKind::Kernel && it.block().is_none());
        let limits = kernels.map(|kernel| {
            let registers = kernel.register_count().unwrap_or(0).clamp(1, MOST_REGISTERS);
            let warps = REGISTERS_PER_LANE / registers.next_multiple_of(REGISTER_STEP);
            registers_for(warps.saturating_mul(THREADS_PER_ROUND))
        });
        limits.fold(self.register_limit(), u32::min)
    }

    fn resources(self) -> Resources {
        self.cubin.resources.get_or_init(|| self.cubin.read_resources())[self.index]
    }

    fn own_register_limit(self) -> u32 {
        let count = self.register_count().unwrap_or(0);
        // With `setmaxnreg`, each warp's share of the count is compiled in, so the count cannot change.
        if self.attribute(AttributeKind::REG_RECONFIG).is_some() {
            return count;
        }
        let allowed = self.launch_bounds().max_registers.unwrap_or(MOST_REGISTERS);
        allowed.min(self.block().map_or(MOST_REGISTERS, registers_for)).max(count)
    }

    /// The number of threads in its largest block, where that is declared.
    pub fn block(self) -> Option<u32> {
        let bounds = self.launch_bounds();
        Some(
            bounds
                .required_threads
                .or(bounds.max_threads)?
                .into_iter()
                .fold(1, u32::saturating_mul),
        )
    }

    /// How many bytes of stack it takes itself.
    pub fn frame_size(self) -> Option<u32> {
        self.resources().frame_size
    }

    /// How many bytes of stack a kernel takes with all that it calls, where that is known.
    pub fn stack_size(self) -> Option<u32> {
        self.resources().stack_size.filter(|&size| size != u32::MAX)
    }

    /// How many bytes of static shared memory it has, with any that the system reserves.
    pub fn shared_memory_size(self) -> u64 {
        let mut own = self.attached().filter(|section| section.name.starts_with(".nv.shared."));
        own.next().map_or(0, |section| section.size())
    }

    /// How many named barriers each block is given.
    pub fn barrier_count(self) -> u32 {
        // Cubins of ELF ABI 7 keep the count among the flags of the section.
        let in_header = (self.section().header.sh_flags.get(LE) >> 20 & 0x1f) as u32;
        let record = self.attribute(AttributeKind::NUM_BARRIERS);
        record.and_then(|it| it.value.first().copied()).map_or(in_header, u32::from)
    }

    /// The instructions that spill a register or refill one, in order. It is `None` where the function
    /// has a frame and its compiler marks no spills, as holds before CUDA 13.
    pub fn spills(self) -> Option<Vec<ByteOffset>> {
        let mut spills = Vec::new();
        for list in self.attributes().filter(|it| it.kind == AttributeKind::ANNOTATIONS) {
            let mut words = list.words();
            // Annotations of other kinds may have other lengths.
            while let (Some(SPILL), Some(offset)) = (words.next(), words.next()) {
                spills.push(ByteOffset(offset));
            }
        }
        spills.sort_unstable();
        let has_stack = self.frame_size().max(self.stack_size()).is_some_and(|size| size > 0);
        let are_marked = || self.cubin.toolkit().is_some_and(|it| it.major >= 13);
        (!spills.is_empty() || !has_stack || are_marked()).then_some(spills)
    }

    /// Whether its code uses the shared memory that the system reserves.
    pub fn uses_reserved_shared_memory(self) -> bool {
        self.attribute(AttributeKind::RESERVED_SMEM_USED).is_some()
    }

    /// The limits that the source put on it.
    pub fn launch_bounds(self) -> LaunchBounds {
        let block = |kind| {
            let mut words = self.attribute(kind)?.words();
            Some([words.next()?, words.next()?, words.next()?])
        };
        let max_registers = self.attribute(AttributeKind::MAXREG_COUNT);
        let max_cluster_blocks = self.attribute(AttributeKind::MAX_CLUSTER_RANK);
        LaunchBounds {
            max_threads: block(AttributeKind::MAX_THREADS),
            required_threads: block(AttributeKind::REQNTID),
            max_registers: max_registers.and_then(|it| Some(number(it.value, 0, 2)? as u32)),
            cluster: block(AttributeKind::CTA_PER_CLUSTER),
            max_cluster_blocks: max_cluster_blocks.and_then(|it| it.words().next()),
        }
    }

    /// The instructions that the source asked for with a mask of lanes, such as a shuffle or the `NOP`
    /// that is left of a `__syncwarp`. Each comes with whether a register holds that mask.
    pub fn warp_operations(self) -> impl Iterator<Item = (ByteOffset, bool)> {
        let words = move |kind| {
            self.attributes().filter(move |it| it.kind == kind).flat_map(|it| it.words())
        };
        let masks = words(AttributeKind::COOP_GROUP_MASK_REGIDS).map(|it| it != u32::MAX);
        let offsets = words(AttributeKind::COOP_GROUP_INSTR_OFFSETS).map(ByteOffset);
        offsets.zip(masks.chain(std::iter::repeat(true)))
    }

    /// A kernel's parameters, in order.
    pub fn parameters(self) -> Vec<Parameter> {
        let base = self.attribute(AttributeKind::PARAM_CBANK).and_then(|it| number(it.value, 4, 2));
        let parameters = self.attributes().filter_map(|attribute| {
            let size = match attribute.kind {
                AttributeKind::KPARAM_INFO => number(attribute.value, 8, 4)? >> 18,
                AttributeKind::KPARAM_INFO_V2 => number(attribute.value, 8, 2)?,
                _ => return None,
            };
            Some(Parameter {
                ordinal: number(attribute.value, 4, 2)? as u16,
                offset: (base? + number(attribute.value, 6, 2)?) as u32,
                size: size as u32,
            })
        });
        let mut parameters: Vec<_> = parameters.collect();
        parameters.sort_unstable();
        parameters
    }
}
