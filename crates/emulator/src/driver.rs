//! What the driver sets up for a launch: constant bank 0, and the sizes of a block's memories.

use std::ops::Range;

use sass_cubin::Function;
use sass_isa::abi::{Abi, DriverValue, End, RESERVED_SHARED_BYTES};

use crate::{
    Device, Error, Launch, Module,
    device::{BufferKind, LOCAL_WINDOW, SHARED_WINDOW},
    module::WIDEST_LOAD,
};

/// As on a GPU, a stack grows down from near the end of the local window.
pub(crate) const TOP_OF_STACK: u32 = 0xff_fdc0;
const LARGEST_STACK: u32 = 512 << 10;
/// More than any GPU gives a block.
const MOST_SHARED_MEMORY: u64 = 384 << 10;
/// What cooperative groups may use of the reserved shared memory.
const COOPERATIVE_BYTES: u32 = 0x120;
const BANK_SIZE: usize = 64 << 10;
/// As many as an H100 has.
pub(crate) const MULTIPROCESSORS: u32 = 132;
const MOST_REGISTERS: u32 = 255;
/// Registers are given out in groups of so many.
const REGISTER_STEP: u32 = 8;

pub(crate) struct Setup {
    pub bank: Vec<u8>,
    /// For each word before the parameters, whether we do not know what the driver puts there.
    pub is_unknown: Vec<bool>,
    /// The shared addresses that the kernel may use.
    pub shared: Range<u32>,
    /// Those that belong to the system. Only a kernel that says so may use them.
    pub reserved: Range<u32>,
    pub stack_bytes: u32,
    pub registers: usize,
    /// The buffers that last as long as the launch.
    bank_copy: u64,
    grid_barrier: u64,
}

impl Setup {
    pub fn new(
        module: &Module<'_>,
        kernel: Function<'_>,
        launch: &Launch,
        device: &mut Device,
    ) -> Result<Self, Error> {
        let abi = Abi::of(module.cubin.sm());
        let (shared, reserved) = shared_memory(module, kernel, launch, abi)?;
        let parameters = kernel.parameters();
        let ends = parameters.iter().map(|it| it.offset as usize + it.size as usize);
        let ends_of_driver = abi.bank.values().map(|&offset| offset as usize + 12);
        let len =
            ends.chain(ends_of_driver).max().unwrap_or(0).next_multiple_of(WIDEST_LOAD as usize);
        if len > BANK_SIZE {
            return Err(Error::Refused("its parameters do not fit in a constant bank".into()));
        }
        let start = parameters.iter().map(|it| it.offset as usize).min().unwrap_or(len);
        let mut setup = Self {
            bank: vec![0; len],
            is_unknown: vec![true; start / 4],
            shared,
            reserved,
            stack_bytes: kernel.stack_size().unwrap_or(0).min(LARGEST_STACK)
                + u32::from(launch.spare_stack),
            registers: registers(kernel),
            bank_copy: device.add(
                "the kernel's parameters".into(),
                len as u64,
                BufferKind::ReadOnly,
            ),
            grid_barrier: device.allocate("the grid's barrier", &[8, 0, 0, 0, 0, 0, 0, 0]),
        };
        for (&value, &offset) in &abi.bank {
            for (word, at) in
                setup.words(value, module, launch, start).into_iter().zip(offset as usize / 4..)
            {
                setup.bank[4 * at..][..4].copy_from_slice(&word.to_le_bytes());
                setup.is_unknown.get_mut(at).into_iter().for_each(|it| *it = false);
            }
        }
        for (parameter, argument) in parameters.iter().zip(&launch.arguments) {
            setup.bank[parameter.offset as usize..][..argument.len()].copy_from_slice(argument);
        }
        device.fill(setup.bank_copy, &setup.bank);
        Ok(setup)
    }

    /// Gives back what was only for this launch.
    pub fn release(self, device: &mut Device) {
        device.remove(self.bank_copy, BufferKind::ReadOnly);
        device.remove(self.grid_barrier, BufferKind::Plain);
    }

    fn words(
        &self,
        value: DriverValue,
        module: &Module<'_>,
        launch: &Launch,
        parameters: usize,
    ) -> Vec<u32> {
        let halves = |address: u64| vec![address as u32, (address >> 32) as u32];
        match value {
            DriverValue::BlockSize => launch.block.into(),
            DriverValue::GridSize | DriverValue::Clusters => launch.grid.into(),
            DriverValue::SharedWindow => halves(SHARED_WINDOW),
            DriverValue::LocalWindow => halves(LOCAL_WINDOW),
            DriverValue::TopOfStack => vec![TOP_OF_STACK],
            DriverValue::DynamicSharedMemory => vec![launch.shared_memory],
            DriverValue::GridId => halves(1),
            DriverValue::Bank0Address => halves(self.bank_copy),
            DriverValue::Bank3Address => halves(module.constants),
            DriverValue::ParametersAddress => halves(self.bank_copy + parameters as u64),
            DriverValue::GridBarrier => halves(self.grid_barrier.rotate_left(32)),
            DriverValue::Multiprocessors => vec![MULTIPROCESSORS],
            DriverValue::ReservedSharedSize => vec![RESERVED_SHARED_BYTES],
            DriverValue::ReservedSharedStart => vec![self.reserved.start],
            DriverValue::ReservedSharedEnd => vec![self.reserved.start + COOPERATIVE_BYTES],
            DriverValue::GlobalDescriptor => halves(0),
            DriverValue::ClusterSize => vec![1; 3],
            DriverValue::ClusterSizeReciprocal => vec![1_f32.to_bits(); 3],
            DriverValue::BlocksInCluster => vec![1],
        }
    }
}

/// The addresses that the kernel may use, and those that the system reserves.
fn shared_memory(
    module: &Module<'_>,
    kernel: Function<'_>,
    launch: &Launch,
    abi: &Abi,
) -> Result<(Range<u32>, Range<u32>), Error> {
    let start = if abi.reserved_shared_memory == End::First { RESERVED_SHARED_BYTES } else { 0 };
    let fixed = kernel.shared_memory_size().max(u64::from(start) + module.unlinked_shared_bytes);
    let end =
        fixed.min(u32::MAX.into()).next_multiple_of(WIDEST_LOAD) + u64::from(launch.shared_memory);
    if end > MOST_SHARED_MEMORY {
        return Err(Error::Refused(format!("no GPU gives a block {end} bytes of shared memory")));
    }
    let (own, first_reserved) =
        (start..end as u32, if start > 0 { 0 } else { end.next_multiple_of(128) as u32 });
    let reserved = first_reserved..first_reserved + RESERVED_SHARED_BYTES;
    Ok((
        if kernel.uses_reserved_shared_memory() { 0..own.end.max(reserved.end) } else { own },
        reserved,
    ))
}

/// Until it is linked, a kernel's count leaves out the functions that it calls.
fn registers(kernel: Function<'_>) -> usize {
    let count = |function: Function<'_>| function.register_count().unwrap_or(MOST_REGISTERS);
    let cubin = kernel.cubin();
    let callees = cubin.functions().filter(|it| it.kind() != sass_cubin::FunctionKind::Kernel);
    let most = callees.chain([kernel]).map(count).max().unwrap_or(MOST_REGISTERS);
    most.min(MOST_REGISTERS).next_multiple_of(REGISTER_STEP) as usize
}
