"""Executes a kernel on the CPU, with NumPy arrays for its buffers."""

import importlib
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, SupportsIndex

from . import _native, _sources
from ._sources import Names, Sources
from .errors import LaunchError

Size = SupportsIndex | Sequence[SupportsIndex]
_POINTER_SIZE = 8


class Array(Protocol):
    """A NumPy array or scalar, or what NumPy can view as one, such as a tensor on the CPU."""

    def __array__(self) -> Any: ...


Argument = Array | int | float | bytes | None | tuple["Argument", ...]


@dataclass(frozen=True)
class Run:
    """A launch that ran to its end. `printed` is what the kernel passed to `printf`."""

    kernel: str
    steps: int
    printed: str


@dataclass(frozen=True)
class Sizes:
    grid: list[int]
    block: list[int]
    shared: int
    max_steps: int | None


def run(
    source: Sources,
    function: str | None = None,
    *,
    grid: Size = 1,
    block: Size = 1,
    args: Sequence[Argument] = (),
    shared: int = 0,
    max_steps: int | None = None,
    sm: Names = (),
    gpu: Names = (),
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Run:
    """Launches one kernel. Once it has run to its end, the arrays hold what it wrote.

    An array is a buffer, `None` a null pointer, a tuple a structure, and a NumPy scalar or `bytes`
    a value. An `int` or a `float` takes the size of its parameter. A cubin has no types, so pass
    `2.0` and not `2` for a `float`.
    """
    request, buffers = _sources.request(source, sm, gpu, max_unpacked, jobs), _Buffers()
    arguments = [_lower(it, f"argument {nth}", buffers) for nth, it in enumerate(args, 1)]
    sizes = Sizes(_triple(grid), _triple(block), shared, max_steps)
    result = Run(*_native.run(request, function, sizes, arguments))
    buffers.copy_back()
    return result


def _triple(size: Size) -> list[int]:
    lengths = [operator.index(it) for it in (size if isinstance(size, Sequence) else [size])]
    if not 1 <= len(lengths) <= 3 or not all(0 <= length < 1 << 32 for length in lengths):
        raise LaunchError(f"{size!r} is no size; write one to three whole numbers")
    return [*lengths, 1, 1][:3]


def _lower(argument: object, name: str, buffers: "_Buffers") -> object:
    """What the native `run` takes for `argument`."""
    if hasattr(argument, "__array__"):
        numpy = importlib.import_module("numpy")
        array = numpy.asarray(argument)
        if array.dtype.hasobject or not array.dtype.isnative:
            raise LaunchError(f"{name}: a kernel cannot read the type {array.dtype}")
        if isinstance(argument, numpy.generic):
            return array.tobytes(), array.dtype.alignment
        return buffers.add(array, name)
    if argument is None:
        return bytes(_POINTER_SIZE), _POINTER_SIZE
    if isinstance(argument, bytes):
        return argument, 1
    if isinstance(argument, tuple):
        return [_lower(field, name, buffers) for field in argument]
    if isinstance(argument, int | float):
        return argument
    raise TypeError(f"{name}: pass an array or a number, and not {type(argument).__name__}")


@dataclass(frozen=True)
class _Buffer:
    name: str
    # The array's own memory, as a flat array of bytes.
    view: Any
    addresses: range
    memory: _native.Memory


class _Buffers:
    """The arrays of one launch. The kernel works on copies, so a fault changes none of them."""

    def __init__(self) -> None:
        self.buffers: list[_Buffer] = []

    def add(self, array: Any, name: str) -> _native.Memory:
        if not array.flags.forc:
            raise LaunchError(f"{name}: the array has gaps; pass numpy.ascontiguousarray of it")
        view = array.ravel(order="K").view("uint8")
        start = view.__array_interface__["data"][0]
        addresses = range(start, start + view.size)
        for known in self.buffers:
            if known.addresses == addresses:
                return known.memory
            if max(start, known.addresses.start) < min(addresses.stop, known.addresses.stop):
                raise LaunchError(f"{name}: the array overlaps a part of {known.name}")
        self.buffers.append(_Buffer(name, view, addresses, _native.Memory(view.tobytes())))
        return self.buffers[-1].memory

    def copy_back(self) -> None:
        for it in self.buffers:
            if not it.view.flags.writeable and it.memory.read() != it.view.tobytes():
                raise LaunchError(f"{it.name}: the kernel wrote to an array that is read-only")
        for it in self.buffers:
            if it.view.flags.writeable:
                it.view.data[:] = it.memory.read()
