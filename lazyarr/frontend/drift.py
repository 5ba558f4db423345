"""Notices loops whose shapes keep changing, such as the shrinking slices of an LU factorisation.

Every new shape needs a plan, which such a loop never uses again. So NumPy gets the operations on them
whose bits are the same either way.
"""

from __future__ import annotations

import math
from collections import OrderedDict, deque

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.graph.layout import Shape

EXACT = frozenset({np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square, np.sqrt})

# A plan takes about a millisecond, and so does one operation on this many times the default `eager_size`.
MAX_SIZE_RATIO = 64
# A shape drifts if it ends a chain of so many new ones, each within a quarter of the size of one just before it,
CHAIN = 8
# until it has had this many operations after all.
PASSING_USES = 16
_REMEMBERED, _JUST_BEFORE = 64, 4

_uses: OrderedDict[Shape, int] = OrderedDict()  # A shape that does not drift starts beyond `PASSING_USES`.
_latest: deque[tuple[int, int]] = deque(maxlen=_JUST_BEFORE)  # the size of each new shape, and the length of its chain


def is_passing(shape: Shape) -> bool:
    """Call for an operation on evaluated arrays. Returns whether its shape is unlikely to come again."""
    size = math.prod(shape)
    if size >= MAX_SIZE_RATIO * current().eager_size:
        return False
    uses = _uses.get(shape)
    if uses is None:
        chain = 1 + max((length for other, length in tuple(_latest) if 4 * abs(other - size) < size), default=0)
        _latest.append((size, chain))
        uses = 0 if chain >= CHAIN else PASSING_USES
        if len(_uses) >= _REMEMBERED:
            _uses.popitem(last=False)
    _uses[shape] = uses + 1
    return uses < PASSING_USES
