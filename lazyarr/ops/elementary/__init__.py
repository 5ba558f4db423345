"""Real math functions in float32 and float64, as inline expansions into IR primitives.

Each function reduces its argument to a short interval, evaluates a minimax polynomial there and undoes the
reduction. There are no lookup tables, since gathers are slow, and a lane's result depends on that lane alone.
The error is within 4 ULP over the whole domain, and within 2 for exp, log, sin and cos, with or without FMA.
Special values are those of C99. Only huge angles go to the C library: see `trigonometric.MAX_REDUCED`.
"""

from lazyarr.ops.elementary.exponential import exp, exp2, expm1
from lazyarr.ops.elementary.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from lazyarr.ops.elementary.inverse_trigonometric import arccos, arcsin, arctan, arctan2
from lazyarr.ops.elementary.logarithm import log, log1p, log2, log10
from lazyarr.ops.elementary.powers import power
from lazyarr.ops.elementary.roots import cbrt, hypot
from lazyarr.ops.elementary.trigonometric import cos, sin, tan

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
