//! Reads, patches and lays out cubins: the ELF files that hold GPU machine code.
//!
//! [`Cubin::parse`] checks a file once, in linear time, and then lends slices of it. An
//! [`Editor`] makes a changed copy. Nothing here knows an instruction, and nothing reads files.
#![forbid(unsafe_code)]

mod attribute;
mod bytes;
mod calls;
mod check;
mod cubin;
mod edit;
mod error;
mod function;
mod header;
mod jump_table;
mod kernel;
mod lines;
mod relocation;
mod section;
mod symbol;
mod toolkit;

pub use attribute::{Attribute, AttributeKind};
pub use cubin::Cubin;
pub use edit::{Destination, Editor, Refusal, Relayout};
pub use error::Error;
pub use function::{Function, FunctionKind, Subroutine};
pub use header::{Header, image_len};
pub use jump_table::{IndirectBranch, TableSite};
pub use kernel::{LaunchBounds, Parameter};
pub use lines::SourceLocation;
pub use relocation::{Relocation, RelocationKind};
pub use section::{Section, SectionIndex};
pub use symbol::{Symbol, SymbolIndex};
pub use toolkit::Toolkit;
