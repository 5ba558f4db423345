"""Products: BLAS on the arrays' own memory where it is best, and fused loops where it is not."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.core.array import known_scalar, laid_out
from lazyarr.core.calls import Growth
from lazyarr.core.recording import layout_of, located
from lazyarr.core.shortcuts import Cross, Product
from lazyarr.core.stacks import MAX_SIDE
from lazyarr.engine.settings import current
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.api.ufuncs import call
from lazyarr.frontend.array import Array, ndarray
from lazyarr.frontend.exchange.fallback import through_numpy
from lazyarr.frontend.recording.elementwise import call_with
from lazyarr.frontend.recording.externs import can_fill, filled
from lazyarr.frontend.recording.operands import as_array, converted, scalar_if_0d
from lazyarr.graph.layout import Layout, common_shape, memory_order
from lazyarr.graph.node import REDUCE
from lazyarr.ir.kernel import Hints
from lazyarr.ops.elements import COMPUTED, DType
from lazyarr.routines.conventions import delivered, only, order_like
from lazyarr.routines.joining import join
from lazyarr.routines.stacks import LEAST_PRODUCT, items_per_task, loop_of, stack_of, stacked

if TYPE_CHECKING:
    from numpy.typing import NDArray

Labels = Sequence[Any]


def _extents(operands: Sequence[Array], labels: Sequence[Labels]) -> dict[Any, int] | None:
    """The extent of each label. None if the operands disagree, or have no elements."""
    extents: dict[Any, int] = {}
    for operand, own in zip(operands, labels):
        for label, n in zip(own, operand.shape):
            if n != 1 and extents.get(label, 1) not in (1, n):
                return None
            extents[label] = n if n != 1 else extents.get(label, 1)
    return None if 0 in extents.values() else extents


def _contract(
    operands: Sequence[Array], labels: Sequence[Labels], kept: Labels, extents: dict[Any, int], dtype: DType
) -> Any:
    """Multiply by broadcasting, and sum over the labels that are not `kept`."""
    axes = [*kept, *(label for label in extents if label not in kept)]
    product: Any = None
    for operand, own in zip(operands, labels):
        node, layout = located(operand)
        strides = [
            sum(s for x, n, s in zip(own, layout.shape, layout.strides) if x == label and n > 1) for label in axes
        ]
        factor: Array = laid_out(node, Layout(tuple(extents[x] for x in axes), tuple(strides), layout.offset))
        factor = factor if factor.dtype == dtype else converted(factor, dtype)
        product = factor if product is None else product * factor
    total = product.sum(tuple(range(len(kept), len(axes))), dtype)
    return total.astype(dtype, "C") if kept else total


def _contract_halves(operands: Sequence[Array], labels: Sequence[Labels], kept: Labels, extents: dict[Any, int]) -> Any:
    """As in NumPy, the products are added up in float32, and the sum is rounded once."""
    total = _contract(operands, labels, kept, extents, np.dtype(np.float32))
    if len(kept) > 1 and (node := located(total)[0]).kind == REDUCE:
        node.hints = Hints(half=True)
    return total.astype(np.float16)


def _miniature(array: Array) -> NDArray[Any]:
    """Zeros with at most two elements along each axis, and with the array's order of strides."""
    steps = [abs(stride) for stride in layout_of(array).strides]
    strides = [8 * sorted({0, *steps}).index(step) for step in steps]
    return np.ndarray([min(n, 2) for n in array.shape], float, np.zeros(sum(strides) // 8 + 1), 0, strides)


def _ordered(value: Any, original: Callable[..., Any], operands: Sequence[Array]) -> Any:
    """A product in the memory order of NumPy's, which follows the operands by each function's own rule."""
    if type(value) is not ndarray or value.ndim < 2:
        return scalar_if_0d(value)
    model = original(*map(_miniature, operands))
    order = memory_order(model.shape, model.strides)
    return value if order == order_like(value) else converted(value, value.dtype, order)


def _loops_win(
    operands: Sequence[Array], labels: Sequence[Labels], kept: Labels, extents: dict[Any, int], dtype: DType
) -> bool:
    # BLAS has no integers. A GPU tiles the loops, and would have to send the operands to the host.
    if dtype.kind in "iu" or (current().device != "cpu" and len(operands) == 2):
        return True
    points = math.prod(extents.values())
    largest = max(math.prod(extents[x] for x in kept), *(x.size for x in operands))
    batched = any(all(label in own for own in labels) for label in kept)
    summed = points // math.prod(extents[x] for x in kept)
    return policy.multiplies_by_loops(points, largest, summed, not batched, operands)


def _stacked(a: Array, b: Array, dtype: DType) -> Any:
    """Parts of the stack go to the core's loop for small matrices, or to NumPy's."""
    if a.ndim == 1 or b.ndim == 1:
        return _stacked(a[None], b, dtype)[..., 0, :] if a.ndim == 1 else _stacked(a, b[:, None], dtype)[..., 0]
    stack, sides = stack_of([a, b]), (*a.shape[-2:], b.shape[-1])
    assert stack is not None
    loop = loop_of(np.matmul, (dtype,) * 3, dtype.kind == "f" and max(sides) <= MAX_SIDE)
    operands = [x if x.dtype == dtype else converted(x, dtype) for x in (a, b)]
    shape, order = stack.with_core(sides[::2])
    part = items_per_task(loop, sides, dtype, LEAST_PRODUCT if min(sides) > 1 or dtype.kind == "c" else 0)

    def fill(out: NDArray[Any], *inputs: NDArray[Any]) -> None:
        loop.run([*stacked(inputs), out], len(stack.shape), sides, part)

    return filled("matmul", fill, operands, shape, dtype, order)


def _product(
    original: Any,
    args: tuple[Any, ...],
    operands: Sequence[Array],
    labels: Sequence[Labels],
    kept: Labels,
    out: Any,
    **blas: Any,
) -> Any:
    extents, dtype = _extents(operands, labels), np.result_type(*(x.dtype for x in operands))
    if not extents or (policy.is_small(math.prod(extents.values())) and not any(map(policy.is_fresh, operands))):
        return EAGER
    if dtype == np.float16 and current().device != "cpu" and len(operands) == 2:
        return delivered(_contract_halves(operands, labels, kept, extents), out)
    if dtype not in COMPUTED or dtype.kind == "b" or dtype == np.float16:
        return NotImplemented
    if current().device != "cpu" and len(operands) == 2:
        from lazyarr.routines.gpu.products import multiplied

        if (value := multiplied(operands, labels, kept, extents, dtype)) is not None:
            return delivered(value, out)
    # `einsum` takes long to find its way to BLAS, and gains nothing there unless an operand is reused.
    is_one_pass = blas and len(operands) == 2 and math.prod(extents.values()) == max(x.size for x in operands)
    if is_one_pass or _loops_win(operands, labels, kept, extents, dtype):
        return delivered(_contract(operands, labels, kept, extents, dtype), out)
    shape = tuple(extents[label] for label in kept)
    if out is None and not blas and not policy.is_small(math.prod(shape)) and can_fill(operands):
        if max(x.ndim for x in operands) <= 2:
            return filled(original.__name__, lambda out, a, b: original(a, b, out=out), operands, shape, dtype)
        if original is np.matmul:
            return _stacked(operands[0], operands[1], dtype)
    if blas:  # Step by step, `einsum` would add up in the dtypes of each step's own operands.
        if out is not None and out.dtype != dtype:
            return NotImplemented
        args = args[0], *(x if x.dtype == dtype else x.astype(dtype) for x in operands)
    return known_scalar(through_numpy(original, args, blas if out is None else blas | {"out": out}))


@routine(np.matmul, reduces=True, shortcut=Product(is_dot=False))
def matmul(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> Any:
    a, b = as_array(x1), as_array(x2)
    if options or not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        return EAGER
    batch = common_shape([a.shape[:-2], b.shape[:-2]])
    if batch is None:
        return EAGER
    labels = [[*range(2 - x.ndim, 0), *names] for x, names in ((a, "ik"[-a.ndim :]), (b, "kj"[: b.ndim]))]
    kept = [*range(-len(batch), 0), *"i"[: a.ndim - 1], *"j"[: b.ndim - 1]]
    value = _product(np.matmul, (x1, x2), [a, b], labels, kept, only(out))
    return _ordered(value, np.matmul, [a, b]) if out is None and len(batch) > 1 else value


@routine(np.dot, reduces=True, shortcut=Product(is_dot=True))
def dot(a: Any, b: Any, out: Any = None) -> Any:
    x, y = as_array(a), as_array(b)
    if not x.ndim or not y.ndim or x.shape[-1] != y.shape[-min(y.ndim, 2)] or out is not None:
        return EAGER
    left, right = [*range(x.ndim - 1), "k"], list[Any](range(x.ndim, x.ndim + y.ndim))
    right[-min(y.ndim, 2)] = "k"
    return _product(np.dot, (a, b), [x, y], [left, right], [label for label in left + right if label != "k"], None)


def _vector_products(original: Any) -> None:
    @routine(original)
    def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: Any = -1, **options: Any) -> Any:
        a, b = as_array(x1), as_array(x2)
        if options or (out is not None and original is not np.vecdot):
            return NotImplemented
        original(np.zeros((1,) * a.ndim), np.zeros((1,) * b.ndim), axis=axis)  # for NumPy's errors
        a, b = (FUNCTIONS[np.moveaxis](x, axis, -1) for x in (a, b))
        if a.shape[-1] != b.shape[-1]:
            raise ValueError(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements")
        shape, dtype = np.broadcast_shapes(a.shape, b.shape), np.result_type(a.dtype, b.dtype)
        if policy.has_no_derivative([a, b]):
            labels = [range(-x.ndim, 0) for x in (a, b)]
            if dtype == np.float16 or 0 in shape:  # NumPy does not round the products of halves.
                return NotImplemented
            if not _loops_win([a, b], labels, range(-len(shape), -1), dict(enumerate(shape, -len(shape))), dtype):
                return EAGER
        return delivered(((a.conj() if a.dtype.kind == "c" else a) * b).sum(-1, dtype), only(out))


_vector_products(np.vecdot)
_vector_products(np.linalg.vecdot)


@routine(np.outer, grows=Growth.BY_PRODUCT)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    x, y = as_array(a), as_array(b)
    factors = x.ravel()[:, None], y.ravel()
    return call(np.multiply, factors) if out is None else call_with(np.multiply, factors, out=(out,))


@routine(np.cross, shortcut=Cross())
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    x, y, moveaxis = as_array(a), as_array(b), FUNCTIONS[np.moveaxis]
    if not (x.ndim and y.ndim and x.size and y.size):
        return EAGER
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x, y, dtype = moveaxis(x, axisa, -1), moveaxis(y, axisb, -1), np.promote_types(x.dtype, y.dtype)
    if x.shape[-1] != 3 or y.shape[-1] != 3 or dtype not in COMPUTED:
        return NotImplemented
    u, v = ([vectors[..., k, None] for k in range(3)] for vectors in (converted(x, dtype), converted(y, dtype)))
    parts = [u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)]
    return moveaxis(join(parts, parts[0].ndim - 1, dtype, list(range(parts[0].ndim))), -1, axisc)


def parse_subscripts(subscripts: str, operands: Sequence[Array]) -> tuple[list[Labels], Labels]:
    """The labels of the operands and of the result. The axes of an ellipsis are numbered from its end."""
    np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in operands))  # for NumPy's errors
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")

    def expand(term: str, width: int) -> list[Any]:
        before, dots, after = term.partition("...")
        return [*before, *(range(-width, 0) if dots else ()), *after]

    terms = inputs.split(",")
    widths = [x.ndim - len(term.replace("...", "")) for x, term in zip(operands, terms)]
    if not arrow:
        output = "..." + "".join(sorted(x for x, count in Counter(inputs).items() if count == 1 and x.isalpha()))
    return [expand(term, width) for term, width in zip(terms, widths)], expand(output, max(widths))


@routine(np.einsum, reduces=True)
def einsum(*args: Any, out: Any = None, optimize: Any = False, **options: Any) -> Any:
    if options or not args or not isinstance(args[0], str) or type(out) is tuple:
        return NotImplemented
    operands = [as_array(x) for x in args[1:]]
    if any(x.dtype.kind not in "biufc" for x in operands):
        return NotImplemented
    labels, kept = parse_subscripts(args[0], operands)
    repeated = any(
        len({n for x, n in zip(own, operand.shape) if x == label}) > 1
        for own, operand in zip(labels, operands)
        for label in own
    )
    if repeated or (len(operands) == 1 and set(labels[0]) == set(kept)):
        return EAGER  # an error, or a view
    value = _product(np.einsum, args, operands, labels, kept, out, optimize=optimize or True)
    return value if optimize or out is not None else _ordered(value, functools.partial(np.einsum, args[0]), operands)
