#!/usr/bin/env python3
"""Fills fuzz/corpus/ with small inputs, built from the repository's own sources.

Run it from the repository's root, with nvcc on PATH.
"""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

ROOT = Path.cwd()
KERNELS = ROOT / "kernels"
SOURCES = {
    "divides.cu": "__global__ void k(double *x, int n) { while (n--) x[n] /= 3; }",
    "adds.cu": "__global__ void k(int *x, int n) { while (n--) x[n] += 3; }",
    "small-1.dist-info/RECORD": "small.so,,\n",
}
CUBINS = {
    "table": (KERNELS / "jump_table.ptx", "-arch=sm_90"),
    "second-copy": (KERNELS / "jump_table.ptx", "-arch=sm_100"),
    "relocatable": (KERNELS / "called_jump_table.ptx", "-arch=sm_80 -rdc=true"),
    "lines": (Path("divides.cu"), "-arch=sm_90 -lineinfo"),
    "debug": (Path("adds.cu"), "-arch=sm_75 -G"),
}
CONTAINERS = {
    "small.o": "nvcc -c -arch=sm_90 adds.cu -o small.o",
    "small.a": "ar rc small.a small.o",
    "small.so": "cc -shared -s -nostdlib -Wl,-z,noseparate-code,-b,binary size.fatbin -o small.so",
    "small.tar": "tar cf small.tar size.fatbin",
    "small.tar.gz": "gzip -k small.tar",
    "small.whl": "python3 -m zipfile -c small.whl small.so small-1.dist-info",
}


def seed(target: str, files: Iterable[Path]) -> None:
    folder = ROOT / "fuzz/corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)


def run(work: Path, command: str, *files: Path) -> None:
    subprocess.run([*shlex.split(command), *files], cwd=work, check=True)


def seed_binaries(work: Path) -> None:
    for name, text in SOURCES.items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text(text)
    for name, (source, flags) in CUBINS.items():
        run(work, f"nvcc -cubin {flags} -o {name}.cubin", source)
    run(work, "nvlink -arch=sm_80 relocatable.cubin -o linked.cubin")
    for mode in ("none", "speed", "size"):
        flags = f"-arch=sm_90 -Xfatbin -compress-all --compress-mode={mode}"
        run(work, f"nvcc -fatbin {flags} -o {mode}.fatbin", KERNELS / "jump_table.ptx")
    for command in CONTAINERS.values():
        run(work, command)
    seed("cubin", work.glob("*.cubin"))
    seed("fatbin", work.glob("*.fatbin"))
    seed("container", [*work.glob("*.fatbin"), *(work / name for name in CONTAINERS)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        seed_binaries(Path(folder))
