"""`apply`, and `inspect` and `diff` on what it writes."""

import unittest

import sass2mlir
from support import ROOT, SCRATCH, infer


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
