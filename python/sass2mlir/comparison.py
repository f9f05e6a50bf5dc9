"""Compares two builds. The fields are those of `diff --format json`."""

import json
from dataclasses import dataclass, field
from typing import Literal

from . import _native, _records, _sources
from ._sources import Names, Sources
from .inspection import Skipped

Change = Literal["same", "renamed", "rescheduled", "changed", "added", "removed"]


@dataclass(frozen=True)
class Figures:
    """One version of a function."""

    path: str
    bytes: int
    registers: int | None
    stack: int | None
    shared: int
    spills: int | None
    occupancy: int | None


@dataclass(frozen=True)
class Line:
    offset: int
    text: str


@dataclass(frozen=True)
class Row:
    """An old and a new instruction, side by side."""

    mark: str
    old: Line | None
    new: Line | None


@dataclass(frozen=True)
class Function:
    function: str
    kind: Literal["kernel", "device", "helper"]
    sm: str
    change: Change
    old_name: str | None
    cause: str | None
    old: Figures | None
    new: Figures | None
    listing: list[Row] | None


@dataclass(frozen=True)
class Image:
    """An image that is compared as a whole, such as PTX."""

    path: str
    kind: str
    sm: str | None
    change: Change


@dataclass(frozen=True)
class Summary:
    changed: int
    added: int
    removed: int
    rescheduled: int
    renamed: int
    same: int


@dataclass(frozen=True)
class Target(Summary):
    sm: str


@dataclass(frozen=True)
class Diff:
    """It prints as the command's text. `identical` says that all was read, and is the same."""

    identical: bool
    summary: Summary
    targets: list[Target]
    functions: list[Function]
    images: list[Image]
    skipped: list[Skipped]
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def diff(
    old: Sources,
    new: Sources,
    function: Names = (),
    *,
    sm: Names = (),
    gpu: Names = (),
    block: int | None = None,
    shared: int = 0,
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Diff:
    """Tells what has become of each function. Those that a glob names get an aligned listing."""
    sm, gpu = _sources.names(sm), _sources.names(gpu)
    before, after = (_sources.request(it, sm, gpu, max_unpacked, jobs) for it in (old, new))
    fields, text, identical = _native.diff(before, after, _sources.names(function), block, shared)
    return _records.read(Diff, json.loads(fields) | {"identical": identical, "_text": text})
