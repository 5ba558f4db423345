"""Runs a parsed expression: on NumPy's arrays if they are small, and otherwise on lazy ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.core.storage import State
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import call_function
from lazyarr.frontend.api.ufuncs import wrapped
from lazyarr.frontend.array import Array, is_pending
from lazyarr.frontend.exchange import borrowing, memory
from lazyarr.frontend.exchange.delivery import compute_into
from lazyarr.graph.layout import common_shape
from lazyarr.interop.expressions import COMPARISONS, OPERATORS, REDUCTIONS, Function, Program, Step
from lazyarr.interop.lending import lazy_copy

# No float holds a larger integer, and without a limit `9**9**9` would run for hours.
MAX_INTEGER_BITS = 1024

_NUMBERS = frozenset({int, float, complex, bool})
_ON_STRINGS = frozenset({"contains", "copy", "where", *(ufunc.__name__ for ufunc in COMPARISONS.values())})


def _complex(real: Any, imag: Any) -> Any:
    """`real + 1j*imag` would turn an infinite part into NaN."""
    real, imag = (x if type(x) in _NUMBERS else x.real for x in (real, imag))
    like = real + imag
    parts = np.empty_like(like, np.result_type(like, 1j))
    parts.real, parts.imag = real, imag
    return parts


def _contains(haystack: Any, needle: Any) -> Any:
    return np.strings.find(np.asarray(haystack), np.asarray(needle)) >= 0


def _function(step: Step, lazy: bool) -> Function:
    if step.is_operator:
        return OPERATORS[step.name]
    if own := {"complex": _complex, "contains": _contains}.get(step.name):
        return own
    original = getattr(np, step.name)
    if isinstance(original, np.ufunc):
        return wrapped(original) if lazy else original
    options = {"axis": step.detail} if step.name in REDUCTIONS else {}
    if lazy:
        return lambda *args: call_function(original, args, options)
    return functools.partial(original, **options)


def _on_numbers(name: str, *numbers: Any) -> Any:
    """An operator on Python's numbers gives one, which takes the dtype of the array that it meets."""
    if all(type(x) is int for x in numbers):
        first, last = numbers[0], numbers[-1]
        bits = (first.bit_length() - 1) * last if name == "power" else last if name == "left_shift" and first else 0
        try:
            value = OPERATORS[name](*numbers) if bits <= MAX_INTEGER_BITS or last < 0 else None
        except ZeroDivisionError:
            return getattr(np, name)(*(map(float, numbers) if name == "power" else numbers)).item()
        if value is None or (type(value) is int and value.bit_length() > MAX_INTEGER_BITS):
            raise OverflowError(f"an integer in the expression has more than {MAX_INTEGER_BITS} bits")
        return value
    return getattr(np, name)(*numbers).item()


def _is_string(value: Any) -> bool:
    return type(value) is bytes or (type(value) not in _NUMBERS and value.dtype.kind == "S")


def _with_strings(step: Step, function: Function) -> Function:
    def checked(*args: Any) -> Any:
        strings = [_is_string(x) for x in args][step.name == "where" :]
        if any(strings) and not (all(strings) and step.name in _ON_STRINGS):
            raise NotImplementedError(f"{step.name} is not defined for these strings")
        return function(*args)

    return checked


