"""Calls of ufuncs: at once through NumPy when small, and as map nodes otherwise."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.engine.settings import Settings, current
from lazyarr.frontend import drift, hosting, selection
from lazyarr.frontend.array import (
    KNOWN_TYPES,
    Array,
    Scalar,
    is_pending,
    known_scalar,
    laid_out,
    layout_of,
    lazy,
    ndarray,
    result,
    through,
    walk_over,
)
from lazyarr.frontend.borrowing import recent_snapshot
from lazyarr.frontend.fallback import fall_back, is_foreign, through_numpy
from lazyarr.frontend.order import common_order, memory_order, named_order, packed
from lazyarr.frontend.placement import placed
from lazyarr.frontend.recording import (
    BOOL,
    WEAK,
    align,
    apply,
    as_array,
    cast,
    common_shape,
    constant,
    elementwise,
    errors_raise,
    operand,
    require,
    spread,
)
from lazyarr.frontend.selection import Selection
from lazyarr.frontend.tracking import is_tracked
from lazyarr.frontend.writing import assign, phantom
from lazyarr.graph.layout import Layout, Shape
from lazyarr.graph.node import MAP, VIEW, Node
from lazyarr.ops import table
from lazyarr.ops.elements import COMPUTED, DType

_POWER = np.power
_STRONG = frozenset(kind for kind in KNOWN_TYPES if np.dtype(kind) in COMPUTED)
_NEGATIVE_POWER = "Integers to negative integer powers are not allowed."
_NAMED_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}


class Loop(NamedTuple):
    """The dtypes that a ufunc computes in, and the operation for each of its outputs."""

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    names: tuple[str, ...]
    converted: tuple[int, ...]  # the inputs that do not have their dtype yet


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
    converted = tuple(k for k in range(ufunc.nin) if kinds[k] in WEAK or kinds[k] != dtypes[k])
    loop = Loop(dtypes[: ufunc.nin], dtypes[ufunc.nin :], operations_of(ufunc), converted)
    usable = all(x in COMPUTED for x in dtypes) and all(table.supports(name, loop.inputs) for name in loop.names)
    return loop if usable else None


def call(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """A call without keywords. Its common case, lazy arrays and numbers, comes first."""
    kinds: list[Any] = []
    args: list[Any] = []
    shape, size, now = None, 0, current()
    alike, resident = True, True  # The operands have one shape and C order. They are views of evaluated arrays.
    for x in inputs:
        kind: Any = type(x)
        if kind is ndarray and x._host is None:
            cell, layout = x._cell, x._layout
            if cell.device != now.device:
                return call_with(ufunc, inputs)
            alike = alike and (shape is None or x._shape == shape)
            shape, x = x._shape, cell.node
            resident = resident and layout is not None and not x.args
            if layout is None:
                size = x.size
            elif size := _size_in_c_order(layout, x.size):
                x = Node(VIEW, layout, (x,), shape, size, x.dtype)
            else:
                alike = False
            kind = x.dtype
        elif kind is ndarray and (x := _compiled_anyway(x, shape, now)):
            shape, size, kind, resident = x.shape, x.size, x.dtype, False
        elif kind in _STRONG:
            kind = x.dtype
            x = constant(x, kind)
        elif kind not in WEAK:
            return call_with(ufunc, inputs)
        kinds.append(kind)
        args.append(x)
    layout = None
    if not alike:
        if any(type(x) is ndarray and x._host is not None for x in inputs):
            return call_with(ufunc, inputs)
        args = [x._cell.node if type(x) is ndarray else arg for x, arg in zip(inputs, args)]
        sources = [(layout_of(x), node.size) if type(x) is ndarray else None for x, node in zip(inputs, args)]
        shape, size, layout, walks = _arrangement(*sources)
        args = list(map(through, args, walks))
    if resident and shape and drift.is_passing(shape):
        return call_with(ufunc, inputs)
    if not shape or not size or size < now.eager_size or ufunc is _POWER or errors_raise():
        return call_with(ufunc, inputs)
    loop = resolve(ufunc, *kinds)
    if loop is None or len(loop.names) > 1:
        return call_with(ufunc, inputs)
    try:
        for number in loop.converted:
            x = args[number]
            args[number] = (cast if type(x) is Node else constant)(x, loop.inputs[number])
    except OverflowError:
        return call_with(ufunc, inputs)
    node = Node(MAP, loop.names[0], tuple(args), shape, size, loop.outputs[0])
    return lazy(node, shape) if layout is None else laid_out(node, layout)


def _compiled_anyway(array: Array, shape: Shape | None, now: Settings) -> Node | None:
    """The node for a direct operand that `eager_size` has since been lowered past, if it has the others' shape."""
    host = array._host
    plain = array._cell is None and array._owner is None and now.device == "cpu" and shape in (None, host.shape)
    return recent_snapshot(host) if plain and host.size > max(now.eager_size, 1) and host.dtype in COMPUTED else None


