"""Finds the interpreter's inner loop for each operation: NumPy's if that rounds as we do, and otherwise a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.core.context import answers
from lazyarr.core.operations import Operation
from lazyarr.ops.elements import DType

_EXACT = frozenset(
    (
        "add subtract multiply divide negative positive absolute fabs square sqrt floor ceil rint trunc sign signbit "
        "maximum minimum copysign isnan isinf isfinite logical_and logical_or logical_xor logical_not left_shift "
        "right_shift less less_equal greater greater_equal equal not_equal bitwise_and bitwise_or bitwise_xor invert"
    ).split()
)
_EXACT_ON_INTEGERS = frozenset({"floor_divide", "remainder", "clip"})
_EXACT_ON_COMPLEX = frozenset({"add", "subtract", "negative", "positive", "conjugate", "equal", "not_equal"})


def exact_ufunc(name: str, dtypes: Sequence[DType]) -> Any:
    """For the dtypes of the operands and the result."""
    kinds = {dtype.kind for dtype in dtypes}
    if name == "where":
        return np.where
    exact = _EXACT_ON_COMPLEX if "c" in kinds else _EXACT if "f" in kinds else _EXACT | _EXACT_ON_INTEGERS
    return getattr(np._core.umath, name) if name in exact else None  # type: ignore[attr-defined, unused-ignore]


@answers
def find_operation(name: str, dtypes: tuple[DType, ...]) -> Operation:
    """The core's own loops for `where` and casts are not on vectors, so they serve only where no kernel is built."""
    ufunc = exact_ufunc(name, dtypes)
    if isinstance(ufunc, np.ufunc) and (operation := Operation.of_ufunc(ufunc, dtypes)):
        return operation
    from lazyarr.runtime import inner_loops  # Many programs need none.

    loop = inner_loops.built(name, dtypes)
    if not loop and (ufunc or name == "cast") and (operation := Operation.of_ufunc(ufunc, dtypes)):
        return operation
    return Operation.of_kernel(*(loop or inner_loops.compiled(name, dtypes)), dtypes)
