#!/usr/bin/env python3
"""Builds the wheel, and a tarball of all in it that is not Python."""

import argparse
import gzip
import io
import platform
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from prefix import NAME, PROGRAM, ROOT, output_of


def build_wheel(output: Path, maturin_arguments: list[str]) -> Path:
    pip = [sys.executable, "-m", "pip", "wheel", "--verbose", "--no-deps", "--wheel-dir"]
    settings = f"maturin.build-args={' '.join(maturin_arguments)}"
    subprocess.run([*pip, str(output), "--config-settings", settings, str(ROOT)], check=True)
    return max(output.glob(f"{NAME}-*.whl"), key=lambda wheel: wheel.stat().st_mtime)


def write_tarball(wheel: Path) -> Path:
    release = "-".join(wheel.name.split("-")[:2])
    stem, packed = f"{release}-linux-{platform.machine()}", io.BytesIO()
    time = int(output_of("git", "log", "-1", "--format=%ct"))
    with zipfile.ZipFile(wheel) as members, tarfile.open(fileobj=packed, mode="w") as archive:
        for path in members.namelist():
            if path.startswith(f"{release}.data/"):
                _, scheme, name = path.split("/", 2)
                name, data = PROGRAM if scheme == "scripts" else name, members.read(path)
                member = tarfile.TarInfo(f"{stem}/{name}")
                member.size, member.mode = len(data), 0o755 if name == PROGRAM else 0o644
                member.mtime = time
                archive.addfile(member, io.BytesIO(data))
    draft = wheel.with_name(f".{stem}.draft")
    draft.write_bytes(gzip.compress(packed.getvalue(), 6, mtime=0))
    return draft.replace(wheel.with_name(f"{stem}.tar.gz"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to maturin.")
    parser.add_argument("output", type=Path, help="where the packages go")
    arguments, for_maturin = parser.parse_known_args()
    wheel = build_wheel(arguments.output, for_maturin)
    print(wheel, write_tarball(wheel), sep="\n")


if __name__ == "__main__":
    main()
