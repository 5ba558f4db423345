"""For each operation that `table` lists, its expansion into IR primitives by kind of operand."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

from lazyarr.ir import passes
from lazyarr.ir.ssa import Builder, Value
from lazyarr.ir.types import BOOL
from lazyarr.ops import casts, complexes, elementary, floats, half, integers, pcg, powers, relaxed
from lazyarr.ops import complex_exponentials as exponentials
from lazyarr.ops import complex_inverses as inverses
from lazyarr.ops.casts import truth
from lazyarr.ops.elementary import special
from lazyarr.ops.elementary.bits import top_bit
from lazyarr.ops.elements import COMPUTED, Complex, DType, Element, from_parts, parts
from lazyarr.ops.table import ADDED, SCIPY_SPECIAL

Expansion: TypeAlias = Callable[..., Element]
# The keys of a row list the kinds of first operand that an expansion is for, in the letters of `dtype.kind`.
# A float16 takes the expansion under "e" and its result as it is, or else that under "f" and its result rounded.
Row: TypeAlias = dict[str, Expansion]


def _primitive(name: str) -> Expansion:
    def expansion(*args: Value) -> Value:
        return args[0].builder.apply(name, *args)

    return expansion


def _same(x: Element) -> Element:
    return x


def _always(answer: bool) -> Expansion:
    return lambda x: x.builder.const(answer, BOOL)


def _swapped(expansion: Expansion) -> Expansion:
    return lambda x, y: expansion(y, x)


def _rounding(name: str) -> Row:
    return {"biu": _same, "ef": _primitive(name)}


def _comparison(real: Callable[[Any, Any], Any], complex: Expansion) -> Row:
    return {"bef": real, "iu": integers.comparison(real), "c": complex}


def _extreme(primitive: str, real: Expansion, complex: Expansion) -> Row:
    # NumPy's float16 loops break the tie between 0.0 and -0.0 the other way.
    boolean = operator.or_ if primitive == "max" else operator.and_
    return {"b": boolean, "iu": _primitive(primitive), "e": _swapped(real), "f": real, "c": complex}


def _where(condition: Value, x: Element, y: Element) -> Element:
    return from_parts([condition.builder.select(condition, a, b) for a, b in zip(parts(x), parts(y))])


def _constant_power(n: int) -> Row:
    row: Row = {"f": partial(powers.real_constant_power, n=n), "c": partial(powers.complex_constant_power, n=n)}
    return row | {"iu": partial(powers.multiply_out, n=n)} if n > 0 else row


# "cast" alone has no row, because it depends on the dtype of its result.
ROWS: dict[str, Row] = {
    # Arithmetic
    "add": {"b": operator.or_, "iuf": operator.add, "c": complexes.add},
    "subtract": {"iuf": operator.sub, "c": complexes.subtract},
    "multiply": {"b": operator.and_, "iuf": operator.mul, "c": complexes.multiply},
    "divide": {"f": operator.truediv, "c": complexes.divide},
    "floor_divide": {"iu": integers.floor_divide, "f": floats.floor_divide},
    "remainder": {"iu": integers.remainder, "f": floats.remainder},
    "fmod": {"iu": integers.fmod, "ef": floats.fmod},
    "reciprocal": {"iu": integers.reciprocal, "f": lambda x: 1 / x, "c": complexes.reciprocal},
    "square": {"iuf": lambda x: x * x, "c": lambda z: complexes.multiply(z, z)},
    "power": {"iu": powers.integer_power, "f": elementary.power, "c": powers.complex_power},
    "float_power": {"f": elementary.power, "c": powers.complex_power},
    "gcd": {"iu": integers.gcd},
    "lcm": {"iu": integers.lcm},
    # Signs
    "positive": {"biuefc": _same},
    "negative": {"iuef": operator.neg, "c": complexes.negative},
    "conjugate": {"iuef": _same, "c": complexes.conjugate},
    "absolute": {"bu": _same, "ief": operator.abs, "c": complexes.absolute},
    "fabs": {"ef": operator.abs},
    "sign": {"iu": integers.sign, "ef": floats.sign, "c": complexes.sign},
    "signbit": {"ef": top_bit},
    "copysign": {"ef": floats.copysign},
    "heaviside": {"ef": floats.heaviside},
    # Rounding and the floating-point format
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "rint": {"ef": _primitive("rint"), "c": complexes.rint},
    "ldexp": {"f": floats.ldexp},
    "nextafter": {"e": floats.half_nextafter, "f": floats.nextafter},
    "spacing": {"e": floats.half_spacing, "f": floats.spacing},
    "isnan": {"biu": _always(False), "ef": floats.isnan, "c": complexes.isnan},
    "isinf": {"biu": _always(False), "ef": floats.isinf, "c": complexes.isinf},
    "isfinite": {"biu": _always(True), "ef": floats.isfinite, "c": complexes.isfinite},
    # Order
    "equal": _comparison(Value.eq, complexes.equal),
    "not_equal": _comparison(Value.ne, lambda z, w: ~complexes.equal(z, w)),
    "less": _comparison(operator.lt, complexes.less),
    "less_equal": _comparison(operator.le, complexes.less_equal),
    "greater": _comparison(operator.gt, _swapped(complexes.less)),
    "greater_equal": _comparison(operator.ge, _swapped(complexes.less_equal)),
    "maximum": _extreme("max", floats.maximum, complexes.maximum),
    "minimum": _extreme("min", floats.minimum, complexes.minimum),
    "fmax": _extreme("max", floats.fmax, complexes.fmax),
    "fmin": _extreme("min", floats.fmin, complexes.fmin),
    # Logic and bits
    "logical_and": {"biufc": lambda x, y: truth(x) & truth(y)},
    "logical_or": {"biufc": lambda x, y: truth(x) | truth(y)},
    "logical_xor": {"biufc": lambda x, y: truth(x) ^ truth(y)},
    "logical_not": {"biufc": lambda x: ~truth(x)},
    "bitwise_and": {"biu": operator.and_},
    "bitwise_or": {"biu": operator.or_},
    "bitwise_xor": {"biu": operator.xor},
    "invert": {"biu": operator.invert},
    "left_shift": {"iu": integers.left_shift},
    "right_shift": {"iu": integers.right_shift},
    "bitwise_count": {"iu": integers.bitwise_count},
    # Roots, exponentials and logarithms
    "sqrt": {"f": _primitive("sqrt"), "c": inverses.sqrt},
    "cbrt": {"f": elementary.cbrt},
    "hypot": {"f": elementary.hypot},
    "exp": {"f": elementary.exp, "c": exponentials.exp},
    "exp2": {"f": elementary.exp2, "c": exponentials.exp2},
    "expm1": {"f": elementary.expm1, "c": exponentials.expm1},
    "log": {"f": elementary.log, "c": inverses.log},
    "log2": {"f": elementary.log2, "c": inverses.log2},
    "log10": {"f": elementary.log10, "c": inverses.log10},
    "log1p": {"f": elementary.log1p, "c": inverses.log1p},
    "logaddexp": {"f": floats.logaddexp},
    "logaddexp2": {"f": floats.logaddexp2},
    # Circular and hyperbolic functions
    "sin": {"f": elementary.sin, "c": exponentials.mirrored(exponentials.sinh)},
    "cos": {"f": elementary.cos, "c": exponentials.cos},
    "tan": {"f": elementary.tan, "c": exponentials.mirrored(exponentials.tanh)},
    "sinh": {"f": elementary.sinh, "c": exponentials.sinh},
    "cosh": {"f": elementary.cosh, "c": exponentials.cosh},
    "tanh": {"f": elementary.tanh, "c": exponentials.tanh},
    "arcsin": {"f": elementary.arcsin, "c": inverses.arcsin},
    "arccos": {"f": elementary.arccos, "c": inverses.arccos},
    "arctan": {"f": elementary.arctan, "c": exponentials.mirrored(inverses.arctanh)},
    "arctan2": {"f": elementary.arctan2},
    "arcsinh": {"f": elementary.arcsinh, "c": exponentials.mirrored(inverses.arcsin)},
    "arccosh": {"f": elementary.arccosh, "c": inverses.arccosh},
    "arctanh": {"f": elementary.arctanh, "c": inverses.arctanh},
    "deg2rad": {"f": floats.radians},
    "radians": {"f": floats.radians},
    "rad2deg": {"f": floats.degrees},
    "degrees": {"f": floats.degrees},
    # Those that are named after no ufunc of NumPy's
    "fraction": {"ef": floats.fraction},
    "mantissa": {"ef": floats.mantissa},
    "exponent": {"ef": floats.exponent},
    **{name: {"f": getattr(special, name)} for name in SCIPY_SPECIAL},
    "where": {"b": _where},
    "clip": {"b": lambda x, low, high: (x | low) & high, "iu": integers.clip, "ef": floats.clip, "c": complexes.clip},
    "real": {"biuef": _same, "c": lambda z: z.real},
    "imag": {"biuef": lambda x: x.builder.const(0, x.type), "c": lambda z: z.imag},
    "complex": {"ef": Complex},
    "pcg64": {"c": pcg.unit},
    **{f"power{n}": _constant_power(n) for n in (-4, -3, -2, 3, 4, 5, 6, 7, 8)},
}


def _find(name: str, kind: str) -> Expansion | None:
    return next((expansion for kinds, expansion in ROWS.get(name, {}).items() if kind in kinds), None)


def expand(name: str, inputs: tuple[DType, ...], output: DType, args: Sequence[Element]) -> Element:
    """Build the operation on `args`, which have the dtypes `inputs` already."""
    if name in ADDED:
        return ADDED[name](args)
    if name in relaxed.OPERATIONS:
        return relaxed.OPERATIONS[name](*args)
    if name == "cast":
        return casts.cast(args[0], inputs[0], output)
    is_half = inputs[0].char == "e"
    if is_half and (exact := _find(name, "e")):
        return exact(*args)
    expansion = _find(name, inputs[0].kind)
    if expansion is None:
        raise NotImplementedError(f"no expansion of {name} for {inputs[0]}")
    result = expansion(*args)
    return half.nearest(parts(result)[0]) if is_half and output.char == "e" else result


@cache
def cost(name: str, inputs: tuple[DType, ...], output: DType) -> int:
    """The time of the usual path, in vector additions. It is the same for every target, and so are the plans."""
    builder = Builder(has_fma=True)
    args = [from_parts([builder.parameter(COMPUTED[x]) for _ in range(2 if x.kind == "c" else 1)]) for x in inputs]
    builder.body.results = list(parts(expand(name, inputs, output, args)))
    return passes.cost(passes.remove_dead_code(builder.finish()).body)
