//! The names by which the command, the loader's auditor and the shim find each other.

use core::ffi::CStr;

/// The shim's dependency, which the auditor resolves to the real driver.
pub const REAL_DRIVER: &CStr = c"libsass2mlir-real-driver.so";

/// The room for a path, its terminator included.
pub const PATH_ROOM: usize = 4096;

/// How the auditor's slot for the shim's path begins, until the command fills it.
pub const UNFILLED_SLOT: &[u8] = b"<the path of sass2mlir's shim>";

/// The environment variable that holds `AUDITING` or `ENFORCING`, and then the command's socket.
pub const SESSION_VARIABLE: &str = "SASS2MLIR_INTERCEPT";

/// Loads go on if the command is gone.
pub const AUDITING: &str = "audit:";

/// Loads fail if the command is gone.
pub const ENFORCING: &str = "enforce:";
