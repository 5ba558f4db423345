"""What SciPy, scikit-learn and pandas assume about arrays beyond any protocol."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.frontend import hosting
from lazyarr.frontend.array import Array, ndarray
from lazyarr.frontend.dispatch import FUNCTIONS, named_after
from lazyarr.frontend.fallback import through_numpy


def snapshot_for(caller: FrameType | None, array: Array) -> NDArray[Any]:
    """What `numpy.asarray` gives: for all but pandas, which copies NumPy's arrays and then writes, it is read-only.

    With `overwrite_a=True` SciPy's LAPACK wrappers write to it all the same. That must not reach the copies
    and the pending results that share its storage.
    """
    while caller and caller.f_globals.get("__name__", "").startswith("numpy."):
        caller = caller.f_back
    module = caller.f_globals.get("__name__", "") if caller else ""
    if module.startswith("pandas."):
        return np.asarray(array.get())
    if module.startswith("scipy.") and type(array) is ndarray:
        hosting.unshare(array)
    return hosting.frozen(array)


def _may_share_memory(*args: Any, **kwargs: Any) -> Any:
    """scikit-learn writes to what `asarray` gave it if this is false, so it is true of all that may be a snapshot."""
    hosts = [x for x in args[:2] if type(x) is np.ndarray and not x.flags.writeable]
    if hosts and any(isinstance(x, Array) and x.shape == hosts[0].shape for x in args[:2]):
        return True
    return through_numpy(np.may_share_memory, args, kwargs)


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
