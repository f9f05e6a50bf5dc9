"""Tells what a package holds. The fields are those of `inspect --format json`."""

import json
from dataclasses import dataclass, field
from typing import Literal

from . import _native, _records, _sources
from ._sources import Names, Sources


@dataclass(frozen=True)
class Parameter:
    offset: int
    size: int


@dataclass(frozen=True)
class Spills:
    stores: int
    loads: int
    store_bytes: int
    load_bytes: int


@dataclass(frozen=True)
class LaunchBounds:
    max_threads: tuple[int, int, int] | None = None
    required_threads: tuple[int, int, int] | None = None
    max_registers: int | None = None
    cluster: tuple[int, int, int] | None = None


@dataclass(frozen=True)
class Occupancy:
    gpu: str
    block: int
    blocks: int
    warps: int
    max_warps: int
    percent: int
    limited_by: list[str]


@dataclass(frozen=True)
class Count:
    name: str
    count: int


@dataclass(frozen=True)
class Loop:
    first: int
    last: int
    depth: int
    instructions: int
    stall_cycles: int
    max_live: int
    tensor: int
    spills: int


@dataclass(frozen=True)
class Profile:
    """What a function's code consists of."""

    instructions: int
    unknown: int
    max_live: int
    classes: list[Count]
    mix: list[Count]
    tensor: list[Count]
    loops: list[Loop]


@dataclass(frozen=True)
class Function:
    """What a function needs. Sizes are in bytes."""

    function: str
    kind: Literal["kernel", "device", "helper"]
    sm: str
    path: str
    bytes: int
    registers: int | None
    stack: int | None
    frame: int | None
    shared: int
    constant: dict[int, int]
    barriers: int
    spills: Spills | None
    parameters: list[Parameter]
    launch_bounds: LaunchBounds
    occupancy: Occupancy | None
    profile: Profile | None


@dataclass(frozen=True)
class Summary:
    images: int
    bytes: int
    kernels: int
    functions: int
    code_bytes: int
    wasted_bytes: int


@dataclass(frozen=True)
class Target:
    kind: str
    sm: str | None
    images: int
    kernels: int
    bytes: int


@dataclass(frozen=True)
class Toolkit:
    release: str | None
    cubins: int


@dataclass(frozen=True)
class Modules:
    """How many modules a GPU runs in each way."""

    native: int
    ptx: int
    perhaps: int
    no: int


@dataclass(frozen=True)
class Lacking:
    """A file with modules that have nothing for some GPU."""

    path: str
    modules: int
    targets: list[str]


@dataclass(frozen=True)
class Gpu:
    gpu: str
    runs: Literal["native", "ptx", "perhaps", "partly", "no"]
    modules: Modules
    cubins: list[str]
    compiles: list[str]
    lacking: list[Lacking]


@dataclass(frozen=True)
class Family:
    family: str
    functions: int
    bytes: int


@dataclass(frozen=True)
class Duplicate:
    sm: str
    functions: list[str]
    copies: int
    wasted_bytes: int


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class Inspection:
    """It prints as the command's text."""

    summary: Summary
    targets: list[Target]
    toolkits: list[Toolkit]
    gpus: list[Gpu]
    families: list[Family]
    duplicates: list[Duplicate]
    functions: list[Function]
    skipped: list[Skipped]
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def inspect(
    source: Sources,
    function: Names = (),
    *,
    sm: Names = (),
    gpu: Names = (),
    block: int | None = None,
    shared: int = 0,
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Inspection:
    """Tells what `source` holds, how each `gpu` runs it, and what its functions need.

    Occupancy is for `block` threads with `shared` bytes of dynamic shared memory. Functions get a
    profile if a glob names them, or if `source` is a bare cubin.
    """
    request = _sources.request(source, sm, gpu, max_unpacked, jobs)
    fields, text = _native.inspect(request, _sources.names(function), block, shared)
    return _records.read(Inspection, json.loads(fields) | {"_text": text})
