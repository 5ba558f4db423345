"""NumPy's functions on compact arrays. Each tries the storage's own operations, and otherwise runs dense.

NumPy itself finds the dtypes and the errors, on stand-ins without elements.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import lazyarr
from lazyarr.compact.windows import indices_of
from lazyarr.core.context import errors_raise, lock
from lazyarr.frontend.api.arguments import takes
from lazyarr.frontend.api.dispatch import call_function
from lazyarr.frontend.api.ufuncs import wrapped
from lazyarr.frontend.array import Array, Compact, phantom
from lazyarr.frontend.exchange.fallback import fall_back, first_argument, is_foreign, name_of, writes_first
from lazyarr.frontend.recording.operands import WEAK
from lazyarr.ops.elements import COMPUTED, DType

la: Any = lazyarr
Function = Callable[..., Any]


class Cast(NamedTuple):
    """`astype`, as a function."""

    dtype: DType

    def __call__(self, array: Any) -> Any:
        return array.astype(self.dtype)


def call(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Any of NumPy's functions, where some argument is compact."""
    if isinstance(function, np.ufunc):
        if args[function.nin :]:
            args, kwargs = args[: function.nin], dict(out=tuple(args[function.nin :]), **kwargs)
        result = NotImplemented if function.signature else _ufunc(function, *args, **kwargs)
    elif isinstance(function, Cast):
        result = _mapped(function, args)
    else:
        args, kwargs = _with_out_named(function, args, kwargs)
        result = _routine(function, args, {name: x for name, x in kwargs.items() if x is not np._NoValue})
    return _run_dense(function, args, kwargs) if result is NotImplemented else result


@functools.lru_cache(1024)
def _parameters_from_out(function: Function) -> tuple[int, list[str]]:
    """The position of `out`, and the names from there on."""
    with contextlib.suppress(ValueError):  # It has no signature, or no `out`.
        parameters = inspect.signature(function).parameters.values()
        names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        return (place := names.index("out")), names[place:]
    return 0, []


