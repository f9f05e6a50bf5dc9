#!/usr/bin/env python3
"""Decompiles every kernel of some libraries, and builds a random few of them with nvcc.

Run it through `make corpus-decompile`. It prints the share that is decompiled and the reasons for
the rest, and exits 1 if that share is too small or a kernel does not build.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

LEAST_SHARE = 0.9
# A compiler that takes more processor time is taken never to finish.
SECONDS_PER_KERNEL = 30
KERNEL = re.compile(r'^extern "C" __global__ void (?:__\w+__\([^)]*\) )*(\w+)\(', re.MULTILINE)
REFUSAL = re.compile(r" is refused: (.*)")
INSTRUCTION = re.compile(r"^0x[0-9a-f]+(?: (?:@\S+ )?(\w+)[^:]*)?: ")


@dataclass
class Cubin:
    path: Path
    kernels: list[str]
    reasons: list[str]
    with_goto: int


def run(*command: object, codes: tuple[int, ...] = (0,)) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode not in codes:
        sys.exit(f"{' '.join(words)} exited {done.returncode}: {done.stderr[-1000:]}")
    return done


def decompile(path: Path) -> Cubin:
    done = run("sass2mlir", "-j1", "decompile", path, codes=(0, 3))
    reasons = REFUSAL.findall(done.stderr)
    kinds = [INSTRUCTION.sub(lambda it: f"{it[1]}: " if it[1] else "", it) for it in reasons]
    with_goto = sum("goto " in text for text in KERNEL.split(done.stdout)[2::2])
    return Cubin(path, KERNEL.findall(done.stdout), kinds, with_goto)


def build(cubin: Path, kernels: list[str]) -> str:
    """What nvcc says against `kernels`, which it builds in one call for sm_90."""
    source = cubin.with_suffix(".cu")
    run("sass2mlir", "-j1", "decompile", cubin, *(f"--fn={it}" for it in kernels), "-o", source)
    flags = ("-w", "-cubin", "-arch=sm_90", "-o", source.with_suffix(".out"))
    limit = f"--cpu={SECONDS_PER_KERNEL * (1 + len(kernels))}"
    done = run("prlimit", limit, "nvcc", source, *flags, codes=tuple(range(-64, 256)))
    said = (done.stderr + done.stdout)[:600]
    return f"{cubin.name}, of {' '.join(kernels)}: {said}" if done.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    parser.add_argument("--sm", action="append", required=True)
    parser.add_argument("--build", type=int, default=300, help="how many kernels nvcc builds")
    parser.add_argument("--cubins", type=int, help="take only so many cubins of each, at random")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, holds = random.Random(arguments.seed), True
    kernels: list[tuple[Path, str]] = []
    reasons: Counter[str] = Counter()
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(cores) as pool:
        for library, sm in ((it, sm) for it in arguments.libraries for sm in arguments.sm):
            folder = Path(scratch, f"{library.name}.{sm}")
            run("sass2mlir", "extract", library, "--sm", sm, "-o", folder, codes=(0, 3))
            paths = sorted(folder.glob("*.cubin"))
            paths = chance.sample(paths, min(arguments.cubins or len(paths), len(paths)))
            cubins = list(pool.map(decompile, paths))
            done = [(cubin.path, kernel) for cubin in cubins for kernel in cubin.kernels]
            refused = [reason for cubin in cubins for reason in cubin.reasons]
            total, gotos = len(done) + len(refused), sum(cubin.with_goto for cubin in cubins)
            share = len(done) / max(total, 1)
            print(f"{library.name} {sm}: {len(done)}/{total} ({share:.1%}), {gotos} with goto")
            holds &= share >= LEAST_SHARE
            kernels += done
            reasons.update(refused)
        for reason, count in reasons.most_common():
            print(f"{count:7} {reason}", flush=True)
        chosen: dict[Path, list[str]] = {}
        for path, kernel in chance.sample(kernels, min(arguments.build, len(kernels))):
            chosen.setdefault(path, []).append(kernel)
        outcomes = list(zip(chosen.values(), pool.map(build, chosen, chosen.values()), strict=True))
    problems = [problem for _, problem in outcomes if problem]
    built = sum(len(names) for names, problem in outcomes if not problem)
    print(*problems, f"{built}/{sum(map(len, chosen.values()))} build with nvcc", sep="\n")
    return 0 if holds and not problems else 1


if __name__ == "__main__":
    sys.exit(main())
