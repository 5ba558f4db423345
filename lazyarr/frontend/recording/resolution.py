"""Which loop a ufunc takes for operands of some dtypes, and which operations that records."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.core.context import answers
from lazyarr.frontend.recording.operands import BOOL, WEAK
from lazyarr.ir.tuples import NamedTuple
from lazyarr.ops import table
from lazyarr.ops.elements import COMPUTED, DType


class Loop(NamedTuple):
    """The dtypes that a ufunc computes in, and the operation for each of its outputs."""

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    names: tuple[str, ...]


def operations_of(ufunc: np.ufunc) -> tuple[str, ...]:
    """The row of the op table for each output, if it has any. Whoever holds a ufunc of SciPy's has imported that."""
    name = ufunc.__name__
    if name in table.SCIPY_SPECIAL and ufunc is getattr(sys.modules.get("scipy.special"), name, None):
        return (name,)
    return table.UFUNCS.get(ufunc, ())


@functools.lru_cache(4096)
def resolve(ufunc: np.ufunc, *kinds: Any, dtype: DType | None = None, casting: Any = "same_kind") -> Loop | None:
    """None if there is no kernel. `kinds` are dtypes or Python's number types, and may go on to those of `out`."""
    if not operations_of(ufunc) or any(
        kind not in WEAK and kind is not None and kind.kind not in "biufc" for kind in kinds
    ):
        return None
    if casting not in ("no", "safe", "same_kind", "unsafe") and not WEAK.isdisjoint(kinds):
        return None  # NumPy's `resolve_dtypes` ends the process for a Python number under "equiv".
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    try:
        dtypes = ufunc.resolve_dtypes(
            (*kinds, *[None] * (ufunc.nargs - len(kinds))), signature=signature, casting=casting
        )
    except TypeError:
        return None  # NumPy says why.
    loop = Loop(dtypes[: ufunc.nin], dtypes[ufunc.nin :], operations_of(ufunc))
    usable = all(x in COMPUTED for x in dtypes) and all(table.supports(name, loop.inputs) for name in loop.names)
    return loop if usable else None


def _resolve_other(function: Any, kinds: Sequence[Any]) -> Loop | None:
    """`where` and `clip` are no public ufuncs, but are applied as ufuncs are."""
    dtype = np.result_type(*(kind(0) if kind in WEAK else kind for kind in kinds[function is np.where :]))
    return Loop((BOOL if function is np.where else dtype, dtype, dtype), (dtype,), (function.__name__,))


@answers
def resolve_loop(ufunc: Any, kinds: Sequence[Any]) -> tuple[Sequence[DType], str, bool] | None:
    loop = _resolve_other(ufunc, kinds) if len(kinds) == 3 else resolve(ufunc, *kinds)
    if loop is None:
        return None
    name, dtypes = loop.names[0], (*loop.inputs, *loop.outputs)
    return dtypes, name, table.exact_ufunc(name, dtypes) is not None
