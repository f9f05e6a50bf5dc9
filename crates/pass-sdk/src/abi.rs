//! The C ABI, item for item as `include/sass2mlir.h` declares and documents it.
#![allow(missing_docs)]

use std::{ffi::c_void, slice};

use crate::{Access, Float, Operand, Predicate, Register, Term};

pub const VERSION: u32 = 1;
pub const ENTRY_POINT: &str = "sass2mlir_pass";

pub const NONE: u32 = 0;
pub const BEFORE: u32 = 0;
pub const AFTER: u32 = 1;
pub const GUARD: i32 = -1;
pub const IMPLICIT: i32 = -2;
pub const SUM: u32 = 1;
pub const CHOICE: u32 = 2;
pub const NO_SCOREBOARD: u8 = u8::MAX;

/// `SassContext *`.
pub type Context = *mut c_void;

/// Borrowed items.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Slice<T> {
    data: *const T,
    length: usize,
}

pub type Text = Slice<u8>;
pub type List = Slice<u32>;

impl<T> Slice<T> {
    pub const fn of(items: &[T]) -> Self {
        Self { data: items.as_ptr(), length: items.len() }
    }

    /// # Safety
    ///
    /// What the slice was made of must be alive and unchanged for `'a`.
    pub unsafe fn items<'a>(self) -> &'a [T] {
        if self.data.is_null() {
            return &[];
        }
        // SAFETY: the caller vouches for it.
        unsafe { slice::from_raw_parts(self.data, self.length) }
    }
}

impl<T> Default for Slice<T> {
    fn default() -> Self {
        Self::of(&[])
    }
}

