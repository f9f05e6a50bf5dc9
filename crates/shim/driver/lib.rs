//! The shim: a `libcuda.so.1` that shows the command each image before the driver sees it.
//!
//! [`hooks`] lists the calls that it stands in for. To follow another, add a row there, and a
//! `Notice` if the command is to know. The shim starts no thread, keeps no file open between
//! calls, and never holds the lock of its [`state`] while it calls the driver.
#![allow(non_snake_case, reason = "the driver's calls keep their names")]

mod check;
mod command;
mod compile;
mod gpus;
mod graph;
mod hooks;
mod image;
mod kernels;
mod launch;
mod load;
mod lookup;
mod memory;
mod real;
mod state;
mod system;

use sass_pass_sdk::ledger;
use sass_protocol::{self as protocol, names};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    state::keep_across_forks();
    lookup::hide_what_the_driver_lacks();
    command::tell(&protocol::Notice::Attached);
}
