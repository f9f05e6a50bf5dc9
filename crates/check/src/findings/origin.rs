//! Where an error was made.

use std::fmt;

use sass_common::{ByteOffset, demangle, printable};
use sass_intercept::Sites;
use sass_pass_sdk::ledger::Fault;
use sass_rewrite::Site;
use serde::Serialize;

/// An instruction with its thread, or a driver call. It displays as what follows the word "by".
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

    /// The file and the line, if the code tells.
    pub fn source(&self) -> Option<(&str, u32)> {
        match self {
            Self::Device { file, line, .. } => file.as_deref().zip(*line),
            Self::Host { .. } => None,
        }
    }

    /// The function and the offset, or the call.
    pub fn place(&self) -> (&str, Option<ByteOffset>) {
        match self {
            Self::Device { kernel, offset, .. } => (kernel, Some(*offset)),
            Self::Host { call } => (call, None),
        }
    }

    /// Whether both are one line of one function, or where there are no lines, one place.
    pub fn is_same_line(&self, other: &Self) -> bool {
        match self.source() {
            Some(line) => (self.place().0, Some(line)) == (other.place().0, other.source()),
            None => self.is_same_place(other),
        }
    }

    /// Whether both are one instruction, in whatever thread, or one driver call. Two images may have
    /// different kernels of one name, which only their source lines tell apart.
    pub fn is_same_place(&self, other: &Self) -> bool {
        (self.place(), self.source()) == (other.place(), other.source())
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
