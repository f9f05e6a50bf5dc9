"""Checks interception and rewriting on a real GPU. Each check prints its figures.

Those that hold a time to a limit run first, one by one. The others then run side by side, so name
one alone to measure its times.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
SASS2MLIR = HERE / "sass2mlir"
SCRATCH = Path(tempfile.mkdtemp(prefix="gpu-test-"))
SECONDS = 300
BUILDS = ["static-13", "shared-13", "static-12", "shared-12", "rdc", "rdc-ptx", "debug"]
WORKLOAD = (sys.executable, "workload.py")
LOAD_CALLS = (sys.executable, "load_calls.py")
FORCE_PTX = ("env", "CUDA_FORCE_PTX_JIT=1")
NOT_PERMITTED = "cudaErrorNotPermitted"
PASSES = {
    "blacklist": 'name = "blacklist"',
    "pad": 'name = "pad"\nevery = 3',
    "count": 'name = "count"',
    "reschedule": 'name = "reschedule"',
    "replace-add": 'name = "replace"\npattern = "IADD3 {a}, {b}, {c}, {d}"\n'
    'with = ["IADD3 {t}, {b}, {c}, {d}", "MOV {a}, {t}"]',
    "replace-load": 'name = "replace"\npattern = "LDG.E {a}, {b}"\n'
    'with = ["LDG.E {t}, {b}", "MOV {a}, {t}"]',
}


class Failure(Exception):
    """A check does not hold."""


def require(holds: object, problem: object) -> None:
    if not holds:
        raise Failure(problem)


@dataclass
class Run:
    """What a program printed as JSON, what `intercept` logged, and the time of it all."""

    printed: dict
    log: list[dict]
    seconds: float
    stderr: str

    def events(self, name: str) -> list[dict]:
        return [line for line in self.log if line["event"] == name]

    @property
    def summary(self) -> dict:
        return self.events("summary")[0]

    @property
    def results(self) -> dict:
        """All that is no timing and does not come from a fence loop."""
        varying = ("infer_", "gpu_ms", "triton_fence", "nvrtc_fence")
        return {key: value for key, value in self.printed.items() if not key.startswith(varying)}


def run(*command: object, codes: tuple[int, ...] = (0,)) -> Run:
    words = [str(word) for word in command]
    start = time.perf_counter()
    done = subprocess.run(
        ["timeout", str(SECONDS), *words], cwd=HERE, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - start
    status = done.returncode
    require(status in codes, f"{words} exited {status}: {done.stderr[-2000:]}")
    printed = {}
    for line in done.stdout.splitlines():
        printed |= json.loads(line) if line.startswith("{") else {line: "printed"}
    return Run(printed, [], seconds, done.stderr[-2000:])


run_once = cache(run)
TURNS: dict[tuple[str, ...], threading.Lock] = defaultdict(threading.Lock)


def plain(*command: str) -> Run:
    """The one unwatched run of `command`, for which all other checks that want it wait."""
    with TURNS[command]:
        return run_once(*command)


def config(name: str) -> Path:
    path = Path(tempfile.mkdtemp(dir=SCRATCH), f"{name}.toml")
    path.write_text(f'[[pass]]\n{PASSES[name]}\nmode = "apply"\n')
    return path


def intercepted(*command: str, options: list, codes: tuple[int, ...] = (0,)) -> Run:
    log = Path(tempfile.mkdtemp(dir=SCRATCH), "log.jsonl")
    done = run(SASS2MLIR, "intercept", "--log", log, *options, "--", *command, codes=codes)
    done.log = [json.loads(line) for line in log.read_text().splitlines()]
    return done


def watched(*command: str, policy: str = "neutralize", using: str | None = None) -> Run:
    """Nothing may go unjudged. What a pass refuses is for `rewritten_share` to weigh."""
    passes = ["--config", config(using), "--on-incomplete", "allow"] if using else []
    done = intercepted(
        *command, options=["--policy", policy, *passes], codes=(0, 3) if using else (0,)
    )
    require(not done.summary["blind_spots"], f"{command}: {done.events('blind-spot')[:3]}")
    gaps = [gap for line in done.events("verdict") for gap in line["unanalysed"]]
    gaps = [gap for gap in gaps if not gap.startswith("a pass had to refuse")]
    require(not gaps, f"{command}: unanalysed: {gaps[:3]}")
    return done


def checked(*command: str, codes: tuple[int, ...], flags: tuple = ()) -> tuple[Run, dict]:
    """A run under `check`, and its report. Each kernel must be instrumented, if only in part."""
    path = Path(tempfile.mkdtemp(dir=SCRATCH), "report.json")
    check = (SASS2MLIR, "check", *flags, "--format", "json", "-o", path, "--")
    done = run(*check, *command, codes=codes)
    report = json.loads(path.read_text())
    problems = report["not_instrumented"] + report["gaps"]
    require(not problems, f"{command}: {problems[:3]}; {report['summary']}; {done.stderr}")
    return done, report


def in_parallel(work, items, threads: int = 5) -> list:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def require_same(done: Run, *command: str) -> None:
    expected = plain(*command).results
    keys = sorted(expected.keys() | done.results.keys())
    wrong = {
        key: done.results.get(key) for key in keys if done.results.get(key) != expected.get(key)
    }
    require(expected and not wrong, f"{command}: results differ: {wrong}")
    require("cudaError" not in str(expected), f"{command}: {expected}")


def require_neutralized(done: Run, *command: str) -> str:
    require_same(done, *command)
    before = plain(*command).printed["infer_long"]
    short, long = done.printed["infer_short"], done.printed["infer_long"]
    require(before["wrote"] and not short["wrote"] and not long["wrote"], "infer_kernel wrote")
    require(abs(long["us"] - short["us"]) < 5, f"its time depends on n: {short} {long}")
    return f"n=1 {short['us']} us, n=20000 {long['us']} us (was {before['us']})"


def check_neutralize() -> str:
    programs = [(f"./kernels-{build}",) for build in BUILDS]
    figures = []
    for command in [*programs, (*FORCE_PTX, *programs[0])]:
        done = watched(*command)
        figures.append(f"{' '.join(command)}: {require_neutralized(done, *command)}")
        calls = [line["call"] for line in done.events("launch") if line["kernel"] == "infer_kernel"]
        require(len(calls) == 11 and calls[-1] == "cuGraphLaunch", f"{command}: logged {calls}")
    return "\n    ".join(figures)


def check_errors() -> str:
    program = "./kernels-static-13"
    refused = watched(program, policy="refuse").printed
    require(set(refused.values()) == {NOT_PERMITTED}, refused)
    blocked = watched(program, policy="block")
    require_same(blocked, program)
    for name in ("infer_short", "infer_long", "infer_graph"):
        require(blocked.printed[name] == NOT_PERMITTED, blocked.printed)
    return f"refuse fails all {len(refused)} launches, block only those of infer_kernel"


def check_patched_copy() -> str:
    program, patched = "./kernels-static-13", SCRATCH / "patched"
    run(SASS2MLIR, "apply", program, "--config", config("blacklist"), "-o", patched)
    return require_neutralized(run(patched), program)


def check_edited_library() -> str:
    """The constant of a shared library's kernel, changed as a user would change it."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    script = (
        '"$0" disasm libscaling.so --fn scale --format asm | sed "s/, 1.5 ;/, 0.1 ;/" > "$1/k.sass"'
        ' && "$0" assemble "$1/k.sass" --into libscaling.so -o "$1/libscaling.so"'
    )
    run("bash", "-o", "pipefail", "-c", script, SASS2MLIR, folder)
    paths = [HERE, folder]
    before, after = (
        run(
            "env", f"LD_LIBRARY_PATH={it}:{os.environ.get('LD_LIBRARY_PATH', '')}", "./scaling"
        ).printed
        for it in paths
    )
    require((before, after) == ({"status": 0, "x": 15}, {"status": 0, "x": 1}), (before, after))
    return f"10 is scaled to {before['x']}, and after 1.5 is edited to 0.1, to {after['x']}"


