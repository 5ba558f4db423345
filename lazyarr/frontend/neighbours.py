"""What SciPy, scikit-learn and pandas assume about arrays beyond any protocol."""

from __future__ import annotations

import os
import sys
from types import FrameType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine.profiling import PACKAGE
from lazyarr.frontend import hosting
from lazyarr.frontend.array import Array, ndarray
from lazyarr.frontend.cells import Pinned
from lazyarr.frontend.dispatch import FUNCTIONS, named_after
from lazyarr.frontend.fallback import through_numpy
from lazyarr.frontend.snapshots import snapshot

_libraries: dict[str, bool] = {}  # by file


def is_library(caller: FrameType) -> bool:
    """Whether it is installed code that knows nothing of lazyarr, and may pass an array to C.

    Our own frames count too: NumPy's compiled functions call each other, and have no frames between them and ours.
    """
    file = caller.f_code.co_filename
    if file not in _libraries:
        aware = any(type(x) is ModuleType and x.__name__.startswith("lazyarr") for x in caller.f_globals.values())
        _libraries[file] = file.startswith(PACKAGE) or (f"-packages{os.sep}" in file and not aware)
    return _libraries[file]


def snapshot_for(caller: FrameType | None, array: Array) -> NDArray[Any]:
    """What `numpy.asarray` gives: for all but pandas, which copies NumPy's arrays and then writes, it is read-only."""
    while caller and caller.f_globals.get("__name__", "").startswith("numpy."):
        caller = caller.f_back
    if caller and caller.f_globals.get("__name__", "").startswith("pandas."):
        return np.asarray(array.get())
    if caller and caller.f_code.co_filename.startswith(PACKAGE):
        return hosting.frozen(array)
    return snapshot(array, for_library=caller is None or is_library(caller))


def _are_apart(a: Any = None, b: Any = None, *_: Any) -> bool:
    """A copy uses the storage of its source until either is written, but no write to one shows in the other."""
    if not (isinstance(a, Array) and isinstance(b, Array) and a._host is None and b._host is None):
        return False
    homes = a._cell.home(), b._cell.home()
    return homes[0] is not homes[1] and Pinned not in map(type, homes)


def _shares_memory(*args: Any, **kwargs: Any) -> Any:
    return not _are_apart(*args) and through_numpy(np.shares_memory, args, kwargs)


def _may_share_memory(*args: Any, **kwargs: Any) -> Any:
    """scikit-learn writes to what `asarray` gave it if this is false, so it is true of all that may be a snapshot."""
    hosts = [x for x in args[:2] if type(x) is np.ndarray and not x.flags.writeable]
    if hosts and any(isinstance(x, Array) and x.shape == hosts[0].shape for x in args[:2]):
        return True
    return not _are_apart(*args) and through_numpy(np.may_share_memory, args, kwargs)


FUNCTIONS[np.shares_memory] = named_after(np.shares_memory, _shares_memory)
FUNCTIONS[np.may_share_memory] = named_after(np.may_share_memory, _may_share_memory)


def _pandas_type(array: Array) -> str:
    """pandas takes only its own arrays and NumPy's for a mask, as in `frame[x > 0]`. It knows its own by `_typ`.

    Everywhere else it converts an unknown array, which is what we want.
    """
    frame: FrameType | None = sys._getframe()
    for _ in range(4):
        if (frame := frame and frame.f_back) and frame.f_code.co_name == "is_bool_indexer" and array.dtype == bool:
            return "extension"
    raise AttributeError("_typ")


setattr(ndarray, "_typ", property(_pandas_type))  # noqa: B010
