"""Writes a program: operations, conversions, and the places where paths meet."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from lazyarr.ops.elements import DType
from lazyarr.scalar.program import (
    PYTHON_KINDS,
    Compute,
    Fail,
    Field,
    Foreign,
    Grid,
    Jump,
    Kinds,
    Known,
    Label,
    Memory,
    Number,
    Site,
    Statement,
    Unsupported,
    Variable,
    describe,
    dtype_of,
    held_as,
    union,
)

# A sequence is read by a chain of selections, and an operation on a vector is written out, so both must be short.
MAX_ITEMS = 64

TRUE, FALSE = Known(True), Known(False)
# What a variable holds before it is set, and after paths have met that disagree on more than a number.
UNSET, CONFLICT = Known(object()), Known(object())

# A jump and the value that it brings: a `Number`, a `Known`, or a tuple of such values.
Arrival = tuple[Jump, Any]


_FOLDED: dict[Any, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": lambda x, y: x // y if y else 0,
    "least": min,
    "greatest": max,
    "cast": int,
}


def is_number(value: Any) -> bool:
    return isinstance(value, Variable | Known) and bool(value.kinds)


class Listed(tuple[Any, ...]):
    """A list, or a short array that is taken as its numbers. It differs from a tuple as an index, and under `==`."""

    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return type(other) is Listed and super().__eq__(other)


def is_sequence(value: Any) -> TypeGuard[tuple[Any, ...]]:
    return type(value) in (tuple, Listed)


def what_is(value: Any) -> str:
    """For refusals."""
    if is_number(value):
        return f"a number of type {describe(value.kinds)}"
    if isinstance(value, Known):
        return getattr(value.value, "what", "a string" if isinstance(value.value, str) else "a value")
    return getattr(value, "what", "a tuple or a list" if is_sequence(value) else "a value")


class Compound:
    """The base of the values that are no numbers and no plain tuples. Each is a tuple of its parts all the same.

    So jumps carry it, and where paths meet its parts are merged one by one. What must not vary is a `Known` part.
    """

    what = "something"

    def item(self, writer: Writer, index: Any) -> Any:
        raise Unsupported(f"it indexes {self.what}")

    def set_item(self, writer: Writer, index: Any, value: Any) -> None:
        raise Unsupported(f"it assigns to a part of {self.what}, which is a value: make a new one")

    def length(self, writer: Writer) -> Number:
        raise Unsupported(f"it takes the length of {self.what}")

    def is_short(self, writer: Writer) -> bool:
        """Whether an operation on all its elements can be written out. Otherwise it takes a loop."""
        return True

    def items(self, writer: Writer) -> tuple[Any, ...]:
        """What unpacking gives."""
        if (count := writer.constant(self.length(writer), "a length")) > MAX_ITEMS:
            raise Unsupported(f"it takes more than {MAX_ITEMS} elements of {self.what} at once: loop over them")
        return tuple(self.item(writer, Known(k)) for k in range(count))

    def attribute(self, writer: Writer, name: str) -> Any:
        raise Unsupported(f"it uses the attribute {name} of {self.what}")

    def method(self, writer: Writer, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """For an attribute that was a `Method`."""
        raise NotImplementedError

    def operate(self, writer: Writer, symbol: str, args: Sequence[Any]) -> Any:
        """It is one of `args`. `symbol` may also be a ufunc's name."""
        raise Unsupported(f"it applies {symbol} to {self.what}")

    def augment(self, writer: Writer, symbol: str, other: Any) -> Any:
        return self.operate(writer, symbol, (self, other))

    def shown(self, writer: Writer) -> list[Any]:
        """The strings and values that `print` shows in turn."""
        raise Unsupported(f"it prints {self.what}: print its elements")

    def widened(self, other: Any) -> Any:
        """The same value, in a form that `other` can be aligned to."""
        return self

    def aligned(self, other: Any) -> Any:
        """`other`, with parts that match this value's if it can have them."""
        return other


class Method(NamedTuple):
    owner: Any
    name: Known


