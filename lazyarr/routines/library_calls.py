"""`slogdet` and `qr`. They have no kernels, but on a pending operand each is recorded as an extern step.

Programs catch the errors of `cholesky`, `eigh`, `inv`, `solve` and `svd`, so those run when they are called.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.arguments import MAX_NESTING
from lazyarr.core.context import errors_raise
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import Function, function_like
from lazyarr.frontend.array import ndarray
from lazyarr.frontend.exchange.fallback import fall_back
from lazyarr.frontend.recording.externs import extern
from lazyarr.graph.layout import Shape

# The shape of each result, from that of the operand.
Shapes = Callable[[Shape], list[Shape]]

SHAPES: dict[str, Shapes] = {
    "numpy.linalg.slogdet": lambda shape: [shape[:-2]] * 2,
    "numpy.linalg.qr": lambda shape: [(*shape[:-1], min(shape[-2:])), (*shape[:-2], min(shape[-2:]), shape[-1])],
}


@functools.cache
def stepping(original: Function, shapes: Shapes) -> Function:
    def general(*args: Any, **kwargs: Any) -> Any:
        array: Any = args[0] if len(args) == 1 and not kwargs else None
        if not (type(array) is ndarray and policy.is_extern([array]) and array.flags.c_contiguous) or errors_raise():
            return fall_back(original, args, kwargs)
        # For NumPy's errors and dtypes. It is square only if the operand is.
        model = original(np.ones([1 if n == array.shape[-1] else 2 for n in array.shape[-2:]], array.dtype))
        results = [(shape, part.dtype) for shape, part in zip(shapes(array.shape), model)]
        return type(model)(*extern(original.__name__, original, [array], results))

    return function_like(original, general, listed=True, unlimited=MAX_NESTING)
