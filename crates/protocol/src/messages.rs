//! The messages, and the channel that carries them.

use std::{
    borrow::Cow,
    io::{self, BufReader, BufWriter, Write},
    os::unix::net::UnixStream,
};

use crate::wire::message;
pub use crate::wire::{LONGEST_FIELD, Wire};

/// How Tile IR bytecode begins.
pub const TILE_IR_MAGIC: &[u8] = b"\x7fTileIR\0";

/// A `CUresult`.
pub type Status = u32;

/// `CUDA_SUCCESS`.
pub const SUCCESS: Status = 0;
/// `CUDA_ERROR_INVALID_VALUE`.
pub const INVALID_VALUE: Status = 1;
/// `CUDA_ERROR_OUT_OF_MEMORY`.
pub const OUT_OF_MEMORY: Status = 2;
/// `CUDA_ERROR_NO_BINARY_FOR_GPU`.
pub const NO_BINARY_FOR_GPU: Status = 209;
/// `CUDA_ERROR_NOT_FOUND`, which also stands for a call that the driver lacks.
pub const NOT_FOUND: Status = 500;
/// `CUDA_ERROR_NOT_PERMITTED`.
pub const NOT_PERMITTED: Status = 800;

/// The name of the `memfd` whose path [`Order::ShareMemory`] gives.
pub const SHARED_FILE: &str = "sass2mlir-records";

message! {
    /// Why the shim calls.
    pub enum Notice<'a> {
        /// The program wants to load an image.
        Load {
            /// The process.
            pid: u32,
            /// The driver call.
            call: String,
            /// The SM number of each kind of GPU that the image is for; empty if unknown.
            gpus: Vec<u16>,
            /// Whether the program asked for PTX to be compiled even where a cubin fits.
            forces_ptx: bool,
            /// Whether it asked for that unless a cubin was built for this very GPU.
            prefers_ptx: bool,
            /// Whether relocatable fatbins came along, to be linked where no cubin fits.
            has_prelinked: bool,
            /// The file that the image came from.
            path: Option<String>,
            /// The image. Where its memory cannot be read to its end, the whole entries of a
            /// fatbin, and None for anything else.
            image: Option<Cow<'a, [u8]>>,
        } = 1,
        /// A kernel was launched that is flagged, untraced, or running for the first time.
        Launch {
            /// The process.
            pid: u32,
            /// The driver call.
            call: String,
            /// The number of the load that brought the kernel; None for a blind spot.
            load: Option<u64>,
            /// The kernel's symbol, if known.
            kernel: Option<String>,
            /// Whether the launch was failed.
            blocked: bool,
        } = 2,
        /// A process that lent device memory is ending.
        Exit {
            /// What `Answer::Memory` called that memory.
            token: u64,
        } = 3,
        /// Kernels have left new records for the tool.
        Records {
            /// What `Answer::Memory` called the memory that holds them.
            token: u64,
            /// The records, in the tool's own layout.
            records: Cow<'a, [u8]>,
        } = 4,
        /// The tool has made a record of a driver call.
        Call {
            /// The process.
            pid: u32,
            /// The driver call.
            call: String,
            /// The record, in the tool's own layout.
            record: Cow<'a, [u8]>,
        } = 5,
        /// The tool's records may be missing or wrong.
        Gap {
            /// The process.
            pid: u32,
            /// Why.
            reason: String,
        } = 6,
        /// A process has opened the driver, and got the shim.
        Attached = 7,
        /// A kernel whose passes were deferred is about to be used in a context, for the first time.
        /// It may not run if `Done` has an error.
        Prepare {
            /// The process.
            pid: u32,
            /// The driver call.
            call: String,
            /// The number of the load that brought the kernel.
            load: u64,
            /// The kernel's symbol.
            kernel: String,
            /// The SM number of the cubin that the driver has picked, if it says.
            sm: Option<u16>,
        } = 20,
        /// A kernel has a substitute, and runs as it came all the same.
        Bypass {
            /// The number of the load that brought the kernel.
            load: u64,
            /// The kernel's symbol.
            kernel: String,
            /// Why.
            reason: String,
        } = 21,
    }
}

