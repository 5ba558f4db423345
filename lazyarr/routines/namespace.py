"""NumPy's names and modules as lazyarr has them: the lazy version where there is one, and the fallback for the rest."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

from lazyarr import core
from lazyarr.frontend.api.dispatch import FUNCTIONS, falling_back
from lazyarr.frontend.api.ufuncs import wrapped
from lazyarr.frontend.array import ndarray
from lazyarr.frontend.deferring import Registry, deferred
from lazyarr.routines.library_calls import SHAPES, stepping

# The functions of these modules take and return our arrays. Those of the others return NumPy's.
WRAPPED_MODULES = (
    "numpy",
    "numpy.char",
    "numpy.fft",
    "numpy.lib.scimath",
    "numpy.lib.stride_tricks",
    "numpy.linalg",
    "numpy.random",
    "numpy.strings",
)
# These are about no array's values, so a profile has no reason to list them.
_UNWRAPPED = frozenset(
    "broadcast_shapes get_include get_printoptions getbufsize geterr geterrcall info isdtype issubdtype iterable "
    "printoptions promote_types set_printoptions setbufsize seterr seterrcall show_config show_runtime test".split()
)
_ITERATORS = frozenset({"ndenumerate", "nditer", "nested_iters"})
_stand_in = deferred("routines.stand_ins", "stand_in")
# Our versions of what NumPy never dispatches to us, such as `mgrid`, by name.
OBJECTS = Registry()
OBJECTS["ndarray"] = ndarray


def counterpart(module: ModuleType, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {_ours(module.__name__)!r} has no attribute {name!r}")
    original = getattr(module, name)
    if isinstance(original, ModuleType):
        public = original.__name__.startswith("numpy.") and "._" not in original.__name__
        return importlib.import_module(_ours(original.__name__)) if public else original
    if module is np and (own := OBJECTS[name]) is not None:
        return own
    if not callable(original):
        return original
    if module.__name__ not in WRAPPED_MODULES or name in _ITERATORS:
        return _stand_in(original, module.__name__, name)
    if isinstance(original, type):
        return original
    if isinstance(original, np.ufunc):
        return wrapped(original)
    if shapes := SHAPES.get(f"{module.__name__}.{name}"):
        return stepping(original, shapes)
    return original if name in _UNWRAPPED else FUNCTIONS[original] or falling_back(original)


def _ours(name: str) -> str:
    return name.replace("numpy", "lazyarr", 1)


def mirror(original: ModuleType, module: ModuleType) -> None:
    """Give `module` every name of `original` that it does not have, when that is first used."""

    def find(name: str) -> Any:
        return vars(module).setdefault(name, counterpart(original, name))

    names = getattr(original, "__all__", None) or [name for name in vars(original) if not name.startswith("_")]
    vars(module).update(__getattr__=find, __all__=list(names), __dir__=lambda: dir(original))


class MirrorFinder:
    """Lets `import lazyarr.linalg` and the like find a mirror of NumPy's module.

    The folder of that name holds only a stub. This comes before Python's finder, which takes it for an empty package.
    """

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "lazyarr" or rest.partition(".")[0] not in {*np.__all__, "matlib", "version"} or "._" in name:
            return None
        if (ours := PathFinder.find_spec(name, path)) and ours.origin:
            return ours
        from importlib.util import find_spec  # NumPy does not import it, and few programs come here.

        return find_spec(f"numpy.{rest}") and ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        original = importlib.import_module(module.__name__.replace("lazyarr", "numpy", 1))
        module.__doc__ = original.__doc__
        mirror(original, module)


sys.meta_path.insert(sys.meta_path.index(PathFinder), MirrorFinder())
# Our own package stands where older programs look for `np.core`, so it answers for that one's names too.
vars(core)["__getattr__"] = lambda name: counterpart(np._core, name)  # type: ignore[attr-defined, unused-ignore]