class Interpreter:
    def __init__(self, program: Program) -> None:
        self.names, self.steps = program
        self.has_strings = any(type(step.detail) is bytes for step in self.steps)
        self.codes: dict[tuple[bool, bool], list[tuple[Any, ...]]] = {}

    def code(self, lazy: bool, strings: bool) -> list[tuple[Any, ...]]:
        """For each step, its arity and function. A leaf has its place among the variables, or None and its value."""
        if (code := self.codes.get((lazy, strings))) is None:
            code = []
            for step in self.steps:
                if step.name == "variable":
                    code.append((0, step.detail, None))
                elif step.name == "constant":
                    code.append((0, None, np.asarray(step.detail) if type(step.detail) is bytes else step.detail))
                else:
                    function = _with_strings(step, _function(step, lazy)) if strings else _function(step, lazy)
                    code.append((step.arity, function, step.is_operator and step.name))
            self.codes[lazy, strings] = code
        return code

    def value(self, operands: Sequence[Any], lazy: bool, strings: bool) -> Any:
        stack: list[Any] = []
        push, pop = stack.append, stack.pop
        for arity, what, extra in self.code(lazy, strings):
            if not arity:
                push(extra if what is None else operands[what])
            elif arity == 2:
                if extra and type(stack[-1]) in _NUMBERS and type(stack[-2]) in _NUMBERS:
                    push(_on_numbers(extra, pop(-2), pop()))
                else:
                    push(what(pop(-2), pop()))
            elif arity == 1:
                push(_on_numbers(extra, pop()) if extra and type(stack[-1]) in _NUMBERS else what(pop()))
            else:
                push(what(pop(-3), pop(-2), pop()))
        return pop()

    def survey(self, values: Sequence[Any]) -> tuple[list[Any], bool, bool]:
        """The values as operands, whether they are worth a kernel, and whether there are strings."""
        operands, shapes, lazy, strings = [], [], False, self.has_strings
        for name, value in zip(self.names, values):
            if type(value) not in _NUMBERS:
                if isinstance(value, Array):
                    lazy = True
                elif type(value) is not np.ndarray:
                    value = np.asarray(value.encode("ascii") if type(value) is str else value)
                if (kind := value.dtype.kind) not in "fibuc":
                    if kind != "S":
                        raise ValueError(f"{name} has dtype {value.dtype}: only numbers and byte strings are allowed")
                    strings = True
                shapes.append(value.shape)
            operands.append(value)
        # Shapes that do not broadcast may still meet after a reduction.
        shape = common_shape(shapes)
        size = max(map(math.prod, shapes)) if shape is None else math.prod(shape)
        return operands, lazy or not policy.is_small(size), strings

    @np.errstate(all="ignore")
    def check(self, values: Sequence[Any], out: Any, order: str, casting: Any) -> None:
        """Raise what `run` would about shapes and dtypes. Kernels are recorded and not run."""
        self._result(values, out, order, casting)

    @np.errstate(all="ignore")
    def run(self, values: Sequence[Any], out: Any, order: str, casting: Any) -> NDArray[Any]:
        operands, value = self._result(values, out, order, casting)
        if isinstance(out, Array):
            call_function(np.copyto, (out, value), {"casting": "unsafe"})
        elif out is not None:
            spent = isinstance(value, Array) and _is_new(value, operands)
            del operands  # They would count as readers of `out` that are still to come.
            if not (isinstance(value, Array) and compute_into(np.asarray(out), value, spent)):
                value = memory.read(value) if isinstance(value, Array) else value
                borrowing.protect_array(out)
                np.copyto(out, value, "unsafe")
        else:
            return _owned(value, operands, order)
        return out  # type: ignore[no-any-return]

    def _result(self, values: Sequence[Any], out: Any, order: str, casting: Any) -> tuple[list[Any], Any]:
        if order not in ("K", "C", "F", "A"):
            raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', not {order!r}")
        if casting not in ("same_kind", "safe", "unsafe", "equiv", "no"):
            raise ValueError(f"casting must be one of 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', not {casting!r}")
        operands, lazy, strings = self.survey(values)
        if lazy:
            operands = [lazy_copy(x) if type(x) is np.ndarray and x.dtype.kind != "S" else x for x in operands]
        value = self.value(operands, lazy, strings)
        if out is not None:
            _check_out(out, value, casting)
        return operands, value


def _check_out(out: Any, value: Any, casting: Any) -> None:
    if not isinstance(out, np.ndarray | Array):
        raise TypeError(f"out must be an array, not {type(out).__name__!r}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    weak = type(value) in _NUMBERS
    if not weak and common_shape([value.shape, out.shape]) != out.shape:
        raise ValueError(f"the result has shape {value.shape}, which does not fit out's {out.shape}")
    dtype = np.result_type(value, out.dtype) if weak else value.dtype
    if not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"cannot cast the result from {dtype} to out's {out.dtype} by the rule {casting!r}")


def _is_new(value: Any, operands: Sequence[Any]) -> bool:
    """Whether the expression has made this array, rather than passed on an operand or a part of one."""
    return value.base is None and not any(value is x for x in operands)


def _owned(value: Any, operands: Sequence[Any], order: Any) -> NDArray[Any]:
    if type(value) is int:
        return np.array(value, None if value >> 64 == 0 else np.int64)  # NumPy would make an object of a huge one.
    if type(value) is not np.ndarray and not isinstance(value, Array):
        return np.array(value)
    if order == "A":
        order = "F" if all(x.flags.f_contiguous for x in operands if type(x) not in _NUMBERS) else "C"
    if isinstance(value, Array):
        value = value if order == "K" else value.copy(order)
        if value.ndim and is_pending(value) and _is_new(value, operands):
            memory.evaluate_all([value], asked=True)
            if value._storage.state == State.OWNED:
                return memory.in_storage(value)
        return np.array(memory.read(value))
    is_own = order == "K" and _is_new(value, operands) and value.flags.writeable  # `imag` of real numbers is not.
    return value if is_own else np.array(value, order=order)
