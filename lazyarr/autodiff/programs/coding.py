"""Writes the statements of a derivative, with names that the program does not have."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lazyarr.kernels.pausing import goto
from lazyarr.ops.derivatives import DERIVATIVES, Rule
from lazyarr.ops.elements import DType
from lazyarr.scalar import library
from lazyarr.scalar.arrays import ONE, ZERO
from lazyarr.scalar.program import (
    Compute,
    Grid,
    Known,
    Label,
    Load,
    Loop,
    Number,
    Place,
    Program,
    Statement,
    Store,
    Variable,
    defines,
    dtype_of,
    label_of,
    walk,
)
from lazyarr.scalar.writing import TRUE, Writer

# These only pass a change on, and so need no value that might be infinite.
_PASSING: dict[Any, tuple[Rule | None, ...]] = {
    **{name: DERIVATIVES[name] for name in ("add", "subtract", "negative", "positive")},
    **dict.fromkeys(("cast", "convert", "exact"), DERIVATIVES["positive"]),
    "where": (None, lambda t, y, c, a, b: np.where(c, t, 0), lambda t, y, c, a, b: np.where(c, 0, t)),
    "least": (lambda t, y, a, b: np.where(b < a, 0, t), lambda t, y, a, b: np.where(b < a, t, 0)),
    "greatest": (lambda t, y, a, b: np.where(b > a, 0, t), lambda t, y, a, b: np.where(b > a, t, 0)),
}
RULES: dict[Any, tuple[Rule | None, ...]] = DERIVATIVES | _PASSING


def zero(dtype: DType) -> Known:
    """The negative one, whose addition a compiler may leave out."""
    return Known(dtype.type(-0.0))


def rewritten(body: Sequence[Statement], rewrite: Callable[[Any], Iterable[Statement]]) -> list[Statement]:
    """With what `rewrite` gives for each statement. It gets a loop after the statements in it."""
    inner = (x._replace(body=rewritten(x.body, rewrite)) if isinstance(x, Loop) else x for x in body)
    return [new for x in inner for new in rewrite(x)]


class _Term(NDArrayOperatorsMixin):
    """A number on which a rule can call NumPy's functions."""

    def __init__(self, coder: Coder, number: Number) -> None:
        self.coder, self.number = coder, number

    def _call(self, function: Any, args: Sequence[Any]) -> _Term:
        numbers = [x.number if isinstance(x, _Term) else Known(x) for x in args]
        if function is np.power:
            return _Term(self.coder, library.operate(self.coder, "**", *numbers))
        return _Term(self.coder, library.meaning(function)(self.coder, *numbers))  # type: ignore[misc]

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> _Term:
        return self._call(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> _Term:
        return self._call(function, args)


class Coder(Writer):
    def __init__(self, program: Program) -> None:
        statements = list(walk(program.body))
        labels = [label_of(x) for x in statements if isinstance(x, Label | Loop)]
        names: list[Variable | Label] = [
            *program.inputs,
            *labels,
            *(x for statement in statements for x in defines(statement)),
        ]
        super().__init__(max((x.number for x in names), default=0) + 1, exact=False)
        self.sites = {site: number for number, site in enumerate(program.sites)}

    def new_label(self, *params: Variable) -> Label:
        return Label(next(self._numbers), params)

    def goto(self, label: Label, *args: Number | None, condition: Number = TRUE) -> None:
        self.body.append(goto(label, *args, condition=condition))

    def integer(self, op: str, *args: Number) -> Variable:
        return self.compute(op, (int,), *args)

    def linear(self, indices: Sequence[Number], extents: Sequence[Number]) -> Number:
        """The position of a point in C order."""
        position, *others = indices
        for index, extent in zip(others, extents[1:]):
            position = self.integer("add", self.integer("multiply", position, extent), index)
        return position

    def load(self, place: Place) -> Variable:
        self.body.append(load := Load(self.variable((place.memory.dtype.type,)), place))
        return load.target

    def store(self, place: Place, value: Number) -> None:
        self.body.append(Store(place, self.held(value, place.memory.dtype)))

    def increase(self, place: Place, amount: Number) -> Variable:
        """Returns the new value."""
        dtype = place.memory.dtype
        self.store(place, total := self.compute("add", (dtype.type,), self.load(place), self.held(amount, dtype)))
        return total

    @contextlib.contextmanager
    def aside(self) -> Iterator[list[Statement]]:
        """Write into a body of its own."""
        outer, self.body = self.body, []
        yield self.body
        self.body = outer

    @contextlib.contextmanager
    def counting(self, stop: Number, counter: Variable | None = None, grid: Grid | None = None) -> Iterator[Variable]:
        counter = counter or self.variable((int,))
        head, end = self.new_label(counter), self.new_label()
        with self.aside() as body:
            self.goto(end, condition=self.compute("greater_equal", (bool,), counter, stop))
            yield counter
            self.goto(head, self.integer("add", counter, ONE))
        self.body += [goto(head, ZERO), Loop(head, body, counter, stop, grid), end]

    def change(self, statement: Compute, operand: int, given: Number) -> Number:
        """A change times the derivative by one operand. None stays none, even where that derivative is infinite."""
        if (rule := RULES[statement.op][operand]) is None:
            return zero(dtype_of(given))
        t, *values = (_Term(self, self._typed(x)) for x in (given, statement.target, *statement.args))
        changed = rule(t, *values)
        if statement.op not in _PASSING:  # A second derivative needs the rule wherever that is a number.
            changed = np.where((t == 0) & (changed != changed), 0, changed)
        return changed.number  # type: ignore[no-any-return]

    def _typed(self, number: Number) -> Number:
        """Python's floats would give way to narrower ones."""
        return self.convert(number, (dtype_of(number).type,))