def check_load_calls() -> str:
    expected = {
        "audit": "ran",
        "neutralize": "neutralized",
        "refuse": "error 800",
        "block": "launch error 800",
    }

    def attempt(case: tuple[tuple[str, ...], str]) -> int:
        prefix, policy = case
        outcomes = watched(*prefix, *LOAD_CALLS, policy=policy).printed
        require(set(outcomes.values()) == {expected[policy]}, f"{case}: {outcomes}")
        return len(outcomes)

    cases = [((), policy) for policy in expected] + [(FORCE_PTX, "neutralize")]
    return f"{sum(in_parallel(attempt, cases))} loads, by each call, form and policy"


def check_pytorch() -> str:
    plain(*WORKLOAD)
    clean, fenced = in_parallel(lambda more: watched(*WORKLOAD, *more), [(), ("--fence",)])
    require_same(clean, *WORKLOAD)
    require(not clean.summary["matches"], clean.summary)
    require_same(fenced, *WORKLOAD)
    loops = ["triton_fence_loop", "nvrtc_fence_loop"]
    caught = [line["kernel"] for line in fenced.events("launch") if line["level"] == "match"]
    require(caught == loops and not any(fenced.printed[name] for name in loops), caught)
    return f"identical, both fence loops caught; {clean.summary}"


