"""Runs passes, and writes a patched copy."""

import json
import os
import pathlib
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from . import _native, _records, _sources
from ._sources import Names, Path, Paths, Source
from .errors import IncompleteWarning
from .passes import Function

Pass = Mapping[str, object] | Callable[[Function], object]
Runner = Callable[[_native.Subject], object]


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
    """Unless it is `complete`, the copy may hold code that the passes were meant to change.

    `removed` has the images that the copy lacks, with all their functions, since each held a
    changed function as it was.
    """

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

    A pass may also be a function that takes a `passes.Function`, on its own or as the `run` of a
    dict. Its mode is `apply`, unless the dict says otherwise.

    The patched copy is written to `output`. Without that, the copy of bytes is the result's `data`,
    and passes on a file only report. `passes` is a folder of plugins.
    """
    with tempfile.TemporaryDirectory(prefix="sass2mlir-") as folder:
        scratch, copy = pathlib.Path(folder), None
        runners: dict[str, Runner] = {}
        if isinstance(source, _sources.BYTES):
            (scratch / "bytes").write_bytes(source)
            source, copy = scratch / "bytes", scratch / "copy" if output is None else None
        if not isinstance(config, str | os.PathLike):
            entries, runners = _entries(config)
            (scratch / "config").write_text(_toml(entries), encoding="utf-8")
            config = scratch / "config"
        files = Files(_sources.existing(source), config, passes, keep_mlir, output or copy)
        criteria = _sources.criteria(rules, rulesets, allow)
        text = _native.apply(files, list(runners.items()), criteria, max_unpacked, jobs)
        fields = json.loads(text.replace(json.dumps(f"{scratch}/bytes")[1:-1], "<bytes>"))
        applied = _records.read(Applied, fields | {"data": copy and copy.read_bytes()})
    for path in applied.removed:
        message = f"{path!r} is left out of the copy, since it would bring a changed function back"
        warnings.warn(message, IncompleteWarning, stacklevel=2)
    return applied


def _entries(passes: Pass | Iterable[Pass]) -> tuple[list[dict[str, object]], dict[str, Runner]]:
    """Each `[[pass]]`, and those that are functions by names that no other pass has."""
    listed = [passes] if isinstance(passes, Mapping) or callable(passes) else list(passes)
    entries: list[dict[str, object]] = [{"run": it} if callable(it) else dict(it) for it in listed]
    taken = {str(entry.get("name")) for entry in entries if not callable(entry.get("run"))}
    runners: dict[str, Runner] = {}
    for entry in entries:
        if callable(run := entry.get("run")):
            name = str(entry.get("name", getattr(run, "__name__", type(run).__name__)))
            while name in taken or name in runners:
                name += "'"
            runners[name] = _runner(run)
            del entry["run"]
            entry.update(name=name, mode=entry.get("mode", "apply"))
    return entries, runners


def _runner(run: Callable[[Function], object]) -> Runner:
    return lambda subject: run(Function(subject))


def _toml(entries: list[dict[str, object]]) -> str:
    return "pass = [\n" + "".join(f"{_value(entry)},\n" for entry in entries) + "]\n"


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_value(key)} = {_value(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    # Strings, numbers and truth values read the same in TOML.
    return json.dumps(value, ensure_ascii=False, default=os.fspath)
