"""Calls of ufuncs: at once through NumPy when small, and as map nodes otherwise."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend import hosting, passing, selection
from lazyarr.frontend.array import (
    KNOWN_TYPES,
    LAZY_TYPES,
    Array,
    Scalar,
    is_pending,
    known_scalar,
    layout_of,
    lazy,
    located,
    ndarray,
    result,
)
from lazyarr.frontend.fallback import fall_back, is_foreign, through_numpy
from lazyarr.frontend.loops import Loop, make_recipe, resolve
from lazyarr.frontend.order import memory_order, packed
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
from lazyarr.frontend.templates import remembered
from lazyarr.frontend.tracking import is_tracked
from lazyarr.frontend.writing import assign, phantom
from lazyarr.graph.layout import Shape
from lazyarr.graph.node import MAP, VIEW, Node
from lazyarr.ops import table
from lazyarr.ops.elements import COMPUTED

MAX_RECIPES = 4096
_recipes: dict[tuple[Any, ...], tuple[Any, ...]] = {}  # A plain tuple is unpacked sooner than a `Recipe`.

_HOST = np.ndarray
_STRONG = frozenset(kind for kind in KNOWN_TYPES if np.dtype(kind) in COMPUTED)
_NEGATIVE_POWER = "Integers to negative integer powers are not allowed."
_NAMED_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}


def call(ufunc: np.ufunc, inputs: Sequence[Any], streak: int = 0) -> Any:
    """A call without keywords. All that depends only on the operands' forms is looked up.

    With a `streak` it is known that a small result is to be recorded too.
    """
    now = current()
    forms: list[Any] = [ufunc]
    args: list[Any] = []
    at_hand = False
    for x in inputs:
        kind = type(x)
        if kind in LAZY_TYPES and x._host is None and (cell := x._cell).device == now.device:
            arg = cell.node
            forms += x._layout or x._shape, arg.size, arg.dtype
        elif kind in WEAK:
            arg = x
            forms += None, 1, kind
        elif kind in _STRONG or (isinstance(x, Scalar) and type(x := x._host) in _STRONG):
            arg = constant(x, x.dtype)
            forms += None, 1, arg.dtype
        elif (kind is ndarray or kind is _HOST) and now.device == "cpu" and _is_plain(x := as_array(x)):
            if now.eager_size and not at_hand and (value := passing.run(ufunc, inputs, _record_plain)) is not None:
                return value
            arg, layout = located(x)
            forms += layout, arg.size, arg.dtype
            at_hand = True
        else:
            return call_with(ufunc, inputs)
        args.append(arg)
    recipe = _recipes.get(key := tuple(forms))
    if recipe is None:
        if ufunc is np.power:
            return _call_power(*inputs)
        if not at_hand and (value := passing.run(ufunc, inputs, _record_plain)) is not None:
            return value
        if (made := make_recipe(ufunc, forms[1:])) is None:
            return call_with(ufunc, inputs)
        if len(_recipes) >= MAX_RECIPES:
            _recipes.clear()
        recipe = _recipes[key] = tuple(made)
    name, inside, size, dtype, steps, shape, result_layout, kind = recipe
    if errors_raise():
        return call_with(ufunc, inputs)
    if size < now.eager_size and not streak:
        del args, arg  # They would make their memory look shared.
        return _call_small(ufunc, inputs)
    for number, walk, extents, count, to in steps:
        arg = args[number]
        if walk:
            args[number] = Node(VIEW, walk, (arg,), extents, count, to)
        elif type(arg) is Node:
            args[number] = cast(arg, to)
        else:
            try:
                args[number] = constant(arg, to)
            except OverflowError:
                return call_with(ufunc, inputs)
    return lazy(Node(MAP, name, tuple(args), inside, size, dtype), shape, result_layout, kind)


def _is_plain(array: Array) -> bool:
    """Whether a direct array has kernels, and the same memory order as its snapshot."""
    host = array._host
    return bool(
        host is not None and host.dtype in COMPUTED and host.size and (host.flags.forc or array._cell is not None)
    )


def _call_small(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    streak = hosting.small_streak([x for x in inputs if isinstance(x, Array)])
    if not streak:
        return _at_once(ufunc, inputs, {})
    value = call(ufunc, inputs, streak)
    if isinstance(value, Array) and value._host is None:
        value._cell.streak = streak
    return hosting.for_user(value)


@remembered
def _call_power(base: Any, exponent: Any) -> Any:
    """What is recorded depends on the exponent's value."""
    value = passing.run(np.power, (base, exponent), _record_plain)
    return call_with(np.power, (base, exponent)) if value is None else value


def _record_plain(ufunc: np.ufunc, *inputs: Any) -> Any:
    """A pending result, or None. Nothing is computed."""
    operands = [operand(x) for x in inputs]
    shape = common_shape([x.shape for x in operands if type(x) not in WEAK])
    results = _record(ufunc, operands, (), [], shape, {}) if shape and 0 not in shape and ufunc.nout == 1 else None
    return results[0] if results else None


@placed
def call_with(ufunc: np.ufunc, inputs: Sequence[Any], run: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Any call. `run` is what NumPy would do for it, if that is not the ufunc itself."""
    run = run or ufunc
    outs = options.get("out") or ()
    mask = options.get("where", True)
    if any(map(is_foreign, (*inputs, *outs, mask))) or not options.keys() <= _OPTIONS:
        return fall_back(run, inputs, options)
    if any(type(x) is Selection for x in inputs):
        done = selection.map_selected(
            functools.partial(_record_plain, ufunc), inputs, options, _can_fail(ufunc, inputs)
        )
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
    elif passing.goes_to_numpy(ufunc, [*operands, *arrays]):
        hosting.small_streak(arrays)
        return _at_once(run, inputs, options)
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
        order = list(range(len(shape)))[:: 1 if options["order"] == "C" else -1]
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
