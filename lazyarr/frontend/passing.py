"""Notices work that will not come again: shapes that keep changing, and loops over large rows.

Every new shape or offset needs a plan, which such a loop never uses again. So its operations run at once. What is
noticed depends on what ran before, and the bits must not: NumPy gets only the operations that it rounds as we do.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.engine.profiling import user_frame
from lazyarr.engine.settings import current
from lazyarr.frontend import hosting
from lazyarr.frontend.array import LAZY_TYPES, Array, Scalar, is_open_row, is_pending, ndarray
from lazyarr.frontend.loops import operations_of
from lazyarr.frontend.recording import common_shape, errors_raise
from lazyarr.graph.layout import Shape
from lazyarr.graph.tape import tapes
from lazyarr.ir.kernel import ORDERED_SCATTER

_EXACT_UFUNCS = frozenset(
    getattr(np, name)
    for name in (
        "add subtract multiply divide negative absolute square sqrt maximum minimum floor ceil rint trunc sign "
        "isnan isinf isfinite logical_and logical_or logical_xor logical_not left_shift right_shift "
        "less less_equal greater greater_equal equal not_equal bitwise_and bitwise_or bitwise_xor invert"
    ).split()
)
_EXACT_FUNCTIONS = frozenset(
    getattr(np, name)
    for name in (
        "all any argmax argmin clip count_nonzero cross diff max min outer round where flatnonzero nonzero "
        "searchsorted append column_stack concatenate copy hstack repeat roll stack take tile vstack"
    ).split()
) | {np.ndarray.astype}
_SUMS = frozenset({np.sum, np.mean, np.linalg.norm})
_SUMMED_IN_ORDER = 8  # NumPy adds fewer elements than this one by one, as we do.

# Beyond this many times `eager_size`, fusing a few operations repays their plan.
MAX_SIZE_RATIO = 128
# A shape drifts if it is new on a line that has had so many new ones in a row, each within half of the last,
CHAIN = 6
# until it has had this many operations after all.
DRIFTING_USES = 512
# What is computed from a row goes the same way, for so many operations.
ROW_USES = 16
_REMEMBERED = 512

_uses_left: dict[Shape, int] = {}  # 0 for a shape that does not drift
_chains: dict[object, tuple[int, int]] = {}  # for each site, the size of its last new shape and the length of its chain
_row: list[Any] = [(), 0]  # the shape of the last row, and the uses that it has left


def drifts(shape: Shape) -> bool:
    """Call for an operation. Returns whether it is large, and its shape is unlikely to come again."""
    now, size = current(), math.prod(shape)
    if not now.eager_size <= size < MAX_SIZE_RATIO * now.eager_size or tapes:
        return False
    left = _uses_left.get(shape)
    if left is None:
        if len(_uses_left) >= _REMEMBERED:
            _uses_left.clear()
        if len(_chains) >= _REMEMBERED:
            _chains.clear()
        site = (frame := user_frame()).f_code, frame.f_lasti
        last, chain = _chains.get(site, (0, 0))
        chain = chain + 1 if chain >= CHAIN or 2 * abs(last - size) < size else 1
        _chains[site], left = (size, chain), DRIFTING_USES if chain >= CHAIN else 0
    _uses_left[shape] = max(left - 1, 0)
    return left > 0


def follows_row(shape: Shape, of_row: bool = False) -> bool:
    """Call for an operation on evaluated arrays. Returns whether it is on a large row, or soon after one."""
    if of_row:
        _row[:] = shape, ROW_USES
    elif _row[0] != shape:
        return False
    _row[1] -= 1
    return _row[1] >= 0 and math.prod(shape) < MAX_SIZE_RATIO * current().eager_size


def _are_plain(values: Iterable[Any], kinds: str) -> bool:
    """Whether they are real Python numbers, or else on the CPU with dtypes of these kinds."""
    for x in values:
        if type(x) in LAZY_TYPES or type(x) is np.ndarray or isinstance(x, Scalar | np.generic):
            if x.dtype.kind not in kinds or (isinstance(x, Array) and x._host is None and x._cell.device != "cpu"):
                return False
        elif type(x) not in (int, float, bool):
            return False
    return not tapes and current().eager_size > 0


def goes_to_numpy(ufunc: np.ufunc, operands: Sequence[Any]) -> bool:
    """Whether NumPy should run a ufunc on large operands."""
    if ufunc not in _EXACT_UFUNCS or not _are_plain(operands, "biuf"):
        return False
    arrays = [x for x in operands if isinstance(x, Array)]
    if (shape := common_shape([getattr(x, "shape", ()) for x in operands])) is None:
        return False
    return drifts(shape) or (not any(map(is_pending, arrays)) and follows_row(shape, any(map(is_open_row, arrays))))


def function_goes_to_numpy(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """The same for one of NumPy's functions."""
    values = (*args, *kwargs.values())
    items = [x for value in values for x in (value if type(value) in (tuple, list) and len(value) < 64 else (value,))]
    arrays = [x for x in items if type(x) is ndarray]
    if not arrays or not _are_plain(arrays, "biuf"):
        return False
    shape = max([x.shape for x in arrays], key=math.prod)
    if function in _EXACT_FUNCTIONS:
        return drifts(shape)
    if function in (np.sum, np.cumsum) and _are_plain(items, "biu") and float not in map(type, items):
        return drifts(shape)
    if function is np.bincount:
        return math.prod(shape) < ORDERED_SCATTER and drifts(shape)
    return function in _SUMS and _is_short_sum(function, args, kwargs) and drifts(shape)


