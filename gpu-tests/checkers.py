"""Runs a program alone, under `sass2mlir check` or under Compute Sanitizer, with a time limit."""

import itertools
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
SASS2MLIR = os.environ.get("SASS2MLIR", str(HERE / "sass2mlir"))
SANITIZER = os.environ.get("COMPUTE_SANITIZER", "compute-sanitizer")
# Sanitizers that start together must not contend for the same ports.
PORTS_EACH = 16
PORTS = itertools.count(20000, PORTS_EACH)


@dataclass
class Run:
    """`trouble` says why the run is no evidence that the program is free of errors."""

    printed: list[dict]
    status: int | None
    seconds: float
    log: str
    reports: list[str] = field(default_factory=list)
    trouble: str | None = None
    whole_log: str = ""


def alone(command: Sequence[str], seconds: float) -> Run:
    """Output goes to files, so that a child that outlives a kill cannot hold us up."""
    if seconds <= 0:
        return Run([], None, 0, "", trouble="not run: out of time")
    start, status, trouble = time.perf_counter(), None, None
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command, cwd=HERE, stdout=output, stderr=errors, process_group=0
            )
            status = process.wait(seconds)
        except OSError as error:
            trouble = str(error)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            trouble = "timed out"
        output.seek(0)
        errors.seek(0)
        lines, log = output.read().splitlines(), errors.read().decode(errors="replace")
    printed = [json.loads(line) for line in lines if line.startswith(b'{"') and line.endswith(b"}")]
    return Run(printed, status, time.perf_counter() - start, log[-2000:], trouble=trouble)


def culprit(error: dict) -> str:
    """The kernel of an error. Of a race, that of its later access."""
    places = error.get("accesses") or [error.get("barrier", error)]
    return places[-1].get("kernel") or "the host"


def under_check(command: Sequence[str], seconds: float, *flags: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        options = ["--format", "json", "-o", str(path), *flags]
        run = alone([SASS2MLIR, "check", *options, "--", *command], seconds)
        if not path.exists():
            run.trouble = run.trouble or f"no report, exit {run.status}"
            return run
        report = json.loads(path.read_text())
    run.reports = [f"{it['kind']} in {culprit(it)}" for it in report["errors"]]
    run.log += json.dumps(report["errors"][:20])
    if left := report["not_instrumented"]:
        run.trouble = "not instrumented: " + "; ".join(
            f"{x['kernel']}: {x['reason']}" for x in left
        )
    elif report["gaps"]:
        run.trouble = "; ".join(gap["reason"] for gap in report["gaps"])
    elif run.reports and run.status != 1:
        run.trouble = run.trouble or f"errors, but exit {run.status}"
    elif report["partly_checked"]:
        # That gives exit 3, and the report has the program's own code.
        run.status = report["summary"]["exit_code"]
    return run


def under_sanitizer(command: Sequence[str], seconds: float, tool: str, *flags: str) -> Run:
    """Its detection is as by default, so a CUDA call that fails counts as a report."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        options = ["--tool", tool, "--log-file", str(path), "--show-backtrace", "no"]
        options += ["--port", str(next(PORTS)), "--max-connections", str(PORTS_EACH)]
        run = alone([SANITIZER, *options, *flags, *command], seconds)
        log = path.read_text(errors="replace") if path.exists() else ""
    run.log += log[:2000]
    run.whole_log = log
    summary = re.search(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)", log)
    if refusal := re.search(r"Device not supported|Internal Sanitizer Error.*", log):
        run.trouble = refusal[0]
    elif not summary:
        run.trouble = run.trouble or f"no summary, exit {run.status}"
    elif int(summary[1]):
        run.reports = [log.splitlines()[1].lstrip("= ")]
    return run
