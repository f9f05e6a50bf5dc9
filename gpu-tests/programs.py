#!/usr/bin/env python3
"""Runs the kernels of kernels/programs on the GPU, and compares them with the recorded results.

Usage: programs.py [--record] CUBIN...
The results of NAME.cubin are in NAME.json beside it. The emulator's tests expect the same ones.
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import cupy
import numpy

INPUT_WORDS, OUTPUT_WORDS, N = 4096, 512, 37


def results(cubin: Path) -> dict[str, str]:
    module = cupy.RawModule(path=str(cubin))
    words = numpy.frombuffer(hashlib.shake_128(b"sass2mlir").digest(4 * INPUT_WORDS), numpy.uint32)
    names = dict.fromkeys(re.findall(rb"\0\.text\.((?:exact|near)_\w+)", cubin.read_bytes()))
    found = {}
    for name in sorted(name.decode() for name in names):
        output = cupy.zeros(OUTPUT_WORDS, cupy.uint32)
        module.get_function(name)((2,), (128,), (cupy.asarray(words), output, numpy.int32(N)))
        found[name] = output.get().tobytes().hex()
    return found


def main() -> int:
    differing = []
    for cubin in (Path(word) for word in sys.argv[1:] if word != "--record"):
        found, recorded = results(cubin), cubin.with_suffix(".json")
        if "--record" in sys.argv:
            recorded.write_text(json.dumps(found, indent=0) + "\n")
        expected = json.loads(recorded.read_text())
        differing += [name for name in {*found, *expected} if found.get(name) != expected.get(name)]
    print(f"{len(differing)} kernels differ from their record {sorted(differing)}")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
