//! What a run of passes is given, beside its cubin.

use std::{fmt, io};

use sass_isa::Catalog;
use sass_signatures::Rules;

/// Takes the text of functions, from any thread.
pub type Keep<'a> = dyn Fn(Kept) -> io::Result<()> + Sync + 'a;

/// The device memory of the process that the new code is for.
pub trait Memory: Sync {
    /// Reserves this many zeroed bytes, aligned to 8, and gives their address. All such addresses
    /// have the same upper half.
    fn reserve(&self, bytes: usize) -> Option<u64>;

    /// The address of its [ledger](sass_pass_sdk::ledger), if it has one.
    fn ledger(&self) -> Option<u64>;

    /// Lets `work` give a user's tool its variables and its ring, if the process can have them.
    fn with_process(&self, _work: &mut dyn FnMut(&mut dyn sass_link::Process)) {}
}

/// What a run may use.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// The opcode tables.
    pub catalog: &'a Catalog,
    /// The signatures, for passes that ask what they find.
    pub rules: &'a Rules,
    /// Where there is a process to run the code.
    pub memory: Option<&'a dyn Memory>,
    /// Is given the IR of each selected function, before and after the passes.
    pub keep: Option<&'a Keep<'a>>,
}

impl fmt::Debug for Environment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

/// The text of a function, for [`Environment::keep`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Kept<'a> {
    /// The function's position in its cubin.
    pub index: usize,
    /// Whether the passes have run. Its reference is then what was emitted, without padding.
    pub is_after: bool,
    /// A `.mlir` file.
    pub text: &'a [u8],
}
