"""Real math functions in float32 and float64, as expansions into IR primitives."""

from lazyarr.ir.ssa import Value


def exp(x: Value) -> Value:
    return x.builder.libm("exp", x)


def exp2(x: Value) -> Value:
    return x.builder.libm("exp2", x)


def expm1(x: Value) -> Value:
    return x.builder.libm("expm1", x)


def log(x: Value) -> Value:
    return x.builder.libm("log", x)


def log2(x: Value) -> Value:
    return x.builder.libm("log2", x)


def log10(x: Value) -> Value:
    return x.builder.libm("log10", x)


def log1p(x: Value) -> Value:
    return x.builder.libm("log1p", x)


def sin(x: Value) -> Value:
    return x.builder.libm("sin", x)


def cos(x: Value) -> Value:
    return x.builder.libm("cos", x)


def tan(x: Value) -> Value:
    return x.builder.libm("tan", x)


def arcsin(x: Value) -> Value:
    return x.builder.libm("asin", x)


def arccos(x: Value) -> Value:
    return x.builder.libm("acos", x)


def arctan(x: Value) -> Value:
    return x.builder.libm("atan", x)


def sinh(x: Value) -> Value:
    return x.builder.libm("sinh", x)


def cosh(x: Value) -> Value:
    return x.builder.libm("cosh", x)


def tanh(x: Value) -> Value:
    return x.builder.libm("tanh", x)


def arcsinh(x: Value) -> Value:
    return x.builder.libm("asinh", x)


def arccosh(x: Value) -> Value:
    return x.builder.libm("acosh", x)


def arctanh(x: Value) -> Value:
    return x.builder.libm("atanh", x)


def cbrt(x: Value) -> Value:
    return x.builder.libm("cbrt", x)


def arctan2(y: Value, x: Value) -> Value:
    return x.builder.libm("atan2", y, x)


def hypot(x: Value, y: Value) -> Value:
    return x.builder.libm("hypot", x, y)


def power(x: Value, y: Value) -> Value:
    return x.builder.libm("pow", x, y)
