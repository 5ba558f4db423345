"""How other libraries see our arrays: NumPy's dispatch, the Array API, DLPack, buffers, and pickles."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from lazyarr.engine import settings
from lazyarr.frontend import hosting, results
from lazyarr.frontend.array import Array, Recorded, Scalar, ndarray
from lazyarr.frontend.dispatch import FUNCTIONS, call_function
from lazyarr.frontend.fallback import is_foreign, is_searched
from lazyarr.frontend.indexing import refuse_as_key
from lazyarr.frontend.methods import extends
from lazyarr.frontend.neighbours import snapshot_for
from lazyarr.frontend.ufuncs import call_directly, wrapped

_WRITABLE_BUFFER = 1  # PyBUF_WRITABLE
_DLPACK_CPU = (1, 0)
_OPERANDS = frozenset({ndarray, np.ndarray, np.float64, np.int64, float, int})


def _array_ufunc(self: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if not options and method == "__call__" and _OPERANDS.issuperset(map(type, inputs)):
        if ufunc.nout == 1 and not ufunc.signature:
            return call_directly(ufunc, inputs)
    elif any(is_foreign(x) and not isinstance(x, np.ndarray) for x in (*inputs, *options.get("out", ()))):
        return NotImplemented
    return getattr(wrapped(ufunc), method)(*inputs, **options)


for _kind in (ndarray, Recorded):
    setattr(_kind, "__array_ufunc__", _array_ufunc)  # noqa: B010


@extends(Array)
class _Common(Array):
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        refuse_as_key(caller := sys._getframe().f_back)
        if copy and (dtype is None or dtype == self.dtype):
            return np.asarray(self.get())
        return np.array(snapshot_for(caller, self), dtype, copy=copy)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not all(issubclass(kind, Array | np.ndarray) for kind in types):
            return NotImplemented
        # Called again by the fallback, for an array in a container that it does not open.
        if hasattr(function, "_implementation") and not _is_in_plain_sight(self, (*args, *kwargs.values())):
            return function._implementation(*args, **kwargs)
        return call_function(function, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]  # for NumPy's error
        return sys.modules["lazyarr"]

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        if stream is not None:
            raise ValueError("The stream argument in to_device() is not supported")
        return results.moved(self, device)


def _is_in_plain_sight(array: Array, values: Any) -> bool:
    return any(x is array or (is_searched(x) and _is_in_plain_sight(array, x)) for x in values)


@extends(ndarray)
class _Array(ndarray):
    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle is NumPy's own, handed to the public `lazyarr.array`, and so opens in any later release."""
        return FUNCTIONS[np.array], (hosting.frozen(self),)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        host = self.get() if copy else hosting.pin(self)
        return host.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __buffer__(self, flags: int, /) -> memoryview:
        """Python 3.12 and later call this, and then so does `numpy.asarray`. Only a writer gets the memory itself."""
        refuse_as_key(caller := sys._getframe().f_back)
        return (hosting.pin(self) if flags & _WRITABLE_BUFFER else snapshot_for(caller, self)).data

    @property
    def data(self) -> memoryview:
        return hosting.pin(self).data

    @property
    def ctypes(self) -> Any:
        return hosting.pin(self).ctypes


@extends(Scalar)
class _Scalar(Scalar):
    def __reduce__(self) -> tuple[Any, ...]:
        return hosting.read(self).__reduce__()  # type: ignore[no-any-return]


class NamespaceInfo:
    """The Array API's `__array_namespace_info__`: NumPy's answers, for any of our devices."""

    _numpy: Any = np.__array_namespace_info__()

    def capabilities(self) -> Any:
        return self._numpy.capabilities()

    def default_device(self) -> str:
        return settings.current().device

    def devices(self) -> list[str]:
        return settings.devices()

    def default_dtypes(self, *, device: str | None = None) -> Any:
        settings.check_device(device or "cpu")
        return self._numpy.default_dtypes()

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> Any:
        settings.check_device(device or "cpu")
        return self._numpy.dtypes(kind=kind)
