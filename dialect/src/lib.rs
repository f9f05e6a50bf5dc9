//! The C interface of the `sass` dialect, which `Sass.td` and the C++ beside it define.
//!
//! The dialect knows no opcode: table rows are registered as ops at run time. This crate links no
//! MLIR, because the executable and `mlir-opt` each bring their own.

mod effects;
mod operands;
#[forbid(unsafe_code)]
mod syntax;

use std::ffi::{c_char, c_void};

use mlir_sys::{
    MlirAttribute, MlirBlock, MlirContext, MlirLocation, MlirOperation, MlirStringCallback,
    MlirStringRef, MlirType, MlirValue,
};
use sass_isa::{
    Symbol,
    semantics::{Kind, Semantics},
};

pub use self::{
    operands::{Atom, Operands, Term, raw::OperandAttributes},
    syntax::{HOLE, is_label, read_modifier, write_modifier},
};

/// Whether the rows of `mnemonic` end their block. A call does not, since it has results.
pub fn is_terminator(mnemonic: Symbol) -> bool {
    let ends = [Kind::Branch, Kind::Return, Kind::Exit].into();
    Semantics::of_mnemonic(mnemonic).is_some_and(|semantics| semantics.kinds.intersects(ends))
}

/// The name of a registered op, within one context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct OpName(*const c_void);

/// What makes an op one instruction, as `Sass.td` describes it. An absent attribute is null.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Parts {
    /// The row.
    pub name: OpName,
    /// An array of strings.
    pub mods: MlirAttribute,
    /// The guard and the sources.
    pub operands: OperandAttributes,
    /// A dense array of `i64`.
    pub unprinted: MlirAttribute,
    /// What [`sassDefs`] makes.
    pub defs: MlirAttribute,
    /// The control bits, or -1.
    pub control: i32,
}

/// All that [`sassView`] tells of an op.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct OpView {
    /// Its name and properties.
    pub parts: Parts,
    /// The offset that its location names, or -1.
    pub offset: i64,
    /// The number of operands, those of the successors included.
    pub operands: usize,
    /// The number of results.
    pub results: usize,
    /// The number of successors.
    pub successors: usize,
    /// The number of operands of each successor. It lives as long as the context.
    pub sizes: *const i32,
}

/// MLIR's `DialectPluginLibraryInfo`.
#[derive(Debug)]
#[repr(C)]
pub struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: *const c_void,
}

unsafe extern "C" {
    /// Loads the dialect and registers the op `name`, such as `sass.MOV_0x802`, unless it is.
    pub fn sassAddRow(context: MlirContext, name: MlirStringRef, is_terminator: bool) -> OpName;

    /// Loads the dialect and gives the type of register file 0 (`R`), 1 (`P`), 2 (`UR`) or 3 (`UP`).
    pub fn sassRegisterType(context: MlirContext, file: usize) -> MlirType;

    /// Interns the registers of an op's results, which are packed as `sass::Run`s are.
    pub fn sassDefs(context: MlirContext, runs: *const i32, count: usize) -> MlirAttribute;

    /// Undoes [`sassDefs`]. The runs live as long as the context.
    pub fn sassRuns(defs: MlirAttribute, count: &mut usize) -> *const i32;

    /// Makes an op that is in no block. Its results follow from `parts.defs`.
    pub fn sassCreate(
        parts: &Parts,
        location: MlirLocation,
        operands: *const MlirValue,
        operand_count: usize,
        successors: *const MlirBlock,
        sizes: *const i32,
        successor_count: usize,
    ) -> MlirOperation;

    /// Fills `view`, or returns false where `operation` is not an instruction of this dialect.
    pub fn sassView(operation: MlirOperation, view: *mut OpView) -> bool;

    /// Prints a verified op with its locations, in large pieces.
    pub fn sassPrint(operation: MlirOperation, write: MlirStringCallback, sink: *mut c_void);

    /// Describes a plugin for `mlir-opt` that calls `add_rows` on each context that loads it.
    pub fn sassPluginInfo(
        version: *const c_char,
        add_rows: extern "C" fn(MlirContext),
    ) -> PluginInfo;
}