def check_overhead() -> str:
    plain(*WORKLOAD)
    cold = watched(*WORKLOAD).seconds
    pairs = [(run(*WORKLOAD).seconds, watched(*WORKLOAD).seconds) for _ in range(3)]
    without, within = (statistics.median(times) for times in zip(*pairs, strict=True))
    launch = watched("./launch_cost").printed
    percent, nanoseconds = 100 * (within / without - 1), launch["shim_ns"] - launch["driver_ns"]
    figures = (
        f"script {without:.2f} s, watched {within:.2f} s ({percent:+.1f}%), first watched run "
        f"{cold:.2f} s; launch {launch['driver_ns']:.0f} ns, watched {nanoseconds:+.0f} ns"
    )
    require(percent <= 5 and nanoseconds <= 200, figures)
    return figures


def rewritten_share(runs: list[Run]) -> str:
    launched = sum(done.summary["kernels_launched"] for done in runs)
    rewritten = sum(done.summary["kernels_rewritten"] for done in runs)
    left = [line for done in runs for line in done.events("not-rewritten")]
    figures = f"{rewritten}/{launched} launched kernels rewritten"
    figures += "".join(f"\n    {line['kernel'][:100]}: {line['reason']}" for line in left)
    require(rewritten >= 0.99 * launched, figures)
    return figures


OWN_PROGRAMS = [
    *((f"./kernels-{build}",) for build in ("static-13", "rdc", "rdc-ptx", "debug")),
    (sys.executable, "awkward_kernels.py"),
]


def rewrite_own_kernels(using: str) -> str:
    def attempt(command: tuple[str, ...]) -> Run:
        done = watched(*command, policy="audit", using=using)
        require_same(done, *command)
        return done

    return rewritten_share(in_parallel(attempt, OWN_PROGRAMS))


def without_false_alarms(commands: list[tuple[str, ...]]) -> str:
    def attempt(command: tuple[str, ...]) -> str:
        plain(*command)
        done, report = checked(*command, codes=(0, 1, 3))
        require(not report["errors"], f"{command}: {report['errors'][:3]}")
        require_same(done, *command)
        return "{kernels_launched} ({partly_checked})".format_map(report["summary"])

    kernels = ", ".join(in_parallel(attempt, commands))
    return f"the same results and no error; kernels launched (partly checked): {kernels}"


def check_bounds_own() -> str:
    more = [("./kernels-shared-12",), ("./memory_uses",), (sys.executable, "driver_uses.py")]
    return without_false_alarms([*OWN_PROGRAMS, *more])


def check_first_launch() -> str:
    """Each kernel's substitute must have run, and not only been made: it must have counted."""
    program = "./first_launch"
    expected = plain(program).printed
    require(all(str(it).startswith("cudaSuccess") for it in expected.values() if it != 9), expected)
    done, report = checked(program, codes=(0,))
    require(done.printed == expected, f"under check: {done.printed}, and not {expected}")
    done = watched(program, using="count")
    require(done.printed == expected, f"under count: {done.printed}, and not {expected}")
    prepared = {line["kernel"] for line in done.events("prepared")}
    counted = {line["kernel"] for line in done.events("counts")}
    require(counted == prepared | {"read_constant"}, f"{prepared} were made, and {counted} ran")
    require(len(counted) == report["summary"]["kernels_launched"], report["summary"])
    return f"the same {len(expected)} results; {len(prepared)} of {len(counted)} kernels waited"


