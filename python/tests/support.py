"""The kernels that the tests share. `crates/python/tests` runs these tests."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, SCRATCH)


@functools.cache
def compiled(source, kind="cubin"):
    output = SCRATCH / f"{Path(source).stem}.{kind}"
    nvcc = os.environ.get("NVCC", "nvcc")
    subprocess.run([nvcc, f"-{kind}", "-arch=sm_90", ROOT / source, "-o", output], check=True)
    return output


def infer(kind="cubin"):
    return compiled("kernels/infer.cu", kind)
