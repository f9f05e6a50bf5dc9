"""`apply`, `inspect`, `diff` and `decompile`."""

import signal
import threading
import unittest

import numpy as np
import sass2mlir
from support import ROOT, SCRATCH, compiled, infer


class Applying(unittest.TestCase):
    def test_bytes_come_back_patched(self):
        config = {"name": "blacklist", "mode": "apply", "fn": ["infer_*"]}
        applied = sass2mlir.apply(infer().read_bytes(), config)
        changed = [event.function for event in applied.events if event.kind == "changed"]
        self.assertEqual((changed, applied.complete), (["infer_kernel"], True))
        self.assertTrue(sass2mlir.scan(applied.data).passed)

    def test_a_file_is_copied_and_never_replaced(self):
        sass2mlir.apply(infer(), ROOT / "neutralize.toml", output=SCRATCH / "copy")
        self.assertTrue(sass2mlir.scan(SCRATCH / "copy").passed)
        with self.assertRaisesRegex(OSError, "would replace an input"):
            sass2mlir.apply(infer(), ROOT / "neutralize.toml", output=infer())
        with self.assertRaisesRegex(sass2mlir.ConfigError, "blacklist"):
            sass2mlir.apply(infer(), [{"name": "blacklst"}])

    def test_an_image_that_the_copy_loses_is_warned_of(self):
        with self.assertWarnsRegex(sass2mlir.IncompleteWarning, "sm_90.ptx' is left out"):
            applied = sass2mlir.apply(infer("fatbin").read_bytes(), ROOT / "neutralize.toml")
        self.assertEqual([it.kind for it in sass2mlir.inspect(applied.data).targets], ["cubin"])

    def test_a_signal_handler_that_raises_cancels_the_call(self):
        handled = threading.Event()

        def interrupt(*_):
            handled.set()
            raise KeyboardInterrupt

        def send_signal(_function):
            if not handled.is_set():
                signal.raise_signal(signal.SIGUSR1)
                self.assertTrue(handled.wait(60))

        self.addCleanup(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, interrupt))
        with self.assertRaises(KeyboardInterrupt):
            sass2mlir.apply(infer(), send_signal, output=SCRATCH / "never", jobs=1)
        self.assertFalse((SCRATCH / "never").exists())


class Comparing(unittest.TestCase):
    def test_inspect_gives_a_kernels_figures(self):
        inspection = sass2mlir.inspect(infer(), "matmul", gpu=["sm_90", "sm_80"], block=256)
        [matmul] = inspection.functions
        self.assertEqual([parameter.size for parameter in matmul.parameters], [8, 8, 4, 8])
        self.assertEqual(matmul.registers, next(sass2mlir.functions(infer(), "matmul")).registers)
        self.assertEqual((matmul.occupancy.block, matmul.profile.loops[0].depth), (256, 1))
        self.assertEqual(
            {it.gpu: it.runs for it in inspection.gpus}, {"sm_90": "native", "sm_80": "no"}
        )
        self.assertIn("matmul", str(inspection))

    def test_diff_tells_a_new_schedule_from_new_code(self):
        old = infer().read_bytes()
        self.assertTrue(sass2mlir.diff(infer(), old).identical)
        passes = [
            {"name": "blacklist", "mode": "apply"},
            {"name": "pad", "mode": "apply", "fn": "scramble"},
        ]
        diff = sass2mlir.diff(old, sass2mlir.apply(old, passes).data, "*")
        changes = {it.function: it.change for it in diff.functions if it.listing}
        self.assertEqual(changes, {"infer_kernel": "changed", "scramble": "rescheduled"})
        self.assertEqual((diff.identical, diff.summary.same), (False, 4))


class Decompiling(unittest.TestCase):
    def test_the_text_builds_to_a_kernel_that_computes_the_same(self):
        (SCRATCH / "again.cu").write_text(sass2mlir.decompile(infer().read_bytes(), "scramble"))
        x = np.arange(4, dtype=np.uint32)
        sass2mlir.run(compiled(SCRATCH / "again.cu"), block=4, args=[x])
        self.assertEqual(list(x ^ 0x1234ABCD), [0, 1, 2, 3])
        self.assertIn("gpu.module", sass2mlir.decompile(infer(), "scramble", format="mlir"))

    def test_a_refused_kernel_is_never_left_out_in_silence(self):
        cubin = infer().read_bytes()
        words = next(sass2mlir.functions(cubin, "scramble")).instructions
        [xor] = [int(word.encoding, 16) for word in words if "0x1234abcd" in word.text]
        damaged = cubin.replace(xor.to_bytes(16, "little"), b"\xff" * 16)
        with self.assertRaisesRegex(sass2mlir.UnsupportedError, "scramble is refused"):
            sass2mlir.decompile(damaged, "scramble")
        with self.assertWarnsRegex(sass2mlir.IncompleteWarning, "scramble is refused"):
            self.assertIn("softmax", sass2mlir.decompile(damaged, "s*"))