message! {
    /// What the command wants of the shim.
    pub enum Order<'a> {
        /// Have the driver's linker make a cubin. Answered by `Bytes` or `Status`.
        Compile {
            /// The GPU to compile for; None for the current one.
            gpu: Option<u16>,
            /// What to compile.
            input: LinkerInput<'a>,
        } = 1,
        /// Lend zeroed device memory, the same for the life of the process. Answered by `Memory`
        /// or `Status`.
        LendMemory = 2,
        /// Read the start of the lent memory. Answered by `Bytes` or `Status`.
        ReadMemory {
            /// How many bytes.
            length: u64,
        } = 3,
        /// Write to the lent memory. Answered by `Status`.
        WriteMemory {
            /// Where.
            address: u64,
            /// What.
            bytes: Cow<'a, [u8]>,
        } = 10,
        /// Let kernels reach memory of the command's. Answered by `Memory` or `Status`.
        ShareMemory {
            /// Its file, the same for the life of the process.
            path: String,
        } = 11,
        /// Call the driver. Answered by `Status`.
        Load {
            /// The number by which launches are to name this load.
            load: u64,
            /// What the driver gets; None for the program's own argument.
            image: Option<Cow<'a, [u8]>>,
            /// The kernels whose every launch is to be told.
            flagged: Vec<String>,
            /// The kernels whose launches are to fail.
            blocked: Vec<String>,
            /// The variables that the tool is to hear of.
            variables: Vec<String>,
            /// Whether the passes wait for each kernel's `Prepare`.
            defers: bool,
        } = 4,
        /// Find variables of the image whose kernel is being prepared. Answered by `Addresses`.
        Locate {
            /// Their symbols.
            variables: Vec<String>,
        } = 20,
        /// Load what is to run in place of the kernel that is being prepared. Answered by `Status`.
        Substitute {
            /// A cubin with a kernel of the same name.
            cubin: Cow<'a, [u8]>,
            /// Its own variables, that the tool is to hear of.
            variables: Vec<String>,
        } = 21,
        /// The conversation is over and logged.
        Done {
            /// What a load call returns to the program.
            status: Status,
        } = 5,
    }
}

message! {
    /// Code for the driver's linker.
    pub enum LinkerInput<'a> {
        /// PTX.
        Ptx {
            /// Its text, with no terminator.
            text: Cow<'a, [u8]>,
        } = 1,
        /// The relocatable fatbins that came with the program's fatbin.
        Prelinked = 2,
        /// A fatbin of PTX or LTO IR.
        Fatbin {
            /// The fatbin.
            bytes: Cow<'a, [u8]>,
            /// Whether it needs link-time optimization.
            lto: bool,
        } = 3,
    }
}

message! {
    /// The shim's answer to an [`Order`].
    pub enum Answer<'a> {
        /// What the driver returned.
        Status {
            /// Its result.
            status: Status,
        } = 1,
        /// A cubin, or the contents of memory.
        Bytes {
            /// The bytes.
            bytes: Cow<'a, [u8]>,
        } = 2,
        /// The lent memory.
        Memory {
            /// Tells it from that of other processes, whose addresses and even ids may be equal.
            token: u64,
            /// Its device address.
            address: u64,
            /// Its size in bytes.
            size: u64,
        } = 3,
        /// Where variables are.
        Addresses {
            /// In the order asked for; None where the driver does not know one.
            addresses: Vec<Option<u64>>,
        } = 20,
    }
}

impl From<Result<Vec<u8>, Status>> for Answer<'_> {
    fn from(result: Result<Vec<u8>, Status>) -> Self {
        match result {
            Ok(bytes) => Self::Bytes { bytes: bytes.into() },
            Err(status) => Self::Status { status },
        }
    }
}

/// One end of a conversation.
#[derive(Debug)]
pub struct Channel(BufReader<UnixStream>);

impl Channel {
    /// Speaks over `stream`.
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// Sends `message`. A closed peer is an error and raises no `SIGPIPE`.
    pub fn send(&mut self, message: &impl Wire) -> io::Result<()> {
        let mut writer = BufWriter::new(self.0.get_ref());
        message.write_to(&mut writer)?;
        writer.flush()
    }

    /// Waits for a message.
    pub fn receive<T: Wire>(&mut self) -> io::Result<T> {
        T::read_from(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> (Order<'static>, Vec<u8>) {
        let image = Some(Cow::from(&b"image"[..]));
        let (flagged, [blocked, variables]) = (vec!["é".into()], Default::default());
        let order = Order::Load { load: 7, image, flagged, blocked, variables, defers: false };
        let mut bytes = Vec::new();
        order.write_to(&mut bytes).unwrap();
        (order, bytes)
    }

    #[test]
    fn a_message_is_read_whole_or_not_at_all() {
        let (order, bytes) = example();
        assert_eq!(Order::read_from(&mut &bytes[..]).unwrap(), order);
        for length in 0..bytes.len() {
            assert!(Order::read_from(&mut &bytes[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn a_damaged_byte_never_gives_the_same_message() {
        let (order, bytes) = example();
        for index in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[index] ^= 0xff;
            assert_ne!(Order::read_from(&mut &damaged[..]).ok().as_ref(), Some(&order), "{index}");
        }
    }
}
