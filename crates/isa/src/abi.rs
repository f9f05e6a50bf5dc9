//! What compiled code expects of the driver. The facts are in `opcode-tables/abi.toml`.

use std::{collections::BTreeMap, sync::LazyLock};

use sass_common::Sm;
use serde::{
    Deserialize,
    de::value::{Error, StrDeserializer},
};

/// The conventions of one generation of GPUs.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Abi {
    from: u16,
    /// Where a kernel's parameters start in constant bank 0. What lies before is the driver's.
    pub parameters: u32,
    /// Where the [`RESERVED_SHARED_BYTES`] lie in a block's shared memory.
    pub reserved_shared_memory: End,
    /// Where the driver puts each thing in constant bank 0.
    pub bank: BTreeMap<DriverValue, u32>,
}

/// How much of a block's shared memory belongs to the system.
pub const RESERVED_SHARED_BYTES: u32 = 0x400;

/// The hardware keeps the top two of a thread's registers for itself.
pub const RESERVED_REGISTERS: u32 = 2;

/// One end of a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    /// Before all else.
    First,
    /// After all else.
    Last,
}

/// Something that the driver tells a kernel through constant bank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DriverValue {
    /// `blockDim`.
    BlockSize,
    /// `gridDim`.
    GridSize,
    /// The generic address of shared memory.
    SharedWindow,
    /// The generic address of local memory.
    LocalWindow,
    /// What a kernel's stack pointer starts as.
    TopOfStack,
    /// The bytes of dynamic shared memory.
    DynamicSharedMemory,
    /// PTX's `%gridid`.
    GridId,
    /// The generic address of constant bank 0.
    #[serde(rename = "bank-0-address")]
    Bank0Address,
    /// The generic address of the `__constant__` variables.
    #[serde(rename = "bank-3-address")]
    Bank3Address,
    /// The generic address of the kernel's parameters.
    ParametersAddress,
    /// The address of the workspace of a grid's barrier, with its upper half first.
    GridBarrier,
    /// PTX's `%nsmid`.
    Multiprocessors,
    /// The bytes of shared memory that belong to the system.
    ReservedSharedSize,
    /// Where the part of those starts that cooperative groups use.
    ReservedSharedStart,
    /// Where that part ends.
    ReservedSharedEnd,
    /// The cache policy of a plain global access.
    GlobalDescriptor,
    /// The blocks of a cluster, in each dimension.
    ClusterSize,
    /// One over each of those, as floats.
    ClusterSizeReciprocal,
    /// The clusters of the grid, in each dimension.
    Clusters,
    /// The blocks of a cluster, in all.
    BlocksInCluster,
}

impl Abi {
    /// The conventions of `sm`. A target older than all generations gets the first.
    pub fn of(sm: Sm) -> &'static Self {
        GENERATIONS.iter().rfind(|it| it.from <= sm.number).unwrap_or(&GENERATIONS[0])
    }

    /// The offset in constant bank 0 of the thing with this name in `abi.toml`.
    pub fn offset_of(&self, name: &str) -> Option<u32> {
        match DriverValue::deserialize(StrDeserializer::<Error>::new(name)) {
            Ok(value) => self.bank.get(&value).copied(),
            Err(_) => (name == "parameters").then_some(self.parameters),
        }
    }
}

static GENERATIONS: LazyLock<Vec<Abi>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        generation: Vec<Abi>,
    }
    let text = include_str!("../../../opcode-tables/abi.toml");
    toml::from_str::<File>(text).expect("the built-in ABIs parse").generation
});
