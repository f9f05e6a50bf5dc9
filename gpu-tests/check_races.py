"""Holds `sass2mlir check --races` to its suite, beside Compute Sanitizer's racecheck.

suite: it reports at least 95% of the races, all that racecheck does, and no repaired twin.
clean: it reports nothing in CUB, a grid barrier, a lock and the like, and changes no result.
cost: it slows a tiled product less than racecheck does.
"""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from checkers import HERE, Run, alone, under_check, under_sanitizer

LEAST_RACES = 40
LEAST_SHARE = 0.95
CLEAN_RESULTS = 8
TWIN = "_repaired"


def troubles(name: str, run: Run, status: int) -> list[str]:
    is_fine = not run.trouble and run.status == status
    return [] if is_fine else [f"{name}: {run.trouble or f'exit {run.status}'}: {run.log}"]


def suite(seconds: float) -> list[str]:
    command = [str(HERE / "data_races")]
    with ThreadPoolExecutor() as pool:
        racecheck = pool.submit(under_sanitizer, command, seconds, "racecheck", "--print-limit=0")
        ours, theirs = under_check(command, seconds, "--races"), racecheck.result()
    kernels = {line["kernel"] for line in ours.printed}
    twins = {kernel for kernel in kernels if kernel.endswith(TWIN)}
    races = kernels - twins
    found = {report.split()[-1] for report in ours.reports}
    known = set(re.findall(r"\w+", theirs.whole_log)) & kernels
    for tool, reported in [("check", found), ("racecheck", known)]:
        print(
            f"{tool}: {len(reported & races)} of {len(races)} races, "
            f"{len(reported & twins)} of {len(twins)} correct kernels"
        )
    print(f"check misses: {sorted(races - found)}")
    problems = troubles("check", ours, 1) + troubles("racecheck", theirs, 0)
    if len(races) < LEAST_RACES or len(found & races) < LEAST_SHARE * len(races):
        problems.append("too few races are reported")
    problems += [f"only racecheck reports {it}" for it in sorted(known & (races - found))]
    return problems + [f"{it} is reported" for it in sorted(found - races)]


def clean(seconds: float) -> list[str]:
    run = under_check([str(HERE / "race_free")], seconds, "--races")
    results = {name: is_right for line in run.printed for name, is_right in line.items()}
    print(f"{len(run.reports)} reports in {run.seconds:.1f} s from: {'; '.join(results)}")
    problems = troubles("check", run, 0)
    if len(results) != CLEAN_RESULTS or not all(results.values()):
        problems.append(f"the results are {results}")
    return problems


def cost(seconds: float) -> list[str]:
    command = [str(HERE / "timed_kernels"), "--short"]
    runs = {
        "alone": alone(command, seconds),
        "check": under_check(command, seconds, "--races"),
        "racecheck": under_sanitizer(command, seconds, "racecheck"),
    }
    if problems := [it for tool, run in runs.items() for it in troubles(tool, run, 0)]:
        return problems
    native, ours, theirs = (run.printed[0] for run in runs.values())
    for tool, run in runs.items():
        time = run.printed[0]["matmul_ms"]
        slowdown = time / native["matmul_ms"]
        print(f"{tool}: {time:.3f} ms, {slowdown:.0f}x; the process {run.seconds:.1f} s")
    if ours["matmul"] != native["matmul"]:
        problems.append("the result differs under check")
    if ours["matmul_ms"] >= theirs["matmul_ms"]:
        problems.append("check is no quicker than racecheck")
    return problems


CHECKS = {"suite": suite, "clean": clean, "cost": cost}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(CHECKS), action="append")
    parser.add_argument("--timeout", type=float, default=40, help="seconds for one process")
    args = parser.parse_args()
    has_failed = False
    for name in args.only or CHECKS:
        problems = CHECKS[name](args.timeout)
        print("\n".join(f"FAILED {name}: {it[:4000]}" for it in problems) or f"ok {name}")
        sys.stdout.flush()
        has_failed |= bool(problems)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