@functools.lru_cache(4096)
def _size_in_c_order(layout: Layout, source_size: int) -> int:
    """The size of a view that a map in C order reads through its layout as it is, or else 0."""
    _, size, result_layout, (walk,) = _arrangement((layout, source_size))
    return size if result_layout is None and walk == layout and 0 not in layout.strides else 0


@functools.lru_cache(4096)
def _arrangement(*sources: tuple[Layout, int] | None) -> tuple[Shape, int, Layout | None, list[Layout | None]]:
    """For operands with these layouts over nodes of these sizes: the shape and size of the map's node, the layout
    of the result unless it has C order, and the walk over each operand. The shape is () in unusual cases."""
    arrays = [x for x in sources if x]
    shape = common_shape([layout.shape for layout, _ in arrays])
    if not shape or 0 in shape or all(size == 1 or layout.size == 1 for layout, size in arrays):
        return (), 0, None, [None] * len(sources)
    order = common_order(len(shape), [layout.broadcast_to(shape) for layout, _ in arrays])
    walks = [x and walk_over(x[1], x[0], shape, order) for x in sources]
    layout = None if order == sorted(order) else packed(shape, order)
    return tuple([shape[axis] for axis in order]), math.prod(shape), layout, walks


@placed
def call_with(ufunc: np.ufunc, inputs: Sequence[Any], run: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Any call. `run` is what NumPy would do for it, if that is not the ufunc itself."""
    run = run or ufunc
    outs = options.get("out") or ()
    mask = options.get("where", True)
    if any(map(is_foreign, (*inputs, *outs, mask))) or not options.keys() <= _OPTIONS:
        return fall_back(run, inputs, options)
    if any(type(x) is Selection for x in inputs):
        done = selection.map_selected(lambda *full: call_with(ufunc, full), inputs, options, _can_fail(ufunc, inputs))
        if done is not NotImplemented:
            return done
    operands = [operand(x) for x in inputs]
    masks = [] if mask is True else [operand(mask)]
    if not all(isinstance(x, ndarray | np.ndarray) or x is None for x in outs) or any(type(x) in WEAK for x in masks):
        return through_numpy(run, inputs, options)
    arrays = [x for x in (*operands, *masks) if type(x) not in WEAK]
    arrays += [operand(x) for x in outs if x is not None]
    shape = common_shape([x.shape for x in arrays])
    if shape is None or any(x is not None and x.shape != shape for x in outs):
        _raise_shape_error(ufunc, operands, outs, masks)
    assert shape is not None
    size, streak = math.prod(shape), 0
    if size < current().eager_size:
        streak = hosting.small_streak(arrays)
        if not streak:
            return _at_once(run, inputs, options)
    elif _is_passing(ufunc, arrays, shape):
        hosting.small_streak(arrays)
        value = _at_once(run, inputs, options)
        hosting.small_streak([as_array(value)])  # It is opened, so that the next operation comes here too.
        return value
    if size == 0 or not any(isinstance(x, Array) or np.ndim(x) for x in (*inputs, *outs)):
        return _at_once(run, inputs, options)
    results = None if errors_raise() else _record(ufunc, operands, outs, masks, shape, options)
    if results is None:
        return _as_scalars(fall_back(run, inputs, options), inputs)
    for number, target in enumerate(outs):
        if target is not None:
            _write_out(operand(target), results[number], masks)
            results[number] = target
    for x in results:
        if streak and isinstance(x, Array) and x._host is None:
            x._cell.home().streak = streak
    return hosting.for_user(results[0]) if len(results) == 1 else tuple(map(hosting.for_user, results))


_OPTIONS = frozenset({"out", "where", "dtype", "casting", "order", "subok"})


def _is_passing(ufunc: np.ufunc, arrays: Sequence[Array], shape: Shape) -> bool:
    exact = ufunc in drift.EXACT and all(x.dtype.kind != "c" for x in arrays)
    return exact and not any(map(is_pending, arrays)) and drift.is_passing(shape)


def _at_once(run: Callable[..., Any], inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if options:
        out = options.get("out", (None,))[0]
        if isinstance(out, Array) and out._host is None and len(options) == len(options["out"]) == 1:
            # Through a temporary: inputs that are views of the target would make its memory look shared.
            spare = np.empty(out.shape, out.dtype)
            run(*[hosting.read(x) if isinstance(x, Array) else x for x in inputs], out=spare)
            assign(out, spare)
            return out
        return through_numpy(run, inputs, options)
    value = run(*[hosting.read(x) if isinstance(x, Array) else x for x in inputs])
    values = [
        hosting.take_over(x) if type(x) is np.ndarray else x for x in (value if type(value) is tuple else [value])
    ]
    return _as_scalars(tuple(values) if type(value) is tuple else values[0], inputs)


def _as_scalars(value: Any, inputs: Sequence[Any]) -> Any:
    return known_scalar(value) if any(isinstance(x, Scalar) for x in inputs) else value


def _raise_shape_error(ufunc: np.ufunc, operands: Sequence[Any], outs: Sequence[Any], masks: Sequence[Any]) -> None:
    def stand_in(x: Any) -> Any:
        return x if x is None or type(x) in WEAK else phantom(x.shape, x.dtype if x.dtype.kind != "O" else BOOL)

    options = {"out": tuple(map(stand_in, outs))} if outs else {}
    ufunc(*map(stand_in, operands), **options, where=stand_in(masks[0]) if masks else True)


def _can_fail(ufunc: np.ufunc, inputs: Sequence[Any]) -> bool:
    exponent = inputs[-1]
    return errors_raise() or (ufunc is np.power and isinstance(exponent, Array) and exponent.dtype.kind == "i")


def _record(
    ufunc: np.ufunc, operands: list[Any], outs: Sequence[Any], masks: list[Any], shape: Shape, options: dict[str, Any]
) -> list[Any] | None:
    kinds: list[Any] = [type(x) if type(x) in WEAK else x.dtype.newbyteorder("=") for x in operands]
    kinds += [None if x is None else x.dtype for x in outs]
    dtype = None if options.get("dtype") is None else np.dtype(options["dtype"])
    loop = resolve(ufunc, *kinds, dtype=dtype, casting=options.get("casting", "same_kind"))
    if loop is None or any(x.dtype != BOOL or _can_fail(ufunc, operands) for x in masks):
        return None
    if any(type(x) not in WEAK and x.dtype.newbyteorder("=") not in COMPUTED for x in operands):
        return None
    order = None
    if outs and outs[0] is not None:
        order = memory_order(*layout_of(operand(outs[0]))[:2])
    elif options.get("order", "K") not in ("K", None):
        if options["order"] not in ("C", "F"):
            return None
        order = named_order(options["order"], packed(shape, list(range(len(shape)))))
    names = loop.names
    try:
        args, order = align(operands, loop.inputs, shape, order)
    except OverflowError:  # A Python integer out of range is an error, except in a comparison.
        return None
    if ufunc is np.power:
        names, args = _power(loop, operands[1], args)
    inside, layout = tuple([shape[axis] for axis in order]), packed(shape, order)
    return [result(spread(apply(name, to, *args), inside), layout) for name, to in zip(names, loop.outputs)]


def _power(loop: Loop, exponent: Any, args: list[Node]) -> tuple[tuple[str, ...], list[Node]]:
    """A small constant exponent is part of the kernel's structure. An integer exponent must not be negative."""
    base, dtype = args[0], loop.inputs[1]
    if type(exponent) not in WEAK and exponent.size == 1 and not (is_pending(exponent) or is_tracked(exponent)):
        exponent = hosting.read(exponent).item()
    if type(exponent) in (int, float):
        if dtype.kind == "i" and exponent < 0:
            raise ValueError(_NEGATIVE_POWER)
        name = _NAMED_POWERS.get(exponent) or f"power{exponent:.17g}" if abs(exponent) < 100 else ""
        if table.supports(name, loop.inputs[:1]):
            return (name,), [base]
    elif dtype.kind == "i":
        allowed = apply("greater_equal", BOOL, args[1], constant(0, dtype))
        return loop.names, [base, require(allowed, args[1], ValueError, _NEGATIVE_POWER)]
    return loop.names, args


def _write_out(target: Array, value: Array, masks: list[Any]) -> None:
    if masks and target.dtype not in COMPUTED:
        through_numpy(np.copyto, (target, value), {"where": masks[0], "casting": "unsafe"})
        return
    if masks:
        value = elementwise("where", target.dtype, [masks[0], value, target], [BOOL, target.dtype, target.dtype])
    assign(target, value, spent=True)
