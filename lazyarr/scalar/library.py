"""What Python's operators and built-in functions, `math`, `cmath` and NumPy's scalar functions do to typed values.

The type of a result is found by trying the real operation on a sample of each type, so the rules are Python's own.
"""

from __future__ import annotations

import cmath
import enum
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lazyarr.frontend.recording.resolution import resolve
from lazyarr.ops import table
from lazyarr.scalar import checked
from lazyarr.scalar.program import (
    NUMBER_TYPES,
    PYTHON_KINDS,
    Kinds,
    Known,
    Number,
    Unsupported,
    Variable,
    describe,
    dtype_of,
    held_as,
    union,
)
from lazyarr.scalar.writing import FALSE, TRUE, Compound, Listed, Writer, is_number, is_sequence, what_is

Meaning = TypeVar("Meaning", bound=Callable[..., Any])

_PYTHON = frozenset(PYTHON_KINDS.values())
_UINT64 = np.dtype(np.uint64)
_PYTHON_DTYPES = frozenset(map(np.dtype, (int, float, complex)))

# By symbol: the function, and its name in the op table.
_ARITHMETIC: dict[str, tuple[Callable[..., Any], str]] = {
    "+": (operator.add, "add"),
    "-": (operator.sub, "subtract"),
    "*": (operator.mul, "multiply"),
    "/": (operator.truediv, "divide"),
    "//": (operator.floordiv, "floor_divide"),
    "%": (operator.mod, "remainder"),
    "**": (operator.pow, "power"),
    "<<": (operator.lshift, "left_shift"),
    ">>": (operator.rshift, "right_shift"),
    "&": (operator.and_, "bitwise_and"),
    "|": (operator.or_, "bitwise_or"),
    "^": (operator.xor, "bitwise_xor"),
    "neg": (operator.neg, "negative"),
    "pos": (operator.pos, "positive"),
    "~": (lambda x: ~(int(x) if type(x) is bool else x), "invert"),
    "abs": (abs, "absolute"),
}
_COMPARISONS: dict[str, tuple[Callable[..., Any], str]] = {
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
    "==": (operator.eq, "equal"),
    "!=": (operator.ne, "not_equal"),
}
UNARY = frozenset({"neg", "pos", "~", "not", "bool"})


class Range(NamedTuple):
    start: Number
    stop: Number
    step: Number


class Slice(NamedTuple):
    start: Any
    stop: Any
    step: Any = Known(None)


def numbers(what: str, *values: Any) -> tuple[Number, ...]:
    for value in values:
        if not is_number(value):
            raise Unsupported(f"{what} is applied to {what_is(value)}, which is no number")
    return values


def _result_kinds(what: str, function: Callable[..., Any], *args: Any) -> Kinds:
    samples = [[kind(1) for kind in x.kinds] for x in numbers(what, *args)]
    try:
        with np.errstate(all="ignore"):
            return union(type(function(*sample)) for sample in itertools.product(*samples))
    except TypeError:
        raise Unsupported(f"{what} is not defined for {' and '.join(describe(x.kinds) for x in args)}") from None


def _one_arithmetic(what: str, kinds: Kinds) -> Kinds:
    """A float can stand for an integer that it holds exactly. Other types round or wrap, each in its own way."""
    if len(set(map(np.dtype, kinds))) > 1 and any(x is not bool and np.dtype(x) not in _PYTHON_DTYPES for x in kinds):
        raise Unsupported(f"{what} gives {describe(kinds)}, depending on the path taken")
    return kinds


# Operators


