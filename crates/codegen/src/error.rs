//! Why a function cannot be encoded.

use sass_common::ByteOffset;
use sass_isa::{Control, EncodeError, RegisterFile, RowId};

/// A function that cannot be encoded as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    /// What is wrong.
    pub cause: Cause,
    /// The [`position`](crate::Op::position) of the op at fault.
    pub position: Option<u32>,
    /// The offset of the old instruction at fault.
    pub offset: Option<ByteOffset>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl<C: Into<Cause>> From<C> for Error {
    fn from(cause: C) -> Self {
        Self { cause: cause.into(), position: None, offset: None }
    }
}

/// What is wrong. Each variant's message says what it means.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum Cause {
    #[error("an unknown word may do anything, so the code around it cannot change")]
    UnknownWord,
    #[error("nothing is known of what {0} does")]
    UnknownRow(RowId),
    #[error(
        "the code has changed its length and has no locations to tell what moved; \
         keep them, as `mlir-opt --mlir-print-debuginfo` does"
    )]
    NoOrigins,
    #[error("a relocation fills in this instruction, so it cannot be replaced")]
    RelocatedInstruction,
    #[error(
        "a relocation fills in this operand, so it cannot change; \
         adjust the result with a new instruction"
    )]
    RelocatedOperand,
    #[error("the new body needs more room or registers than the old one had")]
    ReplacementTooLarge,

    #[error("a probe has T0 to T7 and Q0 to Q3, and a routine has neither")]
    NoSuchScratch,
    #[error("`{0}`: a probe steers control only with its own BRA and CALL, and with EXIT")]
    ForeignControl(String),
    #[error("the label `{0}` stands twice")]
    RepeatedLabel(String),
    #[error("a probe branches to `{0}`, which it does not have")]
    MissingLabel(String),
    #[error("CALL takes a predicate, a routine, a number and a predicate")]
    MalformedCall,
    #[error("no routine is `{0}`")]
    MissingRoutine(String),
    #[error("`{0}` writes a register that is not saved")]
    UnsavedRegister(String),
    #[error("routine `{0}`: {1}")]
    InRoutine(String, Box<Cause>),
    #[error("a relocation or a label fills it in, so it cannot be repeated")]
    Unrepeatable,
    #[error("it never runs, and so cannot be skipped")]
    Unskippable,

    #[error("the code uses more registers than the cubin says")]
    UnderstatedRegisters,
    #[error("no {} register is free for a new value: {}", .0.prefix(), .1)]
    NoRegister(RegisterFile, Shortage),
    #[error("a probe needs the stack, and R1 does not point to one here")]
    NoStack,
    #[error("a routine's registers cannot be saved here")]
    NoCall,

    #[error("a warpgroup's matrix operation cannot be waited for here")]
    WarpgroupInFlight,

    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error("`{0}` gives an illegal word")]
    IllegalWord(String),
    #[error("new code cannot be scheduled with `{0}`")]
    IllegalControl(Control),
    #[error("`{instruction}` reads {needed}, but is given {given}")]
    WrongSources { instruction: String, needed: String, given: String },
    #[error("`{instruction}` writes {needed}, but defines {given}")]
    WrongResults { instruction: String, needed: String, given: String },
    #[error("a false guard keeps {needed}, not {given}")]
    WrongKept { needed: String, given: String },
}

/// Why no register is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    #[error("none is dead here, and others may be its callers'")]
    DeviceFunction,
    #[error("it outlives its block, and a callee may overwrite any")]
    CallsOut,
    #[error("more than {0} would pass its launch bounds")]
    LaunchBounds(u32),
    #[error("all are in use")]
    AllInUse,
}
