//! Turns a kernel back into a program that people can read and compilers can build.
//!
//! 1. `raise` builds SSA form from the table of meaning, simplifying each value as it is made.
//! 2. `optimize` drops what is unused, joins pairs of registers and tidies the control flow.
//! 3. `types` and `schedule` give each value a type and a place, and `structure` finds loops and ifs.
//! 4. `cuda` or `mlir` prints the result.
//!
//! Whatever cannot be said exactly makes the kernel's [`Source`] carry a [`Refusal`].
#![forbid(unsafe_code)]

mod cuda;
mod data;
mod ir;
mod mlir;
mod optimize;
mod printer;
mod ptx;
mod raise;
mod refusal;
mod schedule;
mod signature;
mod simplify;
mod source;
mod structure;
mod types;
mod value;

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Function, FunctionKind};
use sass_isa::{
    Table,
    abi::{Abi, End, RESERVED_SHARED_BYTES},
};

use self::{data::Variables, raise::Meanings, signature::Parameter, source::Listing};
pub use self::{
    refusal::Refusal,
    source::{Declaration, Module, Source},
};

/// What a kernel is printed as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    /// CUDA C++.
    #[default]
    Cuda,
    /// MLIR, in upstream dialects only.
    Mlir,
}

/// How kernels are printed.
#[derive(Clone, Debug, Default)]
pub struct Style {
    /// The language.
    pub language: Language,
    /// Marks each statement with the offsets of the instructions that it came from.
    pub offsets: bool,
}

/// Decompiles the kernels of one cubin, on any number of threads.
pub struct Decompiler<'a> {
    table: &'a Table,
    style: Style,
    meanings: Meanings,
    data: Variables<'a>,
}

/// A kernel, and what its cubin says about how it is launched.
struct Launch<'a> {
    decompiler: &'a Decompiler<'a>,
    kernel: Function<'a>,
    parameters: Vec<Parameter>,
    /// The shared address at which its own shared memory starts.
    shared_start: u32,
    /// The bytes of its static shared memory.
    shared_bytes: u64,
}

impl<'a> Decompiler<'a> {
    /// `table` must be that of the cubin's architecture.
    pub fn new(cubin: &'a Cubin<'a>, table: &'a Table, style: Style) -> Self {
        Self { table, style, meanings: Meanings::default(), data: Variables::new(cubin) }
    }

    /// The source of `kernel` and of all that it calls. An error means that there is not even a part.
    pub fn decompile(&self, kernel: Function<'a>) -> Result<Source, Refusal> {
        if kernel.kind() != FunctionKind::Kernel {
            return Err(Refusal::NoKernel);
        }
        if kernel.cubin().sm().is_before_turing() {
            return Err(Refusal::Function(
                "we do not know what code for a target before sm_75 computes",
            ));
        }
        if !signature::is_identifier(kernel.name()) {
            return Err(Refusal::Function("its symbol is no name in C++"));
        }
        if kernel.code().len() < ByteOffset::STEP as usize {
            return Err(Refusal::Function("it has no code"));
        }
        let is_reserved_first = Abi::of(kernel.cubin().sm()).reserved_shared_memory == End::First;
        let shared_start = if is_reserved_first { RESERVED_SHARED_BYTES } else { 0 };
        let launch = Launch {
            decompiler: self,
            kernel,
            parameters: signature::parameters(kernel)?,
            shared_start,
            shared_bytes: kernel.shared_memory_size().saturating_sub(shared_start.into()),
        };
        let (mut raised, replaced) = raise::raise(&launch);
        optimize::optimize(&mut raised, replaced, &launch);
        let mut refusals = refusal::all(&raised, &launch);
        let data =
            self.data.reached_by(&raised.values, &raised.is_used).unwrap_or_else(|refusal| {
                refusals.push(refusal);
                Vec::new()
            });
        let print = if self.style.language == Language::Cuda { cuda::print } else { mlir::print };
        let mut listing = Listing { shows_offsets: self.style.offsets, ..Listing::default() };
        let declarations = print(&raised, &launch, &data, &mut listing)?;
        let (name, Listing { text, origins, .. }) = (kernel.name().into(), listing);
        let callees = raised.routines.iter().map(|it| it.function).collect();
        Ok(Source { name, declarations, text, origins, callees, refusals })
    }
}
