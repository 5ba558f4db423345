"""How one array element of each dtype is held in SSA values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lazyarr.ir.tuples import NamedTuple
from lazyarr.ir.types import BOOL, F32, F64, U16, Type

if TYPE_CHECKING:
    from lazyarr.ir.ssa import Value

DType: TypeAlias = "np.dtype[Any]"


class Complex(NamedTuple):
    real: Value
    imag: Value


Element: TypeAlias = "Value | Complex"

# The type in which each part of an element is computed. A float16 is a float32 that is rounded after every operation.
COMPUTED: dict[DType, Type] = {
    np.dtype("?"): BOOL,
    **{np.dtype(f"{kind}{size}"): Type[f"{kind.upper()}{8 * size}"] for kind in "iu" for size in (1, 2, 4, 8)},
    **{np.dtype(name): F32 for name in ("f2", "f4", "c8")},
    **{np.dtype(name): F64 for name in ("f8", "c16")},
}
# The type that each part has in memory.
STORED: dict[DType, Type] = COMPUTED | {np.dtype("f2"): U16}


def parts(element: Element) -> Sequence[Value]:
    return element if isinstance(element, Complex) else (element,)


def from_parts(values: Sequence[Value]) -> Element:
    return Complex(*values) if len(values) == 2 else values[0]
