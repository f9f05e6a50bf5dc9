//! Where an error was made.

use std::fmt;

use sass_common::{ByteOffset, demangle, printable};
use sass_intercept::Sites;
use sass_pass_sdk::ledger::Fault;
use sass_rewrite::Site;
use serde::Serialize;

/// It displays as what follows a `by`, for a kernel in two lines.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Origin {
    Device {
        kernel: String,
        demangled: String,
        offset: ByteOffset,
        file: Option<String>,
        line: Option<u32>,
        thread: [u32; 3],
        block: [u32; 3],
    },
    Host {
        call: String,
    },
}

impl Origin {
    pub fn of_site(function: &str, site: &Site, thread: [u32; 3], block: [u32; 3]) -> Self {
        Self::Device {
            kernel: function.to_owned(),
            demangled: demangle(function).into_owned(),
            offset: site.offset,
            file: site.source.as_ref().map(|(file, _)| file.clone()),
            line: site.source.as_ref().map(|&(_, line)| line),
            thread,
            block,
        }
    }

    /// A fault names its site by the lower half of the site's address.
    pub fn of_fault<'a>(fault: &Fault, sites: &[&'a Sites]) -> Option<(Self, &'a Site)> {
        sites.iter().find_map(|Sites { function, sites }| {
            let site = sites.iter().find(|site| site.address as u32 == fault.site)?;
            Some((Self::of_site(function, site, fault.thread, fault.block), site))
        })
    }

    /// Whether both are one instruction, in whatever thread, or one driver call.
    pub fn is_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Device { kernel: a, offset: at, .. }, Self::Device { kernel, offset, .. }) => {
                (a, at) == (kernel, offset)
            }
            (Self::Host { call: a }, Self::Host { call }) => a == call,
            _ => false,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host { call } => f.write_str(&printable(call)),
            Self::Device { demangled, offset, file, line, thread, block, .. } => {
                write!(f, "{} at {offset}", printable(demangled))?;
                if let Some((file, line)) = file.as_deref().zip(*line) {
                    write!(f, " ({}:{line})", printable(file))?;
                }
                let [thread, block] = [thread, block].map(|[x, y, z]| format!("({x}, {y}, {z})"));
                write!(f, "\n  in thread {thread} of block {block}")
            }
        }
    }
}
