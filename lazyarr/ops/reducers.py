"""Reducers: identity, lift, combine and finish over a tuple state. They serve reductions, scans and scatters."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from lazyarr.ir.ssa import Builder, Value
from lazyarr.ir.types import F32, F64, I64
from lazyarr.ops import expansions
from lazyarr.ops.elementary.exact import two_sum
from lazyarr.ops.elements import COMPUTED, DType, Element, from_parts, parts
from lazyarr.ops.monoids import identity_of

State = Sequence[Value]


class Reducer:
    """Reduces elements of `dtype`, each given as `arity` operands.

    A reducer whose `combine` is dear has `runs`: it takes up to `RUN` elements by a cheap `step`
    into a state of another form, from `open` to `close`, and only then combines.
    """

    arity = 1
    runs = False
    exact = True  # Any grouping gives the same bits.
    in_order = False  # `step` must see positions rise.
    commutative = True  # Elements may be dealt out to lanes in turn.
    sequential = False  # No regrouping at all.

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.type = COMPUTED[dtype]
        self.width = 2 if dtype.kind == "c" else 1

    @property
    def any_order(self) -> bool:
        """Whether the bits are the same in whatever order the elements come."""
        return self.exact and self.commutative

    def identity(self, builder: Builder) -> State:
        raise NotImplementedError

    def combine(self, earlier: State, later: State) -> State:
        raise NotImplementedError

    def lift(self, operands: Sequence[Element]) -> State:
        return [x for operand in operands for x in parts(operand)]

    def finish(self, state: State) -> Element:
        return from_parts(state)

    def open(self, builder: Builder) -> State:
        return self.identity(builder)

    def step(self, run: State, operands: Sequence[Element]) -> State:
        return self.combine(run, self.lift(operands))

    def close(self, run: State) -> State:
        return run

    def absorb(self, state: State, run: State) -> State:
        """`state` with a run that has ended."""
        return self.combine(state, self.close(run))

    def fold(self, builder: Builder, operands: Sequence[Element]) -> Element:
        """Reduce at most one run of elements, to the same bits as a loop."""
        run = self.open(builder)
        for start in range(0, len(operands), self.arity):
            run = self.step(run, operands[start : start + self.arity])
        return self.finish(self.close(run))


class Monoid(Reducer):
    """An associative operation of the op table."""

    def __init__(self, name: str, dtype: DType) -> None:
        super().__init__(dtype)
        self.name = name
        self.exact = dtype.kind not in "fc" or name not in ("add", "multiply")
        # A product that is regrouped overflows at other places, and float16 stalls at other places.
        self.sequential = not self.exact and (name == "multiply" or dtype.itemsize == 2)
        # Of several complex numbers with a NaN in one part, an extreme is the first.
        self.commutative = dtype.kind != "c" or not self.exact

    def identity(self, builder: Builder) -> State:
        number = identity_of(self.name, self.dtype)
        imaginary = 0 if self.name == "multiply" else number
        return [builder.const(x, self.type) for x in (number, imaginary)[: self.width]]

    def combine(self, earlier: State, later: State) -> State:
        pair = [from_parts(earlier), from_parts(later)]
        return parts(expansions.expand(self.name, (self.dtype, self.dtype), self.dtype, pair))


class Product(Monoid):
    """A float product that may be regrouped, under `fast_math`."""

    def __init__(self, dtype: DType) -> None:
        super().__init__("multiply", dtype)
        self.sequential = False


class Sum(Reducer):
    """A float sum whose error is that of one run at any length: runs are added up in twice the precision."""

    runs = True
    exact = False

    def identity(self, builder: Builder) -> State:
        if self._widens(builder):
            return [builder.const(0, F64)] * self.width
        return [builder.const(0, self.type)] * (2 * self.width)

    def _widens(self, builder: Builder) -> bool:
        """Whether twice the precision is a float64, rather than a sum and its error."""
        return self.type is F32 and builder.has_float64

    def open(self, builder: Builder) -> State:
        return [builder.const(0, self.type)] * self.width

    def step(self, run: State, operands: Sequence[Element]) -> State:
        return [total + x for total, x in zip(run, parts(operands[0]))]

    def close(self, run: State) -> State:
        if self._widens(run[0].builder):
            return [x.to(F64) for x in run]
        # Adding -0.0 changes nothing, so the compiler drops the addition.
        return [*run, *[run[0].builder.const(-0.0, self.type)] * self.width]

    def combine(self, earlier: State, later: State) -> State:
        if self._widens(earlier[0].builder):
            return [a + b for a, b in zip(earlier, later)]
        sums = [two_sum(a, b) for a, b in zip(earlier[: self.width], later)]
        errors = [a + b + error for a, b, (_, error) in zip(earlier[self.width :], later[self.width :], sums)]
        return [total for total, _ in sums] + errors

    def absorb(self, state: State, run: State) -> State:
        """Half the work of `combine`. It may miss one rounding of the run's own size, but none of the total's."""
        if self._widens(run[0].builder):
            return super().absorb(state, run)
        totals = [total + x for total, x in zip(state, run)]
        return totals + [
            error + (x - (new - old)) for error, x, new, old in zip(state[self.width :], run, totals, state)
        ]

    def finish(self, state: State) -> Element:
        if self._widens(state[0].builder):
            return from_parts([x.to(F32) for x in state])
        # The error of an infinite sum is NaN.
        pairs = zip(state[: self.width], state[self.width :])
        return from_parts([total.builder.select(error.eq(error), total + error, total) for total, error in pairs])

    def fold(self, builder: Builder, operands: Sequence[Element]) -> Element:
        return from_parts(functools.reduce(lambda run, x: self.step(run, [x]), operands, self.open(builder)))


class SquaredDeviation(Reducer):
    """The sum of squared deviations from the mean, in one pass.

    The state is (count, pivot, mean - pivot, sum of squared deviations), merged by the rule of Chan,
    Golub and LeVeque. The pivot is an element, so values far from zero lose no digits.
    A run is (count, pivot, sum of x - pivot, sum of their squares), which needs no division.
    """

    runs = True
    exact = False

    def __init__(self, dtype: DType, masked: bool) -> None:
        super().__init__(dtype)
        self.arity = 1 + masked

    def identity(self, builder: Builder) -> State:
        return [builder.const(0, self.type)] * 4

    def step(self, run: State, operands: Sequence[Element]) -> State:
        count, pivot, total, squares = run
        x, *mask = self.lift(operands)
        pivot = x.builder.select(count.eq(0), x, pivot)
        deviation = x - pivot
        stepped = [count + 1, pivot, total + deviation, squares + deviation * deviation]
        return [x.builder.select(mask[0], new, old) for new, old in zip(stepped, run)] if mask else stepped

    def close(self, run: State) -> State:
        count, pivot, total, squares = run
        builder = count.builder
        mean = total / builder.apply("max", count, 1)
        overflowed = squares.eq(math.inf) & (abs(total) < math.inf)
        return [
            count,
            pivot,
            mean,
            builder.select(overflowed, squares, builder.apply("max", 0, squares - total * mean)),
        ]

    def combine(self, earlier: State, later: State) -> State:
        builder = earlier[0].builder
        count = earlier[0] + later[0]
        pivot = builder.select(earlier[0].eq(0), later[1], earlier[1])
        delta = (later[1] - pivot) + (later[2] - earlier[2])
        shift = delta * (later[0] / builder.apply("max", count, 1))
        return [count, pivot, earlier[2] + shift, earlier[3] + later[3] + shift * earlier[0] * delta]

    def finish(self, state: State) -> Element:
        return state[3]


class ArgExtreme(Reducer):
    """The position of the first largest or smallest value, or of the first NaN. Operands: value, position."""

    arity = 2
    in_order = True

    def __init__(self, dtype: DType, largest: bool) -> None:
        super().__init__(dtype)
        self.largest = largest

    def identity(self, builder: Builder) -> State:
        worst = identity_of("maximum" if self.largest else "minimum", self.dtype)
        return [builder.const(worst, self.type), builder.const(0, I64)]

    def _beats(self, new: Value, best: Value) -> Value:
        beats = ~(new <= best if self.largest else best <= new)
        return beats & best.eq(best) if self.type.kind == "f" else beats

    def step(self, run: State, operands: Sequence[Element]) -> State:
        later = self.lift(operands)
        beats = self._beats(later[0], run[0])
        return [beats.builder.select(beats, new, old) for new, old in zip(later, run)]

    def combine(self, earlier: State, later: State) -> State:
        wins = self._beats(later[0], earlier[0]) | (~self._beats(earlier[0], later[0]) & (later[1] < earlier[1]))
        return [wins.builder.select(wins, new, old) for new, old in zip(later, earlier)]

    def finish(self, state: State) -> Element:
        return state[1]


# What users have added. A name is a digest of the definition, because kernels are cached by name.
ADDED: dict[str, Reducer] = {}


@functools.cache
def reducer(name: str, dtype: DType) -> Reducer:
    if name in ADDED:
        return ADDED[name]
    match name:
        case "sum":
            return Sum(dtype)
        case "product":
            return Product(dtype)
        case "deviation" | "masked_deviation":
            return SquaredDeviation(dtype, masked=name == "masked_deviation")
        case "argmin" | "argmax":
            return ArgExtreme(dtype, largest=name == "argmax")
    return Monoid(name, dtype)
