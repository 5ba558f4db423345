"""Notices work that will not come again: shapes that keep changing, as in an LU factorisation, and loops over rows.

Every new shape or offset needs a plan, which such a loop never uses again. So NumPy gets the operations on them
whose bits are the same either way.
"""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend import hosting
from lazyarr.frontend.array import Array, is_open_row, is_pending
from lazyarr.frontend.recording import common_shape
from lazyarr.graph.layout import Shape
from lazyarr.graph.tape import tapes

_EXACT = frozenset(
    getattr(np, name)
    for name in (
        "add subtract multiply divide negative absolute square sqrt maximum minimum "
        "isnan isinf isfinite logical_and logical_or logical_not "
        "less less_equal greater greater_equal equal not_equal bitwise_and bitwise_or bitwise_xor invert"
    ).split()
)
_NUMBERS = frozenset({bool, int, float, np.int64, np.float32, np.float64})

# A plan takes about a millisecond, and so does one operation on this many times the default `eager_size`.
MAX_SIZE_RATIO = 128
# A shape drifts if it ends a chain of so many new ones, each within a quarter of the size of one just before it,
CHAIN = 8
# until it has had this many operations after all. The shape of a row starts anew with each row.
PASSING_USES = 16
_REMEMBERED, _JUST_BEFORE = 64, 4

_uses: OrderedDict[Shape, int] = OrderedDict()  # A shape that does not drift starts beyond `PASSING_USES`.
_latest: deque[tuple[int, int]] = deque(maxlen=_JUST_BEFORE)  # the size of each new shape, and the length of its chain


def is_passing(shape: Shape, of_row: bool = False) -> bool:
    """Call for an operation on evaluated arrays. Returns whether it is large, and unlikely to come again."""
    size, least = math.prod(shape), current().eager_size
    if not least <= size < MAX_SIZE_RATIO * least:
        return False
    uses = _uses.get(shape)
    if uses is None:
        chain = 1 + max([length for other, length in tuple(_latest) if 4 * abs(other - size) < size], default=0)
        _latest.append((size, chain))
        uses = 0 if chain >= CHAIN else PASSING_USES
        if len(_uses) >= _REMEMBERED:
            _uses.popitem(last=False)
    _uses[shape] = 1 if of_row else uses + 1
    return of_row or uses < PASSING_USES


def goes_to_numpy(ufunc: np.ufunc, operands: Sequence[Any]) -> bool:
    if ufunc not in _EXACT or tapes or not current().eager_size:
        return False
    arrays = [x for x in operands if type(x) not in _NUMBERS]
    for x in arrays:
        if not isinstance(x, Array) or is_pending(x) or x.dtype.kind not in "biuf":
            return False
        if x._host is None and x._cell.device != "cpu":
            return False
    shape = common_shape([x.shape for x in arrays])
    return shape is not None and is_passing(shape, any(map(is_open_row, arrays)))


def run(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """Operands and result are opened, which makes the next operation quicker."""
    for x in operands:
        if isinstance(x, Array) and x._host is None:
            hosting.try_open(x)
    return hosting.take_over_open(ufunc(*[hosting.read(x) if isinstance(x, Array) else x for x in operands]))