def check_first_run() -> str:
    """The three runs are made side by side, once PyTorch has filled its own caches."""
    plain(*WORKLOAD)
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    report, cache = folder / "report.json", folder / "cache"
    check = (SASS2MLIR, "check", "--cache", cache, "--format", "json", "-o", report, "--")
    alone, ours, theirs = in_parallel(
        lambda prefix: run(*prefix, *WORKLOAD, codes=(0, 1, 3)), [(), check, ("compute-sanitizer",)]
    )
    found = json.loads(report.read_text())
    mebibytes = sum(path.stat().st_size for path in cache.rglob("*")) / 2**20
    figures = (
        f"alone {alone.seconds:.1f} s, check {ours.seconds:.1f} s "
        f"({ours.seconds / alone.seconds:.2f}x), memcheck {theirs.seconds:.1f} s; "
        f"{mebibytes:.1f} MiB in the cache; {found['summary']}"
    )
    lists = ("errors", "not_instrumented", "partly_checked", "gaps")
    problems = [it for name in lists for it in found[name]]
    require(not problems and found["summary"]["exit_code"] == 0, f"{figures}; {problems[:5]}")
    require_same(ours, *WORKLOAD)
    is_quick = ours.seconds <= 1.25 * alone.seconds and ours.seconds < theirs.seconds
    require(is_quick and mebibytes < 100, figures)
    return figures


def check_bounds_libraries() -> str:
    steps = ["convolutions", "transformer", "indexing", "transforms", "factorizations"]
    steps += ["products", "tensor_maps"]
    return without_false_alarms([(sys.executable, "libraries.py", step) for step in steps])


def check_tensor_overflow() -> str:
    correct = (sys.executable, "tensor_overflow.py")
    faulty = (*correct, "faulty")
    changed = plain(*faulty).printed["changed"]
    require(changed, "unwatched, the kernel does not reach the next tensor")
    done, report = checked(*faulty, codes=(1,))
    errors = {(it["kind"], it["kernel"], it["allocation"]["size"]) for it in report["errors"]}
    require(errors == {("out-of-bounds", "fill_with_ones", 4096)}, report)
    require(not done.printed["changed"], f"the write was not skipped: {done.printed}")
    checked(*correct, codes=(0,))
    return f"reported {errors}; unwatched, it changes {changed} elements of the next tensor"


def check_cuda_11() -> str:
    command = (sys.executable, "cuda_11.py")
    allowed = intercepted(*command, options=["--policy", "refuse", "--on-incomplete", "allow"])
    require(allowed.printed == {"status": 0, "ran": True}, allowed.printed)
    blocked = intercepted(*command, options=["--policy", "refuse"])
    require(blocked.printed == {"status": 800, "ran": False}, blocked.printed)
    named = [line["kernel"] for line in blocked.events("blind-spot")]
    require(named == ["scramble"], blocked.log)
    return "a kernel that its runtime loads unseen is blocked and named, unless that is allowed"


def check_replace() -> str:
    """Instructions that are replaced by others get their scheduling repaired by us."""
    program, figures = "./kernels-static-13", []
    for using in ("replace-add", "replace-load"):
        done = watched(program, policy="audit", using=using)
        require_same(done, program)
        require(done.summary["kernels_rewritten"], f"{using} changed nothing")
        figures.append(f"{using} in {done.summary['kernels_rewritten']} kernels")
    return f"identical after {' and '.join(figures)}"


def rewrite_pytorch(using: str) -> str:
    before = plain(*WORKLOAD)
    done = watched(*WORKLOAD, using=using)
    require_same(done, *WORKLOAD)
    rounds = [it.printed["gpu_ms"] for it in (before, done)]
    times = f"script {done.seconds:.1f} s; GPU work {rounds[1]:.2f} ms (was {rounds[0]:.2f})"
    return f"identical; {times}; {rewritten_share([done])}"