def _is_short_sum(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    by_position = len(args) == 2 and function is not np.linalg.norm
    axis: Any = args[1] if by_position else kwargs.get("axis")
    if len(args) != 1 + by_position or kwargs.keys() - {"axis", "keepdims"} or type(args[0]) is not ndarray:
        return False
    shape = args[0].shape
    fits = type(axis) is int and -len(shape) <= axis < len(shape) and args[0].dtype.char in "fd"
    return fits and shape[axis] < _SUMMED_IN_ORDER


def _values(operands: Sequence[Any]) -> list[Any]:
    """Operands are opened, which makes the next operation quicker."""
    if lazy := [x for x in operands if isinstance(x, Array) and x._host is None]:
        hosting.evaluate_all(lazy, whole=False)
        for x in lazy:
            hosting.try_open(x)
    return [hosting.read(x) if isinstance(x, Array) else x for x in operands]


def run(ufunc: np.ufunc, operands: Sequence[Any], record: Callable[..., Any]) -> Any:
    """The result of a ufunc if it is best computed at once, or else None. `record` records it."""
    if goes_to_numpy(ufunc, operands):
        return hosting.take_over_open(ufunc(*_values(operands)))
    if ufunc in _EXACT_UFUNCS or not operations_of(ufunc) or not _are_plain(operands, "biufc") or errors_raise():
        return None
    if ufunc is np.power and isinstance(last := operands[1], Array) and last.size == 1 and is_pending(last):
        return None  # Once computed, that exponent might be multiplied out.
    shapes = {getattr(x, "shape", ()) for x in operands} - {()}
    if len(shapes) != 1 or not drifts(shape := shapes.pop()):
        return None
    values = _values(operands)
    if len(shape) > 1 and not all(x.flags.c_contiguous for x in values if np.ndim(x)):
        return None
    # Our kernel runs on one of two lengths in each octave, which have their plans.
    size = math.prod(shape)
    step = 1 << max(size.bit_length() - 2, 0)
    padded = [hosting.take_over(_padded(x, -size % step)) if np.ndim(x) else x for x in values]
    result = record(ufunc, *padded)
    return None if result is None else hosting.take_over_open(hosting.read(result)[:size].reshape(shape).copy())


def _padded(host: Any, extra: int) -> Any:
    return np.concatenate([host.ravel(), np.ones(extra, host.dtype)])
