//! Signals, and the few other things that the standard library lacks.

use std::{
    ffi::{CString, c_int, c_void},
    fs::File,
    io, mem,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    process::{Command, ExitStatus},
    ptr,
    sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst},
};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

const FORWARDED: [c_int; 8] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];
/// A terminal sends these to its whole foreground group, so the program gets them without us.
const FROM_TERMINALS: [c_int; 3] = [SIGINT, SIGQUIT, SIGWINCH];

/// The program's process id while it runs, or else zero.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
/// A signal that is yet to be passed on, or zero.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// Runs `program` to its end, and passes on the signals that this process gets meanwhile.
/// Returns its process id too.
pub fn supervise(program: &mut Command) -> io::Result<(u32, ExitStatus)> {
    let previous = FORWARDED.map(catch);
    let status = program.spawn().and_then(|mut child| {
        PROGRAM.store(child.id() as i32, SeqCst);
        pass_on();
        Ok((child.id(), child.wait()?))
    });
    PROGRAM.store(0, SeqCst);
    for (signal, action) in FORWARDED.into_iter().zip(previous) {
        // SAFETY: this is the action that the signal had before.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
    status
}

/// Returns the action that `signal` had. An ignored one stays so, for the program to inherit.
fn catch(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and the handler only uses atomics and `kill`.
    unsafe {
        let [mut ours, mut previous]: [libc::sigaction; 2] = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut previous);
        if previous.sa_sigaction != libc::SIG_IGN {
            ours.sa_sigaction = on_signal as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &ours, ptr::null_mut());
        }
        previous
    }
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let from_terminal = info.si_code == libc::SI_KERNEL && FROM_TERMINALS.contains(&signal);
    // SAFETY: a signal from `kill` has a sender.
    let sender = (info.si_code == libc::SI_USER).then(|| unsafe { info.si_pid() });
    let program = PROGRAM.load(SeqCst);
    if program == 0 {
        PENDING.store(signal, SeqCst);
        pass_on();
    } else if !from_terminal && sender != Some(program) {
        // SAFETY: this only sends a signal, to our own child.
        unsafe { libc::kill(program, signal) };
    }
}

/// Passes on a signal that came while the program was starting.
fn pass_on() {
    let program = PROGRAM.load(SeqCst);
    if program != 0
        && let signal @ 1.. = PENDING.swap(0, SeqCst)
    {
        // SAFETY: this only sends a signal, to our own child.
        unsafe { libc::kill(program, signal) };
    }
}

/// Ends this process by `signal`, so that its parent sees what it would have seen of the program.
/// Returns only where the signal is blocked or this is a container's first process.
pub fn die_of(signal: i32) {
    // SAFETY: these calls touch no memory of ours. The program's core dump is the one that matters.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

pub fn user() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn group() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::getegid() }
}

pub fn has_capabilities(file: &Path) -> bool {
    CString::new(file.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: both names are terminated, and with no buffer the call only gives a size.
        unsafe {
            libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), ptr::null_mut(), 0) > 0
        }
    })
}

pub fn forbids_execution(folder: &Path) -> bool {
    CString::new(folder.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: the path is terminated, and zeros are a valid `statvfs`.
        unsafe {
            let mut mount: libc::statvfs = mem::zeroed();
            libc::statvfs(path.as_ptr(), &mut mount) == 0 && mount.f_flag & libc::ST_NOEXEC != 0
        }
    })
}

/// Zeroed memory that another process can map too.
pub struct SharedWords {
    file: File,
    map: memmap2::MmapRaw,
}

impl SharedWords {
    pub fn new(count: usize) -> io::Result<Self> {
        let name = CString::new(sass_protocol::SHARED_FILE)?;
        // SAFETY: the name is terminated.
        let file = match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: nothing else owns the new descriptor.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        file.set_len((count * size_of::<u32>()) as u64)?;
        Ok(Self { map: memmap2::MmapRaw::map_raw(&file)?, file })
    }

    /// Where others open it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }
}

impl std::ops::Deref for SharedWords {
    type Target = [AtomicU32];

    fn deref(&self) -> &[AtomicU32] {
        let count = self.map.len() / size_of::<u32>();
        // SAFETY: the mapping is aligned and lives as long as `self`, and others may change atomics.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), count) }
    }
}
