"""`bincount` and histograms, as scatters that add."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sized
from typing import Any

import numpy as np

from lazyarr.core.array import lazy
from lazyarr.core.modest import Modest
from lazyarr.engine.settings import current, widest_float
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.api.results import get
from lazyarr.frontend.array import Array, is_pending
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording.gathering import lookup
from lazyarr.frontend.recording.operands import FLOAT64, INT64, align, as_array, converted
from lazyarr.frontend.recording.tracking import is_tracked
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import SCATTER, Node, Scatter, constant, spread
from lazyarr.ops.elements import COMPUTED, DType
from lazyarr.routines.searching import rank, table_of

# `bincount` first tries so many bins, which saves a pass over the data to find how many it needs.
LIKELY_BINS = 2048
_NEGATIVE = "'list' argument must have no negative elements"
MAX_AXES = 32


def _sums(bins: Array, weights: Any, size: int, dtype: DType, start: float = 0) -> Array:
    """The sum of the `weights` in each of `size` bins, where `bins` has one axis and is known to be in range."""
    (places, amounts), _ = align([bins, weights], [INT64, dtype], bins.shape)
    attr, blank = Scatter(Layout(bins.shape, (0,)), "add", False), spread(constant(start, dtype), (size,))
    return lazy(Node(SCATTER, attr, (blank, places, amounts), (size,), size, dtype), (size,))


@routine(np.bincount, computes=False, shortcut=Modest())
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    index, least = as_array(x), operator.index(minlength)
    amounts = None if weights is None else as_array(weights)
    if index.ndim != 1 or not index.size or least < 0 or (amounts is not None and amounts.shape != index.shape):
        return EAGER
    unfit = amounts is not None and (amounts.dtype.kind not in "biuf" or is_tracked(amounts))
    if unfit or not np.can_cast(index.dtype, INT64):
        return NotImplemented
    index = converted(index, INT64)
    # A sum that starts at -0.0 and adds no -0.0 is still that only if nothing was added.
    terms, dtype = (1, INT64) if amounts is None else (converted(amounts, FLOAT64) + 0.0, FLOAT64)

    if current().device != "cpu":  # The sums stay there, and only the range of the index is read.
        memory.evaluate_all(limits := [index.min(), index.max()])
        if int(limits[0]) < 0:
            raise ValueError(_NEGATIVE)
        size = max(least, int(limits[1]) + 1)
        return _sums(index.clip(0, size - 1), terms, size, dtype)

    def attempt(size: int) -> Any:
        """With one more bin at each end, for what is out of range."""
        sums = memory.read(_sums(index.clip(-1, size) + 1, terms, size + 2, dtype, -0.0))
        used = (sums != 0) | (False if amounts is None else ~np.signbit(sums))
        if used[0]:
            raise ValueError(_NEGATIVE)
        length = max(least, len(used) - 1 - int(used[::-1].argmax()))
        return None if used[-1] else memory.take_over(sums[1 : length + 1] + 0)

    size = max(least, LIKELY_BINS)
    if policy.scatters_now(index.size, size, adds=True):
        return EAGER
    # An index at hand costs little to look at first. Either way the same sums are taken.
    if is_pending(index) and (counts := attempt(size)) is not None:
        return counts
    size = max(size, int(index.max()) + 1)
    return EAGER if policy.scatters_now(index.size, size, adds=True) else attempt(size)


def _can_bin(data: Array, edges: Any) -> bool:
    return np.result_type(edges.dtype, data.dtype) in COMPUTED and len(edges) > 1 and not np.isnan(edges).any()


def _bins_of(data: Any, edges: Any, even: bool) -> tuple[Any, Any]:
    """The bin of each value, and whether it is in any."""
    common, count = np.result_type(edges.dtype, data.dtype), len(edges) - 1
    values, table = converted(data, common), table_of(as_array(edges), common)
    width = (float(edges[-1]) - float(edges[0])) / count if even else 0
    if sys.float_info.min < width < math.inf and widest_float() == FLOAT64:
        # The formula may be one bin off, and the edges decide.
        place = (values.astype(FLOAT64) - float(edges[0])) * (1 / width)
        guess = place.astype(np.int32 if count < 1 << 30 else INT64).clip(0, count - 1).astype(INT64)
        index = guess - (values < lookup(table, guess)) + (values >= lookup(table, guess + 1))
    else:
        index = rank(table, values, right=True) - 1
    return index.clip(0, count - 1), (values >= edges[0]) & (values <= edges[-1])


@routine(np.histogram, computes=False)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    data, amounts = as_array(a), None if weights is None else as_array(weights)
    if not data.size or not data.ndim or (amounts is not None and amounts.shape != data.shape):
        return EAGER
    dtype = INT64 if amounts is None else amounts.dtype
    if isinstance(bins, str) or data.dtype.kind not in "iuf" or dtype not in (INT64, FLOAT64):
        return NotImplemented
    even = np.ndim(bins) == 0
    sample = [data.min(), data.max()] if even and range is None else []
    memory.evaluate_all(sample)
    sample, bins, limits = get((sample, bins, range))
    edges = np.histogram_bin_edges(np.array(sample, data.dtype), bins, limits)
    count = len(edges) - 1
    if not _can_bin(data, edges):
        return NotImplemented
    index, inside = _bins_of(data.reshape(-1), edges, even)
    index = FUNCTIONS[np.where](inside, index, count)
    counts = _sums(index, 1 if amounts is None else amounts.reshape(-1), count + 1, dtype)[:count].copy()
    heights = counts / np.diff(edges).astype(FLOAT64) / counts.sum() if density else counts
    return heights, memory.take_over(edges.copy())


def _in_boxes(columns: list[Array], bins: Any, range: Any, density: Any, weights: Any) -> Any:
    amounts = None if weights is None else as_array(weights)
    arrays = columns if amounts is None else [*columns, amounts]
    if not columns or not columns[0].size or any(x.shape != (columns[0].size,) for x in arrays):
        return EAGER
    if policy.is_brief(2 * columns[0].size):
        return EAGER
    if any(x.dtype.kind not in "iuf" or is_tracked(x) for x in arrays) or widest_float() != FLOAT64:
        return NotImplemented
    dtype = np.result_type(*(x.dtype for x in columns))
    columns = [converted(x, dtype) for x in columns]
    bins, limits = get((bins, range))
    is_open = limits is None or any(x is None for x in limits)
    sample = [(x.min(), x.max()) for x in columns] if is_open else []
    memory.evaluate_all([end for ends in sample for end in ends])
    # NumPy finds the edges, or objects to the arguments.
    blank, edges = np.histogramdd(
        np.array(get(sample), dtype).T if is_open else np.empty((0, len(columns)), dtype), bins, limits
    )
    if not all(map(_can_bin, columns, edges)):
        return NotImplemented
    box: Any = 0
    inside: Any = True
    for column, own in zip(columns, edges):
        widths = np.diff(own.astype(FLOAT64))
        is_even = bool(np.isfinite(widths).all() and np.ptp(widths) * len(widths) < widths.min() / 2)
        index, within = _bins_of(column, own, is_even)
        box, inside = box * len(widths) + index, inside & within
    terms, total = (1, INT64) if amounts is None else (amounts, FLOAT64)
    sums = _sums(FUNCTIONS[np.where](inside, box, blank.size), terms, blank.size + 1, total)
    # NumPy's result is the inside of a larger array.
    rim = FUNCTIONS[np.zeros]([n + 2 for n in blank.shape])
    heights = counts = rim[(slice(1, -1),) * blank.ndim]
    counts[...] = sums[:-1].reshape(blank.shape)
    for axis, own in enumerate(edges if density else ()):
        heights = heights / np.diff(own).reshape(-1, *[1] * (len(edges) - 1 - axis))
    return heights / counts.sum() if density else heights, [memory.take_over(x.copy()) for x in edges]


@routine(np.histogramdd, computes=False)
def histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if isinstance(sample, list | tuple):
        columns = [as_array(x) for x in sample] if len(sample) <= MAX_AXES else []
    else:
        points = as_array(sample)
        columns = [points] if points.ndim != 2 else list(points.T) if points.shape[1] <= MAX_AXES else []
    return _in_boxes(columns, bins, range, density, weights)


@routine(np.histogram2d, computes=False)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    is_shared = isinstance(bins, Sized) and getattr(bins, "shape", None) != () and len(bins) not in (1, 2)
    found = _in_boxes([as_array(x), as_array(y)], [bins, bins] if is_shared else bins, range, density, weights)
    return (found[0], *found[1]) if isinstance(found, tuple) else found
