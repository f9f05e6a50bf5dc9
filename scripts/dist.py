#!/usr/bin/env python3
"""Packs a build into a tarball and a Python wheel that hold the same files."""

import argparse
import base64
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAME = "sass2mlir"
PROGRAM = f"bin/{NAME}"
PLUGIN = "libsass_dialect_plugin.so"
DOCUMENTS = ("README.md", "ARCHITECTURE.md", "LICENSE")
# The C++ libraries of RHEL 9 and Ubuntu 22.04, and their C libraries.
GLIBC_BESIDE_GLIBCXX = {29: 34, 30: 35}

Files = dict[str, bytes]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    license: str
    description: str
    folder: Path
    is_ours: bool


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def linked_packages() -> list[Package]:
    """The executable's package and all that it links."""
    tree = output_of(
        *f"cargo tree --locked -p {NAME} -e normal,no-proc-macro --prefix none".split()
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    host = output_of("rustc", "--print", "host-tuple").strip()
    metadata = output_of(
        *f"cargo metadata --locked --format-version 1 --filter-platform {host}".split()
    )
    return [
        Package(
            it["name"],
            it["version"],
            it["license"],
            it["description"],
            Path(it["manifest_path"]).parent,
            is_ours=it["source"] is None,
        )
        for it in json.loads(metadata)["packages"]
        if (it["name"], f"v{it['version']}") in linked
    ]


def notices(packages: list[Package]) -> bytes:
    parts = ["MLIR and LLVM: Apache-2.0 WITH LLVM-exception\n"]
    for package in packages:
        if not package.is_ours:
            parts.append(f"===== {package.name} {package.version}: {package.license}\n")
            for pattern in ("LICEN[CS]E*", "COPYING*", "NOTICE*"):
                found = sorted(package.folder.glob(pattern))
                parts += [path.read_text(errors="replace") for path in found if path.is_file()]
    return "\n".join(parts).encode()


def tree(folder: Path, prefix: str) -> Files:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {f"{prefix}/{path.relative_to(folder)}": path.read_bytes() for path in paths}


def collect(build: Path, packages: list[Package]) -> Files:
    """The files to install, by their paths under a prefix such as ~/.local."""
    documents = f"share/doc/{NAME}"
    with tempfile.TemporaryDirectory() as generated:
        output_of(build / NAME, "generate", generated)
        return {
            PROGRAM: (build / NAME).read_bytes(),
            f"lib/{NAME}/{PLUGIN}": (build / PLUGIN).read_bytes(),
            **tree(ROOT / "crates/pass-sdk/include", "include"),
            **tree(Path(generated), "share"),
            **tree(ROOT / "docs", f"{documents}/docs"),
            **{f"{documents}/{it}": (ROOT / it).read_bytes() for it in DOCUMENTS},
            f"{documents}/THIRD-PARTY": notices(packages),
        }


def write_tarball(output: Path, package: Package, files: Files) -> Path:
    stem = f"{NAME}-{package.version}-linux-{platform.machine()}"
    packed, time = io.BytesIO(), commit_time()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size, member.mode = len(data), 0o755 if name == PROGRAM else 0o644
            member.mtime = time
            archive.addfile(member, io.BytesIO(data))
    return write(output / f"{stem}.tar.gz", gzip.compress(packed.getvalue(), 6, mtime=0))


def commit_time() -> int:
    return int(output_of("git", "log", "-1", "--format=%ct"))


def record_row(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(data)}\n"


def oldest_glibc(program: bytes) -> int:
    """The minor version of the oldest glibc whose systems have all that `program` links to."""

    def newest(prefix: bytes) -> int:
        return max(map(int, re.findall(re.escape(prefix) + rb"(\d+)\0", program)), default=0)

    this_machine = int(platform.libc_ver()[1].split(".")[1])
    return max(newest(b"GLIBC_2."), GLIBC_BESIDE_GLIBCXX.get(newest(b"GLIBCXX_3.4."), this_machine))


def write_wheel(output: Path, package: Package, files: Files) -> Path:
    stem = f"{NAME}-{package.version}"
    tag = f"py3-none-manylinux_2_{oldest_glibc(files[PROGRAM])}_{platform.machine()}"
    script, info = f"{stem}.data/scripts/{NAME}", f"{stem}.dist-info"
    members = {
        script if name == PROGRAM else f"{stem}.data/data/{name}": data
        for name, data in files.items()
    }
    members[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.4\nName: {NAME}\nVersion: {package.version}\n"
        f"Summary: {package.description}\nLicense-Expression: {package.license}\n"
        f"Description-Content-Type: text/markdown\n\n{(ROOT / 'README.md').read_text()}"
    ).encode()
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    rows = "".join(record_row(name, data) for name, data in members.items())
    members[f"{info}/RECORD"] = f"{rows}{info}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if name == script else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return write(output / f"{stem}-{tag}.whl", packed.getvalue())


def write(path: Path, data: bytes) -> Path:
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(data)
    return draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with the executable and the plugin")
    parser.add_argument("output", type=Path, help="where the packages go")
    arguments = parser.parse_args()
    packages = linked_packages()
    package = next(it for it in packages if it.name == NAME)
    files = collect(arguments.build.resolve(), packages)
    arguments.output.mkdir(parents=True, exist_ok=True)
    print(write_tarball(arguments.output, package, files))
    print(write_wheel(arguments.output, package, files))


if __name__ == "__main__":
    main()
