"""Real math functions in float32 and float64, as inline expansions into IR primitives.

Each function reduces its argument to a short interval, evaluates a minimax polynomial there and undoes the
reduction. There are no lookup tables, since gathers are slow, and a lane's result depends on that lane alone.
The error is within 4 ULP over the whole domain, and within 2 for exp, log, sin and cos, with or without FMA.
Special values are those of C99. Only huge angles go to the C library: see `trigonometric.MAX_REDUCED`.

A GPU has its vendor's functions instead.
"""

from collections.abc import Callable

from lazyarr.ir.ssa import Value
from lazyarr.ops.elementary import (
    exponential,
    hyperbolic,
    inverse_trigonometric,
    logarithm,
    powers,
    roots,
    trigonometric,
)

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "power",
    "sin",
    "sinh",
    "tan",
    "tanh",
]


def _function(name_in_c: str, expansion: Callable[..., Value]) -> Callable[..., Value]:
    def function(*args: Value) -> Value:
        builder = args[0].builder
        return expansion(*args) if builder.dialect == "cpu" else builder.libm(name_in_c, *args)

    return function


exp = _function("exp", exponential.exp)
exp2 = _function("exp2", exponential.exp2)
expm1 = _function("expm1", exponential.expm1)
log = _function("log", logarithm.log)
log1p = _function("log1p", logarithm.log1p)
log2 = _function("log2", logarithm.log2)
log10 = _function("log10", logarithm.log10)
power = _function("pow", powers.power)
cbrt = _function("cbrt", roots.cbrt)
hypot = _function("hypot", roots.hypot)
sin = _function("sin", trigonometric.sin)
cos = _function("cos", trigonometric.cos)
tan = _function("tan", trigonometric.tan)
arcsin = _function("asin", inverse_trigonometric.arcsin)
arccos = _function("acos", inverse_trigonometric.arccos)
arctan = _function("atan", inverse_trigonometric.arctan)
arctan2 = _function("atan2", inverse_trigonometric.arctan2)
sinh = _function("sinh", hyperbolic.sinh)
cosh = _function("cosh", hyperbolic.cosh)
tanh = _function("tanh", hyperbolic.tanh)
arcsinh = _function("asinh", hyperbolic.arcsinh)
arccosh = _function("acosh", hyperbolic.arccosh)
arctanh = _function("atanh", hyperbolic.arctanh)
