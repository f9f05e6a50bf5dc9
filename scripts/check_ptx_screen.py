#!/usr/bin/env python3
"""Checks that no PTX module which a scan clears by its text has a finding once it is compiled.

Needs sass2mlir and ptxas on PATH. Exits 1 if a cleared module has a finding or cannot be scanned.
"""

import argparse
import hashlib
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

OLDEST_SM = 75
# Libraries seldom have a finding, so its absence alone would show little. A cleared module must
# not even hold the instructions that the default rules start from.
PREMISES = """
[[rule]]
id = "premise"
description = "An instruction that a default rule needs."
reference = ""
[[rule.case]]
level = "match"
message = "{mnemonic}"
when.any = [{ kind = "fence", scope = ["gpu", "system"] }, { kind = ["clock", "discard"] }]
"""


def scan(*arguments: str | Path) -> Any:
    done = subprocess.run(
        ["sass2mlir", "scan", "--format=json", *arguments], stdout=subprocess.PIPE, check=False
    )
    if done.returncode not in (0, 1, 3):
        sys.exit(f"scan exited {done.returncode}")
    return json.loads(done.stdout)


def extract_modules(paths: list[Path], folder: Path) -> list[Path]:
    """Leaves one copy of each PTX module of `paths` in `folder`."""
    subprocess.run(
        ["sass2mlir", "extract", *paths, "-o", folder], stdout=subprocess.DEVNULL, check=False
    )
    modules: dict[bytes, Path] = {}
    for path in sorted(folder.iterdir()):
        if (
            path.suffix != ".ptx"
            or modules.setdefault(hashlib.sha256(path.read_bytes()).digest(), path) != path
        ):
            path.unlink()
    return list(modules.values())


def compile_module(module: Path, cubin: Path) -> None:
    number, letter = re.findall(r"\.sm_(\d+)([af]?)\.ptx$", module.name)[0]
    command = [
        "ptxas",
        "-w",
        f"-arch=sm_{max(int(number), OLDEST_SM)}{letter}",
        str(module),
        "-o",
        str(cubin),
    ]
    subprocess.run(command, check=True)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def amount(modules: list[Path]) -> str:
    return (
        f"{len(modules)} modules ({sum(module.stat().st_size for module in modules) / 1e6:.1f} MB)"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument(
        "--seconds", type=float, default=float("inf"), help="start no module after this CPU time"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, cubin, rules = (Path(name, it) for it in ("ptx", "module.cubin", "premises.toml"))
        rules.write_text(PREMISES)
        modules = extract_modules(arguments.paths, folder)
        in_doubt = {Path(gap["file"]) for gap in scan(folder)["unanalysed"]}
        cleared = [module for module in modules if module not in in_doubt]
        print(f"of {amount(modules)}, the text clears {amount(cleared)}", flush=True)

        random.Random(0).shuffle(cleared)
        compiled, functions, faults, start = [], 0, 0, cpu_seconds()
        for module in cleared:
            if cpu_seconds() - start > arguments.seconds:
                break
            compile_module(module, cubin)
            report = scan(cubin, "--rules", rules)
            for fault in report["findings"] + report["unanalysed"]:
                print(f"{module.name}: {fault}", flush=True)
                faults += 1
            compiled.append(module)
            functions += report["summary"]["functions"]
        print(
            f"compiled {amount(compiled)} to {functions} functions: {faults} findings or unanalysed"
        )
    return 1 if faults or not compiled else 0


if __name__ == "__main__":
    sys.exit(main())
