"""`run`."""

import pickle
import unittest

import numpy as np
import sass2mlir
from support import compiled


def run(function, *args, **sizes):
    return sass2mlir.run(compiled("python/tests/kernels.cu"), function, args=args, **sizes)


class Running(unittest.TestCase):
    def test_arrays_hold_what_the_kernel_wrote(self):
        x, y = np.arange(100, dtype=np.float32), np.ones((10, 10), np.float32, order="F")
        x.flags.writeable = False
        run("axpy", 100, 2.0, x, y, grid=4, block=(32, 1))
        np.testing.assert_array_equal(y.T.ravel(), 2 * x + 1)

    def test_a_structure_is_laid_out_as_in_c(self):
        out = np.zeros(3)
        run("fill", (np.int8(1), np.float64(0.5), out), -(1 << 40), None, block=3)
        self.assertEqual(list(out + (1 << 40)), [1, 1.5, 2])

    def test_one_array_passed_twice_is_one_buffer(self):
        both = np.zeros(2, np.int32)
        run("through_both", both, both[:])
        self.assertEqual(list(both), [7, 7])

    def test_what_the_kernel_prints_is_returned(self):
        self.assertEqual(run("greet", np.int32(2), block=2).printed, "0 of 2\n1 of 2\n")

    def test_a_fault_names_its_thread_and_changes_no_array(self):
        x, y = np.ones(40, np.float32), np.ones(40, np.float32)
        with self.assertRaisesRegex(sass2mlir.KernelFault, "argument [34]") as raised:
            run("axpy", 64, 2.0, x, y, grid=2, block=32)
        fault = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual((fault.block, fault.thread), ((1, 0, 0), (8, 0, 0)))
        self.assertEqual(set(y), {1})

    def test_arguments_that_would_be_misread_are_refused(self):
        x = np.ones(8, np.float32)
        for cause, arguments in [
            ("takes 4 parameters", (1, 2.0, x)),
            ("takes 4 parameters", (1, np.float64(2), x, x)),
            ("argument 1: this number does not fit", (1 << 32, 2.0, x, x)),
            ("needs a type", ((1,), 2.0, x, x)),
            ("has gaps", (1, 2.0, x[::2], x)),
            ("overlaps a part of argument 3", (1, 2.0, x[:5], x[4:])),
            ("cannot read the type >f4", (1, 2.0, x.astype(">f4"), x)),
            ("read-only", (1, 2.0, x, np.frombuffer(bytes(8), np.float32))),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(sass2mlir.LaunchError, cause):
                run("axpy", *arguments)
        with self.assertRaisesRegex(sass2mlir.FunctionError, "axpy"):
            run(None)
