"""`random.counter_rng`: random numbers that are a function of their position, and so are made inside kernels."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lazyarr.core.array import hosted, laid_out
from lazyarr.extending import philox
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording.operands import FLOAT64, INT64, WEAK, align, apply, as_array
from lazyarr.frontend.recording.placement import placed
from lazyarr.graph.layout import Shape, dense
from lazyarr.graph.node import INDEX, Node, constant, spread
from lazyarr.ops.elements import DType
from lazyarr.routines.conventions import shape_of

_UINT64 = np.dtype(np.uint64)


class CounterGenerator:
    """Element i of an array, in C order, comes from the Philox block with the counter (i, stream).

    An array takes the next stream, or the next half of one if it needs only 64 bits for each element.
    """

    def __init__(self, seed: int) -> None:
        self._seed = operator.index(seed)
        if not 0 <= self._seed < 2**64:
            raise ValueError(f"the seed must be at least 0 and less than 2**64, not {seed}")
        self._halves = 0  # of streams, used so far

    def __repr__(self) -> str:
        return f"<counter_rng({self._seed}) at stream {self._halves / 2}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return counter_rng, (self._seed,), self._halves

    def __setstate__(self, halves: int) -> None:
        self._halves = halves

    @placed
    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """Floats in [0, 1)."""
        dtype = np.dtype(dtype)
        if dtype not in (np.float32, np.float64):
            raise TypeError(f"random gives float32 or float64, not {dtype}")
        return _delivered(self._draw(philox.UNIT if dtype == FLOAT64 else philox.UNIT32, dtype, _shape(size)), size)

    @placed
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """`low + (high - low) * random`."""
        low, high = _floats(low), _floats(high)
        shape, width = _shape(size, low, high), high - low
        if not np.all(np.isfinite(width)):
            raise OverflowError("high - low range exceeds valid bounds")
        if np.any(width < 0):
            raise ValueError("high - low < 0")
        return _delivered(self._draw(philox.UNIT, FLOAT64, shape) * width + low, size)

    @placed
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Normal numbers with the mean `loc` and the standard deviation `scale`."""
        loc, scale = _floats(loc), _floats(scale)
        shape = _shape(size, loc, scale)
        if np.any(scale < 0):
            raise ValueError("scale < 0")
        return _delivered(self._draw(philox.NORMAL, FLOAT64, shape) * scale + loc, size)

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
        drawn = as_array(self._draw(philox.UP_TO, _UINT64, shape, largest) + start)
        return _delivered(drawn.astype(dtype), size, python=False)

    def _draw(self, names: tuple[str, ...], dtype: DType, shape: Shape, *more: Array) -> Array:
        needed = 2 // len(names)
        first = self._halves + self._halves % needed
        (stream, half), self._halves = divmod(first, 2), first + needed
        if not (size := math.prod(shape)):
            return hosted(np.empty(shape, dtype))
        index = Node(INDEX, None, (), shape, size, INT64)
        others, _ = align(more, [_UINT64] * len(more), shape, list(range(len(shape))))
        # Each use of a bare scalar is an argument of its own, so two halves would not know that they share a block.
        shared = [apply("cast", x.dtype, x) for x in (constant(stream, INT64), constant(self._seed, _UINT64))]
        node = apply(names[half], dtype, index, *shared, *others)
        return laid_out(spread(node, shape), dense(shape))


def counter_rng(seed: int) -> CounterGenerator:
    """A generator whose bits depend on `seed` and on nothing else: not the device, the threads, or what is fused."""
    return CounterGenerator(seed)


counter_rng.__module__ = "lazyarr.random"  # A pickle names no private module.


def _floats(value: Any) -> Any:
    if type(value) in WEAK:
        return float(value)
    if (array := as_array(value)).dtype.kind not in "biuf":
        raise TypeError(f"a parameter must be real, not {array.dtype}")
    return array if array.dtype == FLOAT64 else array.astype(FLOAT64)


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
