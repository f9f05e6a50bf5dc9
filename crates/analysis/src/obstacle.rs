//! What keeps code from being understood.

use std::fmt;

use sass_isa::Symbol;

/// A reason why nobody can say what a function does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// No row of the table explains a word.
    UnknownWord,
    /// A field of a word has a value that NVIDIA's disassembler has no name for.
    ReservedValue,
    /// The semantics table lacks this mnemonic.
    UnknownMnemonic(Symbol),
    /// A branch or call leaves the section, or goes through a register with no jump table.
    LostBranch,
    /// The jump table that a branch reads is not what the file lists for it, or was not found.
    DisputedBranch,
    /// The linker fills in an instruction whose meaning could change with that.
    Relocated,
    /// Control can run past the end of the section.
    OpenEnd,
    /// So many subroutines share so much code that following each would take quadratic time.
    Tangle,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownWord => f.write_str("an unknown word"),
            Self::ReservedValue => f.write_str("an instruction with a reserved value"),
            Self::UnknownMnemonic(name) => write!(f, "{name}, whose effects are not known"),
            Self::LostBranch => f.write_str("a branch that cannot be followed"),
            Self::DisputedBranch => {
                f.write_str("a branch whose listed targets are not those of its jump table")
            }
            Self::Tangle => f.write_str("too many subroutines that share their code"),
            Self::Relocated => f.write_str("an instruction that a relocation rewrites"),
            Self::OpenEnd => f.write_str("code that runs past the end of its section"),
        }
    }
}
