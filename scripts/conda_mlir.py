#!/usr/bin/env python3
"""Installs what the build needs of MLIR 22 from conda-forge, and any further packages.

Usage: conda_mlir.py FOLDER [PACKAGE...]
"""

import json
import shutil
import subprocess
import sys
import tempfile

CONDA_FORGE = ("--override-channels", "--channel", "conda-forge")
# bindgen needs clang for its own headers.
CLANG = ("libclang=22", "clang-22")


def main(prefix: str, *more: str) -> None:
    if not shutil.which("micromamba"):
        sys.exit("micromamba is needed to install from conda-forge; see docs/install.md")
    search = ["micromamba", "search", "--json", *CONDA_FORGE, "mlir=22"]
    found = json.loads(subprocess.check_output(search))["result"]["pkgs"]
    if not found:
        sys.exit("conda-forge has no MLIR 22 for this machine")
    mlir = max(found, key=lambda package: package["timestamp"])
    # The build links MLIR statically. Its shared library is large, and some mirrors lack it.
    needs = [spec for spec in mlir["depends"] if not spec.startswith(("libmlir", "__"))]
    into = ("--yes", "--prefix", prefix)
    subprocess.check_call(["micromamba", "create", *into, *CONDA_FORGE, *needs, *CLANG, *more])
    # An explicit list is installed as it stands, with no dependencies.
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as explicit:
        print("@EXPLICIT", f"{mlir['url']}#{mlir['md5']}", sep="\n", file=explicit, flush=True)
        subprocess.check_call(["micromamba", "install", *into, "--file", explicit.name])


if __name__ == "__main__":
    main(*sys.argv[1:])