def require_cheap(done: Run) -> str:
    require_same(done, *WORKLOAD)
    before, after = (it.printed["gpu_ms"] for it in (plain(*WORKLOAD), done))
    figures = f"identical; GPU work {after:.2f} ms (was {before:.2f}, {after / before:.2f}x)"
    require(after <= 3 * before, figures)
    return figures


def check_count_cost() -> str:
    plain(*WORKLOAD)
    done = watched(*WORKLOAD, policy="audit", using="count")
    return f"{require_cheap(done)}; {rewritten_share([done])}"


def check_nans_cost() -> str:
    plain(*WORKLOAD)
    done, report = checked(*WORKLOAD, codes=(0, 1, 3), flags=("--nans",))
    problems = report["errors"] + report["partly_checked"]
    require(not problems, f"{len(problems)} reports on correct work: {problems[:5]}")
    return f"{require_cheap(done)}; {report['summary']}"


def check_nans_overflow() -> str:
    def reports(word: str) -> tuple[Run, dict]:
        return checked(sys.executable, script.name, word, codes=(0, 1), flags=("--nans",))

    script = HERE / "triton_overflow.py"
    line = 1 + next(n for n, it in enumerate(script.read_text().splitlines()) if "# The over" in it)
    (_, correct), (done, faulty) = in_parallel(reports, ["correct", "faulty"])
    require(not correct["errors"] and done.printed["rows"] == 1, (correct["errors"], done.printed))
    found = [(it["kind"], it["kernel"], it["line"], it["block"]) for it in faulty["errors"]]
    places = [("nan", line + 1), ("infinity", line)]
    expected = [(kind, "unstable_softmax", at, [3, 0, 0]) for kind, at in places]
    require(found == expected and faulty["errors"][1]["thread"] == [5, 0, 0], faulty["errors"])
    return "; ".join(
        f"{it['kind']}: {it['instruction']}, line {it['line']}" for it in faulty["errors"]
    )


def traced(step: str, *options: str) -> tuple[Run, list[list]]:
    """A step of `traced.py` under the example's tracer, and the values of each record."""
    path = Path(tempfile.mkdtemp(dir=SCRATCH), "records.jsonl")
    tracing = ["--config", "trace.toml", "--records", path, *options]
    done = intercepted(sys.executable, "traced.py", step, options=tracing)
    events = [json.loads(line) for line in path.read_text().splitlines()]
    records = [it["values"] for it in events if it["event"] == "record"]
    total = [it["values"] for it in events if it.get("name") == "bytes_read"]
    require(total == [[sum(it[4] for it in records)]], f"{total} bytes; {done.stderr}")
    return done, records


def check_tracer_known() -> str:
    done, records = traced("gather", "--fn", "gather")
    reads, expected = sorted(it[1:] for it in records), sorted(done.printed["reads"])
    require(reads == expected, f"{len(reads)} reads, as {reads[:3]}, not {expected[:3]}")
    return f"exactly the {len(reads)} reads of a gather, each with its thread"


def check_tracer_cublas() -> str:
    done, records = traced("cublas")
    expected = plain(sys.executable, "traced.py", "cublas").printed["product"]
    require(done.printed["product"] == expected, "the product differs")
    read = {word for it in records for word in range(int(it[3], 16), int(it[3], 16) + it[4], 4)}
    words = {word for start, end in done.printed["factors"] for word in range(start, end, 4)}
    require(words <= read, f"{len(words - read)} words of the factors were never read")
    return f"identical; {len(records)} reads cover both factors; {rewritten_share([done])}"


def check_exact_counts() -> str:
    def opcodes(policy: str) -> dict[str, dict[str, int]]:
        done = watched("./kernels-static-13", "counted", policy=policy, using="count")
        return {line["kernel"]: line["opcodes"] for line in done.events("counts")}

    counts, neutralized = opcodes("audit"), opcodes("neutralize")
    known = {
        ("infer_kernel", "MEMBAR"): 3 * 64 * 1000,
        ("uneven_loop", "POPC"): 5 * sum(range(64)),
        ("matmul", "FFMA"): 64**3,
    }
    seen = {(kernel, opcode): counts.get(kernel, {}).get(opcode) for kernel, opcode in known}
    require(seen == known, f"{seen} is not {known}")
    require(neutralized.get("infer_kernel") == {"EXIT": 3 * 64}, neutralized)
    return f"{seen}; neutralized, infer_kernel executes {neutralized['infer_kernel']}"


