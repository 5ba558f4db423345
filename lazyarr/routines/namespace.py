"""NumPy's names as lazyarr has them: the lazy version where there is one, and the fallback for the rest."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import numpy as np

from lazyarr.frontend.dispatch import FUNCTIONS, falling_back
from lazyarr.frontend.ufuncs import wrapped

# The functions of these modules take and return our arrays. Other modules are NumPy's own.
_WRAPPED_MODULES = frozenset({"numpy.linalg", "numpy.fft", "numpy.random"})
# These are about no array's values, so a profile has no reason to list them.
_UNWRAPPED = frozenset(
    [
        "broadcast_shapes",
        "get_include",
        "get_printoptions",
        "geterr",
        "geterrcall",
        "info",
        "isdtype",
        "issubdtype",
        "iterable",
        "printoptions",
        "promote_types",
        "set_printoptions",
        "seterr",
        "seterrcall",
        "show_config",
        "show_runtime",
    ]
)


def counterpart(module: ModuleType, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {module.__name__.replace('numpy', 'lazyarr')!r} has no attribute {name!r}")
    original = getattr(module, name)
    if isinstance(original, ModuleType):
        return _mirror(original) if original.__name__ in _WRAPPED_MODULES else original
    if isinstance(original, np.ufunc):
        return wrapped(original)
    if not callable(original) or isinstance(original, type) or name in _UNWRAPPED:
        return original
    return FUNCTIONS.get(original) or falling_back(original)


@functools.cache
def _mirror(original: ModuleType) -> ModuleType:
    mirror = ModuleType(original.__name__.replace("numpy", "lazyarr"), original.__doc__)
    vars(mirror).update({name: counterpart(original, name) for name in original.__all__}, __all__=original.__all__)
    return mirror
