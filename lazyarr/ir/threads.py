"""What the IR adds for GPUs, where each thread of each work-group runs the function on one lane.

Threads may take different paths, and the range of a loop may be empty. But all threads of a group
must reach each `barrier` and each `shuffle`, and equally often.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from lazyarr.ir.ssa import Builder, Value, Values
from lazyarr.ir.types import BUFFER, I32, I64, U32, VOID, Type


class Space(Enum):
    """Where a buffer is."""

    GLOBAL = "global memory"
    READ_ONLY = "global memory, by read-only loads"
    CONSTANT = "constant memory"
    LOCAL = "local memory"  # shared by the threads of one work-group
    PRIVATE = "private memory"
    TEXTURE = "an image, as a texture"
    SURFACE = "an image, as a surface"


class Vector(NamedTuple):
    """Neighbouring elements that move as one. Their address is a multiple of their total size."""

    type: Type
    length: int


class Helper(NamedTuple):
    """A function in the device's language. After its operands it takes a pointer for each of its `results`."""

    name: str
    source: str
    results: tuple[Type, ...]

    def __str__(self) -> str:
        return self.name


class ThreadBuilder(Builder):
    def buffer(self, space: Space) -> Value:
        """Add a parameter to the function."""
        parameter = self.parameter(BUFFER)
        parameter.attr = space
        return parameter

    def argument(self, position: int) -> Value:
        """One of the 64-bit words that come with the launch."""
        return self.pure("argument", I64, (), position)

    def place(self, name: str) -> Value:
        """The number of this "thread" in its group, that of the "group", or the count of all "groups"."""
        return self.pure(name, I32, ())

    def barrier(self, scope: Space) -> None:
        """Wait for all threads of the group, and see what they have stored in local memory, or in global too."""
        self.ordered("barrier", VOID, (), scope)

    def shuffle(self, word: Value, mask: Value) -> Value:
        """The `word` of the thread of this sub-group whose number differs from ours in the bits of `mask`."""
        return self.ordered("shuffle", U32, (word, mask))

    def call(self, helper: Helper, *args: Value, pure: bool = False) -> list[Value]:
        made = self.pure("pure_call", VOID, args, helper) if pure else self.ordered("call", VOID, args, helper)
        return [self.pure("result", type, (made,), k) for k, type in enumerate(helper.results)]

    def load_vector(self, vector: Vector, buffer: Value, index: Value, *, mutable: bool) -> list[Value]:
        loaded = (self.ordered if mutable else self.pure)("load_vector", VOID, (buffer, index), vector)
        return [self.pure("result", vector.type, (loaded,), k) for k in range(vector.length)]

    def store_vector(self, buffer: Value, index: Value, values: Values) -> None:
        self.ordered("store_vector", VOID, (buffer, index, *values), Vector(values[0].type, len(values)))

    def atomic_add(self, buffer: Value, index: Value, value: Value) -> None:
        self.ordered("atomic_add", value.type, (buffer, index, value))

    def compare_and_swap(self, buffer: Value, index: Value, expected: Value, new: Value) -> Value:
        """Atomically store `new` if the element is `expected`. Returns what it was."""
        return self.ordered("compare_and_swap", new.type, (buffer, index, expected, new))
