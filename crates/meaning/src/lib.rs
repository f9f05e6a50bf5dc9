//! What each instruction computes.
//!
//! The files in `meaning/` state it once, by mnemonic and modifiers, for all architectures.
//! [`Meaning::of`] expands the entry for one instruction into a small graph of [`Primitive`]s, with
//! its modifiers and immediates folded in. Whoever reads that graph needs to know no mnemonic.
//!
//! ```
//! use sass_common::{ByteOffset, Sm};
//! use sass_isa::Catalog;
//! use sass_meaning::Meaning;
//!
//! let table = Catalog::builtin().table(Sm::new(90))?;
//! let instruction = table.assemble("IMAD.IADD R0, R1, 0x1, R2", Default::default(), ByteOffset(0))?;
//! assert_eq!(Meaning::of(&instruction)?.to_string(), "R0 = add(R1, R2)");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

/// Declares an enum whose variants the table calls by name.
macro_rules! named {
    ($(#[$meta:meta])* $kind:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind { $($(#[$doc])* $variant,)* }

        impl $crate::Named for $kind {
            const ALL: &'static [(&'static str, Self)] = &[$(($name, Self::$variant),)*];
        }
    };
}

mod builder;
mod display;
mod expand;
pub mod float;
mod graph;
mod idiom;
mod matrix;
mod primitive;
mod summary;
mod syntax;
mod table;

pub use expand::Unknown;
pub use graph::{
    Access, Action, AddressSpace, Gathering, Meaning, Node, NodeId, Place, Reduction, Special,
    State, Width,
};
pub use idiom::{Idiom, IdiomUse};
pub use matrix::{Element, MatrixProduct};
pub use primitive::{Approximation, Primitive, Signedness};
pub use summary::{Fact, Sum, Term};

/// The number of threads in a warp.
pub const LANES: usize = 32;

/// An enum whose variants the table calls by name.
pub trait Named: Copy + PartialEq + 'static {
    /// Each variant with its name.
    const ALL: &'static [(&'static str, Self)];

    /// The variant with this name.
    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(known, _)| *known == name).map(|&(_, variant)| variant)
    }

    /// Its name.
    fn name(self) -> &'static str {
        Self::ALL.iter().find(|(_, variant)| *variant == self).map_or("", |(name, _)| name)
    }
}
