//! The driver calls that `check` follows, beside loads and launches.

use std::ffi::{c_int, c_uint};

use sass_pass_sdk::ledger::Allocator::{Device, Graph, Managed, Mapped, Pinned, StreamOrdered};
use sass_shim::{
    call, hooks,
    hooks::{Opaque, after, items},
    protocol::SUCCESS,
    real::{AllocationNode, Handle},
    stream_of,
};

use crate::{
    allocations::{self, Release, Request, adopt},
    captures, contexts, faults, reservations,
    tensor_maps::{self, TensorMap},
};

/// `CUipcMemHandle`.
#[derive(Clone, Copy)]
#[repr(C)]
struct SharedMemory([u8; 64]);

/// The start of `CUDA_EXTERNAL_MEMORY_BUFFER_DESC`.
#[repr(C)]
struct Buffer {
    _offset: u64,
    size: usize,
}

hooks! {
    // Allocations. The driver is asked for a little more than the program wants.

    [cuMemAlloc_v2](result: *mut u64, size: usize) |_, _forward| {
        let call = |size| call!(cuMemAlloc_v2::REAL, (result: *mut u64, size: usize));
        Request { allocator: Device, size, stream: None }.make(call, || *result)
    };

    [cuMemAllocManaged](result: *mut u64, size: usize, flags: c_uint) |_, _forward| {
        let call = |size| call!(cuMemAllocManaged::REAL, (result: *mut u64, size: usize, flags: c_uint));
        Request { allocator: Managed, size, stream: None }.make(call, || *result)
    };

    [cuMemAllocHost_v2](result: *mut u64, size: usize) |_, _forward| {
        let call = |size| call!(cuMemAllocHost_v2::REAL, (result: *mut u64, size: usize));
        Request { allocator: Pinned, size, stream: None }.make(call, || *result)
    };

    [cuMemHostAlloc](result: *mut u64, size: usize, flags: c_uint) |_, _forward| {
        let call = |size| call!(cuMemHostAlloc::REAL, (result: *mut u64, size: usize, flags: c_uint));
        let request = Request { allocator: Pinned, size, stream: None };
        after(|| request.make(call, || *result), || allocations::adopt_device_view(*result, size))
    };

    [cuMemAllocAsync, cuMemAllocAsync_ptsz](result: *mut u64, size: usize, stream: Handle)
    |name, _forward| {
        let real = if name.ends_with("_ptsz") { &cuMemAllocAsync_ptsz::REAL } else { &cuMemAllocAsync::REAL };
        let call = |size| call!(real, (result: *mut u64, size: usize, stream: Handle));
        let stream = Some(stream_of(name, stream));
        Request { allocator: StreamOrdered, size, stream }.make(call, || *result)
    };

    [cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync_ptsz](
        result: *mut u64, size: usize, pool: Handle, stream: Handle,
    ) |name, _forward| {
        let real = match name.ends_with("_ptsz") {
            true => &cuMemAllocFromPoolAsync_ptsz::REAL,
            false => &cuMemAllocFromPoolAsync::REAL,
        };
        let call = |size| call!(real, (result: *mut u64, size: usize, pool: Handle, stream: Handle));
        let stream = Some(stream_of(name, stream));
        Request { allocator: StreamOrdered, size, stream }.make(call, || *result)
    };

    [cuMemAllocPitch_v2](result: *mut u64, pitch: *mut usize, width: usize, rows: usize, item: c_uint)
    |_, forward| after(forward, || {
        adopt(Device, &[(*result, *pitch * rows)]);
        allocations::poison(Device, *result, *pitch * rows, None);
    });

    [cuMemFree_v2, cuMemFreeHost](address: u64)
    |call, forward| Release { call, address, stream: None }.make(forward);

    [cuMemFreeAsync, cuMemFreeAsync_ptsz](address: u64, stream: Handle)
    |call, forward| Release { call, address, stream: Some(stream_of(call, stream)) }.make(forward);

    // Other ways to memory.

    [cuMemAddressReserve](result: *mut u64, size: usize, alignment: usize, hint: u64, flags: u64)
    |_, forward| after(forward, || reservations::reserved(*result, size));

    [cuMemAddressFree](start: u64, size: usize)
    |_, forward| after(forward, || reservations::freed(start));

    [cuMemHostRegister_v2](start: u64, size: usize, flags: c_uint) |_, forward| after(forward, || {
        adopt(Mapped, &[(start, size)]);
        allocations::adopt_device_view(start, size);
    });

    [cuMemHostUnregister](start: u64) |_, forward| after(forward, || allocations::forget(start));

    [cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2](result: *mut u64, memory: SharedMemory, flags: c_uint)
    |_, forward| after(forward, || allocations::adopt_around(*result));

    [cuMemPoolImportPointer](result: *mut u64, pool: Handle, shared: Opaque)
    |_, forward| after(forward, || allocations::adopt_around(*result));

    [cuExternalMemoryGetMappedBuffer](result: *mut u64, memory: Handle, buffer: *const Buffer)
    |_, forward| after(forward, || adopt(Mapped, &[(*result, (*buffer).size)]));

    [cuGraphicsResourceGetMappedPointer_v2](result: *mut u64, size: *mut usize, resource: Handle)
    |_, forward| after(forward, || {
        result.as_ref().inspect(|&&start| allocations::adopt_around(start));
    });

    [cuGraphAddMemAllocNode](
        result: *mut Handle, graph: Handle, dependencies: Opaque, count: usize,
        node: *mut AllocationNode,
    ) |_, forward| after(forward, || adopt(Graph, &[((*node).address, (*node).size)]));

    [cuPointerGetAttribute](result: *mut u64, attribute: c_uint, address: u64) |_, forward| {
        let status = forward();
        if status != SUCCESS && !result.is_null() && allocations::vouches_for(attribute, address) {
            *result = address;
            return SUCCESS;
        }
        status
    };

    [cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2](device: c_int)
    |_, forward| contexts::reset_device(device, forward);

    [cuCtxDestroy_v2](context: Handle) |_, forward| contexts::destroy_context(context, forward);

    // Tensor maps.

    [cuTensorMapEncodeTiled](
        map: *mut TensorMap, element: c_uint, rank: c_uint, start: u64, sizes: *const u64,
        strides: *const u64, tile: Opaque, steps: Opaque, interleave: c_uint, swizzle: c_uint,
        promotion: c_uint, fill: c_uint,
    ) |call, forward| after(forward, || {
        let span = tensor_maps::span(element, items(sizes, rank), items(strides, rank - 1));
        tensor_maps::encoded(call, &*map, start, span);
    });

    [cuTensorMapEncodeIm2col](
        map: *mut TensorMap, element: c_uint, rank: c_uint, start: u64, sizes: *const u64,
        strides: *const u64, lower: Opaque, upper: Opaque, channels: c_uint, pixels: c_uint,
        steps: Opaque, interleave: c_uint, swizzle: c_uint, promotion: c_uint, fill: c_uint,
    ) |call, forward| after(forward, || {
        let span = tensor_maps::span(element, items(sizes, rank), items(strides, rank - 1));
        tensor_maps::encoded(call, &*map, start, span);
    });

    [cuTensorMapEncodeIm2colWide](
        map: *mut TensorMap, element: c_uint, rank: c_uint, start: u64, sizes: *const u64,
        strides: *const u64, lower: c_int, upper: c_int, channels: c_uint, pixels: c_uint,
        steps: Opaque, interleave: c_uint, mode: c_uint, swizzle: c_uint, promotion: c_uint,
        fill: c_uint,
    ) |call, forward| after(forward, || {
        let span = tensor_maps::span(element, items(sizes, rank), items(strides, rank - 1));
        tensor_maps::encoded(call, &*map, start, span);
    });

    [cuTensorMapReplaceAddress](map: *mut TensorMap, start: u64) |call, forward| {
        let span = map.as_ref().and_then(tensor_maps::span_of);
        after(forward, || tensor_maps::encoded(call, &*map, start, span.unwrap_or(1)))
    };

    // Stream captures.

    [cuStreamBeginCapture, cuStreamBeginCapture_ptsz](stream: Handle)
    |call, forward| captures::begin(stream_of(call, stream), forward);

    [cuStreamBeginCapture_v2, cuStreamBeginCapture_v2_ptsz](stream: Handle, mode: c_uint)
    |call, forward| captures::begin(stream_of(call, stream), forward);

    [cuStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph_ptsz](
        stream: Handle, graph: Handle, dependencies: Opaque, edges: Opaque, count: usize,
        mode: c_uint,
    ) |call, forward| captures::begin(stream_of(call, stream), forward);

    [cuStreamBeginRecaptureToGraph, cuStreamBeginRecaptureToGraph_ptsz](
        stream: Handle, mode: c_uint, graph: Handle, callback: Opaque, data: Opaque,
    ) |call, forward| captures::begin(stream_of(call, stream), forward);

    [cuStreamBeginCaptureToCig, cuStreamBeginCaptureToCig_ptsz](stream: Handle, parameters: Opaque)
    |call, forward| captures::begin(stream_of(call, stream), forward);

    [cuStreamEndCapture, cuStreamEndCapture_ptsz](stream: Handle, graph: Opaque)
    |call, forward| captures::end(stream_of(call, stream), forward);

    [cuStreamEndCaptureToCig, cuStreamEndCaptureToCig_ptsz](stream: Handle)
    |call, forward| captures::end(stream_of(call, stream), forward);

    [cuStreamDestroy_v2](stream: Handle) |_, forward| after(forward, || captures::forget_stream(stream));

    // Waits.

    [cuCtxSynchronize]() |_, forward| faults::after_waiting(forward);

    [cuCtxSynchronize_v2, cuStreamSynchronize, cuStreamSynchronize_ptsz, cuEventSynchronize](on: Handle)
    |_, forward| faults::after_waiting(forward);

    [cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds](to: Opaque, from: u64, size: usize)
    |_, forward| faults::after_waiting(forward);
}
