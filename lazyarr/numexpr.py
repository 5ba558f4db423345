"""A replacement for numexpr: `import lazyarr.numexpr as ne`.

Results have NumPy's dtypes. Expressions are parsed, and never executed as Python.
"""

from __future__ import annotations

import functools
import operator
import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from inspect import CO_OPTIMIZED
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.core.threads import available_cores
from lazyarr.engine import settings
from lazyarr.frontend.array import Array
from lazyarr.interop import expressions
from lazyarr.interop.interpreter import Interpreter

__all__ = [
    "MAX_THREADS",
    "E",
    "NumExpr",
    "detect_number_of_cores",
    "detect_number_of_threads",
    "evaluate",
    "get_num_threads",
    "get_vml_version",
    "ncores",
    "nthreads",
    "re_evaluate",
    "set_num_threads",
    "set_vml_accuracy_mode",
    "set_vml_num_threads",
    "use_vml",
    "validate",
]

_Names = Mapping[str, Any] | None

E = expressions.Variables()
use_vml = False

# Keywords that steer numexpr's compiler, and the values that each may have. They change nothing here.
_IGNORED = {"optimization": ("none", "moderate", "aggressive"), "truediv": (False, True, "auto")}
# The interpreter, a weak reference to `out`, the order and the casting rule.
_last: ContextVar[tuple[Interpreter, Any, str, str]] = ContextVar("lazyarr.numexpr.last")
_threads: int | None = None  # None leaves it to `lazyarr.config`.


def evaluate(
    ex: str,
    local_dict: _Names = None,
    global_dict: _Names = None,
    out: Any = None,
    order: str = "K",
    casting: str = "same_kind",
    sanitize: bool | None = None,
    _frame_depth: int = 3,
    disable_cache: bool = False,
    **kwargs: Any,
) -> NDArray[Any]:
    """The value of an expression such as "2*a + 3*b". Its variables are the caller's, or those in the two dicts.

    The result goes to `out` if that is given and `casting` allows it. Otherwise `order` is its memory order.
    """
    interpreter = _interpreter(ex, kwargs)
    values = _look_up(interpreter.names, local_dict, global_dict, sys._getframe(max(_frame_depth - 2, 1)))
    if not disable_cache:
        _remember(interpreter, out, order, casting)
    return _run(interpreter, values, out, order, casting)


def validate(
    ex: str,
    local_dict: _Names = None,
    global_dict: _Names = None,
    out: Any = None,
    order: str = "K",
    casting: str = "safe",
    _frame_depth: int = 2,
    sanitize: bool | None = None,
    **kwargs: Any,
) -> Exception | None:
    """Return what is wrong with an expression and its variables, or else None and prepare it for `re_evaluate`."""
    try:
        interpreter = _interpreter(ex, kwargs)
        values = _look_up(interpreter.names, local_dict, global_dict, sys._getframe(max(_frame_depth - 1, 1)))
        interpreter.check(values, out, order, casting)
    except Exception as error:
        return error
    _remember(interpreter, out, order, casting)
    return None


def re_evaluate(local_dict: _Names = None, global_dict: _Names = None, _frame_depth: int = 2) -> NDArray[Any]:
    """Evaluate this thread's latest expression again, on the values that its variables have now."""
    if (last := _last.get(None)) is None:
        raise RuntimeError("there is no expression to evaluate again: call evaluate or validate first")
    interpreter, out, order, casting = last
    values = _look_up(interpreter.names, local_dict, global_dict, sys._getframe(max(_frame_depth - 1, 1)))
    return _run(interpreter, values, out and out(), order, casting)


