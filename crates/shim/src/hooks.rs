//! The driver calls that the shim exports.

use std::{
    ffi::{c_char, c_int, c_uint, c_void},
    slice,
};

use crate::{
    call,
    compile::JitOptions,
    graph::{self, Content, NodeParameters},
    kernels::{self, Kind},
    launch::{launch, launch_directly},
    load::{Load, Source},
    lookup,
    protocol::{SUCCESS, Status},
    real::{self, FunctionNode, Handle, KernelNode, Symbol, status_of},
    substitute::ask_occupancy,
    tool::{Product, tool},
};

/// One of our exports, and the driver's call of the same name.
pub struct Hook {
    pub(crate) real: &'static Symbol,
    ours: fn() -> usize,
}

impl Hook {
    /// `ours` gives the address of the export that stands in for `real`.
    pub const fn new(real: &'static Symbol, ours: fn() -> usize) -> Self {
        Self { real, ours }
    }

    pub(crate) fn address(&self) -> usize {
        (self.ours)()
    }
}

/// Exports driver calls, and lists them in `ALL`.
///
/// Each row gives the names that share a signature, and a body that gets the name of the call and
/// a closure that makes it unchanged. With `forward(parameter)`, the closure takes that one anew.
#[macro_export]
macro_rules! hooks {
    ($(
        [$($name:ident),+] $parameters:tt
        |$call:pat_param, $forward:ident $(($replaced:ident))?| $body:expr;
    )*) => {
        $($crate::hooks!(@row [$($name),+] $parameters [$($replaced)?] $call, $forward, $body);)*

        pub(crate) static ALL: &[$crate::hooks::Hook] =
            &[$($($crate::hooks::Hook::new(&$name::REAL, || $name as *const () as usize),)+)*];
    };
    (@row [$($name:ident),+] $parameters:tt $replaced:tt $call:pat_param, $forward:ident, $body:expr) => {
        $(
            mod $name {
                use $crate::real::Symbol;
                pub static REAL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
            }

            #[unsafe(no_mangle)]
            #[allow(clippy::macro_metavars_in_unsafe, reason = "a row is the body of an unsafe function")]
            unsafe extern "C" fn $name $parameters -> $crate::protocol::Status {
                // SAFETY: the signature is that of cuda.h, and the program must give valid
                // arguments. A body that runs `after` the call reads only what the driver accepted.
                unsafe {
                    let $forward =
                        $crate::hooks!(@closure $replaced $crate::call!($name::REAL, $parameters));
                    let $call = stringify!($name);
                    $body
                }
            }
        )+
    };
    (@closure [$($replaced:ident)?] $call:expr) => { |$($replaced)?| $call };
}

pub(crate) fn all() -> impl Iterator<Item = &'static Hook> {
    ALL.iter().chain(tool().hooks())
}

/// Makes a call, and runs `note` if it succeeded.
pub fn after(forward: impl FnOnce() -> Status, note: impl FnOnce()) -> Status {
    let status = forward();
    if status == SUCCESS {
        note();
    }
    status
}

/// The array that a call was given.
///
/// # Safety
/// `start` points to `count` items, or `count` is zero, or `start` is null.
pub unsafe fn items<'a, T>(start: *const T, count: c_uint) -> &'a [T] {
    // SAFETY: it is not null.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count as usize) } }
}

/// The start of `CUlaunchConfig`.
#[repr(C)]
struct LaunchConfig {
    _shape: [c_uint; 7],
    stream: Handle,
}

/// `CUDA_LAUNCH_PARAMS`.
#[repr(C)]
struct DeviceLaunch {
    function: Handle,
    _rest: [usize; 6],
}

type Keys = *mut c_uint;
type Values = *mut *mut c_void;
/// A pointer that a hook only passes on.
pub type Opaque = *mut c_void;