class Writer:
    """If `exact`, numbers are Python's, or else the program fails. Otherwise each has one type and wraps as NumPy's."""

    def __init__(self, inputs: int, exact: bool = True) -> None:
        self.exact = exact
        self.body: list[Statement] = []
        self.depth = 0
        self.place = ""  # the line being translated
        self.places: dict[Variable, str] = {}
        self.is_inline = False  # The code is our own, so the user's line stays the place.
        self.steps = 0  # the instructions that have been translated
        self.sites: dict[Site, int] = {}
        self.surprising = False  # A result may have a type that is not among its kinds.
        self.checks_indices = True
        self.limits: dict[Number, Number] = {}  # for counters that start at 0 or above, what they stay below
        self.sizes: dict[Memory, int] = {}
        self.grid: Grid | None = None  # of the parallel loop that is being written
        self.position: Number = Known(0)  # of the element, in a vectorized function that draws
        self.members: Mapping[Any, Mapping[str, Any]] = {}  # of each class of records
        self.refinements: dict[Number, tuple[Any, Any, Any]] = {}  # by condition: a value, what it is if so, and if not
        self.given: Sequence[Any] = ()  # the inputs of the call at hand, if the program may depend on them
        self.assumed: dict[int, Any] = {}  # those of them that it does depend on
        self.at_least: dict[int, int] = {}  # and lower bounds on others, which spare it checks
        self._definitions: dict[Variable, Compute] = {}
        self._numbers = itertools.count(inputs)

    def site(self, reason: str | tuple[str | Field, ...], error: type[BaseException] = ValueError) -> int:
        site = Site((reason,) if isinstance(reason, str) else reason, self.place, error)
        return self.sites.setdefault(site, len(self.sites))

    def variable(self, kinds: Kinds) -> Variable:
        self.places[variable := Variable(next(self._numbers), kinds, self.depth)] = self.place
        return variable

    def call(self, callee: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def inline(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call one of our own Python functions, which captures no numbers."""
        raise NotImplementedError

    def constant(self, value: Any, what: str) -> int:
        """An integer that the compiler must know. If it comes from arguments, the program holds only for these."""
        if is_number(value) and dtype_of(value).kind in "iu":
            if isinstance(value, Known):
                return int(value.value)
            if value.number < len(self.given):
                return int(self.assumed.setdefault(value.number, self.given[value.number]))
            if (made := self._definitions.get(value)) and made.op in _FOLDED:
                return int(_FOLDED[made.op](*(self.constant(x, what) for x in made.args)))
        raise Unsupported(f"{what} is no integer that is known at the call: make it of constants, arguments and shapes")

    def peek(self, value: Number) -> int | None:
        """What `constant` would give, without tying the program to it."""
        assumed, self.assumed = self.assumed, {}
        try:
            return self.constant(value, "")
        except Unsupported:
            return None
        finally:
            self.assumed = assumed

    def reaches(self, extent: Number, least: int) -> bool:
        """Whether it is known to be so large. If it is an argument, the program holds only for those that are."""
        if isinstance(extent, Known):
            return bool(extent.value >= least)
        if is_enough := extent.number < len(self.given) and bool(self.given[extent.number] >= least):
            self.at_least[extent.number] = max(least, self.at_least.get(extent.number, 0))
        return is_enough

    # Operations

    def compute(self, op: str | Foreign, kinds: Kinds, *args: Number, failure: str = "") -> Variable:
        """With `failure`, which is the reason to give for one, the operation is checked."""
        if not self.exact:
            op, failure = "cast" if op in ("convert", "exact") else op, ""
        statement = Compute(self.variable(kinds), op, args, self.site(failure) if failure else None)
        self.body.append(statement)
        self._definitions[statement.target] = statement
        return statement.target

    def fail(self, condition: Number, reason: str, error: type[BaseException] = ValueError) -> None:
        if condition != FALSE:
            self.body.append(Fail(condition, self.site(reason, error)))

    def joined(self, numbers: Sequence[Number]) -> Kinds:
        """The types of a variable that holds any of these."""
        kinds = union(kind for x in numbers for kind in x.kinds)
        if self.exact or len(kinds) == 1:
            return kinds
        dtype = held_as(kinds)
        if set(kinds) <= set(PYTHON_KINDS.values()):
            return (PYTHON_KINDS[dtype.kind],)
        may_be_long = any(isinstance(x, Variable) and x.kinds == (int,) for x in numbers)
        return (np.int64 if may_be_long and dtype.kind in "iu" and dtype.itemsize < 8 else dtype.type,)

    def convert(self, value: Number, kinds: Kinds, exactly: bool = False) -> Number:
        """It fails outside the range of an integer, or if it is to be done `exactly` and is not."""
        dtype = held_as(kinds)
        if isinstance(value, Variable) and value.kinds == kinds:
            return value
        if dtype_of(value).kind == "c" and dtype.kind not in "bc":
            raise Unsupported(f"a complex number is converted to {describe(kinds)}")
        if isinstance(value, Known) and (folded := _folded(value, dtype, exactly)) and len(kinds) == 1:
            return Known(kinds[0](folded.value))
        if isinstance(value, Known):
            value = _folded(value, dtype, exactly) or _in_range(value)
        op = "exact" if exactly else "convert"
        return self.compute(op, kinds, value, failure=f"a number does not fit {describe(kinds)}")

    def held(self, value: Number, dtype: DType, exactly: bool = False) -> Number:
        """`value` as an operand of an operation in `dtype`."""
        same = isinstance(value, Variable) and dtype_of(value) == dtype
        return value if same else self.convert(value, (dtype.type,), exactly)

    def truth(self, value: Any) -> Number:
        if is_number(value) and isinstance(value, Variable):
            return value if value.kinds == (bool,) else self.compute("cast", (bool,), value)
        if is_sequence(value):
            return Known(bool(value))
        if isinstance(value, Known) and (value.kinds or isinstance(value.value, str | None)):
            return Known(bool(value.value))
        raise Unsupported(f"it tests the truth of {what_is(value)}, which is no number")

    def negation(self, condition: Number) -> Number:
        if isinstance(condition, Known):
            return Known(not condition.value)
        negated = self.compute("logical_not", (bool,), condition)
        if condition in self.refinements:
            value, chosen, otherwise = self.refinements[condition]
            self.refinements[negated] = value, otherwise, chosen
        return negated

    def select(self, condition: Number, chosen: Any, otherwise: Any) -> Any:
        if isinstance(condition, Known):
            return chosen if condition.value else otherwise
        if chosen == otherwise or UNSET in (chosen, otherwise):
            return otherwise if chosen is UNSET else chosen
        chosen, otherwise = _aligned([chosen, otherwise])
        if isinstance(chosen, tuple) and type(chosen) is type(otherwise) and len(chosen) == len(otherwise):
            return tuple.__new__(type(chosen), [self.select(condition, a, b) for a, b in zip(chosen, otherwise)])
        if not (is_number(chosen) and is_number(otherwise)):
            raise Unsupported(f"it chooses between {what_is(chosen)} and {what_is(otherwise)}, which are no numbers")
        kinds = self.joined([chosen, otherwise])
        return self.compute(
            "where", kinds, condition, *(self.held(x, held_as(kinds), True) for x in (chosen, otherwise))
        )

    # Control flow

    def jump(self, condition: Number, value: Any) -> Arrival:
        reason = "a variable changes its type, and its value does not fit the new one"
        jump = Jump(condition, self.site(reason) if self.exact else None)
        self.body.append(jump)
        return jump, value

    def merge(self, options: Sequence[Any], params: dict[Variable, None], depth: int) -> Any:
        """The value that stands for any of `options`. Where they differ it has variables at `depth`, from `params`."""
        present = _aligned([x for x in options if x is not UNSET] or [UNSET])
        first = present[0]
        if isinstance(first, tuple):
            if any(type(x) is not type(first) or len(x) != len(first) for x in present):
                return CONFLICT
            absent = (UNSET,) * (options[0] is UNSET)
            return tuple.__new__(type(first), [self.merge(absent + x, params, depth) for x in zip(*present)])
        if all(x == first for x in present) and not (isinstance(first, Variable) and first.depth > self.depth):
            return first
        if not all(map(is_number, present)):
            return CONFLICT
        kinds = self.joined(present)
        # Only what a loop's state has had here stays. Another parameter may have been assigned to this variable.
        if options[0] is UNSET or first not in params or first.kinds != kinds:
            params[first := Variable(next(self._numbers), kinds, depth)] = None
        return first

    def loosened(self, value: Any, params: dict[Variable, None], depth: int) -> Any:
        """A parameter in place of a number that a loop is sure to change."""
        if not is_number(value) or value in params:
            return value
        params[param := Variable(next(self._numbers), value.kinds, depth)] = None
        return param

    def label(self, merged: Any, params: Collection[Variable], arrivals: Sequence[Arrival]) -> Label:
        """Complete the jumps whose values have been merged."""
        label = Label(next(self._numbers), tuple(param for param, _ in _pairs(merged, merged, params)))
        for jump, value in arrivals:
            jump.label, jump.args = label, [arg for _, arg in _pairs(merged, value, params)]
        return label

    def land(self, arrivals: Sequence[Arrival]) -> Any:
        params: dict[Variable, None] = {}
        merged = self.merge([value for _, value in arrivals], params, self.depth)
        self.body.append(self.label(merged, params, arrivals))
        return merged


def _aligned(options: list[Any]) -> list[Any]:
    if Listed in map(type, options):
        options = [Listed(x) if is_sequence(x) else x for x in options]
    model = next((x for x in options if isinstance(x, Compound)), None)
    if model is None:
        return options
    for option in options:
        model = model.widened(option)
    return [model.aligned(x) for x in options]


def _pairs(merged: Any, value: Any, params: Collection[Variable]) -> Iterator[tuple[Variable, Number | None]]:
    if isinstance(merged, Compound):
        value = merged.aligned(value)
    if isinstance(merged, tuple):
        for part, own in zip(merged, itertools.repeat(UNSET) if value is UNSET else value):
            yield from _pairs(part, own, params)
    elif isinstance(merged, Variable) and merged in params:
        if isinstance(value, Known) and value is not UNSET:
            value = _folded(value, dtype_of(merged), True) or _in_range(value)
        yield merged, None if value is UNSET else value


def _folded(known: Known, dtype: DType, exactly: bool) -> Known | None:
    try:
        with np.errstate(all="ignore"):
            value = dtype.type(np.asarray(known.value).item())
    except (OverflowError, ValueError):
        return None
    return None if exactly and value.item() != known.value and value == value else Known(value)


def _in_range(known: Known) -> Known:
    if type(known.value) is int and not -(2**63) <= known.value < 2**63:
        raise Unsupported("an integer needs more than 64 bits")
    return known