impl Text {
    /// # Safety
    ///
    /// What the text was made of must be alive.
    pub unsafe fn copied(self) -> String {
        // SAFETY: the caller vouches for it.
        String::from_utf8_lossy(unsafe { self.items() }).into_owned()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::of(text.as_bytes())
    }
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Finding {
    pub rule: Text,
    pub name: Text,
    pub message: Text,
    pub is_match: bool,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Control {
    pub stall: u8,
    pub yields: bool,
    pub write_barrier: u8,
    pub read_barrier: u8,
    pub wait_mask: u8,
    pub reuse: u8,
}

#[derive(Debug)]
#[repr(C)]
pub struct Host {
    pub size: usize,

    pub report: unsafe extern "C" fn(Context, Text),
    pub describe_change: unsafe extern "C" fn(Context, Text),
    pub refuse: unsafe extern "C" fn(Context, Text),
    pub fail: unsafe extern "C" fn(Context, Text),
    pub last_error: unsafe extern "C" fn(Context) -> Text,

    pub is_applying: unsafe extern "C" fn(Context) -> bool,
    pub option: unsafe extern "C" fn(Context, Text, usize, *mut Text) -> bool,
    pub reject_option: unsafe extern "C" fn(Context, Text, Text),
    pub use_signatures: unsafe extern "C" fn(Context),

    pub function_name: unsafe extern "C" fn(Context) -> Text,
    pub is_kernel: unsafe extern "C" fn(Context) -> bool,
    pub sm: unsafe extern "C" fn(Context) -> u32,
    pub finding: unsafe extern "C" fn(Context, usize, *mut Finding) -> bool,

    pub blocks: unsafe extern "C" fn(Context) -> List,
    pub successors: unsafe extern "C" fn(Context, u32) -> List,
    pub block_number: unsafe extern "C" fn(Context, u32) -> u32,
    pub loop_header: unsafe extern "C" fn(Context, u32) -> u32,
    pub loop_depth: unsafe extern "C" fn(Context, u32) -> u32,

    pub ops: unsafe extern "C" fn(Context, u32) -> List,
    pub block_of: unsafe extern "C" fn(Context, u32) -> u32,
    pub mnemonic: unsafe extern "C" fn(Context, u32) -> Text,
    pub text: unsafe extern "C" fn(Context, u32) -> Text,
    pub names_place: unsafe extern "C" fn(Context, u32) -> bool,
    pub accesses_memory: unsafe extern "C" fn(Context, u32) -> bool,
    pub offset: unsafe extern "C" fn(Context, u32) -> u32,

    pub inputs: unsafe extern "C" fn(Context, u32) -> List,
    pub results: unsafe extern "C" fn(Context, u32) -> List,
    pub input_operand: unsafe extern "C" fn(Context, u32, usize) -> i32,
    pub value_register: unsafe extern "C" fn(Context, u32) -> Text,
    pub definition: unsafe extern "C" fn(Context, u32) -> u32,
    pub incoming: unsafe extern "C" fn(Context, u32) -> List,
    pub users: unsafe extern "C" fn(Context, u32) -> List,
    pub outgoing: unsafe extern "C" fn(Context, u32) -> List,

    pub insert: unsafe extern "C" fn(Context, u32, u32, Text, List) -> u32,
    pub move_op: unsafe extern "C" fn(Context, u32, u32, u32) -> bool,
    pub erase: unsafe extern "C" fn(Context, u32) -> bool,
    pub set_input: unsafe extern "C" fn(Context, u32, usize, u32) -> bool,
    pub replace_uses: unsafe extern "C" fn(Context, u32, u32) -> bool,
    pub replace_body_with_exit: unsafe extern "C" fn(Context) -> u32,

    pub reserve: unsafe extern "C" fn(Context, usize) -> u64,
    pub add_counter: unsafe extern "C" fn(Context, u32, u64),

    pub add_probe: unsafe extern "C" fn(Context, u32, u32, Text, Text) -> bool,
    pub add_routine: unsafe extern "C" fn(Context, Text, Text) -> bool,
    pub keep_registers: unsafe extern "C" fn(Context) -> u32,
    pub ledger: unsafe extern "C" fn(Context) -> u64,
    pub add_site: unsafe extern "C" fn(Context, u32, u64),

    pub static_shared_memory: unsafe extern "C" fn(Context) -> u32,
    pub linked_symbol: unsafe extern "C" fn(Context, u32) -> Text,
    pub constant_symbol: unsafe extern "C" fn(Context, u32, u32) -> Text,
    pub constant_object_size: unsafe extern "C" fn(Context, u32, u32) -> u32,
    pub constant_bank_size: unsafe extern "C" fn(Context, u32) -> u32,

    pub has_modifier: unsafe extern "C" fn(Context, u32, Text) -> bool,
    pub guard: unsafe extern "C" fn(Context, u32, *mut Predicate) -> bool,
    pub operands: unsafe extern "C" fn(Context, u32) -> Slice<Operand>,
    pub accesses: unsafe extern "C" fn(Context, u32, *mut Slice<Access>) -> bool,
    pub register_holding: unsafe extern "C" fn(Context, u32, *mut Register) -> bool,
    pub input_in: unsafe extern "C" fn(Context, u32, u8, u8) -> u32,
    pub computation: unsafe extern "C" fn(Context, u32, *mut Slice<Term>) -> u32,

    pub driver_offset: unsafe extern "C" fn(Context, Text, *mut u32) -> bool,
    pub can_assemble: unsafe extern "C" fn(Context, Text) -> bool,

    pub control: unsafe extern "C" fn(Context, u32, *mut Control) -> bool,
    pub set_control: unsafe extern "C" fn(Context, u32, *const Control) -> bool,
    pub reuse_bit: unsafe extern "C" fn(Context, u32, usize) -> u8,

    pub add_striped_counter: unsafe extern "C" fn(Context, u32, u64, u32, u32),
    pub add_described_site: unsafe extern "C" fn(Context, u32, u64, Text),
    pub join_block: unsafe extern "C" fn(Context, u32) -> u32,
    pub routine_at: unsafe extern "C" fn(Context, u32) -> Text,
    pub arithmetic: unsafe extern "C" fn(Context, u32, *mut Slice<Float>, *mut usize) -> u32,

    pub use_condition: unsafe extern "C" fn(Context, Text),
    pub use_device_function: unsafe extern "C" fn(Context, Text, Text, Text, List),
    pub has_selected_ops: unsafe extern "C" fn(Context) -> bool,
    pub site_number: unsafe extern "C" fn(Context, u32) -> u32,
    pub transfers_control: unsafe extern "C" fn(Context, u32) -> bool,
    pub add_linked_routine: unsafe extern "C" fn(Context, Text, Text, u32) -> bool,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pass {
    pub abi_version: u32,
    pub name: Text,
    pub create: Option<unsafe extern "C" fn(*const Host, Context) -> *mut c_void>,
    pub run: Option<unsafe extern "C" fn(*mut c_void, *const Host, Context)>,
    pub finish: Option<unsafe extern "C" fn(*mut c_void, *const Host, Context)>,
    pub destroy: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the name is constant text, and the ABI has the functions called from any thread.
unsafe impl Sync for Pass {}
// SAFETY: as above.
unsafe impl Send for Pass {}
