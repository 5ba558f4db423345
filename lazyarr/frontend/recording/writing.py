"""The assignments that the core leaves to Python: those that must wait for a value, and those of unusual values."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyarr.core import writing
from lazyarr.core.array import hosted
from lazyarr.core.context import answers, lock, looked
from lazyarr.core.loops import repeats_elements
from lazyarr.core.recording import located, record_assignment
from lazyarr.core.storage import State
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array, Lazy, Scalar, is_lazy
from lazyarr.frontend.deferring import deferred
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording.operands import BOOL, as_array, detached, elementwise, has_kernels, is_pinned
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.tracking import is_tracked
from lazyarr.graph.layout import Layout, Shape, common_shape
from lazyarr.graph.node import Node
from lazyarr.ops.elements import DType

compute_into = deferred("frontend.exchange.delivery", "compute_into")


def writes_at_once(target: Array) -> bool:
    """Whether writes to it cannot be recorded."""
    return not isinstance(target, Lazy) or is_pinned(target) or repeats_elements(target._layout)


def check_writeable(target: Array) -> None:
    if not target.flags.writeable:
        raise ValueError("assignment destination is read-only")


def assignable(value: Any, dtype: DType) -> Array:
    """`value` as an array with kernels, converted as assignment converts it."""
    # NumPy refuses a scalar that an integer cannot hold.
    may_not_fit = isinstance(value, Scalar) and dtype.kind in "iu" and not np.can_cast(value.dtype, dtype)
    if isinstance(value, Array) and has_kernels(value.dtype) and not may_not_fit:
        if value.dtype.kind == "c" and dtype.kind not in "cb":
            np.empty(0, value.dtype).astype(dtype)  # for NumPy's warning
            looked()
        return detached(value)
    if np.ndim(value) or (isinstance(value, np.ndarray) and value.dtype == dtype):
        return hosted(np.asarray(value, dtype))
    cell = np.empty((), dtype)
    cell[()] = memory.read(value) if isinstance(value, Array) else value
    return hosted(cell)


def unchecked(value: Any) -> Any:
    """A scalar as an array. Only a write by integers and slices refuses one that does not fit: any other casts it."""
    return as_array(value[...]) if isinstance(value, Scalar | np.number) else value  # type: ignore[index]


def fitted(value: Array, shape: Shape) -> tuple[Node, Layout]:
    """Where the value for each element of `shape` is. Assignment drops leading axes of one element."""
    node, layout = located(value)
    own, extra = layout.shape, max(len(layout.shape) - len(shape), 0)
    if any(n != 1 for n in own[:extra]) or common_shape([own[extra:], shape]) != shape:
        shapes = [str(x).replace(" ", "") for x in (own, shape)]
        raise ValueError(f"could not broadcast input array from shape {shapes[0]} into shape {shapes[1]}")
    return node, layout.broadcast_to(shape)


@answers
@placed
def assign(target: Array, value: Any, spent: bool) -> None:
    check_writeable(target)
    with lock:
        if writes_at_once(target) or (_is_for_numpy(target) and not is_tracked(value)):
            _assign_now(target, value, spent)
        else:
            assert isinstance(target, Lazy)
            record_assignment(target, assignable(value, target.dtype))


def assign_where(target: Array, value: Any, mask: Any) -> None:
    with lock:  # The other elements are read and written back.
        merged = elementwise("where", target.dtype, [mask, value, target], [BOOL, target.dtype, target.dtype])
        writing.assign(target, merged, spent=True)


def _is_for_numpy(target: Any) -> bool:
    """Thin writes go into memory that is the array's own, or once there has been a streak of them."""
    storage, is_small = target._storage, policy.is_small(target.size)
    if not (is_small or policy.is_row(target)) or is_tracked(target):
        return False
    if storage.state != State.OWNED:
        storage.streak += 1
        if storage.streak <= policy.streak_limit(is_small):
            return False
        memory.compute([target])
    return bool(storage.state != State.PENDING)


def _assign_now(target: Array, value: Any, spent: bool) -> None:
    if is_lazy(value):
        if isinstance(target, Lazy) and is_pinned(target) and compute_into(memory.in_storage(target), value, spent):
            return
        # A view of the target's own memory would make that look shared, and have it copied whole.
        shared = is_lazy(target) and value._storage is target._storage
        value = memory.read(value).copy() if shared else memory.read(value)
    memory.writable(target)[...] = memory.read(value) if isinstance(value, Array) else value
