"""What a pass in Python is given: the pass SDK, as objects.

A pass is a function that takes a `Function`, and is given to `sass2mlir.apply`. An edit that is
turned down raises `Refusal`, and changes nothing.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from . import _native, _records
from .errors import PassError, Refusal
from .listing import Control

__all__ = ["Address", "Block", "Control", "Function", "Op", "Operand", "Refusal", "Value"]

Handle = TypeVar("Handle")
Other = TypeVar("Other")


@dataclass(frozen=True, slots=True)
class Address:
    """The sum in an operand's last brackets: `base * scale + uniform + offset`."""

    base: str | None
    uniform: str | None
    scale: int
    offset: int


@dataclass(frozen=True, slots=True)
class Operand:
    """What stands between two commas. It has those of its fields that suit its kind."""

    kind: Literal["register", "integer", "float", "target", "constant", "address", "other"]
    negated: bool
    absolute: bool
    register: str | None = None
    value: int | float | None = None
    bank: int | None = None
    address: Address | None = None


class Function:
    """A kernel or device function in SSA form, with the subroutines that share its section.

    It and its parts can be used only until the pass returns. `sm` is 90 for sm_90 and sm_90a.
    """

    def __init__(self, subject: _native.Subject) -> None:
        self._subject = subject
        self._erased: set[object] = set()
        self.name, self.sm, self.is_kernel = subject.identity()

    def __repr__(self) -> str:
        return f"<Function {self.name} for sm_{self.sm}>"

    @property
    def blocks(self) -> list[Block]:
        """The blocks, in the order of the code."""
        return [Block(self, it) for it in self._subject.blocks()]

    @property
    def ops(self) -> list[Op]:
        """All instructions, in order. An edit does not change a list that has been returned."""
        return [op for block in self.blocks for op in block.ops]

    def find(self, mnemonic: str) -> list[Op]:
        """The instructions with this mnemonic, such as `FFMA`, in order."""
        return [Op(self, it) for it in self._subject.find(mnemonic)]

    def can_assemble(self, assembly: str) -> bool:
        """Whether this architecture has the instruction, spelt just so."""
        return self._subject.can_assemble(assembly)

    def report(self, line: object) -> None:
        """Adds an event of the kind `finding`."""
        self._subject.report(str(line))

    def describe_change(self, summary: object) -> None:
        """Says what the edits did, for the event of the kind `changed`."""
        self._subject.describe_change(str(summary))


class _Part(Generic[Handle]):
    """A block, an op or a value. Two are equal if they are the same one."""

    __slots__ = ("_raw", "function")

    def __init__(self, function: Function, handle: Handle) -> None:
        self.function, self._raw = function, handle

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Part):
            return NotImplemented
        return other.function is self.function and bool(other._raw == self._raw)

    def __hash__(self) -> int:
        return hash(self._raw)

    @property
    def _subject(self) -> _native.Subject:
        return self.function._subject

    @property
    def _handle(self) -> Handle:
        if self._raw in self.function._erased:
            raise PassError(f"this {type(self).__name__} has been erased or replaced")
        return self._raw

    def _handle_of(self, other: _Part[Other]) -> Other:
        if not isinstance(other, _Part):
            raise TypeError(f"expected an Op or a Value, and not {type(other).__name__}")
        if other.function is not self.function:
            raise PassError(f"this {type(other).__name__} belongs to {other.function.name}")
        return other._handle


