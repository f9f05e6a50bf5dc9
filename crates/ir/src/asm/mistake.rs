//! What can be wrong with assembly text.

use sass_common::{ByteOffset, Diagnostic, ParseSmError, Source, closest};
use sass_isa::{EncodeError, Register, SyntaxError};

use super::directives::VERSION;
use crate::text::span_in;

#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error("this comment has no end")]
    OpenComment,

    // Directives
    #[error("this release reads SASS assembly of version {VERSION} only; use a newer sass2mlir")]
    OtherVersion,
    #[error("there is no such directive; {0}")]
    UnknownDirective(Hint),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error(transparent)]
    Target(ParseSmError),
    #[error("say which architecture this is for, with a line such as `.target sm_90` before it")]
    NoTarget,
    #[error("this stands in no function; start one with `.function NAME`")]
    OutsideFunction,
    #[error("there is no `.function` in this file; `sass2mlir disasm --format asm` prints some")]
    NoFunction,
    #[error("this function has no instruction")]
    NoInstruction,

    // Lines
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// Why no word stands for the line, which is quoted as it was written.
    #[error("{0}")]
    Unencodable(String),
    #[error("this is no control field; {0}")]
    UnknownField(Hint),
    #[error("a line holds one instruction and its control; a comment starts with //")]
    NoField,
    #[error("expected a number from 0 to {0}")]
    OutOfRange(u64),
    #[error("an instruction that yields keeps nothing for reuse; leave out `.reuse` or `yield`")]
    ReuseWithYield,
    #[error("this instruction cannot keep that operand for reuse; leave out its `.reuse`")]
    NoReuse,
    #[error("{0} starts {1} registers, so its number must be even")]
    Misaligned(Register, u8),

    // Places
    #[error("this label stands twice")]
    RepeatedLabel,
    #[error("this reads as a register or a number; give the label another name")]
    LabelLikeOperand,
    #[error("no label has this name{}", .0.as_ref().map(|it| format!("; did you mean {it}?")).unwrap_or_default())]
    UnknownLabel(Option<String>),
    #[error("no instruction follows this label")]
    LabelAtEnd,
    #[error("a label can only be the last operand")]
    LabelInside,
    #[error(
        "nothing tells where this branch leads; write a label, since no jump table can be added"
    )]
    LostBranch,
    #[error("no line has the offset {0}; write a label")]
    UnknownOffset(ByteOffset),
    #[error("the cubin has this instruction lead to {0}, so that label must stay")]
    LostLabel(String),
    #[error("a relocation fills in {0} here, so the line must say so")]
    OtherSymbol(String),
    #[error(
        "the target has no relocation for this line; a symbol can only stay on the line, \
         with its offset, that it was printed on"
    )]
    NoRelocation,
    #[error("a relocation fills in one instruction only; copy that one's result with a MOV")]
    CopiedRelocation,

    // Named registers
    #[error("this is no operand; registers are in capitals, as R4, or have a name, as %{0}")]
    LowerCase(String),
    #[error("{0} may be read before anything writes it; give it a value on every path to here")]
    Undefined(String),
    #[error("only an instruction's first operands can write a named register")]
    NameWrittenLate,
    #[error("too many registers of this function have names; use some of them again")]
    TooManyNames,

    #[error("{0}")]
    Ir(crate::Error),
}

/// What a misspelt word should have been, or else all that it could be.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Hint(String);

impl Hint {
    pub fn new(typed: &str, known: &[&str]) -> Self {
        Self(match closest(&typed.to_ascii_lowercase(), known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("there are {}", known.join(", ")),
        })
    }
}

/// A mistake, and the slice of the text that has it.
#[derive(Debug)]
pub struct Located<'t>(&'t str, Mistake);

pub type Result<'t, T> = std::result::Result<T, Located<'t>>;

impl Mistake {
    pub fn at(self, part: &str) -> Located<'_> {
        Located(part, self)
    }
}

impl Located<'_> {
    /// `plain` is the text that it is a slice of, which has the layout of `source`.
    pub fn render(self, source: &Source, plain: &str) -> Diagnostic {
        source.error(span_in(plain, self.0), self.1)
    }
}
