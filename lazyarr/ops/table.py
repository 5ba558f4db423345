"""The table of elementwise operations."""

from __future__ import annotations

import operator as op
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from lazyarr.ir import passes
from lazyarr.ir.builder import Builder
from lazyarr.ir.ssa import Value
from lazyarr.ops import casts, half
from lazyarr.ops.elements import COMPUTED, Complex, DType, Element, from_parts, parts


def _p(name: str) -> Callable[..., Value]:
    return lambda *args: args[0].builder.apply(name, *args)


def _where(c: Value, x: Element, y: Element) -> Element:
    return from_parts([c.builder.select(c, p, q) for p, q in zip(parts(x), parts(y))])


def _e(name: str) -> Callable[..., Value]:
    return lambda *args: args[0].builder.libm(name, *args)


_ROWS: dict[str, dict[str, Callable[..., Any]]] = {
    "add": {"b": op.or_, "iuf": op.add, "c": lambda z, w: Complex(z.real + w.real, z.imag + w.imag)},
    "subtract": {"iuf": op.sub, "c": lambda z, w: Complex(z.real - w.real, z.imag - w.imag)},
    "multiply": {"b": op.and_, "iuf": op.mul},
    "divide": {"f": op.truediv},
    "negative": {"iuf": op.neg},
    "positive": {"iufc": lambda x: x},
    "absolute": {"bu": lambda x: x, "if": abs},
    "square": {"iuf": lambda x: x * x},
    "reciprocal": {"f": lambda x: 1 / x},
    **{n: {"f": _p(n)} for n in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{n: {"f": _e(n)} for n in ("exp", "log", "sin", "cos", "tanh")},
    "maximum": {"biuf": lambda x, y: x.builder.select((x > y) | x.ne(x), x, y)},
    "minimum": {"biuf": lambda x, y: x.builder.select((x < y) | x.ne(x), x, y)},
    "less": {"biuf": op.lt},
    "less_equal": {"biuf": op.le},
    "greater": {"biuf": op.gt},
    "greater_equal": {"biuf": op.ge},
    "equal": {"biuf": Value.eq},
    "not_equal": {"biuf": Value.ne},
    "isnan": {"biuf": lambda x: x.ne(x)},
    "bitwise_and": {"biu": op.and_},
    "bitwise_or": {"biu": op.or_},
    "bitwise_xor": {"biu": op.xor},
    "invert": {"biu": op.invert},
    "logical_and": {"biufc": lambda x, y: casts.truth(x) & casts.truth(y)},
    "logical_or": {"biufc": lambda x, y: casts.truth(x) | casts.truth(y)},
    "logical_not": {"biufc": lambda x: ~casts.truth(x)},
    "where": {"b": _where},
    "real": {"c": lambda z: z.real},
    "imag": {"c": lambda z: z.imag},
    "complex": {"f": Complex},
}
UFUNCS: dict[np.ufunc, tuple[str, ...]] = {
    u: (n,) for n in _ROWS if isinstance(u := getattr(np, n, None) if n != "complex" else None, np.ufunc)
}


def supports(name: str, inputs: tuple[DType, ...]) -> bool:
    return all(x in COMPUTED for x in inputs) and (name == "cast" or inputs[0].kind in "".join(_ROWS.get(name, ())))


def expand(name: str, inputs: tuple[DType, ...], output: DType, args: Sequence[Element]) -> Element:
    if name == "cast":
        return casts.cast(args[0], inputs[0], output)
    result: Element = next(f for kinds, f in _ROWS[name].items() if inputs[0].kind in kinds)(*args)
    return half.nearest(parts(result)[0]) if output.char == "e" else result


@cache
def cost(name: str, inputs: tuple[DType, ...], output: DType) -> int:
    b = Builder(has_fma=True)
    args = [from_parts([b.parameter(COMPUTED[x]) for _ in range(1 + (x.kind == "c"))]) for x in inputs]
    expand(name, inputs, output, args)
    return passes.cost(b.body)
