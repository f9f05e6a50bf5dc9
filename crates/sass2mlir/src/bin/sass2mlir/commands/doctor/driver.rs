//! The few driver calls that describe a machine.

use std::{
    ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void},
    fs, mem,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr,
};

use anyhow::{Context, Result, bail, ensure};

/// The `libcuda.so.1` that the loader finds. It stays loaded.
pub struct Driver(*mut c_void);

pub struct Device<'a> {
    driver: &'a Driver,
    handle: c_int,
}

/// Values of `CUdevice_attribute`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Attribute {
    Major = 75,
    Minor = 76,
    ManagedMemory = 83,
    PageableMemoryAccess = 88,
    ConcurrentManagedAccess = 89,
    UsesHostPageTables = 100,
}

/// Calls the driver's function `$name`, and turns its status into a `Result`.
macro_rules! call {
    ($driver:expr, $name:literal, $($argument:expr => $type:ty),*) => {
        $driver.symbol($name).and_then(|symbol| {
            // SAFETY: each use gives the types of cuda.h, and pointers to places of its own.
            let status = unsafe {
                mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> c_int>(symbol)(
                    $($argument),*
                )
            };
            ensure!(status == 0, "{} failed with error {status}", $name.to_string_lossy());
            Ok(())
        })
    };
}

impl Driver {
    pub fn open() -> Result<Self> {
        // SAFETY: the name is terminated, and a failure leaves a message.
        unsafe {
            let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY);
            if library.is_null() {
                bail!("no driver: {}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
            }
            Ok(Self(library))
        }
    }

    /// Its file, past any links: NVIDIA puts the release in that name.
    pub fn path(&self) -> PathBuf {
        let inside = self.symbol(c"cuInit").unwrap_or(ptr::null_mut());
        // SAFETY: zeros are a valid `Dl_info`, and where `dladdr` succeeds it names a file.
        let name = unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            let is_known = libc::dladdr(inside, &mut info) != 0;
            if is_known { CStr::from_ptr(info.dli_fname) } else { c"libcuda.so.1" }
        };
        let path = PathBuf::from(OsStr::from_bytes(name.to_bytes()));
        fs::canonicalize(&path).unwrap_or(path)
    }

    pub fn version(&self) -> Result<c_int> {
        let mut version = 0;
        call!(self, c"cuDriverGetVersion", &mut version => *mut c_int)?;
        Ok(version)
    }

    /// The GPUs. It is an error if there is none.
    pub fn devices(&self) -> Result<Vec<Device<'_>>> {
        let mut count = 0;
        call!(self, c"cuInit", 0 => c_uint).context("no usable GPU")?;
        call!(self, c"cuDeviceGetCount", &mut count => *mut c_int)?;
        ensure!(count > 0, "no GPU");
        let device = |ordinal| {
            let mut handle = 0;
            call!(self, c"cuDeviceGet", &mut handle => *mut c_int, ordinal => c_int)?;
            Ok(Device { driver: self, handle })
        };
        (0..count).map(device).collect()
    }

    fn symbol(&self, name: &CStr) -> Result<*mut c_void> {
        // SAFETY: the library is open, and the name terminated.
        let symbol = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        ensure!(!symbol.is_null(), "the driver lacks {}", name.to_string_lossy());
        Ok(symbol)
    }
}

impl Device<'_> {
    pub fn name(&self) -> Result<String> {
        const ROOM: c_int = 256;
        let mut name = [0u8; ROOM as usize + 1];
        let start = name.as_mut_ptr().cast();
        call!(self.driver, c"cuDeviceGetName", start => *mut c_char, ROOM => c_int, self.handle => c_int)?;
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned())
    }

    pub fn attribute(&self, which: Attribute) -> Result<c_int> {
        let mut value = 0;
        call!(
            self.driver, c"cuDeviceGetAttribute",
            &mut value => *mut c_int, which => Attribute, self.handle => c_int
        )?;
        Ok(value)
    }
}
