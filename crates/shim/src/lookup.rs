//! Makes `cuGetProcAddress` and `dlsym` answer as the driver would, with our hooks for its calls.

use std::{
    ffi::{CStr, c_char, c_int},
    ptr,
};

use crate::{
    hooks::{self, Hook},
    system::{self, AddressInfo, ElfSymbol},
};

/// Puts our hook in place of the `function` that the driver gave for `name`, if there is one.
///
/// # Safety
/// The arguments are those of a `cuGetProcAddress` that succeeded.
pub unsafe fn substitute(name: *const c_char, function: *mut usize, version: c_int, flags: u64) {
    // SAFETY: the driver has read the one and written the other.
    let (name, function) = unsafe { (CStr::from_ptr(name), &mut *function) };
    let Ok(name) = name.to_str() else { return };
    if *function == 0 || hooks::all().any(|hook| hook.address() == *function) {
        return;
    }
    // NVIDIA's driver gives out the addresses that it exports, which tells the version exactly.
    let is_variant = |hook: &&Hook| {
        let suffix = hook.real.name().strip_prefix(name);
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('_'))
    };
    let gives_it = |hook: &&Hook| hook.real.address() == Some(*function);
    let hook = (hooks::all().filter(is_variant).find(gives_it))
        .or_else(|| by_name(name, *function, version, flags));
    if let Some(hook) = hook {
        hook.real.adopt(*function);
        *function = hook.address();
    }
}

/// The hook for a `function` that is not the driver's export of that name.
fn by_name(name: &str, function: usize, version: c_int, flags: u64) -> Option<&'static Hook> {
    const PER_THREAD_DEFAULT_STREAM: u64 = 2;
    let find = |name: String| hooks::all().find(|hook| hook.real.name() == name);
    if let Some((exported, _)) = symbol_at(function) {
        // On WSL it is an export of `libcuda.so.1.1`, to which `libcuda.so.1` forwards.
        if let Some(hook) = find(exported.into()) {
            return Some(hook);
        }
        // A version newer than ours may take other arguments. What it loads is a blind spot.
        if exported.strip_prefix(name).is_some_and(|suffix| suffix.starts_with("_v")) {
            return None;
        }
    }
    // The CUDA version from which `name` means its `_v2`.
    let second_since = match name {
        "cuCtxSynchronize" => 13000,
        "cuGraphAddNode" => 12030,
        "cuStreamBeginCapture" => 10010,
        "cuGetProcAddress"
        | "cuGraphExecUpdate"
        | "cuGraphExecKernelNodeSetParams"
        | "cuGraphInstantiate" => 12000,
        _ => 3020,
    };
    let is_per_thread = flags & PER_THREAD_DEFAULT_STREAM != 0;
    let suffixes = [
        (version >= 13040, "_v3"),
        (is_per_thread, "_v2_ptds"),
        (is_per_thread && version >= second_since, "_v2_ptsz"),
        (version >= second_since, "_v2"),
        (is_per_thread, "_ptsz"),
        (true, ""),
    ];
    suffixes.iter().filter(|(applies, _)| *applies).find_map(|(_, it)| find(format!("{name}{it}")))
}

/// The exported symbol that starts at `address`, and its entry in the symbol table.
fn symbol_at(address: usize) -> Option<(&'static str, *mut ElfSymbol)> {
    let (mut info, mut entry) = (AddressInfo::default(), ptr::null_mut());
    // SAFETY: any address may be asked about. The name lives as long as its library, and neither
    // the shim nor the driver that it depends on is ever unloaded.
    unsafe {
        system::dladdr1(address, &mut info, &mut entry, system::RTLD_DL_SYMENT);
        let found = info.symbol_address == address && !info.symbol_name.is_null();
        Some((found.then(|| CStr::from_ptr(info.symbol_name))?.to_str().ok()?, entry))
    }
}

/// Withdraws our exports of calls that this driver lacks, since programs probe for features
/// with `dlsym`. The loader passes over a symbol whose value is zero.
pub fn hide_what_the_driver_lacks() {
    let page = system::page_size();
    for hook in hooks::all().filter(|hook| hook.real.address().is_none()) {
        let Some((_, entry)) = symbol_at(hook.address()) else { continue };
        // SAFETY: the entry is in our own symbol table, which the link keeps in read-only pages
        // apart from any code. The loader runs this with its lock held.
        unsafe {
            let value = &raw mut (*entry).value;
            let start = value as usize / page * page;
            if system::mprotect(start, page, system::PROT_READ | system::PROT_WRITE) == 0 {
                value.write_volatile(0);
                system::mprotect(start, page, system::PROT_READ);
            }
        }
    }
}
