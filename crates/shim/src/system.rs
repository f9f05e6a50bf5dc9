//! What the shim needs of libc beyond the standard library.

use std::{
    ffi::{c_char, c_int, c_ulong, c_void},
    io::{self, Read},
    os::{fd::AsRawFd, unix::net::UnixStream},
    slice,
};

pub const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
pub const RTLD_DL_SYMENT: c_int = 1;
pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const MAP_SHARED: c_int = 1;

/// `Elf64_Sym`.
#[repr(C)]
pub struct ElfSymbol {
    _name_and_kind: [u32; 2],
    pub value: u64,
    _size: u64,
}

/// `Dl_info`.
#[repr(C)]
#[derive(Default)]
pub struct AddressInfo {
    _file: [usize; 2],
    pub symbol_name: *const c_char,
    pub symbol_address: usize,
}

unsafe extern "C" {
    pub fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub safe fn dlerror() -> *const c_char;
    pub fn dladdr1(
        at: usize,
        info: &mut AddressInfo,
        more: &mut *mut ElfSymbol,
        of: c_int,
    ) -> c_int;
    pub fn mmap(at: usize, size: usize, access: c_int, how: c_int, file: c_int, from: i64)
    -> isize;
    pub fn mprotect(start: usize, length: usize, protection: c_int) -> c_int;
    pub safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn pthread_atfork(
        before: extern "C" fn(),
        in_parent: extern "C" fn(),
        in_child: extern "C" fn(),
    ) -> c_int;
    safe fn getauxval(kind: c_ulong) -> c_ulong;
    safe fn geteuid() -> u32;
    fn getsockopt(socket: c_int, level: c_int, name: c_int, to: *mut u32, size: &mut u32) -> c_int;
    fn writev(file: c_int, pieces: *const [usize; 2], count: c_int) -> isize;
}

pub fn page_size() -> usize {
    const AT_PAGESZ: c_ulong = 6;
    getauxval(AT_PAGESZ) as usize
}

/// Whether the other end of `stream` belongs to this user or to root.
pub fn is_trusted_peer(stream: &UnixStream) -> bool {
    const SOL_SOCKET: c_int = 1;
    const SO_PEERCRED: c_int = 17;
    let mut ids = [u32::MAX; 3];
    let mut size = size_of_val(&ids) as u32;
    // SAFETY: `ids` has the layout of `struct ucred`, and `size` is its size.
    unsafe { getsockopt(stream.as_raw_fd(), SOL_SOCKET, SO_PEERCRED, ids.as_mut_ptr(), &mut size) };
    let [_process, user, _group] = ids;
    user == geteuid() || user == 0
}

/// The `length` bytes at `start`, if all can be read. An image states its own size, and may lie.
///
/// # Safety
/// Whatever is mapped there must stay so while the result is in use.
pub unsafe fn readable<'a>(start: *const u8, length: usize) -> Option<&'a [u8]> {
    const MOST_PIECES: usize = 1024;
    let (first, page) = (start as usize, page_size());
    let end = first.checked_add(length).filter(|_| !start.is_null())?;
    // The kernel answers a bad address with an error, where our own read would be a crash.
    let probes: Vec<_> = (first - first % page..end).step_by(page).map(|at| [at, 1]).collect();
    let (mut reader, writer) = io::pipe().ok()?;
    for probes in probes.chunks(MOST_PIECES) {
        // SAFETY: each probe has the layout of `struct iovec`, and is only read from.
        let sent = unsafe { writev(writer.as_raw_fd(), probes.as_ptr(), probes.len() as c_int) };
        if sent != probes.len() as isize {
            return None;
        }
        reader.read_exact(&mut [0; MOST_PIECES][..probes.len()]).ok()?;
    }
    // SAFETY: a byte of each page was just read.
    Some(unsafe { slice::from_raw_parts(start, length) })
}
