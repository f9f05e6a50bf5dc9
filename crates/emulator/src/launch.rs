//! What a caller asks for, and what it is told.

use std::{fmt, str::FromStr};

use sass_cubin::{Function, FunctionKind};
use sass_isa::Register;

use crate::{CodeLocation, Error};

const MOST_THREADS: u32 = 1024;
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
const LARGEST_GRID: [u32; 3] = [i32::MAX.cast_unsigned(), 65535, 65535];
/// The default for [`Launch::spare_stack`]. A GPU's is 1 KiB.
const SPARE_STACK: u16 = 8 << 10;
/// The attribute that states the size of a kernel's clusters.
const CLUSTER_SIZE: &str = "CTA_PER_CLUSTER";

/// One launch of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The number of blocks, in each dimension.
    pub grid: [u32; 3],
    /// The number of threads of a block, in each dimension.
    pub block: [u32; 3],
    /// The bytes of each parameter. A buffer is passed as its address.
    pub arguments: Vec<Vec<u8>>,
    /// The bytes of dynamic shared memory.
    pub shared_memory: u32,
    /// The bytes that recursion may take beyond the stack that the kernel declares.
    pub spare_stack: u16,
    /// The most instructions that all warps together may run.
    pub max_steps: u64,
    /// The thread whose instructions [`Host::trace`] is told of.
    pub traced: Option<Thread>,
}

/// One thread of a launch. It parses from `THREAD` or `BLOCK:THREAD`, each as `X`, `X,Y` or `X,Y,Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// `threadIdx`.
    pub index: [u32; 3],
}

/// What a launch that ended well did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// How many instructions all warps ran.
    pub steps: u64,
}

/// Where a kernel's output goes. `()` drops it all.
pub trait Host: Sync {
    /// Takes what one thread passed to `printf`. The order does not depend on the number of cores.
    fn print(&self, _text: &[u8]) {}

    /// Takes each instruction that the traced thread reaches.
    fn trace(&self, _instruction: &Traced) {}

    /// The heap behind a kernel's `malloc` and `free`, in place of the emulator's own.
    fn heap(&self) -> Option<&dyn Heap> {
        None
    }
}

/// A heap in memory that the [`Device`](crate::Device) already has.
pub trait Heap {
    /// The address of a new object, or zero if there is no room.
    fn allocate(&self, bytes: u64) -> u64;

    /// Takes what a kernel frees, unless that is null.
    fn free(&self, address: u64);
}

impl Host for () {}

/// One instruction of the traced thread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traced {
    /// The instruction.
    pub site: CodeLocation,
    /// Whether its guard let it run.
    pub ran: bool,
    /// The registers that it read, with what they held.
    pub reads: Vec<(Register, u32)>,
    /// The registers that it wrote, with what they hold now.
    pub writes: Vec<(Register, u32)>,
}

impl Launch {
    /// The default for [`max_steps`](Self::max_steps).
    pub const MAX_STEPS: u64 = 1_000_000_000;

    /// A launch with no dynamic shared memory and no trace.
    pub fn new(grid: [u32; 3], block: [u32; 3], arguments: Vec<Vec<u8>>) -> Self {
        Self {
            grid,
            block,
            arguments,
            shared_memory: 0,
            spare_stack: SPARE_STACK,
            max_steps: Self::MAX_STEPS,
            traced: None,
        }
    }

    pub(crate) fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    pub(crate) fn blocks(&self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product()
    }

    /// Refuses what a GPU would refuse.
    pub(crate) fn check(&self, kernel: Function<'_>) -> Result<(), Error> {
        let refuse = |why: String| Err(Error::Refused(why));
        let fits =
            |size: [u32; 3], most: [u32; 3]| (0..3).all(|it| (1..=most[it]).contains(&size[it]));
        if kernel.kind() != FunctionKind::Kernel {
            return refuse("it is a device function, and only a kernel can be launched".into());
        }
        if !fits(self.grid, LARGEST_GRID) {
            return refuse(format!(
                "a grid is at least 1,1,1 and at most {}",
                Triple(LARGEST_GRID)
            ));
        }
        if !fits(self.block, LARGEST_BLOCK) || self.threads() > MOST_THREADS {
            return refuse(format!(
                "a block has 1 to {MOST_THREADS} threads, and at most 64 along z"
            ));
        }
        let bounds = kernel.launch_bounds();
        if let Some(required) = bounds.required_threads.filter(|&required| required != self.block) {
            return refuse(format!("the kernel runs only with a block of {}", Triple(required)));
        }
        let most = bounds.max_threads.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        if let Some(most) = most.filter(|&most| self.threads() > most) {
            return refuse(format!(
                "the kernel's launch bounds allow a block of at most {most} threads"
            ));
        }
        let is_within = |index: [u32; 3], size: [u32; 3]| (0..3).all(|it| index[it] < size[it]);
        if let Some(thread) = self.traced
            && !(is_within(thread.block, self.grid) && is_within(thread.index, self.block))
        {
            return refuse(format!("the launch has no {thread} to trace"));
        }
        let mut cluster = kernel.attributes().filter(|it| it.kind.name() == Some(CLUSTER_SIZE));
        if cluster.any(|attribute| attribute.words().any(|blocks| blocks > 1)) {
            return Err(Error::Unsupported(
                "the kernel runs in clusters, which are not emulated".into(),
            ));
        }
        let parameters = kernel.parameters();
        match parameters.iter().map(|it| it.size as usize).eq(self.arguments.iter().map(Vec::len)) {
            true => Ok(()),
            false => Err(Error::Arguments(parameters)),
        }
    }
}

/// The place of number `nth` in a box of `size`, in which x counts fastest.
pub(crate) fn coordinates(nth: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [nth % x, nth / x % y, nth / x / y].map(|coordinate| coordinate as u32)
}

struct Triple([u32; 3]);

impl fmt::Display for Triple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "{x},{y},{z}")
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} of block {}", Triple(self.index), Triple(self.block))
    }
}

impl FromStr for Thread {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (block, index) = text.split_once(':').unwrap_or(("0", text));
        Ok(Self { block: Launch::triple(block, 0)?, index: Launch::triple(index, 0)? })
    }
}

impl Launch {
    /// Reads `X`, `X,Y` or `X,Y,Z`, also with an `x` for a comma. What is left out is `default`.
    pub fn triple(text: &str, default: u32) -> Result<[u32; 3], String> {
        let numbers = text.split([',', 'x']).map(|number| number.trim().parse());
        match numbers.collect::<Result<Vec<u32>, _>>() {
            Ok(numbers) if numbers.len() <= 3 => {
                Ok(std::array::from_fn(|nth| numbers.get(nth).copied().unwrap_or(default)))
            }
            _ => Err("write one to three whole numbers, as in 128 or 16,16".into()),
        }
    }
}
