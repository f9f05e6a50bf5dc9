"""Finds kernels with a known attack signature. The fields are those of `scan --format json`."""

import json
from dataclasses import dataclass
from typing import Literal

from . import _native, _records, _sources
from ._sources import Names, Path, Paths, Sources

Format = Literal["text", "json", "jsonl", "sarif", "markdown", "html"]
Verdict = Literal["pass", "match", "error", "incomplete"]
_BY_EXIT_CODE: tuple[Verdict, ...] = ("pass", "match", "error", "incomplete")


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int


@dataclass(frozen=True)
class Evidence:
    """An instruction that a finding rests on."""

    function: str
    offset: int
    text: str
    role: str
    source: SourceLine | None


@dataclass(frozen=True)
class Finding:
    """A rule that holds for a kernel."""

    rule: str
    level: Literal["match", "suspect"]
    function: str
    demangled: str
    sm: str
    offset: int
    source: SourceLine | None
    message: str
    code_hash: str
    evidence: list[Evidence]
    path: str
    file: str
    allowed_because: str | None = None


@dataclass(frozen=True)
class Unanalysed:
    """Code, or a place that may hold some, that cannot be called clean."""

    kind: Literal["cubin", "ptx", "lto-ir", "tile-ir", "file"]
    sm: str | None
    reason: str
    sha256: str | None
    path: str
    file: str
    detail: str | None = None
    allowed_because: str | None = None


@dataclass(frozen=True)
class Unjudged:
    """Files with GPU code that is no SASS, such as Triton sources."""

    kind: str
    paths: list[str]


@dataclass(frozen=True)
class UnusedEntry:
    """An entry of an allow-list that matched nothing, or some of whose digests did not."""

    file: str
    line: int
    reason: str
    is_partly_used: bool
    sha256: list[str]


@dataclass(frozen=True)
class Summary:
    images: int
    functions: int
    duplicates: int
    matches: int
    suspects: int
    allowed: int
    unanalysed: int
    errors: int
    cleared_ptx: int
    ir_beside_cubins: int
    allowed_unanalysed: int
    unjudged: int


@dataclass(frozen=True)
class Input:
    path: str
    sha256: str | None
    size: int | None
    summary: Summary


@dataclass(frozen=True)
class Scan:
    """What a scan found. An empty `findings` does not mean that all was read; `passed` does."""

    verdict: Verdict
    summary: Summary
    findings: list[Finding]
    unanalysed: list[Unanalysed]
    allowed: list[Finding]
    allowed_unanalysed: list[Unanalysed]
    unjudged: list[Unjudged]
    unused_allow: list[UnusedEntry]
    inputs: list[Input]

    @property
    def passed(self) -> bool:
        """Whether the command would exit 0."""
        return self.verdict == "pass"

    def report(self, format: Format = "text") -> str:
        """The report, as `scan --format` writes it."""
        return self._origin().report(format)

    def write_allow(self, path: Path) -> int:
        """Adds all that is unanalysed to an allow-list, and returns the number of new digests."""
        return self._origin().write_allow(path)

    def __str__(self) -> str:
        return self.report() if "_scan" in vars(self) else repr(self)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_scan"}

    def _origin(self) -> _native.Scan:
        origin = vars(self).get("_scan")
        if not isinstance(origin, _native.Scan):
            raise TypeError("a copy of a Scan has only its fields; call this on the original")
        return origin


def scan(
    source: Sources,
    *,
    sm: Names = (),
    gpu: Names = (),
    allow: Paths = (),
    rules: Paths = (),
    rulesets: Names = (),
    strict: bool = False,
    ptxas: Path | None = None,
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Scan:
    """Scans all the GPU code in `source`. What cannot be read is in the result, and raises nothing."""
    request = _sources.request(source, sm, gpu, max_unpacked, jobs)
    origin = _native.Scan(request, _sources.criteria(rules, rulesets, allow), strict, ptxas)
    fields = json.loads(origin.report("json")) | {"verdict": _BY_EXIT_CODE[origin.status]}
    result = _records.read(Scan, fields)
    vars(result)["_scan"] = origin
    return result
