//! Control bits, to and from the type of the ABI.

use sass_isa::Control;
use sass_pass_sdk::{self as sdk, abi};

pub fn to_abi(control: Control) -> abi::Control {
    let Control { stall, yields, write_barrier, read_barrier, wait_mask, reuse } = control;
    sdk::Control { stall, yields, write_barrier, read_barrier, wait_mask, reuse }.into()
}

pub fn from_abi(raw: abi::Control) -> Control {
    let sdk::Control { stall, yields, write_barrier, read_barrier, wait_mask, reuse } = raw.into();
    Control { stall, yields, write_barrier, read_barrier, wait_mask, reuse }
}
