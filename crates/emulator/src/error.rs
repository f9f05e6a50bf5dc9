//! Why a launch did not start, or did not end well.

use std::fmt;

use sass_common::{ByteOffset, printable};
use sass_cubin::{Function, Parameter};
use sass_meaning::{AddressSpace, Unknown};

use crate::Thread;

/// Why a module could not be loaded, or a kernel did not run to its end.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments are not as many or as long as the kernel's parameters, which are these.
    #[error("the arguments do not fit the kernel's parameters")]
    Arguments(Vec<Parameter>),
    /// A GPU would refuse the launch, or it is past one of our limits.
    #[error("{0}")]
    Refused(String),
    /// The cubin needs something that we do not understand.
    #[error("{0}")]
    Unsupported(String),
    /// A thread could not go on.
    #[error(transparent)]
    Fault(Box<Fault>),
}

/// Where a thread stopped, and why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}\n  at {site}\n  in {thread}")]
#[non_exhaustive]
pub struct Fault {
    /// What happened.
    pub cause: Cause,
    /// The instruction.
    pub site: CodeLocation,
    /// The lowest thread that it happened to.
    pub thread: Thread,
}

/// An instruction, as a message names it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeLocation {
    /// The function whose section holds it.
    pub function: String,
    /// Where it is in that section.
    pub offset: ByteOffset,
    /// Its text, or its bits where it does not decode.
    pub text: String,
    /// Its `file:line`, where the cubin has lines.
    pub source: Option<String>,
}

impl CodeLocation {
    pub(crate) fn new(function: Function<'_>, offset: ByteOffset, text: String) -> Self {
        let source = function.source_location(offset).map(|location| location.to_string());
        Self { function: function.name().into(), offset, text, source }
    }
}

impl fmt::Display for CodeLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/*{:04x}*/ {} of {}", self.offset.0, self.text, printable(&self.function))?;
        self.source.iter().try_for_each(|source| write!(f, ", {source}"))
    }
}

/// What stops a thread.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// It accessed bytes that it may not.
    #[error(transparent)]
    Access(BadAccess),
    /// It ran a trap.
    #[error("the kernel trapped")]
    Trap,
    /// An `assert` failed, with this message.
    #[error("{}", printable(.0))]
    Assertion(String),
    /// It freed something that `malloc` had not given, or gave it back twice.
    #[error("a free of {0:#x}, which is no live object of the heap")]
    Free(u64),
    /// It went to this address, which holds no instruction.
    #[error("a jump to {0:#x}, where no instruction is")]
    Jump(u64),
    /// It named a register beyond those that its kernel declares.
    #[error("R{register} is used, and the kernel has only {count} registers")]
    Register {
        /// The register's number.
        register: u8,
        /// How many the kernel has.
        count: usize,
    },
    /// Every thread of its block that has not exited waits for another.
    #[error("a deadlock: every thread of the block waits for one that will not come")]
    Deadlock,
    /// The launch took more than so many steps.
    #[error("the kernel has not ended after {0} steps")]
    Steps(u64),
    /// No row of the opcode table explains the word.
    #[error("the word is no instruction that we know")]
    UnknownWord,
    /// The instruction has no meaning.
    #[error(transparent)]
    UnknownMeaning(Unknown),
    /// It read this offset of constant bank 0, where the driver keeps something that we do not know.
    #[error("c[0x0][{0:#x}] holds something of the driver's that we do not know")]
    UnknownConstant(u32),
    /// It needs a relocation of this kind.
    #[error("it needs a relocation of kind {0}, which we do not know")]
    UnknownRelocation(u32),
    /// It needs a function or a variable that another module defines.
    #[error("it needs {}, which this cubin does not define: link it first", printable(.0))]
    Undefined(String),
}

impl Cause {
    /// Whether we do not understand the kernel. Otherwise the kernel is at fault.
    pub fn is_unknown(&self) -> bool {
        matches!(
            self,
            Self::UnknownWord
                | Self::UnknownMeaning(_)
                | Self::UnknownConstant(_)
                | Self::UnknownRelocation(_)
                | Self::Undefined(_)
        )
    }
}

/// An access that is misaligned, or that lies outside its memory.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a {} of {} at {} address {address:#x} {problem}", if *.writes { "write" } else { "read" }, sass_common::counted(*.bytes as usize, "byte"), name(*.memory))]
#[non_exhaustive]
pub struct BadAccess {
    /// The memory that the address is in.
    pub memory: AddressSpace,
    /// The address.
    pub address: u64,
    /// How many bytes.
    pub bytes: u32,
    /// Whether it writes them.
    pub writes: bool,
    /// What is wrong with it, as the end of a sentence.
    pub problem: String,
}

fn name(memory: AddressSpace) -> String {
    match memory {
        AddressSpace::Global | AddressSpace::Generic => "global".into(),
        AddressSpace::Shared => "shared".into(),
        AddressSpace::Local => "local".into(),
        AddressSpace::Constant(bank) => format!("c[{bank:#x}]"),
    }
}

/// A [`Cause`] in one lane of the running warp. It is boxed to keep results small on the way that is hot.
pub(crate) type Stop = Box<(Cause, usize)>;
