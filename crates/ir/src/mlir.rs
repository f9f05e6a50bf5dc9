//! What melior does not wrap, or wraps with a panic on empty text: the only `unsafe` of this crate.
//!
//! All handles here borrow the context alone. The crate keeps them only while their function lives,
//! and destroys no op before its function.

use std::{ffi::c_void, mem::MaybeUninit, ptr, slice};

use melior::{
    StringRef,
    ir::{
        self, Attribute, AttributeLike, BlockLike, Location, RegionLike, Type, ValueLike,
        operation::{OperationLike, OperationMutLike, OperationRefMut},
    },
};
use mlir_sys::{MlirAttribute, MlirStringRef};
use sass_dialect::Operands;
pub use sass_dialect::{OpName, OperandAttributes, Parts};
use sass_isa::RegisterFile;
use smallvec::SmallVec;

pub type Op<'c> = ir::OperationRef<'c, 'c>;
pub type Block<'c> = ir::BlockRef<'c, 'c>;
pub type Value<'c> = ir::Value<'c, 'c>;

pub const ABSENT: MlirAttribute = MlirAttribute { ptr: ptr::null() };

/// What an op is and how it is connected.
pub struct View<'c> {
    pub parts: Parts,
    pub offset: Option<u32>,
    pub operands: usize,
    pub results: usize,
    /// The number of operands that go to each successor.
    pub sizes: &'c [i32],
}

pub fn add_row(context: &melior::Context, name: &str, is_terminator: bool) -> OpName {
    let name = StringRef::new(name).to_raw();
    // SAFETY: both handles are alive, and the name is copied.
    unsafe { sass_dialect::sassAddRow(context.to_raw(), name, is_terminator) }
}

pub fn register_type(context: &melior::Context, file: RegisterFile) -> Type<'_> {
    // SAFETY: the dialect has a type for each file, in the same order.
    unsafe { Type::from_raw(sass_dialect::sassRegisterType(context.to_raw(), file as usize)) }
}

pub fn intern_operands(context: &melior::Context, operands: &Operands) -> OperandAttributes {
    // SAFETY: each of our contexts loads the dialect when it is made.
    unsafe { OperandAttributes::new(context.to_raw(), operands) }
}

pub fn operands(parts: &Parts) -> Operands {
    // SAFETY: parts are those of a context that is in use.
    unsafe { parts.operands.read() }
}

pub fn intern_defs(context: &melior::Context, packed_runs: &[i32]) -> MlirAttribute {
    // SAFETY: as for `intern_operands`, and the runs are copied.
    unsafe { sass_dialect::sassDefs(context.to_raw(), packed_runs.as_ptr(), packed_runs.len()) }
}

pub fn packed_runs(parts: &Parts) -> &[i32] {
    if parts.defs.ptr.is_null() {
        return &[];
    }
    let mut count = 0;
    // SAFETY: parts are those of a context that is in use, and that owns the runs.
    unsafe { items(sass_dialect::sassRuns(parts.defs, &mut count), count) }
}

