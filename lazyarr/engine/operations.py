"""Finds the interpreter's inner loop for each operation: NumPy's if that rounds as we do, and otherwise a kernel."""

from __future__ import annotations

from lazyarr.core.context import answers
from lazyarr.core.operations import Operation
from lazyarr.ops import table
from lazyarr.ops.elements import DType
from lazyarr.runtime import inner_loops


@answers
def find_operation(name: str, dtypes: tuple[DType, ...]) -> Operation:
    """The other loops for `clip`, `where` and casts are not on vectors, so they serve only where no kernel is built."""
    ufunc = table.exact_ufunc(name, dtypes)
    if name not in ("clip", "where") and ufunc and (operation := Operation.of_ufunc(ufunc, dtypes)):
        return operation
    loop = inner_loops.built(name, dtypes)
    if not loop and (ufunc or name == "cast") and (operation := Operation.of_ufunc(ufunc, dtypes)):
        return operation
    return Operation.of_kernel(*(loop or inner_loops.compiled(name, dtypes)), dtypes)
