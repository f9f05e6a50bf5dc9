//! The real driver: its types, and the calls that the shim makes for its own ends.

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{
    names::REAL_DRIVER,
    protocol::{NOT_FOUND, SUCCESS, Status},
    system,
};

/// Any of the driver's opaque pointers: a module, library, function, kernel, stream or graph.
pub type Handle = usize;
pub type Device = c_int;

/// A call of the real driver, which may lack it.
pub struct Symbol {
    terminated_name: &'static str,
    address: AtomicUsize,
}

impl Symbol {
    const UNRESOLVED: usize = usize::MAX;

    pub const fn new(terminated_name: &'static str) -> Self {
        Self { terminated_name, address: AtomicUsize::new(Self::UNRESOLVED) }
    }

    pub fn name(&self) -> &'static str {
        &self.terminated_name[..self.terminated_name.len() - 1]
    }

    pub fn address(&self) -> Option<usize> {
        if self.address.load(Relaxed) == Self::UNRESOLVED {
            self.address.store(self.resolve(), Relaxed);
        }
        Some(self.address.load(Relaxed)).filter(|&address| address != 0)
    }

    /// Takes `address` for a call that the driver hands out but does not export.
    pub fn adopt(&self, address: usize) {
        if self.address().is_none() {
            self.address.store(address, Relaxed);
        }
    }

    #[cold]
    fn resolve(&self) -> usize {
        // SAFETY: both names are terminated, and the handle is checked.
        let address = unsafe {
            let driver = system::dlopen(REAL_DRIVER.as_ptr(), system::RTLD_LAZY_NOLOAD);
            if driver.is_null() {
                0
            } else {
                system::dlsym(driver, self.terminated_name.as_ptr().cast()) as usize
            }
        };
        // A failure of ours must not be taken for one of the program's.
        system::dlerror();
        address
    }
}

/// Calls `$symbol`, whose parameters have the given types. A missing one returns `NOT_FOUND`.
#[macro_export]
macro_rules! call {
    ($symbol:expr, ($($argument:ident: $type:ty),* $(,)?)) => {
        match $symbol.address() {
            Some(address) => std::mem::transmute::<
                usize,
                unsafe extern "C" fn($($type),*) -> $crate::protocol::Status,
            >(address)($($argument),*),
            None => $crate::protocol::NOT_FOUND,
        }
    };
}

