"""`config` and `set_config`, and the defaults that come from the environment."""

from __future__ import annotations

import contextlib
import operator
import os
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from typing import Any, TypeVar

import numpy as np

from lazyarr.core.context import Settings, asks, limits
from lazyarr.core.context import current as current
from lazyarr.core.threads import available_cores
from lazyarr.ir.tuples import NamedTuple
from lazyarr.runtime.device import KINDS, Unavailable, canonical, find, named

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Recording and launching a short pipeline takes about as long as NumPy needs for it at this size.
DEFAULT_EAGER_SIZE = 8192
MAX_THREADS = 1024


class Mode(NamedTuple):
    """How kernels are made, and so part of the key of each plan. The first three are for hunting a fault."""

    fusion: bool = True
    checked: bool = False
    debug_nans: bool = False
    fast_math: bool = False


limits.only_cpu = True


def _made(device: str, threads: int, eager_size: int, mode: Mode, scalars: str, fixed: bool = False) -> Settings:
    limits.only_cpu &= device == "cpu"
    return Settings(device, threads, eager_size, mode, scalars, fixed)


def devices() -> list[str]:
    """The names of the devices that can be used."""
    names: list[str] = []
    for kind in KINDS:
        with contextlib.suppress(Unavailable):
            names += find(kind)
    return names


def describe_devices() -> str:
    """A line for each device, and one that says what to install for each kind that is missing."""
    lines = []
    for kind in KINDS:
        try:
            lines += [f"{name:10}{found.description}" for name, found in find(kind).items()]
        except Unavailable as error:
            lines.append(f"{'-':10}{error}")
    return "\n".join(lines)


def check_device(device: object) -> str:
    """The canonical name of a device that can be used."""
    return "cpu" if device is None or device == "cpu" else named(canonical(device)).name


def widest_float() -> np.dtype[Any]:
    """What the current device keeps its own intermediate results in."""
    device = current().device
    return np.dtype(np.float64 if device == "cpu" or named(device).has_float64 else np.float32)


def _checked(name: str, number: int, least: int, most: int | None = None) -> int:
    if not hasattr(number, "__index__"):
        raise TypeError(f"{name} must be an integer, not {number!r}")
    number = operator.index(number)
    if number < least or (most is not None and number > most):
        raise ValueError(f"{name} must be at least {least}{f' and at most {most}' if most else ''}, not {number}")
    return number


def _from_environment(name: str, least: int, most: int | None = None) -> int | None:
    if not (text := os.environ.get(name)):
        return None
    try:
        number = int(text)
    except ValueError:
        raise ValueError(f"{name} must be an integer, not {text!r}") from None
    return _checked(name, number, least, most)


def _scalars(name: str, kind: str) -> str:
    if kind not in ("lazy", "numpy"):
        raise ValueError(f"{name} must be 'lazy' or 'numpy', not {kind!r}")
    return kind


def _defaults() -> Settings:
    eager_size = _from_environment("LAZYARR_EAGER_SIZE", 0)
    return _made(
        canonical(os.environ.get("LAZYARR_DEVICE") or "cpu"),  # Its driver is loaded when it is first used.
        _from_environment("LAZYARR_THREADS", 1, MAX_THREADS) or 0,
        DEFAULT_EAGER_SIZE if eager_size is None else eager_size,
        Mode(
            fusion=_from_environment("LAZYARR_FUSION", 0, 1) != 0,
            checked=_from_environment("LAZYARR_CHECKED", 0, 1) == 1,
            fast_math=_from_environment("LAZYARR_FAST_MATH", 0, 1) == 1,
        ),
        _scalars("LAZYARR_SCALARS", os.environ.get("LAZYARR_SCALARS") or "lazy"),
    )


_default = _defaults()
_settings = asks.settings = ContextVar("lazyarr.settings", default=_default)


def thread_count() -> int:
    return current().threads or available_cores()


def _changed(old: Settings, changes: dict[str, Any]) -> tuple[str, int, int, Mode, str]:
    return (
        changes.get("device", old.device),
        changes.get("threads", old.threads),
        changes.get("eager_size", old.cpu_eager_size),
        Mode(*(changes.get(name, was) for name, was in zip(Mode._fields, old.mode))),
        changes.get("scalars", old.scalars),
    )


class config(contextlib.ContextDecorator):
    """Change settings within a `with` block or a decorated function, for this thread or task alone.

    `threads` is the most that a kernel runs on. Operations on fewer than `eager_size` elements run
    at once through NumPy; 0 compiles everything. Without `fusion` each operation is a kernel of its
    own. With `checked` every loop nest is verified and, on the CPU, every access is bounds-checked.
    With `scalars="numpy"` a full reduction runs at once and is NumPy's own scalar; the default is "lazy".
    With `debug_nans` each operation runs at once, and the first that makes a NaN raises `FloatingPointError`.
    With `fast_math` the kernels that run in the block may contract and regroup float arithmetic.
    """

    _unused = False

    def __init__(
        self,
        *,
        device: str | tuple[str, ...] | None = None,
        threads: int | None = None,
        eager_size: int | None = None,
        fusion: bool | None = None,
        checked: bool | None = None,
        scalars: str | None = None,
        debug_nans: bool | None = None,
        fast_math: bool | None = None,
    ) -> None:
        switches = {"fusion": fusion, "checked": checked, "debug_nans": debug_nans, "fast_math": fast_math}
        changes = {
            "device": None if device is None else check_device(device),
            "threads": None if threads is None else _checked("threads", threads, 1, MAX_THREADS),
            "eager_size": None if eager_size is None else _checked("eager_size", eager_size, 0),
            **{name: bool(value) for name, value in switches.items() if value is not None},
            "scalars": None if scalars is None else _scalars("scalars", scalars),
        }
        limits.debugging |= bool(debug_nans)
        self._changes: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
        self._tokens: list[Token[Settings]] = []
        self._unused = True

    def _taken(self) -> dict[str, Any]:
        self._unused = False
        return self._changes

    def __enter__(self) -> None:
        self._tokens.append(_settings.set(_made(*_changed(current(), self._taken()))))

    def __exit__(self, *error: object) -> None:
        _settings.reset(self._tokens.pop())

    def __call__(self, function: _Function) -> _Function:
        self._unused = False
        return super().__call__(function)

    def _recreate_cm(self) -> config:
        """A decorated function may run in several threads at once."""
        return config(**self._changes)

    def __del__(self) -> None:
        if self._unused:
            warnings.warn("`config` does nothing without `with`: use `set_config`", RuntimeWarning, stacklevel=2)


def set_config(**options: Any) -> None:
    """Change the settings of `config` for the rest of the process, in all threads.

    It applies at once to the caller's innermost `config` block too. Other open blocks keep what they began with.
    """
    changes = config(**options)._taken()
    limits.only_cpu &= changes.get("device", "cpu") == "cpu"
    for settings in (_default, current()):  # A context variable cannot be given another default.
        Settings.__init__(settings, *_changed(settings, changes), settings.fixed)


@contextlib.contextmanager
def fixed_to(device: str) -> Iterator[None]:
    """For the length of one operation."""
    old = current()
    token = _settings.set(
        _made(check_device(device), old.threads, old.cpu_eager_size, old.mode, old.scalars, fixed=True)
    )
    try:
        yield
    finally:
        _settings.reset(token)


def working_on(device: str) -> contextlib.AbstractContextManager[None]:
    """As `fixed_to`, for a device in use. While only the CPU is, the settings stay, by which recipes are found."""
    return contextlib.nullcontext() if limits.only_cpu else fixed_to(device)
