"""Computes single nodes whose arguments are in memory, with the bits that a fused kernel gives.

NumPy does what it rounds as we do. Any other map runs through a kernel of that one operation, which serves all lengths.
"""

from __future__ import annotations

import contextlib
import functools
import struct
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.core.buffer import adopt, allocate
from lazyarr.core.context import answers, current
from lazyarr.core.fingerprint import Graph
from lazyarr.core.unfused import old_values, store_view
from lazyarr.engine import profiling
from lazyarr.engine.profiling import abridged
from lazyarr.engine.stored import plan_of
from lazyarr.graph.fingerprint import Fingerprint
from lazyarr.graph.layout import Layout, dense
from lazyarr.graph.node import (
    BUFFER,
    GATHER,
    INDEX,
    MAP,
    REDUCE,
    REQUIRE,
    SCALAR,
    SCAN,
    SCATTER,
    UPDATE,
    VIEW,
    Node,
    Reduction,
    Scatter,
)
from lazyarr.ir.nests import ORDERED_SCATTER, PARALLEL, SCANNED
from lazyarr.ops import table
from lazyarr.ops.elements import DType
from lazyarr.ops.monoids import MONOIDS

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from lazyarr.runtime.job import Executable

_EXACT = frozenset(
    (
        "add subtract multiply divide negative positive absolute fabs square sqrt floor ceil rint trunc sign signbit "
        "maximum minimum copysign isnan isinf isfinite logical_and logical_or logical_xor logical_not left_shift "
        "right_shift less less_equal greater greater_equal equal not_equal bitwise_and bitwise_or bitwise_xor invert"
    ).split()
)
_EXACT_ON_INTEGERS = frozenset({"floor_divide", "remainder", "clip"})
_EXACT_ON_COMPLEX = frozenset({"add", "subtract", "negative", "positive", "conjugate", "equal", "not_equal"})
_SUMS = ("sum", "deviation", "masked_deviation")
# A kernel of one operation is planned for these lengths. The longest is shared among threads.
_BLOCKS = (256, 8192, 65536)
_pack_word = struct.Struct("QQ").pack


@answers
def exact_ufunc(name: str, dtypes: Sequence[DType]) -> Any:
    """For the dtypes of the operands and the result."""
    kinds = {dtype.kind for dtype in dtypes}
    if name == "where":
        return np.where
    exact = _EXACT_ON_COMPLEX if "c" in kinds else _EXACT if "f" in kinds else _EXACT | _EXACT_ON_INTEGERS
    return getattr(np._core.umath, name) if name in exact else None  # type: ignore[attr-defined, unused-ignore]


@functools.lru_cache(1024)
def is_known(name: object) -> bool:
    """Whether this attribute of a node is one of our own operations. Users' may be slow, fail, or have schedules."""
    if isinstance(name, Reduction | Scatter):
        return name.reducer in MONOIDS or name.reducer in ("", "argmin", "argmax", *_SUMS)
    return type(name) is str and table.is_built_in(name)


@functools.lru_cache(1024)
def needs_kernel(name: object) -> bool:
    return isinstance(name, Reduction) and name.reducer in _SUMS


@contextlib.contextmanager
def listed(graph: Graph) -> Iterator[None]:
    """Tell the profiles of an unfused run. The kernels that it needs count as launches too."""
    steps = [node for node in graph.nodes if node.args and node.kind != VIEW]
    name = abridged([node.attr if node.kind == MAP else node.kind for node in reversed(steps)])
    read = sum(arg.size * arg.dtype.itemsize for node in steps for arg in node.args[node.kind == UPDATE :])
    written = sum((node.attr if node.kind == UPDATE else node).size * node.dtype.itemsize for node in steps)
    del steps
    start = time.perf_counter()
    yield
    event = profiling.Launch(name, profiling.user_line(), time.perf_counter() - start, read, written, 0)
    for profile in profiling.active():
        profile.unfused.append(event)


def values(node: Node, layout: Layout) -> NDArray[Any]:
    """Of a buffer or a scalar."""
    if node.kind == SCALAR:
        return np.broadcast_to(np.frombuffer(node.word, node.dtype, 1)[0], layout.shape)
    return node.buffer.view(node.dtype, layout)  # type: ignore[no-any-return]


def _over(node: Node, shape: tuple[int, ...]) -> NDArray[Any]:
    """The values of an argument, for a nest of `shape`."""
    own = values(node.args[0], node.attr) if node.kind == VIEW else values(node, dense(node.shape))
    return own.reshape(shape) if node.size > 1 else np.broadcast_to(own.reshape(()), shape)


def compute(node: Node) -> bool:
    """Returns whether it has settled the node."""
    with np.errstate(all="ignore"):
        found = _BY_KIND[node.kind](node)
    if isinstance(found, np.ndarray | np.generic):
        found = adopt(np.asarray(found, node.dtype, "C"))
    if found is not None:
        node.settle(found)
    return found is not None