macro_rules! calls {
    ($($(#[$safe:ident])? fn $name:ident $parameters:tt;)*) => {
        $(calls!(@one $($safe)? fn $name $parameters);)*
    };
    (@one safe fn $name:ident $parameters:tt) => {
        pub fn $name $parameters -> Result<(), Status> {
            static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
            // SAFETY: the types are those of cuda.h, and the driver checks the handles it is given.
            checked(unsafe { call!(SYMBOL, $parameters) })
        }
    };
    (@one fn $name:ident $parameters:tt) => {
        /// # Safety
        /// The pointers must be as cuda.h asks.
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name $parameters -> Result<(), Status> {
            static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
            // SAFETY: the types are those of cuda.h, and the caller vouches for the values.
            checked(unsafe { call!(SYMBOL, $parameters) })
        }
    };
}

calls! {
    #[safe] fn cuDeviceGetCount(count: &mut c_int);
    #[safe] fn cuDeviceGet(device: &mut Device, ordinal: c_int);
    #[safe] fn cuDeviceGetAttribute(value: &mut c_int, attribute: c_uint, device: Device);
    #[safe] fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: Device);
    #[safe] fn cuDevicePrimaryCtxRelease_v2(device: Device);
    #[safe] fn cuDevicePrimaryCtxGetState(device: Device, flags: &mut c_uint, is_active: &mut c_int);
    #[safe] fn cuCtxGetDevice(device: &mut Device);
    #[safe] fn cuCtxPushCurrent_v2(context: Handle);
    #[safe] fn cuCtxPopCurrent_v2(context: &mut Handle);
    #[safe] fn cuCtxSynchronize();
    #[safe] fn cuCtxGetCurrent(context: &mut Handle);
    #[safe] fn cuCtxGetId(context: Handle, id: &mut u64);
    #[safe] fn cuCtxGetLimit(value: &mut usize, limit: c_uint);

    fn cuModuleLoadData(module: *mut Handle, image: *const u8);
    fn cuLibraryLoadData(
        library: *mut Handle, image: *const u8,
        jit_options: *mut c_uint, jit_values: *mut *mut c_void, jit_count: c_uint,
        options: *mut c_uint, values: *mut *mut c_void, count: c_uint,
    );
    fn cuLinkCreate_v2(
        count: c_uint, options: *mut c_uint, values: *mut *mut c_void, linker: &mut Handle,
    );
    fn cuLinkAddData_v2(
        linker: Handle, kind: c_uint, data: *const u8, size: usize, name: *const c_char,
        count: c_uint, options: *mut c_uint, values: *mut *mut c_void,
    );
    #[safe] fn cuLinkComplete(linker: Handle, cubin: &mut *const u8, size: &mut usize);
    #[safe] fn cuLinkDestroy(linker: Handle);

    fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
    fn cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared: c_uint,
        stream: Handle, arguments: *const *const u64, extra: *const c_void,
    );
    #[safe] fn cuModuleUnload(module: Handle);
    #[safe] fn cuFuncGetAttribute(value: &mut c_int, attribute: c_uint, function: Handle);
    #[safe] fn cuFuncSetAttribute(function: Handle, attribute: c_uint, value: c_int);
    #[safe] fn cuFuncGetName(name: &mut *const c_char, function: Handle);
    #[safe] fn cuFuncGetModule(module: &mut Handle, function: Handle);
    #[safe] fn cuKernelGetName(name: &mut *const c_char, kernel: Handle);
    #[safe] fn cuKernelGetLibrary(library: &mut Handle, kernel: Handle);
    #[safe] fn cuKernelGetFunction(function: &mut Handle, kernel: Handle);
    fn cuModuleGetGlobal_v2(start: &mut u64, size: &mut usize, module: Handle, name: *const c_char);
    fn cuLibraryGetGlobal(start: &mut u64, size: &mut usize, library: Handle, name: *const c_char);
    fn cuLibraryGetManaged(start: &mut u64, size: &mut usize, library: Handle, name: *const c_char);

    #[safe] fn cuStreamGetCtx(stream: Handle, context: &mut Handle);
    #[safe] fn cuStreamIsCapturing(stream: Handle, capturing: &mut c_uint);
    #[safe] fn cuThreadExchangeStreamCaptureMode(mode: &mut c_uint);
    #[safe] fn cuStreamCreate(stream: &mut Handle, flags: c_uint);
    #[safe] fn cuStreamSynchronize(stream: Handle);
    #[safe] fn cuStreamDestroy_v2(stream: Handle);
    #[safe] fn cuEventCreate(event: &mut Handle, flags: c_uint);
    #[safe] fn cuEventRecord(event: Handle, stream: Handle);
    #[safe] fn cuEventSynchronize(event: Handle);
    #[safe] fn cuEventDestroy_v2(event: Handle);

    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: &mut usize);
    #[safe] fn cuGraphNodeGetType(node: Handle, kind: &mut c_uint);
    #[safe] fn cuGraphKernelNodeGetParams(node: Handle, parameters: &mut KernelNode);
    #[safe] fn cuGraphKernelNodeGetParams_v2(node: Handle, parameters: &mut KernelNode);
    fn cuGraphKernelNodeSetParams(node: Handle, parameters: &KernelNode);
    fn cuGraphKernelNodeSetParams_v2(node: Handle, parameters: &KernelNode);
    #[safe] fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: &mut Handle);

    #[safe] fn cuMemCreate(memory: &mut u64, size: usize, kind: &AllocationProperties, flags: u64);
    #[safe] fn cuMemAddressReserve(
        address: &mut u64, size: usize, alignment: usize, hint: u64, flags: u64,
    );
    #[safe] fn cuMemMap(address: u64, size: usize, offset: usize, memory: u64, flags: u64);
    fn cuMemSetAccess(address: u64, size: usize, grants: *const Access, count: usize);
    #[safe] fn cuMemsetD8Async(address: u64, byte: u8, size: usize, stream: Handle);
    #[safe] fn cuMemsetD32Async(address: u64, word: u32, words: usize, stream: Handle);
    fn cuMemcpyDtoH_v2(to: *mut u8, address: u64, size: usize);
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, address: u64, size: usize, stream: Handle);
    fn cuMemcpyHtoDAsync_v2(address: u64, from: *const u8, size: usize, stream: Handle);
    #[safe] fn cuMemFree_v2(address: u64);
    #[safe] fn cuMemFreeHost(address: u64);
    #[safe] fn cuMemGetAddressRange_v2(start: &mut u64, size: &mut usize, address: u64);
    #[safe] fn cuMemHostRegister_v2(start: u64, size: usize, flags: c_uint);
    #[safe] fn cuMemHostGetDevicePointer_v2(view: &mut u64, address: u64, flags: c_uint);
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FunctionNode {
    pub function: Handle,
    _shape: [c_uint; 7],
    _arguments: [usize; 2],
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`, whose own fields count only where `first` names no function.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct KernelNode {
    pub first: FunctionNode,
    pub kernel: Handle,
    pub context: Handle,
}

impl KernelNode {
    /// The function or kernel that it launches.
    pub fn launched(&self) -> Handle {
        if self.first.function == 0 { self.kernel } else { self.first.function }
    }

    /// The same launch, of `function`.
    pub fn with(mut self, function: Handle) -> Self {
        self.first.function = function;
        Self { kernel: 0, context: 0, ..self }
    }
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AllocationNode {
    _pool_and_access: [usize; 13],
    pub size: usize,
    pub address: u64,
}

/// `CUmemLocation`.
#[repr(C)]
pub struct Location {
    pub kind: c_uint,
    pub device: Device,
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub struct AllocationProperties {
    pub kind: c_uint,
    pub handle_kinds: c_uint,
    pub location: Location,
    pub rest: [u64; 2],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: c_uint,
}

pub fn checked(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

pub fn status_of(result: Result<(), Status>) -> Status {
    result.err().unwrap_or(SUCCESS)
}

/// The value that `call` puts in its out-parameter.
pub fn get<T: Default>(call: impl FnOnce(&mut T) -> Result<(), Status>) -> Result<T, Status> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// A copy of the C string at `text`.
///
/// # Safety
/// `text` is null or a C string.
pub unsafe fn string(text: *const c_char) -> Result<String, Status> {
    if text.is_null() {
        return Err(NOT_FOUND);
    }
    // SAFETY: it is not null.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