class NumExpr:
    """An expression as a function of its variables: in the order of `signature`, or else by the alphabet.

    `signature` has pairs of a name and the dtype that the argument is converted to.
    """

    def __init__(self, ex: Any, signature: Sequence[tuple[str, Any]] = (), sanitize: bool = True, **kwargs: Any):
        _check_keywords(kwargs)
        self._interpreter = Interpreter(ex.program()) if isinstance(ex, expressions.Term) else _interpreter(ex, {})
        self._dtypes = {name: np.dtype(dtype) for name, dtype in signature}
        self.input_names = tuple(name for name, _ in signature) or self._interpreter.names
        if tuple(sorted(self.input_names)) != self._interpreter.names:
            raise ValueError(f"the signature has {self.input_names}, and the expression {self._interpreter.names}")

    def run(
        self, *args: Any, out: Any = None, order: str = "K", casting: Any = "safe", ex_uses_vml: bool = False
    ) -> NDArray[Any]:
        if len(args) != len(self.input_names):
            raise ValueError(f"the expression takes {len(self.input_names)} arguments, not {len(args)}")
        named = dict(zip(self.input_names, args))
        for name, dtype in self._dtypes.items():
            named[name] = np.asarray(named[name]).astype(dtype, casting=casting, copy=False)
        return _run(self._interpreter, [named[name] for name in self._interpreter.names], out, order, casting)

    __call__ = run


def _check_keywords(keywords: dict[str, Any]) -> None:
    for name, value in keywords.items():
        if name not in _IGNORED:
            raise ValueError(f"unknown keyword argument {name!r}")
        if value not in _IGNORED[name]:
            raise ValueError(f"{name} must be one of {_IGNORED[name]}, not {value!r}")


@functools.lru_cache(256)
def _parsed(text: str) -> Interpreter:
    return Interpreter(expressions.parse(text))


def _interpreter(text: object, keywords: dict[str, Any]) -> Interpreter:
    if not isinstance(text, str):
        raise ValueError(f"the expression must be a string, not {type(text).__name__!r}")
    if keywords:
        _check_keywords(keywords)
    return _parsed(text)


def _look_up(names: Sequence[str], local: _Names, outer: _Names, caller: FrameType) -> list[Any]:
    near = caller.f_locals if local is None else local
    outer = caller.f_globals if outer is None else outer
    values = []
    try:
        for name in names:
            try:
                values.append(near[name])
            except KeyError:
                values.append(outer[name])
    finally:
        # Before Python 3.13 a function keeps this copy of its variables, and with it arrays that it has deleted.
        if local is None and type(near) is dict and caller.f_code.co_flags & CO_OPTIMIZED:
            near.clear()
    return values


def _remember(interpreter: Interpreter, out: Any, order: str, casting: str) -> None:
    _last.set((interpreter, weakref.ref(out) if isinstance(out, np.ndarray | Array) else None, order, casting))


def _run(interpreter: Interpreter, values: list[Any], out: Any, order: str, casting: str) -> NDArray[Any]:
    if _threads is None:
        return interpreter.run(values, out, order, casting)
    with settings.config(threads=_threads):
        return interpreter.run(values, out, order, casting)


def detect_number_of_cores() -> int:
    """The number of cores that this process may run on."""
    return available_cores()


def get_num_threads() -> int:
    """The most threads that an expression runs on."""
    return _threads or settings.thread_count()


def set_num_threads(nthreads: int) -> int:
    """Set the most threads that an expression runs on, for the whole process. Returns the number before."""
    global _threads
    if operator.index(nthreads) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {nthreads}")
    before, _threads = get_num_threads(), min(operator.index(nthreads), MAX_THREADS)
    return before


def _from_environment(name: str) -> int | None:
    text = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a number for each level of nesting.
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"{name} must be a positive integer, not {os.environ[name]!r}")
    return int(text) if text else None


def _asked_threads() -> int | None:
    return _from_environment("NUMEXPR_NUM_THREADS") or _from_environment("OMP_NUM_THREADS")


def detect_number_of_threads() -> int:
    """The number of threads that the environment asks for, or else that of the cores."""
    return min(_asked_threads() or settings.thread_count(), MAX_THREADS)


def _init_num_threads() -> int:
    global _threads
    count = detect_number_of_threads()
    _threads = count if _asked_threads() or count < settings.thread_count() else None
    return count


def get_vml_version() -> None:
    """None: Intel's VML is not used."""


def set_vml_accuracy_mode(mode: str | None) -> None:
    """Does nothing, as in numexpr without VML."""


def set_vml_num_threads(nthreads: int) -> None:
    """Does nothing, as in numexpr without VML."""


MAX_THREADS = min(_from_environment("NUMEXPR_MAX_THREADS") or settings.MAX_THREADS, settings.MAX_THREADS)
ncores = detect_number_of_cores()
nthreads = _init_num_threads()
