"""Passes that are Python functions."""

import dataclasses
import traceback
import unittest

import numpy as np
import sass2mlir
from sass2mlir.passes import Address, Control
from support import infer

KEY = 0x1234ABCD


def on(kernel, run, **more):
    return sass2mlir.apply(infer().read_bytes(), {"run": run, "fn": kernel} | more)


def scrambled(cubin):
    x = np.arange(4, dtype=np.uint32)
    sass2mlir.run(cubin, "scramble", block=4, args=[x])
    return list(x)


def listed(cubin, kernel, mnemonic):
    return [
        it for it in next(sass2mlir.functions(cubin, kernel)).instructions if mnemonic in it.text
    ]


class Reading(unittest.TestCase):
    def test_a_pass_sees_what_the_listing_shows(self):
        seen = {}

        def look(function):
            seen[function.name] = [(op.offset, op.control) for op in function.ops]
            function.report(f"{len(function.blocks)} blocks")

        applied = sass2mlir.apply(infer().read_bytes(), look)
        for function in sass2mlir.functions(infer()):
            shown = [(it.offset, it.control) for it in function.instructions]
            self.assertEqual(seen[function.name], shown)
        self.assertEqual({(it.pass_name, it.kind) for it in applied.events}, {("look", "finding")})
        self.assertEqual(applied.data, infer().read_bytes())

    def test_operands_and_values_are_typed(self):
        def look(function):
            [load], [xor], [store] = map(function.find, ["LDG", "LOP3", "STG"])
            result, source, key, zero, table, condition = xor.operands
            self.assertEqual((source.register, key.value), (load.results[0].register, KEY))
            self.assertEqual(
                (zero.register, table.kind, condition.negated), ("RZ", "integer", True)
            )
            self.assertEqual(store.operands[0].address, Address("R2", None, 1, 0))
            self.assertEqual((function.ops[0].operands[1].bank, result.kind), (0, "register"))
            self.assertEqual((xor.inputs[0].definition, xor.results[0].users), (load, [store]))
            self.assertTrue(xor.has_modifier("LUT") and load.accesses_memory and not xor.guard)
            function.report("looked")

        self.assertEqual([it.message for it in on("scramble", look).events], ["looked"])


class Editing(unittest.TestCase):
    def test_ops_are_replaced_inserted_and_erased(self):
        def edit(function):
            [xor] = function.find("LOP3")
            xor.insert_before("NOP").erase()
            [total] = xor.replace("IADD3 R?, R?, 10, RZ", xor.inputs).results
            square = total.definition.insert_after("IMAD R?, R?, R?, RZ", [total, total])
            total.replace_uses(square.results[0])
            function.describe_change("squared")

        applied = on("scramble", edit)
        self.assertEqual(scrambled(applied.data), [100, 121, 144, 169])
        self.assertTrue(applied.complete and applied.events[0].message.startswith("squared"))
        self.assertEqual(on("scramble", edit, mode="report").data, infer().read_bytes())

    def test_control_is_encoded_as_stated_or_refused(self):
        def change(**fields):
            def run(function):
                [xor] = function.find("LOP3")
                xor.control = dataclasses.replace(xor.control, **fields)

            return on("scramble", run)

        [xor] = listed(change(stall=9, wait=[1, 2]).data, "scramble", "LOP3")
        self.assertEqual(xor.control, Control(stall=9, yields=True, wait=[1, 2]))
        for fields, cause in [({"wait": []}, "no wait"), ({"stall": 16}, ""), ({"stall": -1}, "")]:
            applied = change(**fields)
            [event] = applied.events
            self.assertEqual((event.kind, applied.complete), ("refused", False))
            self.assertIn(cause, event.message)

    def test_cleared_control_is_made_anew(self):
        def clear(function):
            for op in function.ops:
                op.control = None
                self.assertIsNone(op.control)

        self.assertEqual(scrambled(on("scramble", clear).data), [KEY ^ it for it in range(4)])

    def test_passes_of_both_kinds_run_in_order(self):
        counts = []
        passes = [
            {"run": lambda it: counts.append(len(it.ops)), "fn": "scramble"},
            {"name": "pad", "mode": "apply", "fn": "scramble"},
            {"run": lambda it: counts.append(-len(it.ops)), "fn": "scramble"},
        ]
        sass2mlir.apply(infer().read_bytes(), passes)
        self.assertGreater(-counts[1], counts[0])
        self.assertGreater(counts[0], 0)


class Failing(unittest.TestCase):
    def test_a_refused_edit_says_what_would_fit_and_can_be_caught(self):
        def edit(function):
            with self.assertRaisesRegex(sass2mlir.Refusal, r"did you mean \.FTZ"):
                function.ops[0].insert_after("FADD.FZT R?, RZ, 0.1")
            function.find("LDG")[0].erase()

        [event] = on("scramble", edit).events
        self.assertEqual(event.kind, "refused")
        self.assertIn("is still used", event.message)

    def test_an_exception_comes_back_as_it_was_raised(self):
        def faulty(function):
            return {}[function.name]

        try:
            on("scramble", faulty)
        except KeyError as error:
            self.assertEqual(traceback.extract_tb(error.__traceback__)[-1].name, "faulty")
        else:
            self.fail("nothing was raised")

    def test_nothing_can_be_used_that_is_gone(self):
        kept = []

        def keep(function):
            kept.append(function.ops[0])
            nop = function.ops[0].insert_after("NOP")
            nop.erase()
            with self.assertRaisesRegex(sass2mlir.PassError, "erased"):
                nop.erase()

        on("scramble", keep)
        with self.assertRaisesRegex(sass2mlir.PassError, "only during its pass"):
            str(kept[0])
        with self.assertRaisesRegex(sass2mlir.PassError, "belongs to scramble"):
            on("softmax", lambda function: function.ops[1].move_after(kept[0]))