hooks! {
    [cuGetProcAddress](name: *const c_char, function: *mut usize, version: c_int, flags: u64)
    |_, forward| after(forward, || lookup::substitute(name, function, version, flags));

    [cuGetProcAddress_v2](
        name: *const c_char, function: *mut usize, version: c_int, flags: u64, found: Opaque,
    ) |_, forward| after(forward, || lookup::substitute(name, function, version, flags));

    // Loads. The driver never opens a file itself under enforcement: it could change meanwhile.

    [cuModuleLoad](result: *mut Handle, path: *const c_char) |call, forward| Load {
        call, result, forward: &forward,
        product: Product::Module, source: Source::File(path), options: JitOptions::default(),
        replace: &|image, _| status_of(real::cuModuleLoadData(result, image)),
    }.run();

    [cuModuleLoadData](result: *mut Handle, image: *const u8) |call, forward| Load {
        call, result, forward: &forward,
        product: Product::Module, source: Source::Memory(image), options: JitOptions::default(),
        replace: &|image, _| status_of(real::cuModuleLoadData(result, image)),
    }.run();

    [cuModuleLoadFatBinary](result: *mut Handle, image: *const u8) |call, forward| Load {
        call, result, forward: &forward,
        product: Product::Module, source: Source::Memory(image), options: JitOptions::default(),
        replace: &|image, _| {
            call!(cuModuleLoadFatBinary::REAL, (result: *mut Handle, image: *const u8))
        },
    }.run();

    [cuModuleLoadDataEx](
        result: *mut Handle, image: *const u8, count: c_uint, keys: Keys, values: Values,
    ) |call, forward| Load {
        call, result, forward: &forward,
        product: Product::Module, source: Source::Memory(image),
        options: JitOptions { count, keys, values },
        replace: &|image, JitOptions { count, keys, values }| call!(
            cuModuleLoadDataEx::REAL,
            (result: *mut Handle, image: *const u8, count: c_uint, keys: Keys, values: Values)
        ),
    }.run();

    [cuLibraryLoadData](
        result: *mut Handle, image: *const u8, keys: Keys, values: Values, count: c_uint,
        library_keys: Keys, library_values: Values, library_count: c_uint,
    ) |call, forward| Load {
        call, result, forward: &forward,
        product: Product::Library, source: Source::Memory(image),
        options: JitOptions { count, keys, values },
        replace: &|image, JitOptions { count, keys, values }| status_of(real::cuLibraryLoadData(
            result, image, keys, values, count, library_keys, library_values, library_count,
        )),
    }.run();

    [cuLibraryLoadFromFile](
        result: *mut Handle, path: *const c_char, keys: Keys, values: Values, count: c_uint,
        library_keys: Keys, library_values: Values, library_count: c_uint,
    ) |call, forward| Load {
        call, result, forward: &forward,
        product: Product::Library, source: Source::File(path),
        options: JitOptions { count, keys, values },
        replace: &|image, JitOptions { count, keys, values }| status_of(real::cuLibraryLoadData(
            result, image, keys, values, count, library_keys, library_values, library_count,
        )),
    }.run();

    [cuModuleUnload, cuLibraryUnload](owner: Handle) |_, forward| {
        tool().unloading(owner);
        kernels::unload(owner, forward)
    };

    // The ways from an image to something that can be launched.

    [cuModuleGetFunction, cuLibraryGetKernel](result: *mut Handle, owner: Handle, name: *const c_char)
    |_, forward| after(forward, || {
        kernels::named(*result, owner, real::string(name).unwrap_or_default());
    });

    [cuModuleEnumerateFunctions](result: *mut Handle, count: c_uint, module: Handle)
    |_, forward| after(forward, || {
        kernels::enumerated(items(result, count), module, Kind::Function);
    });

    [cuLibraryEnumerateKernels](result: *mut Handle, count: c_uint, library: Handle)
    |_, forward| after(forward, || kernels::enumerated(items(result, count), library, Kind::Kernel));

    [cuLibraryGetModule](result: *mut Handle, library: Handle)
    |_, forward| after(forward, || kernels::module_of(*result, library));

    [cuKernelGetFunction](result: *mut Handle, kernel: Handle)
    |_, forward| after(forward, || kernels::function_of(*result, kernel));

    // Launches.

    [cuLaunchKernel, cuLaunchKernel_ptsz](
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared: c_uint,
        stream: Handle, arguments: Opaque, extra: Opaque,
    ) |call, forward(function)| launch(call, function, stream, forward);

    [cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz](
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared: c_uint,
        stream: Handle, arguments: Opaque,
    ) |call, forward(function)| launch(call, function, stream, forward);

    [cuLaunchKernelEx, cuLaunchKernelEx_ptsz](
        config: *const LaunchConfig, function: Handle, arguments: Opaque, extra: Opaque,
    ) |call, forward(function)| launch(call, function, config.as_ref().map_or(0, |it| it.stream), forward);

    [cuLaunchCooperativeKernelMultiDevice](list: *const DeviceLaunch, count: c_uint, flags: c_uint)
    |call, forward| {
        let functions: Vec<_> = items(list, count).iter().map(|it| it.function).collect();
        launch_directly(call, &functions, 0, forward)
    };

    [cuLaunch](function: Handle) |call, forward| launch_directly(call, &[function], 0, forward);

    [cuLaunchGrid](function: Handle, width: c_int, height: c_int)
    |call, forward| launch_directly(call, &[function], 0, forward);

    [cuLaunchGridAsync](function: Handle, width: c_int, height: c_int, stream: Handle)
    |call, forward| launch_directly(call, &[function], stream, forward);

    // How many blocks fit.

    [cuOccupancyMaxActiveBlocksPerMultiprocessor](
        result: Opaque, function: Handle, block: c_int, shared: usize,
    ) |call, forward(function)| ask_occupancy(call, function, forward);

    [cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags](
        result: Opaque, function: Handle, block: c_int, shared: usize, flags: c_uint,
    ) |call, forward(function)| ask_occupancy(call, function, forward);

    [cuOccupancyMaxPotentialBlockSize](
        grid: Opaque, block: Opaque, function: Handle, sizer: Opaque, shared: usize, limit: c_int,
    ) |call, forward(function)| ask_occupancy(call, function, forward);

    [cuOccupancyMaxPotentialBlockSizeWithFlags](
        grid: Opaque, block: Opaque, function: Handle, sizer: Opaque, shared: usize, limit: c_int,
        flags: c_uint,
    ) |call, forward(function)| ask_occupancy(call, function, forward);

    [cuOccupancyMaxActiveClusters, cuOccupancyMaxPotentialClusterSize](
        result: Opaque, function: Handle, config: Opaque,
    ) |call, forward(function)| ask_occupancy(call, function, forward);

    // Graphs.

    [cuGraphLaunch, cuGraphLaunch_ptsz](executable: Handle, stream: Handle)
    |call, forward| graph::launch(call, executable, stream, forward);

    [cuGraphInstantiate, cuGraphInstantiate_v2](
        result: *mut Handle, source: Handle, bad_node: Opaque, log: Opaque, log_size: usize,
    ) |call, forward| graph::instantiate(call, || *result, source, forward);

    [cuGraphInstantiateWithFlags](result: *mut Handle, source: Handle, flags: u64)
    |call, forward| graph::instantiate(call, || *result, source, forward);

    [cuGraphInstantiateWithParams, cuGraphInstantiateWithParams_ptsz](
        result: *mut Handle, source: Handle, parameters: Opaque,
    ) |call, forward| graph::instantiate(call, || *result, source, forward);

    [cuGraphExecUpdate](executable: Handle, source: Handle, bad_node: Opaque, outcome: Opaque)
    |call, forward| graph::instantiate(call, || executable, source, forward);

    [cuGraphExecUpdate_v2](executable: Handle, source: Handle, outcome: Opaque)
    |call, forward| graph::instantiate(call, || executable, source, forward);

    [cuGraphExecKernelNodeSetParams](executable: Handle, node: Handle, new: *const FunctionNode)
    |call, forward(new)| {
        let Some(&first) = new.as_ref() else { return forward(new) };
        let content = Content::Kernel(KernelNode { first, ..KernelNode::default() });
        graph::change_node(call, (executable, node), content, |it| forward(it.map_or(new, |it| &it.first)))
    };

    [cuGraphExecKernelNodeSetParams_v2](executable: Handle, node: Handle, new: *const KernelNode)
    |call, forward(new)| {
        let Some(&launch) = new.as_ref() else { return forward(new) };
        let content = Content::Kernel(launch);
        graph::change_node(call, (executable, node), content, |it| forward(it.map_or(new, |it| it)))
    };

    [cuGraphExecChildGraphNodeSetParams](executable: Handle, node: Handle, child: Handle)
    |call, forward| {
        graph::change_node(call, (executable, node), Content::Graphs(vec![child]), |_| forward())
    };

    [cuGraphExecNodeSetParams](executable: Handle, node: Handle, new: *mut NodeParameters)
    |call, forward(new)| {
        let Some(&given) = new.as_ref() else { return forward(new) };
        graph::change_node(call, (executable, node), given.content(), |it| match it {
            Some(&launch) => forward(&mut given.with(launch)),
            None => forward(new),
        })
    };

    [cuGraphAddNode](
        result: *mut Handle, parent: Handle, dependencies: Opaque, count: usize,
        parameters: *mut NodeParameters,
    ) |_, forward| after(forward, || graph::node_added(*result, &*parameters));

    [cuGraphAddNode_v2, cuGraphAddNode_v3](
        result: *mut Handle, parent: Handle, dependencies: Opaque, edges: Opaque, count: usize,
        parameters: *mut NodeParameters,
    ) |_, forward| after(forward, || graph::node_added(*result, &*parameters));

    [cuGraphExecDestroy](executable: Handle) |_, forward| {
        // Forgotten first, since another thread may be given the handle at once.
        graph::destroyed(executable);
        forward()
    };
}
