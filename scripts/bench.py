#!/usr/bin/env python3
"""Times sass2mlir beside `cuobjdump -sass` and a plain read, with a warm cache.

Run it through `make bench`, on an idle machine. It exits 1 where a figure misses its goal.
"""

import argparse
import array
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CUBLAS = ROOT / ".tools/corpus/nvidia/cu13/lib/libcublas.so.13"
CUBLAS_LT = CUBLAS.with_name("libcublasLt.so.13")
CURAND = CUBLAS.with_name("libcurand.so.10")
NCCL = ROOT / ".tools/corpus/nvidia/nccl/lib/libnccl.so.2"
WHEELS = Path(os.environ.get("WHEELS", ROOT / ".tools/wheels"))
TORCH = ("torch", "2.16.0")
NVSHMEM = ("nvidia_nvshmem_cu12", "3.9.1")
CUBLAS_RELEASES = (("nvidia_cublas", "13.0.2.14"), ("nvidia_cublas", "13.1.0.3"))
CORES = sorted(os.sched_getaffinity(0))
HOPPER = ("--sm", "sm_90*")
GIB = 1024
FEWEST_ROUNDS = 5
FEWEST_SECONDS = 60
SIDE_BY_SIDE = 'core=$1; shift; taskset -c "$0" "$@" & taskset -c "$core" "$@"; wait'


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: int
    refusal: str
    user_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:8.3f} s {self.cpu_seconds:8.3f} s CPU {self.mebibytes:5} MiB"


@dataclass(frozen=True)
class Row:
    what: str
    cost: Cost
    figure: str = ""
    holds: bool = True


