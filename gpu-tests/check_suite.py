"""Runs the programs in violations/ alone, under sass2mlir and under Compute Sanitizer.

The suite is this project's own, and not GMSBench. It holds when sass2mlir reports every spatial or
temporal error that memcheck does, at least twice as many in all, each case of an asynchronous access
or a pool, and no repaired twin.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from checkers import HERE, SASS2MLIR, Run, alone, under_check, under_sanitizer

PROGRAM = str(HERE / "violations")
TOOLS = ["native", "sass2mlir", "sanitizer"]
SHOWED, SILENT, REPORTED, MISSED = "showed", "silent", "reported", "missed"
CLEAN, FAILED = "clean", "set-up failed"
SPATIAL_AND_TEMPORAL = ("overflow", "use-after-free", "double-free", "invalid-free")


@dataclass
class Outcome:
    verdict: str
    detail: str = ""
    log: str = ""


@dataclass
class Case:
    name: str
    error: str
    space: str
    allocator: str
    victim: str
    faulty: dict[str, Outcome] = field(default_factory=dict)
    repaired: dict[str, Outcome] = field(default_factory=dict)

    @property
    def sanitizer(self) -> str:
        return {"race": "racecheck", "uninitialized": "initcheck"}.get(self.error, "memcheck")

    def reported_by(self, tool: str) -> bool:
        return self.faulty[tool].verdict == REPORTED


@cache
def scanned() -> dict:
    command = [SASS2MLIR, "scan", PROGRAM, "--ruleset", "memory-model", "--format", "json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def by_scan(kernel: str, otherwise: str) -> Outcome:
    if gaps := scanned()["unanalysed"]:
        return Outcome(FAILED, gaps[0]["reason"])
    found = [
        f"{it['level']} {it['rule']}" for it in scanned()["findings"] if it["function"] == kernel
    ]
    return Outcome(REPORTED, found[0]) if found else Outcome(otherwise)


def stages(run: Run, case: Case) -> list[str]:
    return [line["stage"] for line in run.printed if line.get("case") == case.name]


def judge_faulty(tool: str, run: Run, case: Case) -> Outcome:
    """Once the violation is reached, a crash or a later call that fails is the error showing."""
    seen = stages(run, case)
    if "reached" not in seen:
        return Outcome(FAILED, run.trouble or "the violation was not reached", run.log)
    if run.reports:
        return Outcome(REPORTED, run.reports[0], run.log)
    if run.trouble:
        return Outcome(FAILED, run.trouble, run.log)
    if tool != "native":
        return Outcome(MISSED, log=run.log)
    return Outcome(SILENT if seen[-1] == SILENT else SHOWED, log=run.log)


def judge_repaired(run: Run, case: Case) -> Outcome:
    if run.reports and "reached" in stages(run, case):
        return Outcome(REPORTED, run.reports[0], run.log)
    if run.trouble or stages(run, case) != ["reached", SILENT]:
        return Outcome(FAILED, run.trouble or f"the twin went {stages(run, case)}", run.log)
    return Outcome(CLEAN)


@dataclass
class Runner:
    seconds_each: float
    deadline: float

    def run(self, tool: str, mode: str, case: Case) -> Run:
        """Each has a process of its own, so that none is helped by what another has set up."""
        command = [PROGRAM, mode, case.name]
        seconds = min(self.seconds_each, self.deadline - time.monotonic())
        if tool == "native":
            return alone(command, seconds)
        if tool == "sanitizer":
            return under_sanitizer(command, seconds, case.sanitizer)
        flags = ["--uninitialized"] if case.error == "uninitialized" else []
        return under_check(command, seconds, *flags)

    def judge(self, tool: str, case: Case) -> None:
        if (tool, case.error) == ("sass2mlir", "race"):
            case.faulty[tool] = by_scan(case.name, MISSED)
            case.repaired[tool] = by_scan(f"{case.name}_repaired", CLEAN)
        else:
            case.faulty[tool] = judge_faulty(tool, self.run(tool, "faulty", case), case)
            case.repaired[tool] = judge_repaired(self.run(tool, "repaired", case), case)


def run_all(cases: list[Case], tools: list[str], runner: Runner, jobs: int) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        # Should time run out, the native runs are the ones to lose.
        order = sorted(tools, key=lambda tool: tool == "native")
        for job in [pool.submit(runner.judge, tool, case) for tool in order for case in cases]:
            job.result()


def print_table(cases: list[Case], tools: list[str]) -> None:
    rows = [["case", "error", "space", "victim", *tools, "twin"]]
    for case in cases:
        twin = [
            f"{tool}: {it.verdict}" for tool, it in case.repaired.items() if it.verdict != CLEAN
        ]
        verdicts = [case.faulty[tool].verdict for tool in tools]
        rows.append([case.name, case.error, case.space, case.victim, *verdicts, ", ".join(twin)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(" ".join(map(str.ljust, row, widths)).rstrip())


def tally(cases: list[Case], tools: list[str]) -> dict[str, dict[str, int]]:
    groups = {"spatial and temporal": [it for it in cases if it.error in SPATIAL_AND_TEMPORAL]}
    for case in cases:
        groups.setdefault(case.error, []).append(case)
    return {
        name: {"cases": len(group)}
        | {x: sum(it.faulty[x].verdict in (SHOWED, REPORTED) for it in group) for x in tools}
        for name, group in groups.items()
    }


def shortfalls(cases: list[Case], tools: list[str]) -> list[str]:
    found = []
    for case in cases:
        for mode, outcomes in (("faulty", case.faulty), ("repaired", case.repaired)):
            for tool, it in outcomes.items():
                false_alarm = (mode, tool, it.verdict) == ("repaired", "sass2mlir", REPORTED)
                is_due = tool == "sass2mlir" and case.error in ("asynchronous", "pool")
                if it.verdict == FAILED or false_alarm or (is_due and it.verdict == MISSED):
                    found.append(f"{case.name}, {mode}, {tool}: {it.verdict}: {it.detail[:200]}")
    if {"sass2mlir", "sanitizer"} <= set(tools):
        errors = [case for case in cases if case.sanitizer == "memcheck"]
        ours = {case.name for case in errors if case.reported_by("sass2mlir")}
        theirs = {case.name for case in errors if case.reported_by("sanitizer")}
        found += [f"{name}: only memcheck reports it" for name in sorted(theirs - ours)]
        classic = {case.name for case in cases if case.error in SPATIAL_AND_TEMPORAL}
        ours, theirs = ours & classic, theirs & classic
        if len(ours) < 2 * len(theirs):
            found.append(f"{len(ours)} reports are not twice memcheck's {len(theirs)}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="GLOB", help="run only these cases")
    parser.add_argument("--tool", action="append", choices=TOOLS, help="run only under these")
    parser.add_argument("--managed", action="store_true", help="also run managed-memory cases")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=30, help="seconds for one process")
    parser.add_argument("--budget", type=float, default=180, help="seconds for the whole run")
    parser.add_argument(
        "--json", type=Path, default=Path("reports/check-suite.json"), metavar="FILE"
    )
    args = parser.parse_args()
    tools = [tool for tool in TOOLS if tool in (args.tool or TOOLS)]
    cases = [
        case
        for case in (Case(**line) for line in alone([PROGRAM, "list"], args.timeout).printed)
        if any(fnmatch(case.name, glob) for glob in args.cases or ["*"])
        and (args.managed or case.allocator != "managed")
    ]
    if not cases:
        parser.error(f"`{PROGRAM} list` names no such case")

    # Each case uses one stream, and a context with one connection is quicker to make.
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"
    start = time.monotonic()
    run_all(cases, tools, Runner(args.timeout, start + args.budget), args.jobs)
    seconds = round(time.monotonic() - start, 1)

    totals, problems = tally(cases, tools), shortfalls(cases, tools)
    report = {"version": 1, "seconds": seconds, "totals": totals, "shortfalls": problems}
    args.json.parent.mkdir(exist_ok=True)
    args.json.write_text(json.dumps(report | {"cases": list(map(asdict, cases))}, indent=1))
    print_table(cases, tools)
    for problem in problems[:20]:
        print(f"FAILED {problem}")
    for name, counts in totals.items():
        print(f"{name}: " + ", ".join(f"{key} {count}" for key, count in counts.items()))
    print(f"{len(problems)} shortfalls in {seconds} s; details are in {args.json}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