def operate(writer: Writer, symbol: str, *args: Any) -> Any:
    if symbol in ("not", "bool"):
        return writer.truth(*args) if symbol == "bool" else writer.negation(writer.truth(*args))
    if symbol == "[]":
        return args[0].item(writer, subscript(args[1])) if isinstance(args[0], Compound) else _item(writer, *args)
    if compounds := [x for x in args if isinstance(x, Compound)]:
        return compounds[0].operate(writer, symbol, args)
    if symbol in _COMPARISONS:
        return _compare(writer, symbol, *args)
    if symbol not in _ARITHMETIC:
        raise Unsupported(f"it uses the operator {symbol}")
    function, name = _ARITHMETIC[symbol]
    kinds = _one_arithmetic(symbol, _result_kinds(symbol, function, *args))
    if symbol == "**":
        return _power(writer, kinds, *args)
    dtype, pythonic = dtype_of(args[0]) if symbol == "abs" else held_as(kinds), not _PYTHON.isdisjoint(kinds)
    dtype = held_as(kinds) if dtype.kind == "b" else dtype
    # Python divides two integers before it rounds either.
    exactly = pythonic and symbol == "/" and all(int in x.kinds for x in args)
    operands = [writer.held(x, dtype, exactly) for x in args]
    if not (pythonic and checked.differs(name, dtype)):
        return writer.compute(name, kinds, *operands)
    failure = "divides by zero" if symbol in ("/", "//", "%") else "overflows"
    return writer.compute(name, kinds, *operands, failure=f"{symbol} {failure}")


def _compare(writer: Writer, symbol: str, x: Any, y: Any) -> Number:
    function, name = _COMPARISONS[symbol]
    if all(isinstance(side, Known) and isinstance(side.value, str) for side in (x, y)):
        return Known(function(x.value, y.value))
    if symbol in ("==", "!=") and (equal := _equality(writer, x, y)):
        return equal if symbol == "==" else writer.negation(equal)
    kinds, both = _result_kinds(symbol, function, x, y), union(x.kinds + y.kinds)
    if not writer.exact and _UINT64 in map(dtype_of, (x, y)) and "i" in (dtype_of(x).kind, dtype_of(y).kind):
        signed = x if dtype_of(x).kind == "i" else y  # No dtype holds both, so a negative one is settled apart.
        answer = writer.compute(name, kinds, *(writer.held(side, _UINT64) for side in (x, y)))
        if isinstance(signed, Known) and signed.value >= 0:
            return answer
        settled = Known(kinds[0](function(*(-1 if side is signed else 0 for side in (x, y)))))
        return writer.select(writer.truth(_compare(writer, "<", signed, Known(0))), settled, answer)  # type: ignore[no-any-return]
    if not writer.exact and int in both and held_as(both).kind in "iu":  # It need not fit the other's type.
        both = writer.joined([x, y, Variable(-1, (int,))])
    # Python compares an integer with a float exactly, and NumPy rounds first.
    return writer.compute(name, kinds, *(writer.held(side, held_as(both), bool in kinds) for side in (x, y)))


def _equality(writer: Writer, x: Any, y: Any) -> Number | None:
    """Of tuples, of dtypes, and of the members of enumerations."""
    if is_sequence(x) and type(x) is type(y):
        equal: Number = Known(len(x) == len(y))
        for pair in zip(x, y) if equal == TRUE else ():
            equal = writer.compute("bitwise_and", (bool,), equal, writer.truth(operate(writer, "==", *pair)))
        return equal
    if not (isinstance(x, Known) and isinstance(y, Known)):
        return None
    if NUMBER_TYPES.issuperset((x.value, y.value)):
        return Known(np.dtype(x.value) == np.dtype(y.value))
    return Known(x.value == y.value) if all(isinstance(k.value, enum.Enum | str | None) for k in (x, y)) else None


def _power(writer: Writer, kinds: Kinds, x: Number, y: Number) -> Number:
    n = y.value if isinstance(y, Known) and type(y.value) in (int, float) else None
    if int in kinds and n is not None and n < 0:
        kinds = union(float if kind is int else kind for kind in kinds)
    dtype, pythonic = held_as(kinds), not _PYTHON.isdisjoint(kinds)
    # A negative exponent makes a float of an integer, and a negative base may make a complex number of a float.
    writer.surprising |= (int in kinds and n is None) or (float in kinds and float in y.kinds and (n or 0.5) % 1 != 0)
    name, operands = "power", [writer.held(x, dtype), writer.held(y, dtype)]
    if dtype.kind == "f" and n is not None and table.supports(short := "square" if n == 2 else f"power{n}", (dtype,)):
        name, operands = short, operands[:1]
    elif dtype.kind == "f" and n == 0.5 and kinds == (float,):  # The root of -0.0 would be -0.0.
        name, operands = "sqrt", [writer.compute("add", kinds, operands[0], Known(0.0))]
    if not (pythonic and writer.exact):
        _refuse_negative_exponent(writer, name, operands)
    return writer.compute(name, kinds, *operands, failure="** overflows, or has no result of its type" * pythonic)


