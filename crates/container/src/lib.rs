//! Finds GPU code in fatbins, libraries and archives, and writes patched copies of them.
//!
//! A [`Walk`] opens folders, archives and binaries, nested in any order, and hands over each
//! [`Image`] that it finds and each [`Unread`] place that might hold one. [`patch`] writes a copy
//! of a file with some cubins replaced. [`Fatbin`] reads and rebuilds one fatbin.
//!
//! Formats are told by content, never by name. Files are read piece by piece, and what is large is
//! unpacked to a temporary file, so memory does not grow with the input. Nothing here knows an
//! instruction.
#![forbid(unsafe_code)]

mod blob;
mod coding;
mod fatbin;
mod folder;
mod formats;
mod image;
mod limits;
mod location;
mod node;
mod patch;
mod problem;
mod selection;
mod walk;
mod window;

pub use blob::Bytes;
pub use fatbin::{Entry, Fatbin};
pub use image::{FatbinId, Image, ImageKind, Unread};
pub use limits::Limits;
pub use location::Location;
pub use patch::{PatchError, Patched, Removed, patch};
pub use problem::Problem;
pub use selection::{Label, Selection};
pub use walk::{Found, Input, OpenFile, Stored, Trace, Traced, Walk};
