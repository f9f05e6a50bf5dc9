"""Runs kernels whose control was made anew, and times matrix products under several schedules.

It needs the folder that `make gpu-bundle` builds, and prints "all hold" if the results are those of
the compiler's schedule and no rescheduled product is too slow.
"""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import cupy
import numpy
from programs import results

HERE = Path(__file__).resolve().parent
SCRATCH = Path(tempfile.mkdtemp(prefix="scheduling-"))
SLOWEST = 1.15
ROUNDS = 15
# Each product with the side of the tile that one block computes.
PRODUCTS = {"tiled_product": 16, "blocked_product": 64}
# One side leaves most of the GPU idle, so that latency counts, and the other fills it.
SIDES = (256, 4096)
RESCHEDULE = 'name = "reschedule"'
TUNINGS = {
    "ffma, period 8": 'name = "ffma"\nperiod = 8',
    "ffma, period 2": 'name = "ffma"\nperiod = 2',
    "ffma, no yields": 'name = "ffma"\nperiod = 1000',
    "ffma, no reuse": 'name = "ffma"\nreuse = false',
}


def applied(cubin: Path, options: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    config, output = folder / "config.toml", folder / cubin.name
    config.write_text(f'[[pass]]\nmode = "apply"\n{options}\n')
    command = [HERE / "sass2mlir", "apply", "-q", cubin, "--passes", HERE / "plugins"]
    subprocess.run(
        [*command, "--config", config, "-o", output], check=True, stdout=subprocess.DEVNULL
    )
    assert output.read_bytes() != cubin.read_bytes(), f"{options} changed nothing"
    return output


def differing_kernels(record: Path) -> list[str]:
    expected = json.loads(record.read_text())
    found = results(applied(record.with_suffix(".cubin"), RESCHEDULE))
    wrong = [name for name in expected if found.get(name) != expected[name]]
    print(
        f"{record.stem}: {len(expected) - len(wrong)}/{len(expected)} kernels as recorded {wrong}"
    )
    return wrong


def microseconds(cubins: dict[str, Path], name: str, side: int) -> dict[str, float]:
    """The median time of each schedule. They take turns, and must all give ptxas's product."""
    random = numpy.random.default_rng(0)
    a, b = (cupy.asarray(random.standard_normal((side, side), numpy.float32)) for _ in range(2))
    modules = {label: cupy.RawModule(path=str(path)) for label, path in cubins.items()}
    products = {label: cupy.zeros_like(a) for label in cubins}
    times: dict[str, list[float]] = {label: [] for label in cubins}
    grid, launches = (side // PRODUCTS[name],) * 2, 1 if side > 1024 else 50
    stream, graphs = cupy.cuda.Stream(non_blocking=True), {}
    cupy.cuda.Device().synchronize()
    with stream:
        # Replaying a graph leaves Python's time out.
        for label, module in modules.items():
            kernel = module.get_function(name)
            stream.begin_capture()
            for _ in range(launches):
                kernel(grid, (16, 16), (a, b, products[label], numpy.int32(side)))
            graphs[label] = stream.end_capture()
        for _ in range(ROUNDS):
            for label, graph in graphs.items():
                start, end = cupy.cuda.Event(), cupy.cuda.Event()
                start.record(stream)
                graph.launch(stream)
                end.record(stream)
                end.synchronize()
                times[label].append(1000 * cupy.cuda.get_elapsed_time(start, end) / launches)
    first = products["ptxas"].get()
    assert numpy.allclose(first[:8], a[:8].get() @ b.get(), atol=0.01), f"{name} is no product"
    wrong = [label for label, it in products.items() if not numpy.array_equal(first, it.get())]
    assert not wrong, f"{name} of side {side} gives other results for {wrong}"
    return {label: statistics.median(each) for label, each in times.items()}


def main() -> None:
    holds = not [name for it in sorted(HERE.glob("*.json")) for name in differing_kernels(it)]
    for name in PRODUCTS:
        cubin = HERE / f"{name}.cubin"
        passes = {"rescheduled": RESCHEDULE} | (TUNINGS if name == "blocked_product" else {})
        cubins = {"ptxas": cubin} | {label: applied(cubin, it) for label, it in passes.items()}
        for side in SIDES:
            times = microseconds(cubins, name, side)
            ratios = {label: times[label] / times["ptxas"] for label in passes}
            figures = "; ".join(f"{label} {ratio:.3f}x" for label, ratio in ratios.items())
            print(f"{name} of side {side}: ptxas {times['ptxas']:.1f} us; {figures}")
            holds &= ratios["rescheduled"] <= SLOWEST
    print("all hold" if holds else "some do not hold")


if __name__ == "__main__":
    main()
