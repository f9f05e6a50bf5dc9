//! The one place where the safe face calls the host.

use crate::abi;

/// The host, during one call of a pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Host<'a> {
    pub calls: &'a abi::Host,
    pub context: abi::Context,
}

/// Calls the host, and copies what it returns before another call can overwrite that.
macro_rules! call {
    ($host:expr, $name:ident($($argument:expr),*) $($copy:tt)*) => {{
        let host: $crate::host::Host = $host;
        // SAFETY: a `Host` lives only during the call that its context belongs to. The arguments
        // are borrowed for this expression, and the host checks every handle.
        unsafe { (host.calls.$name)(host.context $(, $argument)*) $($copy)* }
    }};
}

pub(crate) use call;