/// Makes an op. `parts` must come from the context of `location`.
pub fn create<'c>(
    parts: &Parts,
    location: Location<'c>,
    operands: &[Value<'c>],
    successors: &[(Block<'c>, i32)],
) -> ir::Operation<'c> {
    let operands: SmallVec<[_; 16]> = operands.iter().map(ValueLike::to_raw).collect();
    let blocks: SmallVec<[_; 2]> = successors.iter().map(|(block, _)| block.to_raw()).collect();
    let sizes: SmallVec<[_; 2]> = successors.iter().map(|&(_, size)| size).collect();
    // SAFETY: each pointer is to as many items as its count says, and the op is new and ours.
    unsafe {
        ir::Operation::from_raw(sass_dialect::sassCreate(
            parts,
            location.to_raw(),
            operands.as_ptr(),
            operands.len(),
            blocks.as_ptr(),
            sizes.as_ptr(),
            blocks.len(),
        ))
    }
}

/// The view of an op of the dialect that has no region.
pub fn view(op: Op<'_>) -> Option<View<'_>> {
    let mut raw = MaybeUninit::uninit();
    // SAFETY: the call fills `raw` where it returns true.
    let raw = unsafe {
        sass_dialect::sassView(op.to_raw(), raw.as_mut_ptr()).then(|| raw.assume_init())?
    };
    // SAFETY: an op that was made by `create`, or verified, has a size for each successor.
    let sizes = unsafe { items(raw.sizes, raw.successors) };
    let offset = raw.offset.try_into().ok();
    Some(View { parts: raw.parts, offset, operands: raw.operands, results: raw.results, sizes })
}

/// # Safety
///
/// Unless `count` is zero, `first` must point to that many items, which live for `'a`.
unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for it.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}

/// # Safety
///
/// The bytes of `text` must be alive.
unsafe fn copied(text: MlirStringRef) -> String {
    // SAFETY: the caller vouches for it.
    String::from_utf8_lossy(unsafe { items(text.data.cast(), text.length) }).into_owned()
}

/// The attribute behind one of an op's [`Parts`].
pub fn attribute<'c>(raw: MlirAttribute) -> Option<Attribute<'c>> {
    // SAFETY: parts hold null or an attribute of a context that is in use.
    unsafe { Attribute::from_option_raw(raw) }
}

/// The text of a string attribute.
pub fn string(attribute: Attribute<'_>) -> Option<String> {
    // SAFETY: it is a string, whose bytes the context owns.
    attribute
        .is_string()
        .then(|| unsafe { copied(mlir_sys::mlirStringAttrGetValue(attribute.to_raw())) })
}

pub fn identifier(name: ir::Identifier<'_>) -> String {
    // SAFETY: the context owns the bytes.
    unsafe { copied(name.as_string_ref().to_raw()) }
}

pub fn print(op: Op<'_>) -> Vec<u8> {
    unsafe extern "C" fn append(piece: MlirStringRef, text: *mut c_void) {
        // SAFETY: `text` is the vector below, and the piece lasts for this call.
        unsafe {
            (*text.cast::<Vec<u8>>()).extend_from_slice(items(piece.data.cast(), piece.length))
        }
    }
    let mut text = Vec::new();
    // SAFETY: the op is alive, and `text` outlasts the call.
    unsafe { sass_dialect::sassPrint(op.to_raw(), Some(append), (&raw mut text).cast()) };
    text
}

/// A handle to `op` that is not tied to a borrow of it.
pub fn handle<'c>(op: &ir::Operation<'c>) -> Op<'c> {
    // SAFETY: see the head of this file.
    unsafe { Op::from_raw(op.to_raw()) }
}

pub fn mutable(op: Op<'_>) -> OperationRefMut<'_, '_> {
    // SAFETY: MLIR's objects are behind pointers, so no Rust reference to one exists.
    unsafe { OperationRefMut::from_raw(op.to_raw()) }
}

/// Takes `op` out of its block, and makes it use nothing.
pub fn detach(op: Op<'_>) -> ir::Operation<'_> {
    mutable(op).set_operands(&[]);
    mutable(op).remove_from_parent();
    // SAFETY: no block owns it any more.
    unsafe { ir::Operation::from_raw(op.to_raw()) }
}

pub fn blocks(function: Op<'_>) -> impl Iterator<Item = Block<'_>> {
    let first = function.first_region().and_then(|region| region.first_block());
    std::iter::successors(first, BlockLike::next_in_region)
}

pub fn ops(block: Block<'_>) -> impl Iterator<Item = Op<'_>> {
    std::iter::successors(block.first_operation(), OperationLike::next_in_block)
}

pub fn arguments(block: Block<'_>) -> impl Iterator<Item = Value<'_>> {
    (0..block.argument_count()).filter_map(move |index| Some(block.argument(index).ok()?.into()))
}

pub fn results(op: Op<'_>) -> impl Iterator<Item = Value<'_>> {
    (0..op.result_count()).filter_map(move |index| Some(op.result(index).ok()?.into()))
}

/// Each op that uses `value`, with the index of the operand.
pub fn uses(value: Value<'_>) -> Vec<(Op<'_>, usize)> {
    let mut uses = Vec::new();
    // SAFETY: the list is only read, and its end is checked before each step.
    unsafe {
        let mut operand = mlir_sys::mlirValueGetFirstUse(value.to_raw());
        while !mlir_sys::mlirOpOperandIsNull(operand) {
            let owner = Op::from_raw(mlir_sys::mlirOpOperandGetOwner(operand));
            uses.push((owner, mlir_sys::mlirOpOperandGetOperandNumber(operand) as usize));
            operand = mlir_sys::mlirOpOperandGetNextUse(operand);
        }
    }
    uses
}

/// A handle as a key for maps.
pub trait Key {
    fn key(&self) -> usize;
}

impl Key for Value<'_> {
    fn key(&self) -> usize {
        self.to_raw().ptr.addr()
    }
}

impl Key for Block<'_> {
    fn key(&self) -> usize {
        self.to_raw().ptr.addr()
    }
}

impl Key for Op<'_> {
    fn key(&self) -> usize {
        self.to_raw().ptr.addr()
    }
}

impl Key for MlirAttribute {
    fn key(&self) -> usize {
        self.ptr.addr()
    }
}