def _with_out_named(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    place, names = _parameters_from_out(function)
    if not place < len(args) <= place + len(names):
        return args, kwargs
    return args[:place], dict(**dict(zip(names, args[place:])), **kwargs)


def _routine(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    owner, own = getattr(function, "__self__", None), _OF_ANY.get(function)
    if own is None and args and isinstance(args[0], Compact):
        is_reduce = isinstance(owner, np.ufunc) and function.__name__ == "reduce"
        own, args = (_ufunc_reduce, (owner, *args)) if is_reduce else (_OWN.get(function), args)
    return own(*args, **kwargs) if own and takes(own, args, kwargs) else NotImplemented


def _run_dense(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What it writes into is copied back. Any other dense copy is read-only, lest a write to a view of it be lost."""
    out = kwargs.get("out")
    first = [first_argument(args, kwargs)] if writes_first(function) else []
    targets = [*(out if type(out) is tuple else [out]), *first]
    copies: dict[int, Any] = {}
    name = "astype" if isinstance(function, Cast) else name_of(function)

    def dense(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(dense, value))
        if not isinstance(value, Compact):
            return value
        if id(value) not in copies:
            copies[id(value)] = value._dense(name)
            copies[id(value)].flags.writeable = any(value is x for x in targets)
        return copies[id(value)]

    given, options = dense(tuple(args)), {key: dense(value) for key, value in kwargs.items()}
    result = _ours(function, bool(copies))(*given, **options)
    writes = [(target, copies[id(target)]) for target in targets if id(target) in copies]
    _write_all(writes)
    originals = {id(copy): target for target, copy in writes}
    if type(result) is tuple:
        return tuple(originals.get(id(x), x) for x in result)
    return originals.get(id(result), result)


def _write_all(writes: Sequence[tuple[Any, Any]]) -> None:
    """Assign each value to its compact array, or none if one is refused. A single assignment sees to that itself."""
    with lock:
        before = [(target._holder, target._content) for target, _ in writes[:-1]]
        try:
            for target, value in writes:
                target[...] = value
        except BaseException:
            for holder, content in before:
                holder.content = content
            raise


def _ours(function: Any, is_dense: bool) -> Any:
    """The version of the function that takes lazy arrays."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, Cast):
        return function
    if isinstance(function, np.ufunc):
        return wrapped(function)
    if isinstance(owner, np.ufunc):
        return getattr(wrapped(owner), function.__name__)
    if not is_dense:  # The compact array is in a container that only NumPy opens.
        return getattr(function, "_implementation", function)
    if getattr(function, "__objclass__", None) is np.ndarray:
        return lambda array, *args, **kwargs: getattr(array, function.__name__)(*args, **kwargs)
    run = call_function if str(getattr(function, "__module__", "")).startswith("numpy") else fall_back
    return lambda *args, **kwargs: run(function, args, kwargs)


# Element by element


def _operand(value: Any) -> Any:
    """A number, a compact array, or a dense one with axes."""
    if isinstance(value, Compact) or value is None or type(value) in WEAK:
        return value
    array = value if isinstance(value, Array) else np.asarray(value)
    return array if array.ndim else np.asarray(array)[()]


def _stand_in(operand: Any) -> Any:
    return np.empty(0, operand.dtype) if getattr(operand, "ndim", 0) else operand


_common_shape = functools.lru_cache(256)(np.broadcast_shapes)


def _is_foreign(value: Any) -> bool:
    return not isinstance(value, Compact) and is_foreign(value)


def _mapped(function: Any, inputs: Sequence[Any]) -> Any:
    """The first compact operand that has the shape of the result does the work."""
    operands, stand_ins, shapes = list[Any](), [], []
    for value in inputs:
        stand_in = value
        if value is not None and type(value) not in WEAK:
            if _is_foreign(value) or getattr(value := _operand(value), "dtype", None) not in COMPUTED:
                return NotImplemented
            stand_in = _stand_in(value)
            shapes.append(value.shape)
        operands.append(value)
        stand_ins.append(stand_in)
    shape = _common_shape(*shapes)
    leaders: Any = [x for x in operands if isinstance(x, Compact) and x.shape == shape]
    if not leaders or (dtype := function(*stand_ins).dtype) not in COMPUTED or errors_raise():
        return NotImplemented
    return leaders[0]._map(function, operands, dtype)


def _ufunc(ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, **options: Any) -> Any:
    if out is None and where is True and not options and ufunc.nout == 1:
        return _mapped(ufunc, inputs)
    outs = out if type(out) is tuple else (out,) * ufunc.nout
    if (
        len(inputs) != ufunc.nin
        or len(outs) != ufunc.nout
        or any(map(_is_foreign, (*inputs, where)))
        or not all(x is None or isinstance(x, Compact) for x in outs)
    ):
        return NotImplemented
    operands, mask = list(map(_operand, inputs)), _operand(where)
    ufunc(*map(_stand_in, operands), out=tuple(map(_stand_in, outs)), where=_stand_in(mask), **options)
    shape = _common_shape(*(getattr(x, "shape", ()) for x in (*operands, mask, *outs)))
    if any(x.shape != shape if x is not None else where is not True for x in outs):
        return NotImplemented
    function = functools.partial(ufunc, **options) if options else ufunc
    results = []
    for number in range(ufunc.nout):
        part = function if ufunc.nout == 1 else functools.partial(_nth, function, number)
        if (result := _mapped(part, operands)) is NotImplemented:
            return NotImplemented
        results.append(result)
    writes = [(target, new) for target, new in zip(outs, results) if target is not None]
    _write_all([(x, new if where is True else np.where(mask, new.astype(x.dtype), x)) for x, new in writes])
    results = [new if target is None else target for target, new in zip(outs, results)]
    return results[0] if ufunc.nout == 1 else tuple(results)


def _nth(function: Function, number: int, *operands: Any) -> Any:
    return function(*operands)[number]


def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    src = _operand(src)
    np.copyto(_stand_in(dst), _stand_in(src), casting)
    src = dst._assignable(src)
    dst[...] = src if where is True else np.where(where, src, dst)


def _into(out: Any, result: Any) -> Any:
    if out is None or result is NotImplemented:
        return result
    if not isinstance(out, Compact) or out.shape != result.shape:
        return NotImplemented
    _copyto(out, result)
    return out


def _where(condition: Any, *choices: Any) -> Any:
    if choices:
        return _mapped(np.where, (condition, *choices))
    return np.nonzero(condition)


def _clip(a: Any, *bounds: Any, **named: Any) -> Any:
    out = named.pop("out", None)
    if not bounds and named.keys() <= {"min", "max"}:
        return _into(out, _mapped(np.clip, (a, named.get("min"), named.get("max"))))
    bounds += tuple(named.pop(name) for name in ("a_min", "a_max")[len(bounds) :] if name in named)
    return NotImplemented if named or len(bounds) != 2 else _into(out, _mapped(np.clip, (a, *bounds)))


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return _mapped(functools.partial(np.isclose, equal_nan=equal_nan), (a, b, rtol, atol))


def _round(a: Any, decimals: Any = 0, **named: Any) -> Any:
    if named.keys() - {"out"}:
        return NotImplemented
    return _into(named.get("out"), _mapped(functools.partial(np.round, decimals=decimals), [a]))


def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if any(map(np.ndim, (nan, posinf, neginf))):
        return NotImplemented
    if x.dtype.kind not in "fc":
        return x.copy() if copy else x
    function = functools.partial(np.nan_to_num, nan=nan, posinf=posinf, neginf=neginf)
    if (result := _mapped(function, [x])) is NotImplemented:
        result = function(x._dense("nan_to_num"))
    return result if copy else _into(x, result)


def _part(function: Function, val: Any) -> Any:
    """NumPy's `real` and `imag` of complex numbers are views. These are not, so a write to them must not pass."""
    if function is np.real and val.dtype.kind != "c":
        return val
    if (part := _mapped(function, [val])) is not NotImplemented:
        part._holder.is_writable = False
    return part


# Reductions


def _axes(array: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)


def _reduced(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    dtype = ufunc.reduce(np.zeros((1,) * a.ndim, a.dtype), axis, dtype, keepdims=True).dtype
    axes = _axes(a, axis)
    if out is not None or not axes or errors_raise() or dtype not in COMPUTED:
        return NotImplemented
    result = a._reduce(ufunc, tuple(sorted(axes)), dtype)
    if keepdims and result is not NotImplemented:
        return result.reshape([1 if k in axes else n for k, n in enumerate(a.shape)])
    return result


def _ufunc_reduce(ufunc: Any, a: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return _reduced(ufunc, a, axis, dtype, out, keepdims)


def _untyped(ufunc: Any, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return _reduced(ufunc, a, axis, None, out, keepdims)


def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return a.astype(bool, copy=False).sum(axis, np.intp, keepdims=keepdims)


def _mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    final = np.zeros(1, a.dtype).mean(dtype=dtype).dtype
    total = _reduced(np.add, a, axis, np.promote_types(final, np.float32), out, keepdims)
    if total is NotImplemented or final.kind not in "fc":
        return NotImplemented
    return (total / math.prod(a.shape[k] for k in _axes(a, axis))).astype(final)


def _var(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    if axis is not None or a.dtype == np.float16 or not 0 <= ddof < a.size:
        return NotImplemented
    return np.square(abs(a - a.mean())).sum() / (a.size - ddof)


def _std(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return result if (result := _var(a, axis, ddof=ddof)) is NotImplemented else la.sqrt(result)


def _norm(x: Any) -> Any:
    return la.sqrt(np.square(abs(x if x.dtype.kind in "fc" else x.astype(float))).sum())


def _array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a2) == a1.shape and bool((a1 == a2).all())


def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.isclose(a, b, rtol=rtol, atol=atol, equal_nan=equal_nan).all())


# Shifts and views


def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    pairs = np.broadcast(shift, 0 if axis is None else axis)
    if (axis is None and a.ndim > 1) or pairs.ndim > 1:
        return NotImplemented
    totals = [0] * a.ndim
    for places, number in pairs:
        totals[normalize_axis_index(number, a.ndim)] += int(places)
    moves = [(places % a.shape[number], number) for number, places in enumerate(totals) if places % a.shape[number]]
    return functools.reduce(lambda array, move: array._rolled(*move), moves, a) if moves else a.copy()


def _on_axis(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, part)


def _diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    if not 0 < n < a.shape[axis]:
        return NotImplemented
    difference = operator.ne if a.dtype == bool else operator.sub
    for _ in range(n):
        a = difference(a[_on_axis(axis, slice(1, None))], a[_on_axis(axis, slice(-1))])
    return a


def _flip(m: Any, axis: Any = None) -> Any:
    axes = _axes(m, axis)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


def _permuting(function: Function) -> Function:
    """NumPy shows the new order of the axes by the shape that it gives."""

    def permute(a: Any, first: Any, second: Any) -> Any:
        return a.transpose(function(phantom(tuple(range(a.ndim))), first, second).shape)

    return permute


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    if np.ndim(fill_value):
        return NotImplemented
    value = np.full_like(
        np.empty(1, a.dtype), np.asarray(fill_value) if isinstance(fill_value, Array) else fill_value, dtype
    )
    return a._filled(value[0], value.dtype) if value.dtype in COMPUTED else NotImplemented


def _shares_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    if getattr(b, "_holder", None) is not a._holder:
        return False
    return all(np.isin(indices_of(x), indices_of(y)).any() for x, y in zip(a._window.ranges, b._window.ranges))


def _result_type(*values: Any) -> Any:
    return np.result_type(*(_stand_in(x) if isinstance(x, Compact) else x for x in values))


def _of_shape_alone(*functions: Function) -> Iterator[tuple[Function, Function]]:
    for function in functions:
        yield (
            function,
            lambda a, axis=None, *, own=function: own(phantom(a.shape, a.dtype), *[axis] * (axis is not None)),
        )


# Any argument of these may be the compact one.
_OF_ANY: dict[Any, Function] = {
    np.where: _where,
    np.clip: _clip,
    np.isclose: _isclose,
    np.result_type: _result_type,
}
# Here it is the first.
_OWN: dict[Any, Function] = {
    np.sum: functools.partial(_reduced, np.add),
    np.prod: functools.partial(_reduced, np.multiply),
    **dict.fromkeys([np.max, np.amax], functools.partial(_untyped, np.maximum)),
    **dict.fromkeys([np.min, np.amin], functools.partial(_untyped, np.minimum)),
    np.any: functools.partial(_untyped, np.logical_or),
    np.all: functools.partial(_untyped, np.logical_and),
    np.count_nonzero: _count_nonzero,
    np.mean: _mean,
    np.var: _var,
    np.std: _std,
    np.linalg.norm: _norm,
    np.array_equal: _array_equal,
    np.allclose: _allclose,
    np.nonzero: lambda a: a._nonzero(),
    np.argwhere: lambda a: la.stack(a.nonzero(), axis=1),
    **dict.fromkeys([np.round, np.around], _round),
    np.nan_to_num: _nan_to_num,
    np.sinc: lambda x: _mapped(np.sinc, [x]),
    **{function: functools.partial(_part, function) for function in (np.real, np.imag)},
    **dict.fromkeys([np.shares_memory, np.may_share_memory], _shares_memory),
    np.astype: lambda x, dtype, *, copy=True: x.astype(dtype, copy=copy),
    np.copy: lambda a, order="K": a.copy(),
    np.copyto: _copyto,
    np.roll: _roll,
    np.diff: _diff,
    np.flip: _flip,
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.matrix_transpose: lambda x: x.mT,
    np.swapaxes: _permuting(np.swapaxes),
    np.moveaxis: _permuting(np.moveaxis),
    np.full_like: _full_like,
    **dict.fromkeys([np.zeros_like, np.empty_like], lambda a, dtype=None: _full_like(a, 0, dtype)),
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
    **dict(_of_shape_alone(np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)),
}
