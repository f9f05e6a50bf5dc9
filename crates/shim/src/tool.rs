//! What the shim offers a tool that keeps state in the watched process.

use std::{ffi::CString, sync::OnceLock};

use crate::{
    hooks::Hook,
    real::{self, Device, Handle, get},
};

/// What a load call makes.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    /// For the current context.
    Module,
    /// For every GPU.
    Library,
}

impl Product {
    /// The start and the size of a variable of `owner`, in the current context.
    pub fn variable(self, owner: Handle, name: &str) -> Option<(u64, usize)> {
        let name = CString::new(name).ok()?;
        // SAFETY: the name is a C string.
        let found = get(|(start, size)| unsafe {
            match self {
                Self::Module => real::cuModuleGetGlobal_v2(start, size, owner, name.as_ptr()),
                Self::Library => real::cuLibraryGetGlobal(start, size, owner, name.as_ptr())
                    .or_else(|_| real::cuLibraryGetManaged(start, size, owner, name.as_ptr())),
            }
        });
        found.ok()
    }
}

/// The side of a tool that runs in the watched process, on the program's own threads.
///
/// It may use the start of the [lent memory](crate::memory), and [tell](crate::command::tell) its
/// other side what it finds there.
pub trait Tool: Sync {
    /// The further driver calls that it follows, made with [`hooks!`](crate::hooks!).
    fn hooks(&self) -> &'static [Hook] {
        &[]
    }

    /// An image was loaded as `owner`. `variables` are the names that the command sent with it.
    fn loaded(&self, _owner: Handle, _product: Product, _variables: Vec<String>) {}

    /// The module or library `owner` is about to be unloaded.
    fn unloading(&self, _owner: Handle) {}

    /// A kernel or a graph is about to be launched.
    fn before_launch(&self) {}

    /// A node was added to a graph that allocates this memory.
    fn graph_allocates(&self, _start: u64, _size: usize) {}

    /// The process is ending, and `device` has its lent memory.
    fn ending(&self, _device: Device) {}
}

impl Tool for () {}

static TOOL: OnceLock<&'static dyn Tool> = OnceLock::new();

pub fn install(tool: &'static dyn Tool) {
    TOOL.get_or_init(|| tool);
}

#[inline]
pub fn tool() -> &'static dyn Tool {
    TOOL.get().copied().unwrap_or(&())
}
