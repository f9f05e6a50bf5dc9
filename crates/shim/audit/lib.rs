//! The loader's auditor, which puts the shim in the place of the CUDA driver.
//!
//! The loader does its own search, with the run paths, `LD_LIBRARY_PATH` and cache of whoever
//! asked, and shows us each file that it is about to try. The first that is a usable driver is
//! remembered, and the shim opened instead. The shim's own dependency then resolves to that file.
//!
//! This enters every process of the watched program, so it does without libc: a second copy of
//! that would cost start-up time and scarce static TLS. It never panics.
#![cfg_attr(panic = "abort", no_std)]
#![no_builtins]

use core::{
    arch::asm,
    ffi::{c_char, c_uint},
};

use sass_protocol::names::{PATH_ROOM, REAL_DRIVER, UNFILLED_SLOT};

/// The name as the program gave it, before any search.
const LA_SER_ORIG: c_uint = 1;

/// The command writes the shim's path here, in the file.
static mut SHIM: [u8; PATH_ROOM] = {
    let mut slot = [0; PATH_ROOM];
    slot.split_at_mut(UNFILLED_SLOT.len()).0.copy_from_slice(UNFILLED_SLOT);
    slot
};

/// The path of the real driver. The loader's lock guards it.
static mut DRIVER: [u8; PATH_ROOM + 2] = [0; PATH_ROOM + 2];

/// The start of `struct link_map`, the loader's record of one library.
#[repr(C)]
pub struct LinkMap {
    _load_bias: usize,
    path: *const u8,
}

/// Accepts the loader's own version of the auditing interface, up to the second. Either has all
/// that we need, but on aarch64 glibc 2.35 and later ignores an auditor of the first.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(newest: c_uint) -> c_uint {
    newest.min(2)
}

/// Returns the file that the loader is to try in place of `name`, which `requester` asked for.
///
/// # Safety
/// `name` is a C string, and calls do not overlap. The loader sees to both. An object's cookie
/// points to its link map unless the auditor changes it, which we never do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    requester: &&LinkMap,
    stage: c_uint,
) -> *const c_char {
    // SAFETY: `name` is a C string.
    let path = unsafe { until_nul(name.cast()) };
    if starts_with(path, REAL_DRIVER.to_bytes()) {
        return (&raw const DRIVER).cast();
    }
    let still_to_be_searched = stage == LA_SER_ORIG && file_name(path).len() == path.len();
    if still_to_be_searched || !is_driver(path) || !is_loadable(name) {
        return name;
    }
    // On WSL, `libcuda.so.1` only forwards to a `libcuda.so.1.1` that it opens. Given the shim for
    // that, it would call itself without end.
    // SAFETY: a link map's path is a C string.
    if is_driver(unsafe { until_nul(requester.path) }) {
        return name;
    }
    // The loader knows a library by its path's spelling too, and does not ask us about one that it
    // knows. Under a spelling that nobody uses, a later `dlopen` of this path still comes here.
    let prefix = if starts_with(path, b"/") { b"/." } else { b"./" };
    let room = (&raw mut DRIVER).cast::<u8>();
    for (index, &byte) in prefix.iter().chain(path).chain(&[0]).take(PATH_ROOM + 2).enumerate() {
        // SAFETY: the index is within `DRIVER`, which no other call is using.
        unsafe { room.add(index).write_volatile(byte) };
    }
    (&raw const SHIM).cast()
}

/// # Safety
/// `text` is a C string that outlives the result.
unsafe fn until_nul<'a>(text: *const u8) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: the bytes up to the terminator are readable. Volatile reads keep the compiler from
    // turning this into a call of `strlen`.
    unsafe {
        while text.add(length).read_volatile() != 0 {
            length += 1;
        }
        core::slice::from_raw_parts(text, length)
    }
}

/// As `<[u8]>::starts_with`, which would call libc.
fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    text.len() >= prefix.len() && text.iter().zip(prefix).all(|(a, b)| a == b)
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// `libcuda.so`, `libcuda.so.1` and `libcuda.so.580.65.06` are all the driver.
fn is_driver(path: &[u8]) -> bool {
    let (file_name, stem) = (file_name(path), b"libcuda.so");
    starts_with(file_name, stem) && matches!(file_name.get(stem.len()), None | Some(b'.'))
}

/// Whether `path` is a library for this machine. The loader passes over those that are not.
fn is_loadable(path: *const c_char) -> bool {
    const AT_FDCWD: isize = -100;
    const O_RDONLY_CLOEXEC: isize = 0o2000000;
    const ELF_CLASS_64: u8 = 2;
    let mut header = [0u8; 20];
    // SAFETY: the kernel checks `path`, writes within `header`, and closes only our own file.
    unsafe {
        let file = system_call(machine::OPENAT, [AT_FDCWD, path as isize, O_RDONLY_CLOEXEC]);
        if file < 0 {
            return false;
        }
        system_call(machine::READ, [file, header.as_mut_ptr() as isize, header.len() as isize]);
        system_call(machine::CLOSE, [file, 0, 0]);
    }
    matches!(header, [0x7f, b'E', b'L', b'F', ELF_CLASS_64, .., machine::ELF_MACHINE, 0])
}

#[cfg(target_arch = "x86_64")]
mod machine {
    pub const ELF_MACHINE: u8 = 62;
    pub const OPENAT: isize = 257;
    pub const READ: isize = 0;
    pub const CLOSE: isize = 3;
}

#[cfg(target_arch = "aarch64")]
mod machine {
    pub const ELF_MACHINE: u8 = 183;
    pub const OPENAT: isize = 56;
    pub const READ: isize = 63;
    pub const CLOSE: isize = 57;
}

/// # Safety
/// The call must be sound with these arguments.
unsafe fn system_call(number: isize, [a, b, c]: [isize; 3]) -> isize {
    let result;
    // SAFETY: this is Linux's calling convention, with all that it clobbers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            options(nostack));
    }
    result
}

#[cfg(panic = "abort")]
#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
