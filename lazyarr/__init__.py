"""NumPy's answers, sooner: `import lazyarr as np`.

Arrays record what is done to them, and compile it into fused kernels when a result is needed.
The names here are the public interface. The packages below this one are private.
"""

from typing import Any as _Any

import numpy as _numpy

from lazyarr.engine.profiling import profile as profile
from lazyarr.engine.settings import config as config
from lazyarr.engine.settings import devices as devices
from lazyarr.frontend import methods as _methods  # noqa: F401
from lazyarr.frontend.array import ndarray as ndarray
from lazyarr.frontend.results import eval as eval
from lazyarr.frontend.results import explain as explain
from lazyarr.frontend.results import get as get
from lazyarr.frontend.ufuncs import ufunc as ufunc
from lazyarr.routines.namespace import counterpart as _counterpart

__version__ = "0.1.0"
__all__ = [name for name in _numpy.__all__ if not name.startswith("_")]


def __getattr__(name: str) -> _Any:
    value = globals()[name] = _counterpart(_numpy, name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, "config", "devices", "eval", "explain", "get", "profile"})
