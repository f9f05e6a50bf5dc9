"""Builds the command, and gathers the files that are installed with it."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAME = "sass2mlir"
PROGRAM = f"bin/{NAME}"
PLUGIN = "libsass_dialect_plugin.so"
DOCUMENTS = ("README.md", "ARCHITECTURE.md", "LICENSE")

Files = dict[str, bytes]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    license: str
    folder: Path
    is_ours: bool


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def linked_packages() -> list[Package]:
    """All that the command or the Python module links."""
    tree = output_of(
        *"cargo tree --locked -p sass-python -e normal,no-proc-macro --prefix none".split()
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
            Path(it["manifest_path"]).parent,
            is_ours=it["source"] is None,
        )
        for it in json.loads(metadata)["packages"]
        if (it["name"], f"v{it['version']}") in linked
    ]


def notices(packages: list[Package]) -> bytes:
    parts = [
        "MLIR and LLVM: Apache-2.0 WITH LLVM-exception\n",
        "libstdc++ and libgcc, where linked statically: GPL-3.0-or-later WITH GCC-exception-3.1\n",
    ]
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


def build(profile: str, *command: str) -> list[Path]:
    """Runs cargo, and returns the files of the last thing that it built."""
    options = ("--locked", "--profile", profile, "--message-format=json-render-diagnostics")
    messages = map(json.loads, output_of("cargo", *command, *options).splitlines())
    artifacts = [it for it in messages if it["reason"] == "compiler-artifact"]
    return [Path(name) for name in artifacts[-1]["filenames"]]


def build_files(profile: str) -> Files:
    """The files to install, by their paths under a prefix such as ~/.local."""
    # Naming the module's package too gives both the same features, so they share what is built.
    [program] = build(profile, "build", "-p", NAME, "-p", "sass-python", "--bin", NAME)
    # With its rlib too, cargo would build all that it shares with the command again, without LTO.
    [plugin] = build(profile, "rustc", "-p", "sass-dialect-plugin", "--crate-type", "cdylib")
    documents = f"share/doc/{NAME}"
    with tempfile.TemporaryDirectory() as generated:
        output_of(program, "generate", generated)
        return {
            PROGRAM: program.read_bytes(),
            f"lib/{NAME}/{PLUGIN}": plugin.read_bytes(),
            **tree(ROOT / "crates/pass-sdk/include", "include"),
            **tree(Path(generated), "share"),
            **tree(ROOT / "docs", f"{documents}/docs"),
            **{f"{documents}/{it}": (ROOT / it).read_bytes() for it in DOCUMENTS},
            f"{documents}/THIRD-PARTY": notices(linked_packages()),
        }
