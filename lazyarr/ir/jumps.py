"""What the IR adds for users' kernels, whose control flow is any that Python's can be: labels, jumps and variables.

A jump is uniform, and goes to a label of its own block or of one around it. A value must not be used where a jump may
have skipped it: that is what *cells* are for. Unlike the rest of the IR, such a function needs an optimiser.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from lazyarr.ir.ssa import Builder, Value
from lazyarr.ir.types import BUFFER, I64, VOID, Type


class JumpingBuilder(Builder):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._labels = itertools.count()
        self._built: list[tuple[Any, ...]] = []  # the keys of pure instructions, in order
        self._skipped: dict[int, int] = {}  # for each label ahead, the first of those that a jump to it passes over

    def pure(
        self, op: str, type: Type, args: tuple[Value, ...], attr: Any = None, varying: bool | None = None
    ) -> Value:
        if (key := (op, type, args, attr)) not in self._known or not self._known[key].block.open:
            self._built.append(key)
        return super().pure(op, type, args, attr, varying)

    def once(self, key: tuple[Any, ...], build: Callable[[], Value]) -> Value:
        """`build()`, unless that has surely run under this key on the way here."""
        if key not in self._known or not self._known[key].block.open:
            self._known[key] = build()
            self._built.append(key)
        return self._known[key]

    def new_label(self) -> int:
        return next(self._labels)

    def goto(self, label: int, condition: Value | None = None) -> None:
        self._skipped.setdefault(label, len(self._built))
        self.ordered("goto", VOID, () if condition is None else (condition,), label)

    def land(self, label: int) -> None:
        """Put the label here. What a jump to it skips is not shared with what follows."""
        first = self._skipped.pop(label, len(self._built))
        for key in self._built[first:]:
            self._known.pop(key, None)
        del self._built[first:]
        self._skipped = {other: min(start, first) for other, start in self._skipped.items()}
        self.ordered("label", VOID, (), label)

    def cell(self, type: Type, varying: bool = False) -> Value:
        """A variable. It holds anything until it is set."""
        return self._append(self.body, "cell", type, (), None, varying)

    def get(self, cell: Value) -> Value:
        return self.ordered("get", cell.type, (cell,))

    def set(self, cell: Value, value: Value) -> None:
        self.ordered("set", VOID, (cell, value))

    def apart(self, buffer: Value) -> Value:
        """The same buffer, with the promise that it overlaps none but others of this kind."""
        return self.pure("apart", BUFFER, (buffer,))

    def poll(self, buffer: Value) -> Value:
        """A word that a signal handler may change at any time."""
        return self.ordered("poll", I64, (buffer,))