def _refuse_negative_exponent(writer: Writer, name: str, operands: list[Number]) -> None:
    exponent = operands[-1]
    if name == "power" and dtype_of(exponent).kind == "i" and not (isinstance(exponent, Known) and exponent.value >= 0):
        writer.fail(_compare(writer, "<", exponent, Known(0)), "an integer has a negative exponent")


def as_index(writer: Writer, value: Any) -> Number:
    _result_kinds("an index", operator.index, value)
    return writer.convert(value, (int,))


def subscript(index: Any) -> Any:
    if type(index) is Listed:
        raise Unsupported("an index is a list, with which NumPy picks several rows: loop over them, or write a tuple")
    return index


def _item(writer: Writer, items: Any, index: Any) -> Any:
    if not is_sequence(items) or not items:
        raise Unsupported(f"it indexes {what_is(items)}, which is not a short sequence")
    if isinstance(index, Slice):
        ends = (None if x == Known(None) else writer.constant(x, "the end of a slice") for x in index)
        return type(items)(items[slice(*ends)])
    index, count = as_index(writer, index), len(items)
    if isinstance(index, Known) and -count <= index.value < count:
        return items[index.value]
    for symbol, limit in (("<", -count), (">=", count)):
        writer.fail(_compare(writer, symbol, index, Known(limit)), "an index is out of range", IndexError)
    from_end = writer.compute("add", (int,), index, Known(count))
    return pick(writer, items, writer.select(_compare(writer, "<", index, Known(0)), from_end, index))


def pick(writer: Writer, items: tuple[Any, ...], index: Number) -> Any:
    chosen = items[0]
    for number, item in enumerate(items[1:], start=1):
        chosen = writer.select(_compare(writer, "==", index, Known(number)), item, chosen)
    return chosen


def _is_in(value: Any, items: Any) -> bool:
    found = False
    for item in items:
        found |= bool(item == value)
    return found


def contains(writer: Writer, value: Any, items: Any) -> Number:
    if len(getattr(items, "shape", ())) == 1:
        return writer.inline(_is_in, value, items)  # type: ignore[no-any-return]
    if not is_sequence(items):
        raise Unsupported("`in` looks through something that is not a short sequence")
    found: Number = FALSE
    for item in items:
        found = writer.compute("bitwise_or", (bool,), found, writer.truth(_compare(writer, "==", value, item)))
    return found


def part(writer: Writer, value: Number, name: str) -> Number:
    """`real`, `imag`, or the result of `conjugate`."""
    kinds = _result_kinds(
        name, operator.methodcaller(name) if name == "conjugate" else operator.attrgetter(name), value
    )
    return writer.compute(name, kinds, writer.held(value, held_as(kinds) if bool in value.kinds else dtype_of(value)))


# Functions. Each takes the writer and then the arguments of the call.


def _construct(kind: type, writer: Writer, value: Any) -> Number:
    if kind is float and value in (Known("inf"), Known("-inf"), Known("nan")):
        return Known(float(value.value))
    numbers(kind.__name__, value)
    if kind not in _PYTHON and _PYTHON.isdisjoint(value.kinds) and dtype_of(value).kind in "iu":
        return writer.compute("cast", (kind,), value)  # NumPy's integers wrap.
    return writer.convert(value, (kind,))


def _complex(writer: Writer, real: Any, imag: Any = None) -> Number:
    if imag is None:
        return _construct(complex, writer, real)
    return writer.compute("complex", (complex,), *(_construct(float, writer, x) for x in (real, imag)))


def _reduced(items: Any, combine: Any, total: Any, start: int) -> Any:
    for k in range(start, len(items)):
        total = combine(total, items[k])
    return total


def _is_long(writer: Writer, items: Any) -> bool:
    return isinstance(items, Compound) and not items.is_short(writer)