def run_once(command: list[str], cores: int) -> Cost:
    with tempfile.TemporaryFile() as errors:
        os.sched_setaffinity(0, CORES[:cores])
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        os.sched_setaffinity(0, CORES)
        child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    # The corpus has PTX and old architectures, which make a run incomplete, and code in places
    # that it cannot outgrow, which `apply` finds out after its passes.
    refusal = last_line.partition("cannot write a patched copy: ")[2]
    usual = (0, 1, 3) if command[1:2] == ["diff"] else (0, 3)
    if child.returncode not in usual and not refusal:
        sys.exit(f"{' '.join(command)} exited {child.returncode}: {last_line[:500]!r}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(seconds, cpu_seconds, usage.ru_maxrss >> 10, refusal, usage.ru_utime)


def measure(*command: object, cores: int = 1, runs: int = 3) -> Cost:
    """The fastest of several runs."""
    words = [str(word) for word in command]
    return min((run_once(words, cores) for _ in range(runs)), key=lambda cost: cost.seconds)


def ours(verb: str, *arguments: object, cores: int = 1, runs: int = 3) -> Cost:
    """As `measure`, with an empty folder for what `verb` writes."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            output = ["-o", scratch] if verb in ("harvest", "extract") else []
            output += ["-o", f"{scratch}/copy"] if verb in ("apply", "assemble") else []
            costs.append(measure("sass2mlir", verb, *arguments, *output, cores=cores, runs=1))
    return min(costs, key=lambda cost: cost.seconds)


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False).stdout


def largest_cubin(library: Path, scratch: Path, *selection: str) -> Path:
    folder = scratch / library.name
    output_of("sass2mlir", "extract", library, *selection, "-o", folder)
    return max(sorted(folder.glob("*.cubin")), key=lambda path: path.stat().st_size)


def compile_ptx(path: Path, kernels: int, loops: int) -> Path:
    """A cubin whose kernels each hold many loops, with a fence that the rules must look into."""
    loop = (
        "mov.u32 i, 0; L{0}: ld.global.u32 x, [p+{0}0*4]; mad.lo.u32 x, x, x, i;"
        "st.global.u32 [p], x; membar.gl; add.u32 i, i, 1; setp.lt.u32 more, i, x; @more bra L{0};\n"
    )
    body = "".join(loop.format(index + 1) for index in range(loops))
    with path.with_suffix(".ptx").open("w") as text:
        text.write(".version 8.0\n.target sm_90\n.address_size 64\n")
        for index in range(kernels):
            text.write(f".visible .entry k{index}(.param .u64 a) {{\n")
            text.write(".reg .u64 p; .reg .u32 i, x; .reg .pred more; ld.param.u64 p, [a];\n")
            text.write(f"{body}ret; }}\n")
    subprocess.run(["ptxas", "-O1", "-arch=sm_90", text.name, "-o", path], check=True)
    return path


def against(what: str, cost: Cost, peer: Cost, floor: float) -> Row:
    ratio = peer.seconds / cost.seconds
    return Row(what, cost, f"{ratio:.2f}x (at least {floor})", ratio >= floor)


def within_memory(what: str, cost: Cost) -> Row:
    refusal = f", with no copy written: {cost.refusal!r}" if cost.refusal else ""
    return Row(what, cost, f"(under {GIB} MiB){refusal}", cost.mebibytes < GIB)


def cublas_cubin(scratch: Path) -> Path:
    name = "libcublas.so.635.sm_90.cubin"
    subprocess.run(["cuobjdump", "-xelf", name, CUBLAS], cwd=scratch, capture_output=True)
    return scratch / name


def bench_cubin(scratch: Path) -> Iterator[Row]:
    """One core, on a cubin of cuBLAS, against cuobjdump."""
    cubin = cublas_cubin(scratch)
    yield Row("plain read", measure("cat", cubin))
    yield Row("cuobjdump -sass", peer := measure("cuobjdump", "-sass", cubin, runs=1))
    for verb, floor in {"disasm": 100, "scan": 300, "crosscheck": 4, "harvest": 2.5}.items():
        yield against(verb, ours(verb, cubin), peer, floor)


def bench_library(scratch: Path) -> Iterator[Row]:
    """One core, on cuBLASLt's sm_90 code, against cuobjdump. That takes it some minutes."""
    yield Row("plain read", measure("cat", CUBLAS_LT))
    # cuobjdump finds only the code in .nv_fatbin, so that section alone is the same code for both.
    section = scratch / "nv_fatbin"
    output_of("objcopy", "-Obinary", "--only-section=.nv_fatbin", CUBLAS_LT, section)
    hopper = ("-arch", "sm_90")
    listed = output_of("cuobjdump", "-lelf", *hopper, CUBLAS_LT).count(".cubin")
    report = json.loads(output_of("sass2mlir", "scan", section, *HOPPER, "--format=json"))
    if report["summary"]["images"] != listed:
        sys.exit(f"cuobjdump lists {listed} cubins, and the scan has {report['summary']}")
    peer = measure("cuobjdump", "-sass", *hopper, CUBLAS_LT, runs=1)
    yield Row("cuobjdump -sass", peer)
    yield against("scan, the same code", ours("scan", section, *HOPPER), peer, 100)
    cost = ours("scan", CUBLAS_LT, *HOPPER)
    yield Row("scan, the whole library", cost, f"{peer.seconds / cost.seconds:.1f}x")


def in_turns(*ways: Callable[[], Cost]) -> tuple[Cost, float]:
    """The median cost of the second way, and the median of the first's time over the second's.

    A shared machine changes its speed from minute to minute, so only neighbouring runs compare.
    """
    pairs: list[list[Cost]] = []
    end = time.monotonic() + FEWEST_SECONDS
    while len(pairs) < FEWEST_ROUNDS or time.monotonic() < end:
        pairs.append([way() for way in ways])
    costs = sorted((second for _, second in pairs), key=lambda cost: cost.seconds)
    return costs[len(costs) // 2], statistics.median(a.seconds / b.seconds for a, b in pairs)


def bench_cores(scratch: Path) -> Iterator[Row]:
    """Two cores against one, on a library and within NCCL's largest sm_90 cubin."""
    # Cores that share a cache or a host give less than twice, whatever a program does.
    twice = ("sh", "-c", SIDE_BY_SIDE, *CORES[:2], "sass2mlir", "scan", CUBLAS)
    alone = partial(ours, "scan", CUBLAS, runs=1)
    cost, ratio = in_turns(alone, partial(measure, *twice, cores=2, runs=1))
    yield Row("two scans at once", cost, f"{2 * ratio:.2f}x is the machine's")
    cubin = largest_cubin(NCCL, scratch, *HOPPER)
    libraries = {"scan": CUBLAS, "disasm": CUBLAS, "crosscheck": CURAND, "harvest": CURAND}
    for verb, library in libraries.items():
        for path in (library, cubin):
            cost, ratio = in_turns(*(partial(ours, verb, path, cores=n, runs=1) for n in (1, 2)))
            yield Row(f"{verb} {path.name}", cost, f"{ratio:.2f}x (at least 1.7)", ratio >= 1.7)


def bench_startup(scratch: Path) -> Iterator[Row]:
    """A small cubin, start-up included."""
    cubin = compile_ptx(scratch / "small.cubin", kernels=6, loops=2)
    cost = ours("scan", cubin, cores=len(CORES), runs=10)
    yield Row("scan", cost, f"{cost.seconds * 1000:.1f} ms (under 20)", cost.seconds < 0.020)


def scaling(scratch: Path, *verbs: str) -> Iterator[Row]:
    shapes = {"more": [(100, 10), (1000, 10)], "longer": [(1, 300), (1, 3000)]}
    for name, sizes in shapes.items():
        small, large = (compile_ptx(scratch / f"{k}x{n}.cubin", k, n) for k, n in sizes)
        for verb in verbs:
            base, cost = ours(verb, small), ours(verb, large)
            ratio = cost.seconds / base.seconds
            yield Row(f"{verb}, {name}", cost, f"{ratio:.1f}x (at most 12)", ratio <= 12)


def bench_scaling(scratch: Path) -> Iterator[Row]:
    """Ten times the input, as more functions and as one longer function."""
    yield from scaling(scratch, "scan", "disasm", "crosscheck", "harvest")


def bench_decompile(scratch: Path) -> Iterator[Row]:
    """One core, on a cubin of cuBLAS against cuobjdump, and on ten times the input."""
    cubin = cublas_cubin(scratch)
    yield Row("cuobjdump -sass", peer := measure("cuobjdump", "-sass", cubin, runs=1))
    yield against("decompile", ours("decompile", cubin), peer, 1)
    yield against("decompile to MLIR", ours("decompile", cubin, "--format=mlir"), peer, 1)
    yield from scaling(scratch, "decompile")


def bench_memory(scratch: Path) -> Iterator[Row]:
    """All cores, on each library of the corpus. That takes 40 minutes, and 20 GB in TMPDIR."""
    cubin, text = largest_cubin(NCCL, scratch), scratch / "text"
    output_of("sass2mlir", "harvest", cubin, "-o", text)
    cost = ours("assemble", text, "--into", cubin, cores=len(CORES), runs=1)
    yield within_memory(f"assemble {cubin.name}", cost)
    work = {verb: [verb] for verb in ("scan", "disasm", "extract", "crosscheck", "harvest")}
    for name in ("blacklist", "pad"):
        config = scratch / f"{name}.toml"
        config.write_text(f'[[pass]]\nname = "{name}"\nmode = "apply"\n')
        work[f"apply {name}"] = ["apply", "--config", str(config)]
    for name, (verb, *options) in work.items():
        for path in sorted(ROOT.glob(".tools/corpus*/nvidia/*/lib/lib[cn][uc]*.so.*")):
            cost = ours(verb, path, *options, cores=len(CORES), runs=1)
            yield within_memory(f"{name} {path.name}", cost)


def bench_run(scratch: Path) -> Iterator[Row]:
    """A tiled 512 x 512 matrix product in the emulator, against plain C, and on two cores."""
    side, program, cubin = 512, scratch / "product", scratch / "product.cubin"
    a, b, native, emulated = (scratch / name for name in ("a", "b", "native", "emulated"))
    subprocess.run(["cc", "-O2", ROOT / "scripts/product.c", "-o", program], check=True)
    source = ROOT / "kernels/tiled_product.cu"
    subprocess.run(["nvcc", "-cubin", "-arch=sm_90", source, "-o", cubin], check=True)
    # Small whole numbers, so that it makes no difference whether a product is rounded.
    for path in (a, b):
        path.write_bytes(array.array("f", random.choices(range(-8, 9), k=side * side)).tobytes())
    arguments = (f"in:{a}", f"in:{b}", f"out:{4 * side * side}:{emulated}", f"i32:{side}")
    launch = ["--grid", f"{side // 16},{side // 16}", "--block", "16,16"]
    launch += [word for argument in arguments for word in ("--arg", argument)]
    on = [partial(ours, "run", cubin, *launch, cores=count, runs=1) for count in (1, 2)]
    plain = partial(measure, program, a, b, native, side, runs=1)
    cost, ratio = in_turns(on[0], plain)
    if native.read_bytes() != emulated.read_bytes():
        sys.exit("the two products differ")
    yield Row("plain C", cost)
    yield Row("run", on[0](), f"{ratio:.2f} times as long (at most 10)", ratio <= 10)
    cost, ratio = in_turns(*on)
    yield Row("run, two cores", cost, f"{ratio:.2f}x (at least 1.7)", ratio >= 1.7)


def wheel(name: str, version: str) -> Path:
    """Downloads it into WHEELS, unless it is there."""
    pattern = f"{name}-{version}-*.whl"
    if not any(WHEELS.glob(pattern)):
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*download, "--dest", str(WHEELS), f"{name}=={version}"], check=True)
    return min(WHEELS.glob(pattern))


