"""Lists functions and their instructions. The fields are those of `disasm --format json`."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from . import _native, _records, _sources
from ._sources import Names, Sources

# Where the long part of a function's line starts. A quote in a name is escaped, so none holds this.
_BODY = b',"instructions":['


@dataclass(frozen=True, slots=True)
class Control:
    """The bits that schedule an instruction."""

    stall: int = 1
    yields: bool = False
    reuse: int = 0
    wait: list[int] = field(default_factory=list)
    write_barrier: int | None = None
    read_barrier: int | None = None


@dataclass(frozen=True, slots=True)
class Instruction:
    """One word. With `unknown`, nothing is known of what it reads or writes."""

    offset: int
    text: str
    defs: list[str]
    uses: list[str]
    control: Control
    encoding: str
    implicit_defs: list[str] = field(default_factory=list)
    implicit_uses: list[str] = field(default_factory=list)
    relocations: list[str] = field(default_factory=list)
    spill: bool = False
    unknown: bool = False
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"/*{self.offset:04x}*/ {self.text} ;"


@dataclass(frozen=True, slots=True)
class Block:
    """A basic block, by the offsets of instructions."""

    first: int
    last: int
    successors: list[int]


@dataclass(frozen=True)
class Subroutine:
    name: str
    kind: str
    offset: int


@dataclass(frozen=True)
class Function:
    """A kernel, or a device function that has a section of its own."""

    name: str
    demangled: str
    kind: Literal["kernel", "device", "helper"]
    sm: str
    path: str
    subroutines: list[Subroutine]
    _line: bytes = field(repr=False)
    registers: int | None = None

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [_instruction(fields) for fields in json.loads(self._line)["instructions"]]

    @cached_property
    def blocks(self) -> list[Block]:
        return [_records.read(Block, fields) for fields in json.loads(self._line)["blocks"]]

    def __str__(self) -> str:
        return "\n".join(map(str, self.instructions))


def functions(
    source: Sources,
    function: Names = (),
    *,
    sm: Names = (),
    gpu: Names = (),
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Iterator[Function]:
    """Yields the functions of `source` as they are read: all, or those that a glob names."""
    request = _sources.request(source, sm, gpu, max_unpacked, jobs)
    found = map(_function, _lines(_native.Listing(request, _sources.names(function))))
    # A source with no code raises here, and not in the caller's loop.
    return itertools.chain(list(itertools.islice(found, 1)), found)


def _lines(listing: _native.Listing) -> Iterator[bytes]:
    started: list[bytes] = []
    for piece in iter(listing.read, None):
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join([*started, end])
            started = []
        started.append(rest)


def _function(line: bytes) -> Function:
    head = json.loads(line[: line.index(_BODY)] + b"}")
    return _records.read(Function, head | {"name": head["function"], "_line": line})


def _instruction(fields: dict[str, Any]) -> Instruction:
    fields["control"]["yields"] = fields["control"]["yield"]
    return _records.read(Instruction, fields)
