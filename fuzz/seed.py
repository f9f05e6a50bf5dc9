#!/usr/bin/env python3
"""Fills fuzz/corpus/ with small inputs, built from the repository's own sources.

Run it from the repository's root, with nvcc on PATH.
"""

import base64
import bz2
import json
import lzma
import pickle
import re
import shlex
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path.cwd()
KERNELS = ROOT / "kernels"
SOURCES = {
    "divides.cu": "__global__ void k(double *x, int n) { while (n--) x[n] /= 3; }",
    "adds.cu": "__global__ void k(int *x, int n) { while (n--) x[n] += 3; }",
    "small-1.dist-info/RECORD": "small.so,,\n",
}
SAMPLE = """__global__ void k(volatile int *x, int n) {
  _Pragma("unroll 1") while (n--) { int t = clock(); x[0] += x[n] + clock() - t; __threadfence(); }
  _Pragma("unroll 1") for (int i = x[1]; i; i--) __threadfence();
}"""
ASSEMBLY = """/*0000*/ LDC R1, c[0x0][0x28] ; {stall=1}
/*0010*/ LDC.64 %x, c[0x0][0x210] ;
.L_0020: LDG.E R?, desc[UR4][%x.64+0x4] /* a comment */
/*0030*/ FFMA R2, R?, R3.reuse, 0.1 ; {stall=4 wr=1 wait=0,2}
FSETP.GT.AND %p, PT, R2, -|R3|, PT
@!%p BRA `(.L_0020) ;
EXIT
"""
ALLOW_LIST = f'[[allow]]\nrule = "membar-loop"\ncode_hash = "{"ab" * 32}"\nreason = "a probe"'
PASSES = [
    'name = "blacklist"\nsm = ["sm_9*"]\nfn = "*"',
    'name = "count"',
    'name = "pad"\nevery = 3',
    'name = "replace"\npattern = "IADD3 {a}, {b}, {c}, {d}"\nwith = "IADD3 {a}, {c}, {b}, {d}"',
    'name = "replace"\npattern = "MEMBAR.SC.GPU"\nwith = ["NOP", "@P0 MEMBAR.SC.CTA"]',
]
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
    "small.lz4": "lz4 -q none.fatbin small.lz4",
    "old.lz4": "lz4 -ql none.fatbin old.lz4",
    "small.h": "sh -c 'bin2c -t int size.fatbin > small.h'",
    **{
        f"{it}.squashfs": f"mksquashfs small.so small-1.dist-info {it}.squashfs -quiet -nopad {flags}"
        for it, flags in [("plain", "-noI -noD -noF -b 4096"), ("lzo", "-comp lzo"), ("zlib", "")]
    },
}
PACKAGINGS: list[Callable[[bytes], bytes]] = [
    zlib.compress,
    bz2.compress,
    lambda it: lzma.compress(it, lzma.FORMAT_ALONE),
    lambda it: b"\0" + lzma.compress(it),
    base64.encodebytes,
    lambda it: it.hex(" ").encode(),
    lambda it: repr(it).encode(),
    lambda it: pickle.dumps([it], 0),
    lambda it: pickle.dumps([it], 2),
]


def seed(target: str, files: Iterable[Path]) -> None:
    folder = ROOT / "fuzz/corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)


def seed_pieces(target: str, pieces: Iterable[str | bytes]) -> None:
    seed(target, [])
    for number, piece in enumerate(pieces):
        data = piece.encode() if isinstance(piece, str) else piece
        (ROOT / "fuzz/corpus" / target / f"seed-{number}").write_bytes(data)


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
    fatbin, ptx = (work / "size.fatbin").read_bytes(), (KERNELS / "jump_table.ptx").read_text()
    seed_pieces("container", [*(pack(fatbin) for pack in PACKAGINGS), ptx, json.dumps([ptx])])


def seed_code(work: Path) -> None:
    (work / "sample.cu").write_text(SAMPLE)
    run(work, "nvcc -cubin -arch=sm_90 sample.cu -o", ROOT / "fuzz/corpus/sample.cubin")
    run(work, "nvcc -cubin -arch=sm_90 -o signatures.cubin", KERNELS / "signatures.cu")
    listing = subprocess.check_output(["cuobjdump", "-sass", work / "signatures.cubin"], text=True)
    halves = [re.findall(r"/\* 0x(\w{16}) \*/", it) for it in listing.split("Function :")[1:]]
    code = [b"".join(bytes.fromhex(half)[::-1] for half in it) for it in halves]
    # The last byte is the place of sm_90 among the architectures.
    seed_pieces("decoder", (it + b"\x06" for it in code if len(it) <= 2048))


def seed_texts() -> None:
    head, *rows = (ROOT / "opcode-tables/sm_90.table").read_text().split("\nrow ")
    lists = {line.split()[1]: line for line in head.splitlines() if line.startswith("list ")}
    start = head.split("\nlist ")[0]
    tables = (
        "\n".join([start, *(lists[it] for it in set(re.findall(r"@\w+", row)) & lists.keys())])
        + f"\nrow {row}"
        for row in rows
    )
    seed_pieces("table", (it for it in tables if len(it) <= 2048))
    texts = (it.read_text() for it in ROOT.glob("crates/sass2mlir/tests/rewrite/ir/*.mlir"))
    seed_pieces("ir", (piece for text in texts for piece in text.split("// -----\n")))
    texts = (it.read_text() for it in ROOT.glob("crates/sass2mlir/tests/rewrite/asm/*.sass"))
    cases = (piece for text in texts for piece in text.split("// -----\n"))
    seed_pieces("asm", (f".target sm_90\n.function k\n{it}" for it in [*cases, ASSEMBLY]))
    seed_pieces("ptx", map(Path.read_text, KERNELS.glob("*.ptx")))
    seed_pieces("rules", [ALLOW_LIST, *map(Path.read_text, ROOT.glob("signatures/**/*.toml"))])
    seed_pieces("config", (f'version = 1\n[[pass]]\n{it}\nmode = "apply"\n' for it in PASSES))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        seed_binaries(Path(folder))
        seed_code(Path(folder))
    seed_texts()
