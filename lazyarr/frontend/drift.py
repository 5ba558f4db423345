"""Notices loops whose shapes keep changing, such as the shrinking slices of an LU factorisation.

Every new shape needs a plan, which such a loop never uses again. So NumPy gets the operations on them
whose bits are the same either way.
"""

from __future__ import annotations

import math
from collections import OrderedDict

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.graph.layout import Shape

EXACT = frozenset({np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square, np.sqrt})

# A plan takes about a millisecond, and so does one operation on this many times the default `eager_size`.
MAX_SIZE_RATIO = 64
# Shapes drift once this many new ones have come, each with fewer than `PASSING_USES` operations.
NEW_SHAPES, PASSING_USES = 8, 16
_REMEMBERED = 64

_uses: OrderedDict[Shape, int] = OrderedDict()
_novelty = 0  # It rises with each new shape, and falls with each use of an old one.


def is_passing(shape: Shape) -> bool:
    """Call for an operation on evaluated arrays. Returns whether its shape is unlikely to come again."""
    global _novelty
    if math.prod(shape) >= MAX_SIZE_RATIO * current().eager_size:
        return False
    uses = _uses[shape] = _uses.get(shape, 0) + 1
    if uses == 1 and len(_uses) > _REMEMBERED:
        _uses.popitem(last=False)
    _novelty = min(_novelty + PASSING_USES, 2 * NEW_SHAPES * PASSING_USES) if uses == 1 else max(_novelty - 1, 0)
    return uses <= PASSING_USES and _novelty >= NEW_SHAPES * PASSING_USES
