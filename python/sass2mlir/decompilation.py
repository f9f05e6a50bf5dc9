"""Prints kernels as CUDA C++ or as upstream MLIR."""

import warnings
from typing import Literal

from . import _native, _sources
from ._sources import Names, Sources
from .errors import IncompleteWarning, UnsupportedError


def decompile(
    source: Sources,
    function: Names = (),
    *,
    format: Literal["cuda", "mlir"] = "cuda",
    partial: bool = False,
    offsets: bool = False,
    sm: Names = (),
    gpu: Names = (),
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> str:
    """One text of the kernels that a glob names, or of all, with all that they call and use.

    A function that is refused is warned of, and raises `UnsupportedError` if no text is left.
    With `partial` it is printed too, in a form that does not compile.
    """
    request, globs = _sources.request(source, sm, gpu, max_unpacked, jobs), _sources.names(function)
    text, left_out, other_targets = _native.decompile(request, globs, format, partial, offsets)
    if left_out and not text:
        raise UnsupportedError(left_out[0])
    if other_targets:
        left_out.append("kernels that an earlier architecture has too are left out; pass sm")
    for message in left_out:
        warnings.warn(message, IncompleteWarning, stacklevel=2)
    return text
