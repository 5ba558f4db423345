"""What SciPy, scikit-learn, pandas and h5py assume about arrays beyond any protocol.

Only this module and the runner's boundary let the caller's frame decide anything. Here it does, because these libraries
ask for an array by the same call as a user does, and then treat it otherwise:

- pandas writes to what `asarray` gives it, and takes only its own types for a mask.
- Wrappers made by f2py write through the read-only flag, as SciPy's do with `overwrite_a=True`.
- Compiled code that draws from our generator needs real ndarrays of every size.
- h5py holds its global lock meanwhile, for which a thread that computes from an opened file may be waiting.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.core.array import take_over
from lazyarr.core.buffer import Buffer
from lazyarr.core.context import answers, lock
from lazyarr.core.storage import State
from lazyarr.engine.profiling import PACKAGE, imports_lazyarr
from lazyarr.frontend.array import Array, Lazy, is_lazy, ndarray
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.fallback import through_numpy

if TYPE_CHECKING:
    from numpy.typing import NDArray

_libraries: dict[str, bool] = {}  # by file


def _is_library(caller: FrameType) -> bool:
    """Whether it is installed code that knows nothing of lazyarr, and may pass an array to C.

    Our own frames count too: NumPy's compiled functions call each other, and have no frames between them and ours.
    """
    file = caller.f_code.co_filename
    if file not in _libraries:
        aware = imports_lazyarr(caller.f_globals)
        _libraries[file] = file.startswith(PACKAGE) or (f"-packages{os.sep}" in file and not aware)
    return _libraries[file]


def is_called_by_library() -> bool:
    """For a function that the core calls."""
    return _is_library(sys._getframe(2))


def draw_for_caller(host: NDArray[Any]) -> Any:
    caller = sys._getframe(1)
    return host if _libraries.get(caller.f_code.co_filename, True) and _is_library(caller) else take_over(host)


@answers
def snapshot_for_caller(array: Lazy, writable: bool = False, depth: int = 0) -> Any:
    """What `numpy.asarray` and the buffer protocol give. Only a writer gets the memory itself."""
    if writable:
        return memory.pin(array)
    caller = sys._getframe(depth).f_back
    while caller and caller.f_globals.get("__name__", "").startswith("numpy."):
        caller = caller.f_back
    if caller and caller.f_globals.get("__name__", "").startswith("pandas."):
        return memory.export([array], asked=False)[0]
    if caller and caller.f_globals.get("__name__", "").startswith("h5py."):
        with _released(sys.modules["h5py._objects"].phil):
            return _snapshot(array, for_library=True) if is_lazy(array) else memory.read(array)
    if not is_lazy(array) or (caller and caller.f_code.co_filename.startswith(PACKAGE)):
        return memory.read(array)
    return _snapshot(array, for_library=caller is None or _is_library(caller))


@contextlib.contextmanager
def _released(theirs: Any) -> Iterator[None]:
    """An evaluation takes our lock and then this recursive one. To take them in the other order would deadlock."""
    with contextlib.ExitStack() as stack:
        while theirs._is_owned():
            theirs.release()
            stack.callback(theirs.acquire)
        yield


def _snapshot(array: Lazy, for_library: bool) -> Any:
    """A write to it can reach no array but this one and its views: none that exists, nor `for_library` a later one."""
    with lock:
        host, storage = memory.read(array), array._storage
        if type(array) is not ndarray or storage.state in (State.PENDING, State.PINNED) or storage.node.buffer.borrowed:
            return host  # It is a copy, or memory that the user has asked to share.
        shared = not storage.is_alone()
        if not (shared or for_library):
            return host
        # A loop over rows must not copy all at each.
        if type(storage.node.buffer) is not Buffer or 2 * array.size < storage.node.size:
            host = host.copy("K")
            host.flags.writeable = False
            return host
        if shared:
            storage.own()
        if for_library:
            storage.expose()
        return memory.read(array)


def _are_apart(a: Any = None, b: Any = None, *_: Any) -> bool:
    """A copy uses the memory of its source until either is written, but no write to one shows in the other."""
    return (
        is_lazy(a)
        and is_lazy(b)
        and a._storage is not b._storage
        and State.PINNED not in (a._storage.state, b._storage.state)
    )


def shares_memory(*args: Any, **kwargs: Any) -> Any:
    return not _are_apart(*args) and through_numpy(np.shares_memory, args, kwargs)


def may_share_memory(*args: Any, **kwargs: Any) -> Any:
    """scikit-learn writes to what `asarray` gave it if this is false, so it is true of all that may be a snapshot."""
    hosts = [x for x in args[:2] if type(x) is np.ndarray and not x.flags.writeable]
    if hosts and any(isinstance(x, Lazy) and x.shape == hosts[0].shape for x in args[:2]):
        return True
    return not _are_apart(*args) and through_numpy(np.may_share_memory, args, kwargs)


def _pandas_type(array: Array) -> str:
    """pandas knows its own arrays by `_typ`. Everywhere but in a mask it converts an unknown one, as we want."""
    frame: FrameType | None = sys._getframe()
    for _ in range(4):
        if (frame := frame and frame.f_back) and frame.f_code.co_name == "is_bool_indexer" and array.dtype == bool:
            return "extension"
    raise AttributeError("_typ")


def is_scipy_sparse(value: Any) -> bool:
    """Its operators take precedence over an array's, but most of them refuse any array that is not a real one."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def numba_type(function: Any) -> Any:
    """In a function that Numba compiles, ours stand for NumPy's. It asks any object that it does not know for this."""
    if (registry := sys.modules.get("numba.core.registry")) is None:
        raise AttributeError("_numba_type_")
    return registry.cpu_target.typing_context.resolve_value_type(function._original)


setattr(ndarray, "_typ", property(_pandas_type))  # noqa: B010
