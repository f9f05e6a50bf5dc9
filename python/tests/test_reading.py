"""`scan` and `functions`, and what all calls share."""

import dataclasses
import hashlib
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import unittest

import sass2mlir
from support import ROOT, SCRATCH, infer


def count_functions(path):
    return sass2mlir.scan(path).summary.functions


class Scanning(unittest.TestCase):
    def test_a_path_and_its_bytes_give_one_finding(self):
        data = infer().read_bytes()
        for source in (infer(), str(infer()), data, bytearray(data), memoryview(data), [data]):
            result = sass2mlir.scan(source)
            [finding] = result.findings
            self.assertEqual((finding.function, finding.level), ("infer_kernel", "match"))
            self.assertEqual(finding.evidence[0].text, "MEMBAR.SC.GPU")
            self.assertEqual((result.verdict, result.passed), ("match", False))
            self.assertEqual(result.inputs[0].sha256, hashlib.sha256(data).hexdigest())

    def test_records_have_every_field_of_the_json(self):
        result = sass2mlir.scan([infer(), infer("ptx"), b"@triton.jit"])
        document = json.loads(result.report("json"))
        for name in ("findings", "unanalysed", "inputs", "unjudged"):
            ours, theirs = dataclasses.asdict(getattr(result, name)[0]), document[name][0]
            self.assertEqual({key: ours[key] for key in theirs}, theirs)
        self.assertEqual(pickle.loads(pickle.dumps(result)), result)
        self.assertIn("MATCH membar-loop", str(result))

    def test_a_written_list_lets_the_gate_pass(self):
        first = sass2mlir.scan(infer("ptx"), gpu="sm_90,sm_120")
        self.assertEqual(first.verdict, "incomplete")
        self.assertEqual(first.write_allow(SCRATCH / "allow.toml"), 1)
        self.assertTrue(sass2mlir.scan(infer("ptx"), allow=SCRATCH / "allow.toml").passed)


class Listing(unittest.TestCase):
    def test_functions_have_instructions_and_blocks(self):
        self.assertEqual(len(list(sass2mlir.functions([infer()] * 40))), 240)
        [kernel] = sass2mlir.functions(infer().read_bytes(), "infer_*")
        self.assertEqual((kernel.name, kernel.kind, kernel.sm), ("infer_kernel", "kernel", "sm_90"))
        first = kernel.instructions[0]
        self.assertEqual(
            (first.offset, first.text, first.defs), (0, "LDC R1, c[0x0][0x28]", ["R1"])
        )
        self.assertTrue(any(block.first in block.successors for block in kernel.blocks))

    def test_a_listing_may_be_left_unfinished(self):
        self.assertEqual(next(sass2mlir.functions([infer()] * 2000)).sm, "sm_90")


class EveryCall(unittest.TestCase):
    def test_each_mistake_has_its_exception(self):
        for exception, cause, call in [
            (FileNotFoundError, "absent", lambda: sass2mlir.scan("absent")),
            (FileNotFoundError, "absent", lambda: sass2mlir.scan(infer(), allow="absent")),
            (TypeError, "not int", lambda: sass2mlir.scan(3)),
            (TypeError, "encode", lambda: sass2mlir.scan(infer("ptx").read_text())),
            (ValueError, "empty", lambda: sass2mlir.scan([])),
            (ValueError, "one of text", lambda: sass2mlir.scan(infer()).report("pdf")),
            (sass2mlir.ConfigError, "hopper", lambda: sass2mlir.scan(infer(), gpu="hopper")),
            (
                sass2mlir.ConfigError,
                "README",
                lambda: sass2mlir.scan(b"", rules=ROOT / "README.md"),
            ),
            (sass2mlir.InputError, "no cubin", lambda: sass2mlir.functions(b"text")),
            (
                sass2mlir.InputError,
                "trunc",
                lambda: sass2mlir.functions(infer().read_bytes()[:999]),
            ),
            (sass2mlir.FunctionError, "absent", lambda: sass2mlir.functions(infer(), "absent")),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(exception, cause):
                call()

    def test_what_is_left_out_is_warned_of(self):
        with self.assertWarnsRegex(sass2mlir.IncompleteWarning, "none of its GPU code"):
            self.assertEqual(list(sass2mlir.functions(infer(), sm="sm_80")), [])

    def test_the_gil_is_released(self):
        # With the GIL held, the scan would wait for ever for this thread's bytes.
        pipe, results = SCRATCH / "pipe", []
        os.mkfifo(pipe)
        scanner = threading.Thread(target=lambda: results.append(count_functions(pipe)))
        data = infer().read_bytes()
        scanner.start()
        pipe.write_bytes(data)
        scanner.join()
        self.assertEqual(results, [6])

    def test_a_forked_child_can_call(self):
        self.assertEqual(count_functions(infer()), 6)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            self.assertEqual(pool.map(count_functions, [infer()]), [6])

    def test_the_module_exports_nothing_that_another_llvm_could_meet(self):
        module = sys.modules["sass2mlir._native"].__file__
        defined = subprocess.check_output(["nm", "-D", "--defined-only", module], text=True)
        foreign = [name for name in defined.split()[2::3] if not name.startswith("sass")]
        self.assertEqual(foreign, ["PyInit__native"])
        needed = subprocess.check_output(["nm", "-D", "--undefined-only", module], text=True)
        self.assertNotRegex(needed, "(?i)llvm|mlir")
