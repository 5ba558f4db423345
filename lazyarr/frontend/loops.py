"""How a ufunc is recorded, as far as that follows from the dtypes and layouts of its operands."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.frontend.array import SCALAR_TYPES, Array, ndarray, walk_over
from lazyarr.frontend.order import common_order, packed
from lazyarr.frontend.recording import WEAK, common_shape
from lazyarr.graph.layout import Layout, Shape, dense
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


class Recipe(NamedTuple):
    """A map node, what its arguments need first, and the array that it becomes."""

    name: str
    inside: Shape
    size: int
    dtype: DType
    # An argument's position, and the layout, shape, size and dtype of a view of it. With no layout it is converted.
    steps: list[tuple[int, Layout | None, Shape, int, DType]]
    shape: Shape
    layout: Layout | None
    kind: type[Array]


def make_recipe(ufunc: np.ufunc, forms: Sequence[Any]) -> Recipe | None:
    """None in unusual cases. `forms` has three items for each operand: its layout or shape, its node's size, its dtype.

    A number has None for the first. Python's numbers have their type for the last.
    """
    sizes, kinds = forms[1::3], forms[2::3]
    layouts = {k: x if type(x) is Layout else dense(x) for k, x in enumerate(forms[::3]) if x is not None}
    loop, shape = resolve(ufunc, *kinds), common_shape([x.shape for x in layouts.values()])
    if not layouts or loop is None or len(loop.names) > 1 or shape is None or 0 in shape:
        return None
    if shape and all(sizes[k] == 1 or x.size == 1 for k, x in layouts.items()):
        return None
    order = common_order(len(shape), [x.broadcast_to(shape) for x in layouts.values()])
    walks = {k: walk_over(sizes[k], x, shape, order) for k, x in layouts.items()}
    return Recipe(
        loop.names[0],
        tuple([shape[axis] for axis in order]),
        math.prod(shape),
        loop.outputs[0],
        [(k, walk, walk.shape, walk.size, kinds[k]) for k, walk in walks.items() if walk]
        + [(k, None, (), 0, to) for k, to in enumerate(loop.inputs) if type(kinds[k]) is type or kinds[k] != to],
        shape,
        None if order == sorted(order) else packed(shape, order),
        ndarray if shape else SCALAR_TYPES[loop.outputs[0].kind],
    )
