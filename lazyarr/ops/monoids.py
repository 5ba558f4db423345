"""The operations that can reduce, and their identities."""

from __future__ import annotations

import math

import numpy as np

from lazyarr.ops.elements import DType

# The associative operations, with the identity of each. None stands for the far end of the dtype's range.
MONOIDS: dict[str, float | None] = {
    "add": -0.0,
    "multiply": 1,
    "minimum": None,
    "maximum": None,
    "fmin": None,
    "fmax": None,
    "logical_and": 1,
    "logical_or": 0,
    "logical_xor": 0,
    "bitwise_and": -1,
    "bitwise_or": 0,
    "bitwise_xor": 0,
}


def is_exact(name: str, dtype: DType) -> bool:
    """Whether it is a monoid that gives the same bits in any order, in NumPy's loops as in ours."""
    return name in MONOIDS and dtype.kind != "c" and (dtype.kind != "f" or name not in ("add", "multiply"))


def is_product(name: str, dtype: DType) -> bool:
    """Whether it is one of real floats, which kernels take strictly in order, as NumPy does."""
    return name == "multiply" and dtype.char in "fd"


def identity_of(name: str, dtype: DType) -> float:
    """The number that leaves every value of `dtype` as it is under the monoid `name`."""
    if (number := MONOIDS[name]) is not None:
        return number
    low = "max" in name
    if dtype.kind in "fc":
        return math.nan if name.startswith("f") else -math.inf if low else math.inf
    if dtype.kind == "b":
        return not low
    return np.iinfo(dtype).min if low else np.iinfo(dtype).max