def check_meaning() -> str:
    """The table of meaning on each form, and the results that the emulator's tests expect."""
    records = [path.with_suffix(".cubin") for path in sorted(HERE.glob("*.json"))]
    run(sys.executable, "programs.py", *records)
    lines = list(run("./sass-judge", "try", "judge.cubin", codes=(0, 1)).printed)
    require(lines and " and 0 differ" in lines[-1], "\n".join(lines[-200:]))
    return "\n    ".join(lines)


def check_decompile() -> str:
    """Kernels for sm_90 and sm_80, decompiled and built again. It needs nvcc."""
    done = run(sys.executable, "decompiled.py", codes=(0, 1))
    figures = "\n    ".join(done.printed)
    require("all hold" in done.printed, f"{figures}\n{done.stderr}")
    return figures


def check_scheduling() -> str:
    """Kernels and matrix products whose control is ours, and the example of the guide to tuning."""
    done = run(sys.executable, "scheduling.py")
    figures = "\n    ".join(done.printed)
    require("all hold" in done.printed, f"{figures}\n{done.stderr}")
    return figures


TIMED_CHECKS = {
    "scheduling": check_scheduling,
    "decompile": check_decompile,
    "neutralize": check_neutralize,
    "patched-copy": check_patched_copy,
    "overhead": check_overhead,
    "first-run": check_first_run,
    "count-cost": check_count_cost,
    "nans-cost": check_nans_cost,
}
CHECKS = TIMED_CHECKS | {
    "meaning": check_meaning,
    "errors": check_errors,
    "cuda-11": check_cuda_11,
    "edited-library": check_edited_library,
    "load-calls": check_load_calls,
    "pytorch": check_pytorch,
    "pad-own": lambda: rewrite_own_kernels("pad"),
    "count-own": lambda: rewrite_own_kernels("count"),
    "first-launch": check_first_launch,
    "reschedule-own": lambda: rewrite_own_kernels("reschedule"),
    "bounds-own": check_bounds_own,
    "bounds-libraries": check_bounds_libraries,
    "bounds-pytorch": lambda: without_false_alarms([WORKLOAD]),
    "tensor-overflow": check_tensor_overflow,
    "replace": check_replace,
    "exact-counts": check_exact_counts,
    "pad-pytorch": lambda: rewrite_pytorch("pad"),
    "reschedule-pytorch": lambda: rewrite_pytorch("reschedule"),
    "count-pytorch": lambda: rewrite_pytorch("count"),
    "nans-overflow": check_nans_overflow,
    "tracer-known": check_tracer_known,
    "tracer-cublas": check_tracer_cublas,
}


def holds(name: str) -> bool:
    start = time.perf_counter()
    try:
        verdict, figures = "ok", CHECKS[name]()
    except Failure as failure:
        verdict, figures = "FAILED", failure
    print(
        f"{verdict} {name} ({time.perf_counter() - start:.0f} s): {figures}\n", end="", flush=True
    )
    return verdict == "ok"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of: {' '.join(CHECKS)}")
    names = parser.parse_args().checks or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        parser.error(f"no such check: {' '.join(sorted(unknown))}")
    os.environ.update(CUDA_CACHE_PATH=str(SCRATCH / "jit"), XDG_CACHE_HOME=str(SCRATCH))
    # `check` must find a tensor's bounds with no help.
    for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING"):
        os.environ.pop(name, None)
    subprocess.run([SASS2MLIR, "doctor"], check=True)
    outcomes = [holds(name) for name in names if name in TIMED_CHECKS]
    outcomes += in_parallel(holds, [name for name in names if name not in TIMED_CHECKS], len(names))
    print(f"{sum(outcomes)}/{len(names)} checks hold; their logs are in {SCRATCH}")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
