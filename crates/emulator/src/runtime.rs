//! The functions that the driver gives every module: `printf`, `assert`, `malloc` and `free`.

mod printf;

use std::ops::Range;

use sass_isa::{Register, RegisterFile};

use crate::{
    Cause, Device, Host,
    device::BufferKind,
    module::Destination,
    step::{self, Value},
    warp::{Context, Warp},
};

/// The calling convention has arguments and results from R4 on, and the return address in R20.
const FIRST_ARGUMENT: u8 = 4;
const RETURN_ADDRESS: u8 = 20;
const STACK_POINTER: u8 = 1;
const CALLER_SAVED: [Range<u8>; 2] = [0..1, 3..16];
const CLOBBERED: u32 = 0xdead_beef;
/// CUDA's default.
const HEAP_BYTES: u64 = 8 << 20;
/// Each object takes a multiple of this from the heap.
const HEAP_UNIT: u64 = 64;
/// What a call counts as, in steps, before its bytes.
const STEPS_OF_CALL: u64 = 16;
/// A longer string is cut short.
const LONGEST_STRING: usize = 1 << 16;

/// A call, with all that it takes from its thread.
pub(crate) enum Request {
    Print { text: Vec<u8>, arguments: u64 },
    Allocate(u64),
    Free(u64),
}

/// The memory of the calling thread.
struct Caller<'r> {
    warp: &'r Warp,
    lane: usize,
    peek: &'r dyn Fn(u64, u32) -> Result<u64, Cause>,
}

fn register(index: u8) -> Register {
    Register::new(RegisterFile::General, index)
}

pub(crate) fn return_address() -> Value {
    [0, 1].map(|half| step::source_of(register(RETURN_ADDRESS + half)))
}

/// What one lane asks of the function at `address`.
pub(crate) fn request(
    address: u64,
    warp: &Warp,
    lane: usize,
    context: &Context<'_, '_>,
) -> Result<Request, Cause> {
    let Some(Destination::Import(name)) = context.program.module.destination(address) else {
        return Err(Cause::Jump(address));
    };
    let count = context.program.setup.registers;
    if count <= usize::from(RETURN_ADDRESS + 1) {
        return Err(Cause::Register { register: RETURN_ADDRESS + 1, count });
    }
    let caller =
        Caller { warp, lane, peek: &|address, bytes| warp.peek(address, bytes, lane, context) };
    match name {
        "vprintf" => {
            let (text, arguments) =
                printf::format(&caller.string(caller.argument(0))?, caller.argument(1), &caller)?;
            Ok(Request::Print { text, arguments })
        }
        "malloc" => Ok(Request::Allocate(caller.argument(0))),
        "free" => Ok(Request::Free(caller.argument(0))),
        "__assertfail" => {
            let text = |nth| {
                caller
                    .string(caller.argument(nth))
                    .map(|it| String::from_utf8_lossy(&it).into_owned())
            };
            let line = caller.argument(2) as u32;
            Err(Cause::Assertion(format!(
                "the assertion `{}` failed at {}:{line}",
                text(0)?,
                text(1)?
            )))
        }
        _ => Err(Cause::Undefined(name.into())),
    }
}

/// Gives one lane its result. The registers and stack that a callee need not preserve are
/// overwritten, so that code which relies on them fails here as it may on a GPU.
pub(crate) fn answer(warp: &mut Warp, lane: usize, result: u64) {
    for index in CALLER_SAVED.into_iter().flatten() {
        warp.set_register(register(index), lane, CLOBBERED);
    }
    warp.clobber_stack_below(warp.register(register(STACK_POINTER), lane), lane, CLOBBERED);
    warp.set_register(register(FIRST_ARGUMENT), lane, result as u32);
    warp.set_register(register(FIRST_ARGUMENT + 1), lane, (result >> 32) as u32);
}

impl Request {
    /// How many steps the call counts as. Each printed byte is one, so `max_steps` bounds the output.
    pub fn steps(&self) -> u64 {
        STEPS_OF_CALL
            + match self {
                Self::Print { text, .. } => text.len() as u64,
                Self::Allocate(bytes) => bytes.min(&HEAP_BYTES) / HEAP_UNIT,
                Self::Free(_) => 0,
            }
    }

    /// Each object of the heap is a buffer, so an overflow or a use after a free is noticed.
    pub fn serve(self, device: &mut Device, host: &dyn Host) -> Result<u64, Cause> {
        let taken = |bytes: u64| bytes.clamp(1, HEAP_BYTES + 1).next_multiple_of(HEAP_UNIT);
        match self {
            Self::Print { text, arguments } => {
                host.print(&text);
                Ok(arguments)
            }
            Self::Allocate(bytes) if let Some(heap) = host.heap() => Ok(heap.allocate(bytes)),
            Self::Allocate(bytes) if device.heap_bytes + taken(bytes) > HEAP_BYTES => Ok(0),
            Self::Allocate(bytes) => {
                device.heap_bytes += taken(bytes);
                Ok(device.add("an object of the heap".into(), bytes, BufferKind::HeapObject))
            }
            Self::Free(0) => Ok(0),
            Self::Free(address) if let Some(heap) = host.heap() => {
                heap.free(address);
                Ok(0)
            }
            Self::Free(address) => {
                let bytes =
                    device.remove(address, BufferKind::HeapObject).ok_or(Cause::Free(address))?;
                device.heap_bytes -= taken(bytes);
                Ok(0)
            }
        }
    }
}

impl Caller<'_> {
    /// An argument, where all before it have 64 bits.
    fn argument(&self, nth: u8) -> u64 {
        let half = |half| {
            u64::from(self.warp.register(register(FIRST_ARGUMENT + 2 * nth + half), self.lane))
        };
        half(0) | half(1) << 32
    }

    fn string(&self, address: u64) -> Result<Vec<u8>, Cause> {
        self.string_up_to(address, LONGEST_STRING)
    }

    fn string_up_to(&self, address: u64, most: usize) -> Result<Vec<u8>, Cause> {
        if address == 0 {
            return Ok(b"(null)".into());
        }
        let bytes = (0..most as u64)
            .map(|nth| (self.peek)(address.wrapping_add(nth), 1).map(|it| it as u8));
        bytes.take_while(|byte| *byte != Ok(0)).collect()
    }
}
