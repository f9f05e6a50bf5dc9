"""Runs the kernels that are hardest to rewrite, and prints a hash of what they stored as JSON."""

import ctypes
import hashlib
import json
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from load_calls import cuda, load, use_first_gpu

CELLS = 1 << 16


def stored(file: str, kernel: str, first: int, threads: int = 1, *more: c_int) -> str:
    """Runs `kernel` on cells that count up from `first`."""
    cells = (c_uint32 * CELLS)(*range(first, first + CELLS))
    function, memory, size = c_void_p(), c_uint64(), c_size_t(ctypes.sizeof(cells))
    arguments = (c_void_p * 2)(*map(ctypes.addressof, (memory, *more)))
    status, module = load("cuModuleLoad", file)
    status = (
        status
        or cuda.cuModuleGetFunction(byref(function), module, kernel.encode())
        or cuda.cuMemAlloc_v2(byref(memory), size)
        or cuda.cuMemcpyHtoD_v2(memory, cells, size)
        or cuda.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, None, arguments, None)
        or cuda.cuMemcpyDtoH_v2(cells, memory, size)
    )
    assert not status, f"{kernel}: error {status}"
    return hashlib.sha256(cells).hexdigest()[:16]


def main() -> None:
    cuda.cuInit(0)
    use_first_gpu()
    for file, kernel in [("jump_table", "jump_table"), ("called_jump_table", "calls_both")]:
        print(json.dumps({kernel: [stored(f"{file}.cubin", kernel, case) for case in range(4)]}))
    print(json.dumps({"crowded": stored("crowded.cubin", "crowded", 1, 1024, c_int(5))}))


if __name__ == "__main__":
    main()
