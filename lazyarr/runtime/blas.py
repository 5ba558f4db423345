"""Finds the OpenBLAS that NumPy's wheels bring, and has it use our workers. Any other BLAS keeps its own threads."""

from __future__ import annotations

import ctypes
import re

from numpy._core import _multiarray_umath  # type: ignore[attr-defined, unused-ignore]

from lazyarr.core.blas import host_threads
from lazyarr.core.threads import available_cores

_OWN_POOL = 1  # what `openblas_get_parallel` says of a build without OpenMP


def share_threads(allowed: int) -> None:
    """Unless it has more threads than we are `allowed`, which is 0 for every core."""
    library = ctypes.CDLL(_multiarray_umath.__file__)  # A name is also looked for in the libraries that it needs.
    names = ("set_threads_callback_function", "get_config", "get_parallel", "get_num_threads")
    setter, config, parallel, count = (getattr(library, f"scipy_openblas_{name}64_", None) for name in names)
    if not (setter and config and parallel and count) or parallel() != _OWN_POOL:
        return
    config.restype = ctypes.c_char_p
    slots = re.search(rb"MAX_THREADS=(\d+)", config())
    # Its threads and ours each need a slot.
    if slots and 1 < count() <= min(allowed or available_cores(), int(slots[1]) // 2):
        host_threads(ctypes.cast(setter, ctypes.c_void_p).value or 0, count(), int(slots[1]))
