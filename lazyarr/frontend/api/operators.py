"""Python's operators on arrays and scalars: the routine for each of the core's slots, and its general case."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.calls import Growth, Routine
from lazyarr.core.context import answers, asks
from lazyarr.core.modest import Indexing
from lazyarr.core.shortcuts import Product
from lazyarr.core.slots import set_operator
from lazyarr.core.ufuncs import Operator
from lazyarr.core.writing import assign
from lazyarr.frontend.api.dispatch import call_function
from lazyarr.frontend.array import Array, Compact, Scalar
from lazyarr.frontend.deferring import deferred
from lazyarr.frontend.exchange.fallback import fall_back, is_foreign
from lazyarr.frontend.exchange.libraries import is_scipy_sparse
from lazyarr.frontend.exchange.memory import read
from lazyarr.frontend.recording.elementwise import POWERS, call_with
from lazyarr.frontend.recording.operands import WEAK

_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"}
_ARITHMETIC |= {"mod": "remainder", "pow": "power", "lshift": "left_shift", "rshift": "right_shift"}
_ARITHMETIC |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_OTHERS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal"}
_OTHERS |= {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "lt": "<", "gt": ">", "abs": "|", "neg": "~"}
_SIGNS |= {"le": "[", "ge": "]", "eq": "=", "ne": "!"}
_ELIDED_BYTES = 1 << 18


def _defers_to(other: Any, in_place: bool = False) -> bool:
    """Whether NumPy would let the other operand's reflected method run."""
    protocol = getattr(type(other), "__array_ufunc__", ...)
    return (protocol is None and not in_place) or (protocol is ... and getattr(other, "__array_priority__", -1) > 0)


def _general(run: Callable[..., Any], ufunc: np.ufunc, *inputs: Any) -> Any:
    own, other = inputs[0], inputs[-1]
    own, other = (own, other) if isinstance(own, Array) else (other, own)
    if type(other) not in WEAK and not isinstance(other, Array | np.generic):
        if _defers_to(other) or isinstance(other, Compact):
            return fall_back(run, inputs, {}) if is_scipy_sparse(other) else NotImplemented
        # Masked arrays and matrices have operators of their own, and a scalar repeats a list or a string.
        if is_foreign(other) or (isinstance(own, Scalar) and type(other) is not np.ndarray):
            return fall_back(run, inputs, {})
    if ufunc is np.power and type(inputs[1]) is int and inputs[1] == 2 and not isinstance(own, Scalar):
        return call_with(np.square, inputs[:1])
    return call_with(ufunc, inputs, run)


def _in_place(ufunc: np.ufunc, target: Array, other: Any) -> Any:
    return NotImplemented if _defers_to(other, in_place=True) else call_with(ufunc, (target, other), out=(target,))


def _matmul(a: Any, b: Any) -> Any:
    return NotImplemented if not isinstance(b, Array) and _defers_to(b) else call_function(np.matmul, (a, b), {})


def _matmul_in_place(target: Array, other: Any) -> Any:
    if _defers_to(other, in_place=True):
        return NotImplemented
    product = call_function(np.matmul, (target, other), {})
    if product.shape != target.shape or not np.can_cast(product.dtype, target.dtype, "same_kind"):
        np.array(read(target)).__imatmul__(other)  # for NumPy's error
    assign(target, product)
    return target


@answers
def operate_on_temporary(name: str, routine: Routine, host: Array, other: Any) -> Any:
    """NumPy computes into a large temporary operand, so `big_endian() + 1` has another dtype than `named + 1`."""
    value = routine(host, other)
    if name not in _ARITHMETIC or name in ("pow", "mod") or not isinstance(value, Array):
        return value
    fits = np.shape(other) in ((), host.shape) and value.dtype == host.dtype.newbyteorder()
    return value.astype(host.dtype) if fits and host.flags.owndata and host.nbytes >= _ELIDED_BYTES else value


def _install(name: str, general: Callable[..., Any], **options: Any) -> None:
    run = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    set_operator(name, Routine(run, general, **{"grows": Growth.BY_BROADCAST} | options))


for _name, _ufunc_name in (_ARITHMETIC | _OTHERS).items():
    _ufunc, _powers = getattr(np, _ufunc_name), POWERS if _name == "pow" else None
    _shortcut = Operator(_ufunc, False, _powers, _SIGNS.get(_name, " "))
    _install(_name, functools.partial(_general, getattr(operator, f"__{_name}__"), _ufunc), shortcut=_shortcut)
    if _name in _ARITHMETIC:
        _shortcut = Operator(_ufunc, True, _powers)
        _install(f"i{_name}", functools.partial(_in_place, _ufunc), shortcut=_shortcut, writes=True)
_install("divmod", functools.partial(_general, divmod, np.divmod))
_install("matmul", _matmul, shortcut=Product(False), reduces=True, grows=Growth.NEVER)
_install("imatmul", _matmul_in_place, writes=True, grows=Growth.NEVER)
asks.call_checked = deferred("frontend.api.debugging", "call_checked")
# NumPy takes any key that is small, on an array of any size that is at hand.
asks.get_item = Routine(operator.getitem, deferred("frontend.api.indexing", "_get"), shortcut=Indexing(), unlimited=1)
asks.set_item = Routine(
    operator.setitem, deferred("frontend.api.indexing", "_set"), shortcut=Indexing(), unlimited=1, writes=True
)
