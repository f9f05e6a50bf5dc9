"""Reads, scans, compares, decompiles, rewrites and runs NVIDIA GPU machine code (SASS), with no GPU.

Each call takes paths or bytes, and releases the GIL while it works.
"""

from . import _native, passes
from .comparison import Diff, diff
from .decompilation import decompile
from .errors import (
    ConfigError,
    Error,
    FunctionError,
    IncompleteWarning,
    InputError,
    KernelFault,
    LaunchError,
    PassError,
    Refusal,
    UnsupportedError,
)
from .inspection import Inspection, inspect
from .listing import Function, Instruction, functions
from .rewriting import Applied, apply
from .running import Run, run
from .scanning import Finding, Scan, scan

__version__ = _native.VERSION
__all__ = [
    "Applied",
    "ConfigError",
    "Diff",
    "Error",
    "Finding",
    "Function",
    "FunctionError",
    "IncompleteWarning",
    "InputError",
    "Inspection",
    "Instruction",
    "KernelFault",
    "LaunchError",
    "PassError",
    "Refusal",
    "Run",
    "Scan",
    "UnsupportedError",
    "apply",
    "decompile",
    "diff",
    "functions",
    "inspect",
    "passes",
    "run",
    "scan",
]