def _extreme(symbol: str, writer: Writer, first: Any, *rest: Any) -> Any:
    if not rest and _is_long(writer, first):
        writer.fail(_compare(writer, "==", first.length(writer), Known(0)), "min or max is given no elements")
        combine = Known(min if symbol == "<" else max)
        return writer.inline(_reduced, first, combine, first.item(writer, Known(0)), Known(1))
    if not rest and isinstance(first, Compound):
        first = first.items(writer)
    if not rest and (not is_sequence(first) or not first):
        raise Unsupported("min or max is applied to something that is not a short sequence")
    best, *others = (first, *rest) if rest else first
    for other in others:
        kinds = writer.joined(numbers("min or max", best, other))
        if writer.exact or held_as(kinds).kind not in "iuf":
            best = writer.select(writer.truth(_compare(writer, symbol, other, best)), other, best)
        else:  # As one operation, so that it can be seen to be a reduction.
            name = "least" if symbol == "<" else "greatest"
            best = writer.compute(name, kinds, *(writer.held(x, held_as(kinds)) for x in (best, other)))
    return best


def _sum(writer: Writer, items: Any) -> Any:
    if _is_long(writer, items) and not writer.exact:
        return writer.inline(_reduced, items, Known(operator.add), Known(0), Known(0))
    items = items.items(writer) if isinstance(items, Compound) else items
    # From version 3.12 Python compensates the sum of floats.
    if not is_sequence(items) or any(not is_number(x) or (dtype_of(x).kind in "fc" and writer.exact) for x in items):
        raise Unsupported("sum is applied to something that is not a short sequence of integers")
    return functools.reduce(functools.partial(operate, writer, "+"), items, Known(0))


def _length(writer: Writer, items: Any) -> Number:
    if isinstance(items, Compound):
        return items.length(writer)
    if not is_sequence(items):
        raise Unsupported(f"len is applied to {what_is(items)}, which is not a short sequence")
    return Known(len(items))


def unpacked(writer: Writer, items: Any) -> tuple[Any, ...]:
    if not is_sequence(items := items.items(writer) if isinstance(items, Compound) else items):
        raise Unsupported("it unpacks something that is not a short sequence")
    return tuple(items)


def _range(writer: Writer, first: Any, stop: Any = None, step: Any = Known(1)) -> Range:  # noqa: B008
    bounds = Range(*(as_index(writer, x) for x in ((Known(0), first, step) if stop is None else (first, stop, step))))
    if not (isinstance(bounds.step, Known) and bounds.step.value):
        writer.fail(_compare(writer, "==", bounds.step, Known(0)), "a range has a step of zero")
    return bounds


def _round(name: str, writer: Writer, value: Any) -> Number:
    if dtype_of(*numbers(name, value)).kind in "fc":
        value = writer.compute(name, (float,), writer.convert(value, (float,)))
    return writer.convert(value, (int,))


def _math(function: Callable[..., Any], name: str, operand: type, fails: bool, writer: Writer, *args: Any) -> Number:
    what = f"{function.__module__}.{function.__name__}"
    if len(args) != (2 if name in _BINARY else 1):
        raise Unsupported(f"{what} has {len(args)} arguments")
    operands = [as_index(writer, x) if operand is int else _construct(operand, writer, x) for x in args]
    kinds = (bool,) if name.startswith("is") else (operand,)
    return writer.compute(name, kinds, *operands, failure=f"{what} has no finite result" * fails)


def _log(writer: Writer, value: Any, base: Any = None) -> Any:
    logs = [_math(math.log, "log", float, True, writer, x) for x in (value, base) if x is not None]
    return logs[0] if base is None else operate(writer, "/", *logs)


def _phase(writer: Writer, value: Any) -> Number:
    z = _construct(complex, writer, value)
    return writer.compute("arctan2", (float,), part(writer, z, "imag"), part(writer, z, "real"))


def _ufunc(ufunc: np.ufunc, writer: Writer, *args: Any) -> Any:
    what = f"numpy.{ufunc.__name__}"
    if compounds := [x for x in args if isinstance(x, Compound)]:
        if ufunc.nout > 1 or getattr(np, ufunc.__name__, None) is not ufunc:
            raise Unsupported(f"it applies {ufunc.__name__} to {compounds[0].what}: apply it to each element")
        return compounds[0].operate(writer, what, args)
    given = [dtype_of(x) for x in numbers(what, *args)]
    weak = [PYTHON_KINDS[t.kind] if _PYTHON.issuperset(x.kinds) and t.kind != "b" else t for x, t in zip(args, given)]
    loop = resolve(ufunc, *weak) if len(args) == ufunc.nin else None
    if loop is None:
        raise Unsupported(f"{what} has no kernel for these arguments")
    operands, results = [writer.held(x, dtype) for x, dtype in zip(args, loop.inputs)], []
    for number, name in enumerate(loop.names):
        kinds = _result_kinds(what, ufunc if ufunc.nout == 1 else lambda *x, k=number: ufunc(*x)[k], *args)
        if held_as(_one_arithmetic(what, kinds)) != loop.outputs[number]:
            raise Unsupported(f"the dtype of {what} depends on the path taken")
        _refuse_negative_exponent(writer, name, operands)
        results.append(writer.compute(name, kinds, *operands))
    return results[0] if ufunc.nout == 1 else tuple(results)


