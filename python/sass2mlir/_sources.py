"""The arguments that several calls share."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import ConfigError

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Source = Path | bytes | bytearray | memoryview
Sources = Source | Iterable[Source]
Names = str | Iterable[str]

BYTES = (bytes, bytearray, memoryview)
# A string this long, or with a line end, is the text of something and no path.
LONGEST_PATH = 4096


@dataclass(frozen=True)
class Request:
    sources: list[tuple[str, bytes | None]]
    sm: list[str]
    gpu: list[str]
    max_unpacked: int | None
    jobs: int | None


@dataclass(frozen=True)
class Criteria:
    rules: list[Path]
    rulesets: list[str]
    allow: list[Path]


def request(
    sources: Sources, sm: Names, gpu: Names, max_unpacked: int | None, jobs: int | None
) -> Request:
    is_one = isinstance(sources, (str, os.PathLike, *BYTES)) or not isinstance(sources, Iterable)
    listed: list[object] = [sources] if is_one else list(sources)  # type: ignore[arg-type]
    # The code that made the list may have failed, and a scan of nothing must not pass for clean.
    if not listed:
        raise ValueError("the list of sources is empty")
    targets, gpus = _split(sm), _split(gpu)
    if targets and gpus:
        raise ConfigError("give sm or gpu, and not both")
    named: list[tuple[str, bytes | None]] = []
    for index, source in enumerate(listed):
        if isinstance(source, BYTES):
            named.append(("<bytes>" if is_one else f"<bytes {index}>", bytes(source)))
        else:
            named.append((existing(source), None))
    return Request(named, targets, gpus, max_unpacked, jobs)


def existing(source: object) -> str:
    """The path of a file or folder. Raises `OSError` as `open` would."""
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a source is a path or bytes, and not {type(source).__name__}")
    path = os.fsdecode(source)
    if (len(path) > LONGEST_PATH or "\n" in path) and not os.path.lexists(path):
        raise TypeError("a str is a path; pass text such as PTX as text.encode()")
    os.stat(path)
    # To the library, that name stands for standard input.
    return "./-" if path == "-" else path


def criteria(rules: Paths, rulesets: Names, allow: Paths) -> Criteria:
    return Criteria(_paths(rules), names(rulesets), _paths(allow))


def names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _split(given: Names) -> list[str]:
    return [part for name in names(given) for part in str(name).split(",")]


def _paths(given: Paths) -> list[Path]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)
