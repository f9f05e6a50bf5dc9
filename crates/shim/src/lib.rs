//! The shim: a `libcuda.so.1` that shows the command each image before the driver sees it.
//!
//! The *auditor* (`audit/`) is an `LD_AUDIT` library. Whenever the loader is about to open the
//! CUDA driver, it opens a shim instead, with that driver as its dependency. The shim exports the
//! few calls that load or launch code; all others resolve to the driver itself.
//!
//! [`hooks`] lists those calls. To follow another, add a row there, and a `Notice` if the command
//! is to know. The shim knows no instruction, rule or policy. It starts no thread, keeps no file
//! open between calls, and never holds the lock of its state while it calls the driver.
//!
//! Where the command defers its passes, a kernel gets a *substitute* when it is first used. The
//! program never holds a substitute's handle: launches and graphs are given it on their way.
//!
//! A shim is this crate and one [`Tool`], joined by [`attach!`].
#![allow(non_snake_case, reason = "the driver's calls keep their names")]

pub mod command;
mod compile;
pub mod gpus;
mod graph;
pub mod hooks;
mod image;
mod kernels;
mod launch;
mod load;
mod lookup;
pub mod memory;
#[allow(missing_docs, reason = "the driver's manual describes its calls and types")]
pub mod real;
mod shared;
mod state;
mod substitute;
mod system;
mod tool;

pub use launch::{PER_THREAD_STREAM, is_capturing, stream_of};
pub use sass_protocol as protocol;
use sass_protocol::names;
pub use state::{lock, outermost};
pub use tool::{Product, Tool};

/// Makes the library that is being built a shim with this [`Tool`].
#[macro_export]
macro_rules! attach {
    ($tool:expr) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static ON_LOAD: extern "C" fn() = {
            extern "C" fn on_load() {
                $crate::on_load(&$tool);
            }
            on_load
        };
    };
}

#[doc(hidden)]
pub fn on_load(tool: &'static dyn Tool) {
    tool::install(tool);
    state::keep_across_forks();
    lookup::hide_what_the_driver_lacks();
    command::tell(&protocol::Notice::Attached);
}
