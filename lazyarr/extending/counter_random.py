"""`random.counter_rng`: random numbers that are a function of their position, and so are made inside kernels."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.random import SeedSequence

from lazyarr.core.array import hosted, laid_out
from lazyarr.core.context import lock
from lazyarr.extending import choices
from lazyarr.extending.element_draws import Replay, Source
from lazyarr.frontend.api.dispatch import call_function
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.pickling import opened
from lazyarr.frontend.recording.operands import FLOAT64, INT64, WEAK, align, apply, as_array, elementwise
from lazyarr.frontend.recording.placement import placed
from lazyarr.graph.layout import Shape, dense
from lazyarr.graph.node import INDEX, Node, constant, spread
from lazyarr.ops import philox, variates
from lazyarr.ops.elements import DType
from lazyarr.routines.conventions import shape_of
from lazyarr.scalar.captures import Compilable, Snapshot
from lazyarr.scalar.program import Known

VERSION = 1  # of pickles
# Counts are made in float64, which has every integer up to twice this.
MAX_COUNT = 2**52
_UINT64 = np.dtype(np.uint64)


class CounterGenerator(Compilable):
    """Element i of an array, in C order, comes from the Philox block with the counter (i, stream).

    An array takes the next stream, or the next half of one if it needs only 64 bits for each element.
    A compiled function takes a stream at each call, whose first 64 bits are the key of all that it draws.
    """

    def __init__(self, seed: int | SeedSequence) -> None:
        self._seed = operator.index(seed.generate_state(1, np.uint64)[0] if isinstance(seed, SeedSequence) else seed)
        if not 0 <= self._seed < 2**64:
            raise ValueError(f"the seed must be at least 0 and less than 2**64, not {seed}")
        self._sequence = seed if isinstance(seed, SeedSequence) else SeedSequence(self._seed)
        self._halves = 0  # of streams, used so far
        Snapshot.may_draw = True

    def __repr__(self) -> str:
        return f"<counter_rng({self._seed}) at stream {self._halves / 2}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return counter_rng, (self._seed,), {"version": VERSION, "halves": self._halves, "sequence": self._sequence}

    def __setstate__(self, state: int | tuple[int, SeedSequence] | dict[str, Any]) -> None:
        if isinstance(state, int):  # The first release stored only this.
            self._halves = state
        elif isinstance(state, tuple):  # It had no version yet.
            self._halves, self._sequence = state
        else:
            state = opened(state, VERSION, "counter_rng")
            self._halves, self._sequence = state["halves"], state["sequence"]

    def spawn(self, n_children: int) -> list[CounterGenerator]:
        """New generators, independent of this one, of each other and of those that it has spawned before."""
        if operator.index(n_children) < 0:
            raise ValueError("n_children must not be negative")
        return [CounterGenerator(child) for child in self._sequence.spawn(n_children)]

    @placed
    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """Floats in [0, 1)."""
        return self._standard(variates.UNIT, size, dtype)

    @placed
    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """Normal numbers with the mean 0 and the standard deviation 1."""
        return self._standard(variates.NORMAL, size, dtype)

    @placed
    def standard_exponential(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """Exponential numbers with the mean 1."""
        return self._standard(variates.EXPONENTIAL, size, dtype)

    @placed
    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = np.float64) -> Any:
        """Gamma numbers with the scale 1."""
        shape, dtype = _not_negative("shape", shape), _float_dtype(dtype)
        return _delivered(self._draw(variates.GAMMA, dtype, _shape(size, shape), (shape, dtype)), size)

    @placed
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """`low + (high - low) * random`."""
        low, high = _floats(low), _floats(high)
        shape, width = _shape(size, low, high), high - low
        if not np.all(np.isfinite(width)):
            raise OverflowError("high - low range exceeds valid bounds")
        if np.any(width < 0):
            raise ValueError("high - low < 0")
        return _delivered(self._draw(variates.UNIT[8], FLOAT64, shape) * width + low, size)

    @placed
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Normal numbers with the mean `loc` and the standard deviation `scale`."""
        loc, scale = _floats(loc), _not_negative("scale", scale)
        return _delivered(self._draw(variates.NORMAL[8], FLOAT64, _shape(size, loc, scale)) * scale + loc, size)

    @placed
    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        """`exp(normal(mean, sigma))`."""
        mean, sigma = _floats(mean), _not_negative("sigma", sigma)
        normal = self._draw(variates.NORMAL[8], FLOAT64, _shape(size, mean, sigma)) * sigma + mean
        return _delivered(elementwise("exp", FLOAT64, [normal], [FLOAT64]) if normal.size else normal, size)

    @placed
    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Exponential numbers with the mean `scale`."""
        scale = _not_negative("scale", scale)
        return _delivered(self._draw(variates.EXPONENTIAL[8], FLOAT64, _shape(size, scale)) * scale, size)

    @placed
    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """Gamma numbers with the mean `shape * scale`."""
        shape, scale = _not_negative("shape", shape), _not_negative("scale", scale)
        drawn = self._draw(variates.GAMMA, FLOAT64, _shape(size, shape, scale), (shape, FLOAT64))
        return _delivered(drawn * scale, size)

    @placed
    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        """Beta numbers with the mean `a / (a + b)`."""
        a, b = _floats(a), _floats(b)
        if np.any(a <= 0) or np.any(b <= 0):
            raise ValueError("a <= 0 or b <= 0")
        return _delivered(self._draw(variates.BETA, FLOAT64, _shape(size, a, b), (a, FLOAT64), (b, FLOAT64)), size)

    @placed
    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """Poisson counts with the mean `lam`."""
        lam = _between("lam", _floats(lam), MAX_COUNT)
        return _delivered(self._draw(variates.POISSON, INT64, _shape(size, lam), (lam, FLOAT64)), size)

    @placed
    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The successes in `n` trials, each of which has the chance `p`."""
        if type(n) is not int and (n := as_array(n)).dtype.kind not in "biu":
            raise TypeError(f"n must be an integer, not {n.dtype}")
        n, p = _between("n", n if type(n) is int else n.astype(INT64), MAX_COUNT), _between("p", _floats(p), 1)
        return _delivered(self._draw(variates.BINOMIAL, INT64, _shape(size, n, p), (n, INT64), (p, FLOAT64)), size)

    @placed
    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
    ) -> Any:
        """Items of `a` along `axis`, or of `arange(a)`, with the chances `p`. Their order is always random."""
        items = as_array(a)
        if not items.ndim and items.dtype.kind not in "iu":
            raise ValueError(f"a must be a sequence or an integer, not {a!r}")
        count = items.shape[normalize_axis_index(axis, items.ndim)] if items.ndim else int(items)
        picks = _delivered(choices.positions(self, count, _shape(size), replace, p), size)
        return call_function(np.take, (items, picks, axis), {}) if items.ndim else picks

    @placed
    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        """Integers from `low` up to `high`, which is included only with `endpoint`. One bound alone is `high`."""
        dtype = np.dtype(dtype)
        if dtype.kind not in "biu" or not dtype.isnative:
            raise TypeError(f"integers gives integers or booleans, not {dtype}")
        low, high = map(_integers, (0, low) if high is None else (low, high))
        shape, highest = _shape(size, low, high), high - (not endpoint)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if np.any(low < least) or np.any(highest > most):
            raise ValueError(f"low or high is out of bounds for {dtype}")
        if np.any(low > highest):
            raise ValueError("low > high" if endpoint else "low >= high")
        start, largest = (as_array(np.array(x % 2**64, _UINT64)) for x in (low, highest - low))
        drawn = as_array(self._draw(variates.UP_TO, _UINT64, shape, (largest, _UINT64)) + start)
        return _delivered(drawn.astype(dtype), size, python=False)

    def _captured(self, snapshot: Snapshot) -> tuple[Any, Any]:
        if self not in snapshot.generators:
            key = np.uint64(philox.first_word(-(-self._halves // 2), self._seed))
            snapshot.generators[self] = Source(Known(snapshot.number(key)), Known(type(self))), Replay(key, type(self))
        return snapshot.generators[self]

    def _take_stream(self) -> None:
        self._halves += 2 + self._halves % 2

    def _standard(self, names: dict[int, tuple[str, ...]], size: Any, dtype: Any) -> Any:
        dtype = _float_dtype(dtype)
        return _delivered(self._draw(names[dtype.itemsize], dtype, _shape(size)), size)

    def _draw(self, names: tuple[str, ...], dtype: DType, shape: Shape, *parameters: tuple[Any, DType]) -> Array:
        needed = 2 // len(names)
        with lock:
            first = self._halves + self._halves % needed
            (stream, half), self._halves = divmod(first, 2), first + needed
        if not (size := math.prod(shape)):
            return hosted(np.empty(shape, dtype))
        index = Node(INDEX, None, (), shape, size, INT64)
        others, _ = align([x for x, _ in parameters], [x for _, x in parameters], shape, list(range(len(shape))))
        # Each use of a bare scalar is an argument of its own, so two halves would not know that they share a block.
        shared = [apply("cast", x.dtype, x) for x in (constant(stream, INT64), constant(self._seed, _UINT64))]
        node = apply(names[half], dtype, index, *shared, *others)
        return laid_out(spread(node, shape), dense(shape))


def counter_rng(seed: int | SeedSequence) -> CounterGenerator:
    """A generator whose bits depend on `seed` and on nothing else: not the device, the threads, or what is fused."""
    return CounterGenerator(seed)


counter_rng.__module__ = "lazyarr.random"  # A pickle names no private module.


def _floats(value: Any) -> Any:
    if type(value) in WEAK:
        return float(value)
    if (array := as_array(value)).dtype.kind not in "biuf":
        raise TypeError(f"a parameter must be real, not {array.dtype}")
    return array if array.dtype == FLOAT64 else array.astype(FLOAT64)


def _float_dtype(dtype: Any) -> DType:
    if (found := np.dtype(dtype)) not in (np.float32, np.float64):
        raise TypeError(f"the dtype must be float32 or float64, not {found}")
    return found  # type: ignore[no-any-return]


def _not_negative(name: str, value: Any) -> Any:
    """As in NumPy, a NaN passes, and gives NaNs."""
    if np.any((value := _floats(value)) < 0):
        raise ValueError(f"{name} < 0")
    return value


def _between(name: str, value: Any, most: int) -> Any:
    if not np.all((value >= 0) & (value <= most)):
        raise ValueError(f"{name} must be at least 0 and at most {most:,}")
    return value


def _integers(value: Any) -> Any:
    """As Python's, since a bound may lie just outside the dtype."""
    if type(value) is int:
        return value
    if (host := np.asarray(value)).dtype.kind not in "biu":
        raise TypeError(f"a bound must be an integer, not {host.dtype}")
    return host.astype(object) if host.ndim else int(host)


def _shape(size: Any, *parameters: Any) -> Shape:
    common = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in parameters))
    shape = common if size is None else shape_of(size)
    if np.broadcast_shapes(common, shape) != shape:
        raise ValueError(f"the parameters have the shape {common}, which does not broadcast to the size {shape}")
    return shape


def _delivered(array: Array, size: Any, python: bool = True) -> Any:
    """Without a size NumPy's generators give one number."""
    if size is not None or array.ndim:
        return array
    number = np.asarray(memory.read(as_array(array)))[()]
    return number.item() if python else number
