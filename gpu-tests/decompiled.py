#!/usr/bin/env python3
"""Decompiles kernels, builds them again for sm_90, and compares their results and times on the GPU.

The kernels are those of each recorded program and of triton_kernels.py, built for sm_90 and for
sm_80. It prints a line for each program and origin, and exits 1 if any kernel gives other results.
"""

import ctypes
import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy
import triton_kernels

HERE = Path(__file__).resolve().parent
ORIGINS = (90, 80)
LAUNCHES = 20
# These must come back whole. The other programs hold kernels that are refused on purpose.
WHOLE = {"everyday", "triton"}
DYNAMIC_SHARED_LIMIT = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


@dataclass
class Build:
    """A cubin, and what was built from its decompiled source."""

    original: bytes
    rebuilt: bytes
    shared: int = 0


def rebuild(cubin: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        old, source, new = (Path(folder, name) for name in ("old.cubin", "new.cu", "new.cubin"))
        old.write_bytes(cubin)
        done = subprocess.run(
            [HERE / "sass2mlir", "-q", "decompile", old, "-o", source], check=False
        )
        if done.returncode not in (0, 3):
            sys.exit(f"decompile exited {done.returncode}")
        if not source.exists():
            return b""
        subprocess.run(["nvcc", "-w", "-cubin", "-arch=sm_90", source, "-o", new], check=True)
        return new.read_bytes()


def build(name: str, sm: int) -> Build:
    if name in triton_kernels.NAMES:
        built = triton_kernels.build(name, sm)
        return Build(built.cubin, rebuild(built.cubin), built.shared)
    cubin = (HERE / (f"{name}.cubin" if sm == 90 else f"{name}.sm_{sm}.cubin")).read_bytes()
    return Build(cubin, rebuild(cubin))


class Gpu:
    def __init__(self) -> None:
        self.driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            sys.exit(f"{name} gave error {status}")

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.call(name, ctypes.byref(handle), *arguments)
        return handle

    def upload(self, contents: bytes) -> ctypes.c_void_p:
        address = self.make("cuMemAlloc_v2", ctypes.c_size_t(len(contents)))
        self.call("cuMemcpyHtoD_v2", address, contents, ctypes.c_size_t(len(contents)))
        return address

    def run(self, cubin: bytes, name: str, shape: tuple, inputs: list, size: int, n: int) -> tuple:
        """What the kernel's first launch wrote, and the least microseconds of the later ones."""
        (blocks, threads, shared), output = shape, self.upload(bytes(size))
        module = self.make("cuModuleLoadData", cubin)
        kernel = self.make("cuModuleGetFunction", module, name.encode())
        self.call("cuFuncSetAttribute", kernel, DYNAMIC_SHARED_LIMIT, shared)
        # Triton adds pointers to scratch memory, which these kernels do not use.
        values = [*inputs, output, ctypes.c_int(n), ctypes.c_void_p(), ctypes.c_void_p()]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        launch = (
            "cuLaunchKernel",
            kernel,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            shared,
            None,
            pointers,
            None,
        )
        print(f"running {name}", file=sys.stderr)
        self.call(*launch)
        written = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", written, output, ctypes.c_size_t(size))
        events = [self.make("cuEventCreate", 0) for _ in range(LAUNCHES + 1)]
        for event in events:
            self.call(*launch)
            self.call("cuEventRecord", event, None)
        self.call("cuCtxSynchronize")
        times, milliseconds = [], ctypes.c_float()
        for start, end in zip(events, events[1:], strict=False):
            self.call("cuEventElapsedTime", ctypes.byref(milliseconds), start, end)
            times.append(1000 * milliseconds.value)
        self.call("cuMemFree_v2", output)
        return written.raw, min(times)


def are_near(expected: bytes, actual: bytes) -> bool:
    floats = [numpy.frombuffer(it, numpy.float32) for it in (actual, expected)]
    return numpy.allclose(*floats, rtol=1e-4, atol=1e-5)


def report(group: str, sm: int, outcomes: dict[str, tuple[bool, float] | None]) -> bool:
    """Each outcome is whether the results agree and the ratio of the times, unless it was refused."""
    ran = {name: outcome for name, outcome in outcomes.items() if outcome}
    wrong, refused = [name for name, it in ran.items() if not it[0]], outcomes.keys() - ran.keys()
    ratios = {name: it[1] for name, it in ran.items()} or {"none": 0.0}
    slowest = max(ratios, key=ratios.get)
    print(
        f"{group} from sm_{sm}: {len(ran) - len(wrong)}/{len(outcomes)} give the original's results,"
        f" in {statistics.median(ratios.values()):.2f} times its time (median), at most"
        f" {ratios[slowest]:.2f} ({slowest}); wrong {wrong}; refused or not built {sorted(refused)}",
        flush=True,
    )
    return not wrong and not (refused and group in WHOLE)


def compare_program(gpu: Gpu, record: Path, sm: int, builds: dict) -> bool:
    inputs = [gpu.upload(hashlib.shake_128(b"sass2mlir").digest(4 * 4096))]
    cubins, outcomes = (builds[record.stem, 90].original, builds[record.stem, sm].rebuilt), {}
    for name in json.loads(record.read_text()):
        outcomes[name] = None
        if f"\0.text.{name}\0".encode() in cubins[1]:
            old, new = (gpu.run(it, name, (2, 128, 0), inputs, 2048, 37) for it in cubins)
            may_differ = sm != 90 and name.startswith("near_")
            agree = old[0] == new[0] or (may_differ and are_near(old[0], new[0]))
            outcomes[name] = agree, new[1] / old[1]
    return report(record.stem, sm, outcomes)


def compare_triton(gpu: Gpu, sm: int, builds: dict) -> bool:
    count, random, outcomes = triton_kernels.PROGRAMS * 2048, numpy.random.default_rng(0), {}
    # Multiples of a quarter, so that no order of summing rounds.
    inputs = [gpu.upload((random.integers(-16, 17, count) / 4).astype("f").tobytes()) for _ in "xy"]

    def run(cubin: bytes, name: str, shared: int) -> tuple:
        shape = (triton_kernels.PROGRAMS, 32 * triton_kernels.WARPS, shared)
        return gpu.run(cubin, name, shape, inputs, 4 * count, triton_kernels.N)

    for name in triton_kernels.NAMES:
        native, moved, outcomes[name] = builds[name, 90], builds[name, sm], None
        if moved.rebuilt:
            old, new = (
                run(native.original, name, native.shared),
                run(moved.rebuilt, name, moved.shared),
            )
            agree = old[0] == new[0] or (sm != 90 and are_near(old[0], new[0]))
            outcomes[name] = agree and any(old[0]), new[1] / old[1]
    return report("triton", sm, outcomes)


def main() -> int:
    records = sorted(HERE.glob("*.json"), key=lambda record: record.stem not in WHOLE)
    names = [record.stem for record in records] + triton_kernels.NAMES
    jobs = [(name, sm) for name in names for sm in ORIGINS]
    with ProcessPoolExecutor() as pool:
        builds = dict(zip(jobs, pool.map(build, *zip(*jobs, strict=True)), strict=True))
    gpu = Gpu()
    holds = [compare_triton(gpu, sm, builds) for sm in ORIGINS]
    holds += [compare_program(gpu, record, sm, builds) for record in records for sm in ORIGINS]
    print("all hold" if all(holds) else "some do not hold")
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
