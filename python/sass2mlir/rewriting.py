"""Runs passes, and writes a patched copy."""

import json
import os
import pathlib
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from . import _native, _records, _sources
from ._sources import Names, Path, Paths, Source

Pass = Mapping[str, object]


@dataclass(frozen=True)
class Event:
    """What a pass did with a function. `path` is that of its cubin, unless that is the source."""

    pass_name: str
    function: str
    kind: Literal["finding", "changed", "patched", "refused", "incomplete"]
    message: str
    path: str | None


@dataclass(frozen=True)
class Applied:
    """Unless it is `complete`, the copy may hold code that the passes were meant to change."""

    complete: bool
    events: list[Event]
    summaries: list[str]
    removed: list[str]
    data: bytes | None = field(repr=False)


@dataclass(frozen=True)
class Files:
    input: Path
    config: Path
    passes: Path | None
    keep_mlir: Path | None
    output: Path | None


def apply(
    source: Source,
    config: Path | Pass | Iterable[Pass],
    *,
    output: Path | None = None,
    passes: Path | None = None,
    keep_mlir: Path | None = None,
    allow: Paths = (),
    rules: Paths = (),
    rulesets: Names = (),
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Applied:
    """Runs the passes of `config`, which is a TOML file or a dict for each `[[pass]]`.

    The patched copy is written to `output`. Without that, the copy of bytes is the result's `data`,
    and passes on a file only report. `passes` is a folder of plugins.
    """
    with tempfile.TemporaryDirectory(prefix="sass2mlir-") as folder:
        scratch, copy = pathlib.Path(folder), None
        if isinstance(source, _sources.BYTES):
            (scratch / "bytes").write_bytes(source)
            source, copy = scratch / "bytes", scratch / "copy" if output is None else None
        if not isinstance(config, str | os.PathLike):
            (scratch / "config").write_text(_toml(config), encoding="utf-8")
            config = scratch / "config"
        files = Files(_sources.existing(source), config, passes, keep_mlir, output or copy)
        text = _native.apply(files, _sources.criteria(rules, rulesets, allow), max_unpacked, jobs)
        fields = json.loads(text.replace(json.dumps(f"{scratch}/bytes")[1:-1], "<bytes>"))
        return _records.read(Applied, fields | {"data": copy and copy.read_bytes()})


def _toml(passes: Pass | Iterable[Pass]) -> str:
    listed = [passes] if isinstance(passes, Mapping) else list(passes)
    return "pass = [\n" + "".join(f"{_value(one)},\n" for one in listed) + "]\n"


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_value(key)} = {_value(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    # Strings, numbers and truth values read the same in TOML.
    return json.dumps(value, ensure_ascii=False, default=os.fspath)