def _map(node: Node) -> Any:
    if node.attr in ("real", "imag"):
        return getattr(_over(node.args[0], node.shape), node.attr).copy()
    length = max(block for block in _BLOCKS if block <= max(node.size, _BLOCKS[0]))
    padded = max(node.size, length)
    result, sources = allocate(padded * node.dtype.itemsize), list[Any]()
    for arg in node.args:
        if arg.size == 1:
            sources.append(_over(arg, ()).tobytes().ljust(16, b"\0"))
        else:
            store_view(arg)
            sources.append(arg.buffer if arg.size == padded else adopt(np.resize(_over(arg, (arg.size,)), padded)))
    operands = [(result, node.dtype.itemsize), *((x, arg.dtype.itemsize) for x, arg in zip(sources, node.args))]
    kernel = _kernel(node.attr, node.dtype, length, *[(arg.dtype, arg.size == 1) for arg in node.args])
    used = [operands[slot] for slot in kernel.slots]
    for start in (*range(0, padded - length, length), padded - length):  # The last block overlaps the one before.
        words = [x if type(x) is bytes else _pack_word(x.address + start * size, length * size) for x, size in used]
        kernel.run(b"".join(words), current().threads, None)
    return result


@functools.lru_cache(256)
def _kernel(name: str, dtype: DType, length: int, *args: tuple[DType, bool]) -> Executable:
    forms: list[tuple[Any, ...]] = [(MAP, name, dtype, (length,), False, None, *range(1, len(args) + 1))]
    forms += [(SCALAR if one else BUFFER, None, kind, () if one else (length,), False, None) for kind, one in args]
    return plan_of(Fingerprint(tuple(forms), (True,) * len(forms))).executables[0]


def _require(node: Node) -> Any:
    condition, value = node.args
    if value.kind == SCALAR or not _over(condition, (condition.size,)).all():
        return None
    store_view(value)
    return value.buffer


def _ufunc_of(reducer: str, dtype: DType) -> Any:
    """None if its result depends on the order."""
    ordered = dtype.kind == "c" or (dtype.kind == "f" and reducer in ("add", "multiply"))
    return getattr(np, reducer) if reducer in MONOIDS and not ordered else None


def _reduce(node: Node) -> Any:
    reducer, shape, roles = node.attr
    axes = tuple(axis for axis, role in enumerate(roles) if role != PARALLEL)
    if ufunc := _ufunc_of(reducer, node.dtype):
        return ufunc.reduce(_over(node.args[0], shape), axes, node.dtype)
    if reducer.startswith("arg") and len(axes) in (1, len(shape)):
        return getattr(np, reducer)(_over(node.args[0], shape), axes[0] if len(axes) == 1 else None)
    return None


def _scan(node: Node) -> Any:
    reducer, shape, roles = node.attr
    ufunc = _ufunc_of(reducer, node.dtype)
    return ufunc and ufunc.accumulate(_over(node.args[0], shape), roles.index(SCANNED), node.dtype)


def _places(layout: Layout, offsets: Node) -> NDArray[Any]:
    places = _over(offsets, layout.shape)
    for axis, (extent, stride) in enumerate(zip(layout.shape, layout.strides)):
        if stride:
            places = places + (np.arange(extent) * stride).reshape(-1, *[1] * (len(layout.shape) - 1 - axis))
    return places + layout.offset if layout.offset else places


def _gather(node: Node) -> Any:
    source, offsets = node.args
    return _over(source, (source.size,)).take(_places(node.attr, offsets))


def _scatter(node: Node) -> Any:
    (layout, reducer, _), (offsets, new, *masks) = node.attr, node.args[1:]
    if reducer and not _ufunc_of(reducer, node.dtype) and (layout.size >= ORDERED_SCATTER or reducer != "add"):
        return None
    places, items = _places(layout, offsets).ravel(), _over(new, layout.shape).ravel()
    for mask in masks:
        chosen = _over(mask, layout.shape).ravel()
        places, items = places[chosen], items[chosen]
    buffer = old_values(node)
    target = buffer.view(node.dtype, dense((node.size,)))
    try:
        getattr(np, reducer).at(target, places, items) if reducer else target.put(places, items)
    except KeyboardInterrupt:  # NumPy finishes first, and the old values may be gone.
        node.settle(buffer)
        raise
    return buffer


_BY_KIND = {
    INDEX: lambda node: np.arange(node.size, dtype=node.dtype),
    MAP: _map,
    REQUIRE: _require,
    REDUCE: _reduce,
    SCAN: _scan,
    GATHER: _gather,
    SCATTER: _scatter,
}
