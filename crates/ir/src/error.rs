//! Why IR cannot be made, changed or encoded as asked.

use std::fmt;

use sass_common::{ByteOffset, ParseSmError, printable};
use sass_isa::{CatalogError, EncodeError, Register, RegisterFile, Symbol};

/// A [`Cause`], and the op that is at fault if one is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    pub(crate) cause: Box<Cause>,
    pub(crate) message: String,
    /// The position of the op at fault among all ops of its function.
    pub(crate) op: Option<usize>,
    pub(crate) offset: Option<ByteOffset>,
}

/// What is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Cause {
    // Lifting
    #[error("{bytes} bytes are no whole instructions")]
    PartialInstruction { bytes: usize },
    #[error("it has too many instructions and live registers to be lifted")]
    TooLarge,

    // Reading ops
    #[error("expected sass.func")]
    NoFunction,
    #[error("this op is no instruction")]
    NoInstruction,
    #[error(transparent)]
    Target(ParseSmError),
    #[error(transparent)]
    Table(CatalogError),
    /// What MLIR's verifier said.
    #[error("{0}")]
    Invalid(String),
    #[error("{op} takes {expected}")]
    WrongOperands { op: String, expected: &'static str },
    #[error("a block argument has no register type")]
    NoRegisterType,
    #[error("an unprinted field is outside the word")]
    UnprintedOutsideWord,
    #[error("the reference is not pairs of hexadecimal digits")]
    BadReference,

    // Fitting code into a cubin
    #[error(
        "this code needs {needed} bytes of {noun}, as its `{attribute}` says, and the target has \
         {given}; assemble it into a cubin that was built with as much"
    )]
    NeedsMemory { noun: &'static str, attribute: &'static str, needed: u64, given: u64 },
    #[error(
        "this code reads parameters up to c[0x0][{needed:#x}], and the target's end at {given:#x}"
    )]
    NeedsParameters { needed: u64, given: u64 },
    #[error("this code reaches {needed} bytes into shared memory, and the target has {given}")]
    ReachesPastShared { needed: u64, given: u64 },

    // Editing
    /// An [`Editor`](crate::Editor) was given a handle that names nothing, which no input can cause.
    #[error("{0}")]
    WrongHandle(&'static str),
    #[error("what `{op}` writes is still used")]
    StillUsed { op: String },
    #[error("`{op}` steers control, so it must stay")]
    SteersControl { op: String },
    #[error("`{op}` cannot have the control `{control}`: {why}")]
    WrongControl { op: String, control: sass_isa::Control, why: &'static str },
    #[error("`{op}` ends its block")]
    EndsBlock { op: String },
    #[error("the op has no input {0}")]
    NoSuchInput(usize),
    #[error("a {given} cannot stand for a {expected}")]
    WrongType { given: String, expected: String },
    /// Why no op can be made of this assembly: one of the causes below.
    #[error("`{assembly}`: {cause}")]
    Assembly { assembly: String, cause: Box<Cause> },

    // Making an op of assembly
    #[error(transparent)]
    Encode(EncodeError),
    #[error("only a probe can add control flow, and nothing can add what is not understood")]
    AddsControlFlow,
    #[error("only the first operands can be new registers")]
    NewRegisterInSources,
    #[error("it reads more values than it is given")]
    TooFewInputs,
    #[error("it is given more values than it reads")]
    TooManyInputs,
    #[error("{0} holds no value here")]
    NoValueIn(Register),
    #[error("it takes {}? and is given {}?", expected.prefix(), given.prefix())]
    WrongFile { expected: RegisterFile, given: RegisterFile },
    #[error("it assembles as `{0}`; write it so")]
    SpeltOtherwise(String),

    // Adding probes
    #[error("an op takes one probe with a handler, just before it")]
    MisplacedHandler,
    #[error("there is a routine `{0}` already")]
    RepeatedRoutine(String),
    #[error("`{op}` has a probe, so it must stay")]
    HasProbe { op: String },

    // Lowering
    #[error("this passes {passed} to a block argument that is in {argument}")]
    ArgumentElsewhere { passed: String, argument: String },
    #[error("the values of a wide operand cannot lie in consecutive registers; copy them first")]
    NotConsecutive,
    #[error("a wide operand leaves the registers")]
    PastLastRegister,
    #[error(
        "this uses a value in {register}, which is overwritten on the way{}",
        .writer.map(|offset| format!(", at {offset}")).unwrap_or_default()
    )]
    Overwritten { register: Register, writer: Option<ByteOffset> },
    #[error("a function starts with given registers; name them")]
    UnnamedLiveIn,
    #[error("@{0} is defined twice")]
    RepeatedLabel(Symbol),
    #[error("no sass.label defines @{0}")]
    MissingLabel(Symbol),
    #[error("a branch needs a successor to go to")]
    NoTarget,
    #[error("this needs {expected} successors, not {found}")]
    WrongSuccessors { expected: usize, found: usize },
    #[error("the last successor must be the next block; add a branch")]
    FallsElsewhere,
    #[error("{0}, so no code can move")]
    Immovable(&'static str),
    #[error(transparent)]
    Codegen(sass_codegen::Cause),
}

impl Error {
    pub(crate) fn wrong_handle(message: &'static str) -> Self {
        Cause::WrongHandle(message).into()
    }

    /// What is wrong.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// The offset in the location of the op that is at fault.
    pub fn offset(&self) -> Option<ByteOffset> {
        self.offset
    }

    /// The cause in words that are safe to print.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the cause is [`Cause::WrongHandle`].
    pub fn is_wrong_handle(&self) -> bool {
        matches!(self.cause(), Cause::WrongHandle(_))
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        let message = printable(&cause.to_string()).into_owned();
        Self { cause: cause.into(), message, op: None, offset: None }
    }
}

impl From<sass_codegen::Error> for Error {
    fn from(error: sass_codegen::Error) -> Self {
        let (op, offset) = (error.position.map(|it| it as usize), error.offset);
        Self { op, offset, ..Cause::Codegen(error.cause).into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.offset.map_or(Ok(()), |offset| write!(f, "at {offset}: "))?;
        f.write_str(self.message())
    }
}
