"""Launches `scramble` through CUDA 11's runtime, and prints what happened as JSON.

It registers the fatbin by the calls that nvcc 11 would emit, so that needs no such compiler.
"""

import ctypes
import json
from ctypes import Structure, byref, c_char_p, c_int, c_size_t, c_uint, c_uint32, c_void_p
from pathlib import Path

HERE = Path(__file__).resolve().parent


class Wrapper(Structure):
    _fields_ = [("magic", c_int), ("version", c_int), ("fatbin", c_char_p), ("unused", c_void_p)]


class Dim3(Structure):
    _fields_ = [(axis, c_uint) for axis in "xyz"]


def main() -> None:
    runtime = ctypes.CDLL(str(HERE / "libcudart.so.11.0"))
    wrapper = Wrapper(0x466243B1, 1, (HERE / "infer.fatbin").read_bytes())
    register = runtime["__cudaRegisterFatBinary"]
    register.restype = c_void_p
    image, stub = c_void_p(register(byref(wrapper))), byref(c_int())
    runtime["__cudaRegisterFunction"](image, stub, b"scramble", b"scramble", -1, *[None] * 5)
    runtime["__cudaRegisterFatBinaryEnd"](image)

    memory, word, one = c_void_p(), c_uint32(), Dim3(1, 1, 1)
    runtime.cudaMalloc(byref(memory), c_size_t(8))
    runtime.cudaMemset(memory, 0, c_size_t(8))
    arguments = (c_void_p * 1)(ctypes.addressof(memory))
    status = runtime.cudaLaunchKernel(stub, one, one, arguments, c_size_t(0), None)
    device_to_host = 2
    runtime.cudaMemcpy(byref(word), memory, c_size_t(4), device_to_host)
    print(json.dumps({"status": status, "ran": word.value != 0}))


if __name__ == "__main__":
    main()
