"""Builds dataclasses from the library's JSON, as their annotations direct."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
Reader = Callable[[Any], Any]


def read(record: type[T], fields: dict[str, Any]) -> T:
    """A field that the JSON leaves out takes its default, and one that `record` lacks is dropped."""
    readers = _readers(typing.cast(type, record))
    return record(**{name: readers[name](it) for name, it in fields.items() if name in readers})


@functools.cache
def _readers(record: type) -> dict[str, Reader]:
    return {name: _reader(kind) for name, kind in typing.get_type_hints(record).items()}


def _reader(kind: Any) -> Reader:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return functools.partial(read, kind)
    if origin in (types.UnionType, typing.Union):
        present = _reader(parts[0])
        return lambda value: None if value is None else present(value)
    if origin is list:
        item = _reader(parts[0])
        return lambda values: [item(value) for value in values]
    if origin is dict:
        return lambda values: {parts[0](key): value for key, value in values.items()}
    if origin is tuple:
        return tuple
    return lambda value: value