class Block(_Part[_native.BlockHandle]):
    """A run of instructions that is entered at its start and left at its end."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<Block {self.name}>"

    @property
    def name(self) -> str:
        """What the dialect calls it, such as `bb3`."""
        return self._subject.block_name(self._handle)

    @property
    def ops(self) -> list[Op]:
        """Its instructions, in order."""
        return [Op(self.function, it) for it in self._subject.ops(self._handle)]

    @property
    def successors(self) -> list[Block]:
        """The blocks that may run next."""
        return [Block(self.function, it) for it in self._subject.successors(self._handle)]

    @property
    def loop_depth(self) -> int:
        """How many loops lie around it."""
        return self._subject.loop_depth(self._handle)


class Op(_Part[_native.OpHandle]):
    """An instruction. It prints as its text.

    In the assembly of a new op, `R?`, `P?`, `UR?` or `UP?` as a destination is a new register. As a
    source it takes as many of `inputs` as it is wide, and `R4` reads what that register holds there.
    """

    __slots__ = ()

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return "<Op, erased>" if self._raw in self.function._erased else f"<Op {self.text}>"

    @property
    def text(self) -> str:
        """It as assembly, with `R?` for a register that is yet to be chosen."""
        return self._subject.text(self._handle)

    @property
    def mnemonic(self) -> str:
        """The name of the operation, such as `LDG`."""
        return self._subject.mnemonic(self._handle)

    def has_modifier(self, name: str) -> bool:
        """Whether `name`, such as `WIDE`, is among the words after the mnemonic."""
        return self._subject.has_modifier(self._handle, name)

    @property
    def guard(self) -> str | None:
        """The predicate under which it runs, such as `!P0`, unless it always does."""
        return self._subject.guard(self._handle)

    @property
    def operands(self) -> list[Operand]:
        """In the order of the text. There are none while a register is yet to be chosen."""
        return [
            _records.read(Operand, {"value": number} | json.loads(fields))
            for fields, number in self._subject.operands(self._handle)
        ]

    @property
    def offset(self) -> int:
        """Its offset before this pass. A new op has that of the op that it was put beside."""
        return self._subject.offset(self._handle)

    @property
    def block(self) -> Block:
        """The block that holds it."""
        return Block(self.function, self._subject.block_of(self._handle))

    @property
    def accesses_memory(self) -> bool:
        """Whether it may read or write any memory but a constant bank."""
        return self._subject.accesses_memory(self._handle)

    @property
    def inputs(self) -> list[Value]:
        """The values that it reads, one for each register: the guard, the operands, the rest."""
        return [Value(self.function, it) for it in self._subject.inputs(self._handle)]

    @property
    def results(self) -> list[Value]:
        """The values that it writes, one for each register."""
        return [Value(self.function, it) for it in self._subject.results(self._handle)]

    @property
    def control(self) -> Control | None:
        """Its control, or `None` if it is yet to be scheduled.

        A control that is set is encoded as it is, or else the function is refused with the hazard.
        """
        fields = self._subject.control(self._handle)
        return None if fields is None else Control(*fields)

    @control.setter
    def control(self, control: Control | None) -> None:
        if control is not None and not isinstance(control, Control):
            raise TypeError(f"expected a Control or None, and not {type(control).__name__}")
        fields = None if control is None else dataclasses.astuple(control)
        try:
            self._subject.set_control(self._handle, fields)
        except OverflowError:
            raise Refusal(f"no word can hold {control}") from None

    def reuse_bit(self, operand: int) -> int | None:
        """The bit of `Control.reuse` that flags the operand with this index, if any can."""
        return self._subject.reuse_bit(self._handle, operand)

    def insert_before(self, assembly: str, inputs: Iterable[Value] = ()) -> Op:
        """Puts a new op before it. A jump to it now runs the new one first."""
        return self._insert(False, assembly, inputs)

    def insert_after(self, assembly: str, inputs: Iterable[Value] = ()) -> Op:
        """Puts a new op after it, unless it ends its block with a jump."""
        return self._insert(True, assembly, inputs)

    def _insert(self, is_after: bool, assembly: str, inputs: Iterable[Value]) -> Op:
        handles = [self._handle_of(value) for value in inputs]
        return Op(self.function, self._subject.insert(self._handle, is_after, assembly, handles))

    def replace(self, assembly: str, inputs: Iterable[Value] = ()) -> Op:
        """Gives its place to a new op, whose results take over the uses of its own, in order."""
        handles = [self._handle_of(value) for value in inputs]
        results = self._subject.results(self._handle)
        new = self._subject.replace(self._handle, assembly, handles)
        self.function._erased.update([self._raw, *results])
        return Op(self.function, new)

    def erase(self) -> None:
        """Removes it. Nothing may use its results any more."""
        results = self._subject.results(self._handle)
        self._subject.erase(self._handle)
        self.function._erased.update([self._raw, *results])

    def move_before(self, anchor: Op) -> None:
        """Moves it. Its inputs must still be in their registers where it lands."""
        self._subject.move_op(self._handle, self._handle_of(anchor), False)

    def move_after(self, anchor: Op) -> None:
        """As `move_before`, to the other side."""
        self._subject.move_op(self._handle, self._handle_of(anchor), True)

    def set_input(self, index: int, value: Value) -> None:
        """Makes it read `value` in place of `inputs[index]`."""
        self._subject.set_input(self._handle, index, self._handle_of(value))


class Value(_Part[_native.ValueHandle]):
    """What one register holds, from its definition on."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<Value in {self.register}>"

    @property
    def register(self) -> str:
        """The register that holds it, such as `R4`; or `R?` where that is yet to be chosen."""
        return self._subject.register(self._handle)

    @property
    def definition(self) -> Op | None:
        """The op that writes it. There is none at a join, nor for what the function starts with."""
        handle = self._subject.definition(self._handle)
        return None if handle is None else Op(self.function, handle)

    @property
    def users(self) -> list[Op]:
        """The ops that read it."""
        return [Op(self.function, it) for it in self._subject.users(self._handle)]

    @property
    def incoming(self) -> list[Value]:
        """The values that meet in it at a join."""
        return [Value(self.function, it) for it in self._subject.incoming(self._handle)]

    @property
    def outgoing(self) -> list[Value]:
        """The values at joins that it flows into."""
        return [Value(self.function, it) for it in self._subject.outgoing(self._handle)]

    def replace_uses(self, new: Value) -> None:
        """Makes all that uses it use `new`, but for the op that defines `new`."""
        self._subject.replace_uses(self._handle, self._handle_of(new))