def at_most(what: str, cost: Cost, peer: Cost, ceiling: float) -> Row:
    ratio = cost.user_seconds / peer.user_seconds
    figure = f"{ratio:.2f} times the user time (at most {ceiling}, under {GIB} MiB)"
    return Row(what, cost, figure, ratio <= ceiling and cost.mebibytes < GIB)


def bench_wheels(_: Path) -> Iterator[Row]:
    """One core, on whole wheels: scanning against unpacking, and inspecting against scanning."""
    torch, nvshmem = wheel(*TORCH), wheel(*NVSHMEM)
    yield Row("extract torch", unpacking := ours("extract", torch, runs=1))
    yield at_most("scan torch", scanning := ours("scan", torch, runs=1), unpacking, 2)
    yield at_most("inspect torch", ours("inspect", torch, "--format=json", runs=1), scanning, 2)
    yield Row("extract NVSHMEM, sm_90", unpacking := ours("extract", nvshmem, *HOPPER, runs=1))
    yield at_most("scan NVSHMEM, sm_90", ours("scan", nvshmem, *HOPPER, runs=1), unpacking, 4)


def bench_diff(_: Path) -> Iterator[Row]:
    """One core, on the wheels of two releases of cuBLAS, against listing both."""
    releases = [wheel(*release) for release in CUBLAS_RELEASES]
    yield Row("disasm of both", listing := ours("disasm", *releases, runs=1))
    yield at_most("diff", ours("diff", *releases, "--format=json", runs=1), listing, 1)


PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "cubin": bench_cubin,
    "startup": bench_startup,
    "cores": bench_cores,
    "scaling": bench_scaling,
    "run": bench_run,
    "decompile": bench_decompile,
    "wheels": bench_wheels,
    "diff": bench_diff,
    "memory": bench_memory,
    "library": bench_library,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    print(f"{shutil.which('sass2mlir')}, {len(CORES)} cores, load {os.getloadavg()[0]:.1f}")
    all_hold = True
    for name in names:
        print(f"\n{name}: {PARTS[name].__doc__}")
        with tempfile.TemporaryDirectory() as scratch:
            for row in PARTS[name](Path(scratch)):
                mark = "" if row.holds else "  MISSED"
                print(f"  {row.what:42} {row.cost}  {row.figure}{mark}".rstrip(), flush=True)
                all_hold &= row.holds
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
