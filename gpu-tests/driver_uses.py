"""Correct uses of the driver's calls that a checker could spoil, or take for errors.

Prints the word that each one stored as JSON. The kernels are those of accesses.cu.
"""

import ctypes
import json
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from load_calls import cuda, load, use_first_gpu


def call(name: str, *arguments: object) -> None:
    status = getattr(cuda, name)(*arguments)
    assert not status, f"{name}: error {status}"


def result(kind: type, name: str, *arguments: object):
    """What the call writes through its first argument."""
    value = kind()
    call(name, byref(value), *arguments)
    return value


def allocate(size: int) -> c_uint64:
    return result(c_uint64, "cuMemAlloc_v2", c_size_t(size))


def read(kind: type, address: int):
    return result(kind, "cuMemcpyDtoH_v2", c_uint64(address), c_size_t(ctypes.sizeof(kind)))


def accesses() -> c_void_p:
    """The module, in the current context."""
    return load("cuModuleLoad", "accesses.cubin")[1]


def launch(module, kernel: str, target: c_uint64, index: int, out=None, stream=None) -> None:
    function = result(c_void_p, "cuModuleGetFunction", module, kernel.encode())
    values = (target, c_uint64(index), out or c_uint64())
    arguments = (c_void_p * 3)(*map(ctypes.addressof, values))
    call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)


def free_during_capture() -> int:
    non_blocking, relaxed = 1, 2
    module, kept, freed = accesses(), allocate(4), allocate(4)
    stream, graph = result(c_void_p, "cuStreamCreate", non_blocking), c_void_p()
    call("cuStreamBeginCapture_v2", stream, relaxed)
    call("cuMemFree_v2", freed)
    launch(module, "store", kept, 0, stream=stream)
    call("cuStreamEndCapture", stream, byref(graph))
    call("cuGraphLaunch", result(c_void_p, "cuGraphInstantiateWithFlags", graph, 0), stream)
    call("cuStreamSynchronize", stream)
    return read(c_uint32, kept.value).value


def grow_by_reserving() -> int:
    size, zero = c_size_t(32 << 20), c_size_t(0)
    on_first_gpu, pinned, read_write = (1, 0), 1, 3
    # Any address that is free will do as a hint, and so will the one after it.
    hint = result(c_uint64, "cuMemAddressReserve", c_size_t(2 * size.value), zero, zero, zero)
    call("cuMemAddressFree", hint, c_size_t(2 * size.value))
    for start in (hint, c_uint64(hint.value + size.value)):
        assert result(c_uint64, "cuMemAddressReserve", size, zero, start, zero).value == start.value
        memory = result(c_uint64, "cuMemCreate", size, (c_int * 8)(pinned, 0, *on_first_gpu), zero)
        call("cuMemMap", start, size, zero, memory, zero)
        call("cuMemSetAccess", start, size, (c_int * 3)(*on_first_gpu, read_write), c_size_t(1))
    launch(accesses(), "store", hint, size.value // 4)
    return read(c_uint32, hint.value + size.value).value


def outlive_another_context() -> int:
    def heap_object(module: c_void_p) -> c_uint64:
        cell = allocate(8)
        launch(module, "reserve", cell, 64)
        return read(c_uint64, cell.value)

    module, out = accesses(), allocate(4)
    kept = heap_object(module)
    for _ in range(2):
        other = result(c_void_p, "cuCtxCreate_v2", 0, 0)
        its_module = accesses()
        launch(its_module, "release", heap_object(its_module), 0)
        call("cuCtxDestroy_v2", other)
    launch(module, "store", kept, 15)
    launch(module, "load", kept, 15, out)
    return read(c_uint32, out.value).value


def main() -> None:
    cuda.cuInit(0)
    use_first_gpu()
    for use in (free_during_capture, grow_by_reserving, outlive_another_context):
        print(json.dumps({use.__name__: use()}), flush=True)


if __name__ == "__main__":
    main()
