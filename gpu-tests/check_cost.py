"""Times a matmul, a stencil and workload.py alone, under memcheck and under `sass2mlir check`.

It holds when check reports nothing, changes no result and has at most half of memcheck's slowdown.
A slowdown is that of the GPU's work once the code is loaded, as each program times it. Each whole
process's time is shown too, for check with its cache empty and then full.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from checkers import HERE, Run, alone, under_check, under_sanitizer

# Each program's benchmarks, and the key under which it prints their milliseconds.
TIMES = {
    "kernels": {"matmul": "matmul_ms", "stencil": "stencil_ms"},
    "script": {"script": "gpu_ms"},
}


def printed(run: Run) -> dict:
    return {key: value for line in run.printed for key, value in line.items()}


def results(run: Run) -> dict:
    return {key: value for key, value in printed(run).items() if not key.endswith("_ms")}


def measure(program: str, command: list[str], seconds: float, cache: str) -> dict:
    # This fills PyTorch's own caches.
    alone(command, seconds)
    runs = {
        "native": alone(command, seconds),
        "check": under_check(command, seconds, "--cache", cache),
        "check again": under_check(command, seconds, "--cache", cache),
        "memcheck": under_sanitizer(command, seconds, "memcheck"),
    }
    checks = [runs["check"], runs["check again"]]
    problems = [f"check reports {report}" for run in checks for report in run.reports]
    for tool, run in runs.items():
        if run.trouble or run.status:
            problems.append(f"{tool}: {run.trouble or f'exit {run.status}'}")
    if any(results(run) != results(runs["native"]) for run in checks):
        problems.append("the results differ under check")
    times = {}
    for name, key in TIMES[program].items():
        times[name] = {tool: printed(run).get(key) for tool, run in runs.items()}
        native, ours, _, theirs = times[name].values()
        if not (native and ours and theirs):
            problems.append(f"{name} was not timed in every run: {times[name]}")
            continue
        slowdowns = f"check {ours / native:.1f}x, memcheck {theirs / native:.1f}x"
        print(f"{name}: {native:.3f} ms; {slowdowns}")
        if ours > theirs / 2:
            problems.append(f"{name} has more than half of memcheck's slowdown")
    print(f"{program}: " + ", ".join(f"{tool} {run.seconds:.1f} s" for tool, run in runs.items()))
    for problem in problems[:20]:
        print(f"FAILED {program}: {problem[:1000]}")
    processes = {tool: {"seconds": run.seconds, "log": run.log} for tool, run in runs.items()}
    return {"milliseconds": times, "processes": processes, "shortfalls": problems}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(TIMES))
    parser.add_argument("--step", action="append", default=[], help="of workload.py, if not all")
    parser.add_argument("--timeout", type=float, default=150, help="seconds for one process")
    parser.add_argument(
        "--json", type=Path, default=Path("reports/check-cost.json"), metavar="FILE"
    )
    args = parser.parse_args()
    # All runs must use one allocator, and `check` would choose another.
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:native"
    commands = {
        "kernels": [str(HERE / "timed_kernels")],
        "script": [sys.executable, "workload.py", *args.step],
    }
    measured = {}
    for program in [args.only] if args.only else TIMES:
        with tempfile.TemporaryDirectory() as cache:
            measured[program] = measure(program, commands[program], args.timeout, cache)
        args.json.parent.mkdir(exist_ok=True)
        args.json.write_text(json.dumps({"version": 1} | measured, indent=1))
        sys.stdout.flush()
    return 1 if any(it["shortfalls"] for it in measured.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
