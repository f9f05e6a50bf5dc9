//! Decodes, prints, parses and encodes SASS instructions from probed tables.
//!
//! A [`Table`] turns a [`Word`] into an [`Instruction`] and back. An instruction prints as NVIDIA's
//! disassembler prints it. Nothing here is written for one architecture, and nothing reads files.
//!
//! ```
//! use sass_common::{ByteOffset, Sm};
//! use sass_isa::{Catalog, Word};
//!
//! let table = Catalog::builtin().table(Sm::new(90))?;
//! let word = Word(0x000fea0003800000_000000000000794d);
//! let instruction = table.decode(word, ByteOffset(0)).expect("a known word");
//! assert_eq!(instruction.to_string(), "EXIT");
//! assert_eq!(table.encode(&instruction, ByteOffset(0))?, word);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

pub mod abi;
mod catalog;
mod control;
mod effects;
pub mod encoding;
mod float;
mod instruction;
pub mod memory;
mod operand;
mod print;
mod register;
pub mod semantics;
mod symbol;
mod syntax;
mod table;
mod word;

pub use catalog::{Catalog, CatalogError};
pub use control::{Control, Scoreboard};
pub use effects::{Access, Effect, Origin};
pub use float::{Float, FloatFormat};
pub use instruction::{Guard, Instruction, Joint, Term, Unprinted, Value};
pub use operand::{Address, Constant, Operand, OperandKind, Sign};
pub use register::{Register, RegisterFile};
pub use symbol::Symbol;
pub use syntax::{SyntaxError, parse_terms};
pub use table::{EncodeError, Row, RowId, Table, Texts, Vector};
pub use word::{Opcode, Word};
