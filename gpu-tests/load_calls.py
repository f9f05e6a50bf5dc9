"""Loads infer.cu by each driver call and in each form, and prints what happened as JSON."""

import ctypes
import json
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
HERE = Path(__file__).parent
CALLS = [
    "cuModuleLoad",
    "cuModuleLoadData",
    "cuModuleLoadDataEx",
    "cuModuleLoadFatBinary",
    "cuLibraryLoadData",
    "cuLibraryLoadFromFile",
]
FILES = ["infer.cubin", "infer.fatbin", "infer.ptx", "infer-ptx.fatbin"]


def use_first_gpu() -> None:
    context = c_void_p()
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    cuda.cuCtxSetCurrent(context)


def load(call: str, file: str) -> tuple[int, c_void_p]:
    path, handle = HERE / file, c_void_p()
    source = bytes(path) if call in ("cuModuleLoad", "cuLibraryLoadFromFile") else path.read_bytes()
    no_options = [None] * 6
    return getattr(cuda, call)(byref(handle), source, *no_options), handle


def run(owner: c_void_p, is_library: bool, name: bytes, *leading: c_int) -> int | str:
    """Returns the first word that the kernel leaves in a zeroed buffer, or else the error."""
    function, memory, word = c_void_p(), c_uint64(), c_uint32()
    cuda.cuMemAlloc_v2(byref(memory), c_size_t(8))
    cuda.cuMemsetD8_v2(memory, 0, c_size_t(8))
    arguments = (c_void_p * 2)(*map(ctypes.addressof, (*leading, memory)))
    find = cuda.cuLibraryGetKernel if is_library else cuda.cuModuleGetFunction
    status = (
        find(byref(function), owner, name)
        or cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
        or cuda.cuMemcpyDtoH_v2(byref(word), memory, c_size_t(4))
    )
    return f"error {status}" if status else word.value


def outcome(call: str, status: int, owner: c_void_p) -> str:
    if status:
        return f"error {status}"
    is_library = call.startswith("cuLibrary")
    if (scrambled := run(owner, is_library, b"scramble")) != 0x1234ABCD:
        return f"scramble gave {scrambled}"
    cycles = run(owner, is_library, b"infer_kernel", c_int(100))
    return f"launch {cycles}" if isinstance(cycles, str) else "ran" if cycles else "neutralized"


def main() -> None:
    cuda.cuInit(0)
    # A library needs no context, but the linker that compiles its PTX does.
    early = load("cuLibraryLoadData", "infer.ptx")
    use_first_gpu()
    outcomes = {"without a context": outcome("cuLibraryLoadData", *early)}
    for call in CALLS:
        for file in FILES:
            if call != "cuModuleLoadFatBinary" or file.endswith(".fatbin"):
                outcomes[f"{call} {file}"] = outcome(call, *load(call, file))
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