def _where(writer: Writer, condition: Any, x: Any, y: Any) -> Any:
    kinds = _one_arithmetic("numpy.where", _result_kinds("numpy.where", lambda *both: np.where(True, *both)[()], x, y))
    return writer.select(writer.truth(condition), writer.convert(x, kinds), writer.convert(y, kinds))


def _clip(writer: Writer, x: Any, low: Any, high: Any) -> Any:
    kinds = _one_arithmetic("numpy.clip", _result_kinds("numpy.clip", np.clip, x, low, high))
    return writer.compute("clip", kinds, *(writer.held(each, held_as(kinds)) for each in (x, low, high)))


_BINARY = frozenset({"arctan2", "copysign", "fmod", "gcd", "hypot", "power"})
_RENAMED = {"pow": "power", "gamma": "tgamma"} | {
    f"a{name}": f"arc{name}" for name in "sin cos tan sinh cosh tanh tan2".split()
}
_TOTAL = "asinh atan atan2 cbrt copysign degrees erf erfc fabs isfinite isinf isnan radians tanh"
_PARTIAL = "acos acosh asin atanh cos cosh exp exp2 expm1 fmod gamma hypot log10 log1p log2 pow sin sinh sqrt tan"
_COMPLEX = "acos acosh asin asinh atan atanh cos cosh exp log sin sinh sqrt tan tanh"


def _module(module: Any, names: str, operand: type, fails: bool) -> dict[Any, Callable[..., Any]]:
    functions = {getattr(module, name): _RENAMED.get(name, name) for name in names.split()}
    return {function: functools.partial(_math, function, name, operand, fails) for function, name in functions.items()}


def _operator(symbol: str) -> Callable[..., Any]:
    if symbol in UNARY or symbol == "abs":
        return lambda writer, x: operate(writer, symbol, x)
    return lambda writer, x, y: operate(writer, symbol, x, y)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: _operator(symbol) for symbol, (function, _) in (_ARITHMETIC | _COMPARISONS).items()},
    **{kind: functools.partial(_construct, kind) for kind in NUMBER_TYPES},
    **_module(math, _TOTAL, float, False),
    **_module(math, _PARTIAL, float, True),
    **_module(math, "gcd", int, True),
    **_module(cmath, _COMPLEX, complex, True),
    **_module(cmath, "isfinite isinf isnan", complex, False),
    **{getattr(math, name): functools.partial(_round, name) for name in ("floor", "ceil", "trunc")},
    round: functools.partial(_round, "rint"),
    min: functools.partial(_extreme, "<"),
    max: functools.partial(_extreme, ">"),
    divmod: lambda writer, x, y: (operate(writer, "//", x, y), operate(writer, "%", x, y)),
    pow: _operator("**"),
    operator.index: as_index,
    complex: _complex,
    len: _length,
    tuple: unpacked,
    range: _range,
    sum: _sum,
    math.log: _log,
    cmath.phase: _phase,
    np.where: _where,
    np.clip: _clip,
}


# The meanings that other modules add. They may have keywords.
WORDS: dict[Any, Callable[..., Any]] = {}


def means(*functions: Any) -> Callable[[Meaning], Meaning]:
    """Decorate what the translator calls, with the writer and the arguments, in place of any of these functions."""

    def register(meaning: Meaning) -> Meaning:
        WORDS.update(dict.fromkeys(functions, meaning))
        return meaning

    return register


def meaning(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, np.ufunc):
        return functools.partial(_ufunc, function)
    return _FUNCTIONS.get(function) or WORDS.get(function)
