//! The names by which the command, the loader's auditor and the shim find each other.

use core::ffi::CStr;

/// The shim's dependency, which the auditor resolves to the real driver.
pub const REAL_DRIVER: &CStr = c"libsass2mlir-real-driver.so";

/// The room for a path, its terminator included.
pub const PATH_ROOM: usize = 4096;

/// How the auditor's slot for the shim's path begins, until the command fills it.
pub const UNFILLED_SLOT: &[u8] = b"<the path of sass2mlir's shim>";

/// The environment variable that holds a [`Mode`], a tool's argument and the command's socket,
/// with a colon after each of the first two.
pub const SESSION_VARIABLE: &str = "SASS2MLIR_INTERCEPT";

/// What the shim is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Loads go on if the command is gone.
    Audit,
    /// Loads fail if the command is gone, and so do launches of code that it has not judged.
    Enforce,
    /// As `Enforce`, but code that was not judged may be launched.
    EnforceAllowingIncomplete,
}

impl Mode {
    /// Each of them.
    pub const ALL: [Self; 3] = [Self::Audit, Self::Enforce, Self::EnforceAllowingIncomplete];

    /// How [`SESSION_VARIABLE`] spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Audit => "audit",
            Self::Enforce => "enforce",
            Self::EnforceAllowingIncomplete => "enforce-allowing-incomplete",
        }
    }

    /// Whether a load fails if the command cannot be asked.
    pub fn enforces(self) -> bool {
        matches!(self, Self::Enforce | Self::EnforceAllowingIncomplete)
    }
}
