"""Gives lazyarr to a program's own `import numpy`, in all its threads and processes. Libraries keep NumPy."""

from __future__ import annotations

import builtins
import contextvars
import functools
import multiprocessing.spawn
import os
import site
import sys
import sysconfig
import threading
from types import ModuleType
from typing import Any

import numpy as np

from lazyarr.core.context import asks, limits
from lazyarr.core.lines import verdicts
from lazyarr.engine.profiling import PACKAGE

_INSTALLED = ("site-packages", "dist-packages")


class Program:
    """The user's own code: the main module, and the files under `root` that belong to no installation."""

    def __init__(self, root: str) -> None:
        self.root = root
        libraries = [sysconfig.get_path("stdlib"), PACKAGE, site.getusersitepackages(), *site.getsitepackages()]
        # A library that is run as the program is the user's own.
        self._libraries = tuple(x for x in map(_directory, libraries) if not _directory(root).startswith(x))
        self._owns_file = functools.cache(self._is_own)

    def _is_own(self, file: str) -> bool:
        path, root = os.path.realpath(file), _directory(self.root)
        below = path.removeprefix(root).split(os.sep)
        return (
            path.startswith(root) and not path.startswith(self._libraries) and not any(x in below for x in _INSTALLED)
        )

    def owns(self, names: dict[str, Any]) -> bool:
        """Whether these are the globals of one of its modules."""
        file = names.get("__file__")
        return names.get("__name__") in ("__main__", "__mp_main__") or (type(file) is str and self._owns_file(file))

    def __reduce__(self) -> tuple[Any, ...]:
        return redirect, (self.root,)


def _directory(path: str) -> str:
    return os.path.join(os.path.realpath(path), "")


def redirect(root: str) -> Program:
    """For the rest of this process's life."""
    program, lazyarr = Program(root), sys.modules["lazyarr"]
    limits.unaware, asks.is_user_module = True, program.owns
    verdicts.clear()
    vars(lazyarr)["__version__"] = np.__version__  # Programs test it to find out what NumPy can do.
    plain_import = builtins.__import__

    def redirected(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        try:
            module = plain_import(name, globals, locals, fromlist, level)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # as if we were not here
            raise
        if level or name.partition(".")[0] != "numpy" or not (isinstance(globals, dict) and program.owns(globals)):
            return module
        return _ours(lazyarr, name, fromlist) or module

    builtins.__import__ = redirected

    # A process that is not forked unpickles this before it imports the main module.
    preparation = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: preparation(name) | {"lazyarr": program}
    return program


def _ours(lazyarr: ModuleType, name: str, fromlist: Any) -> Any:
    """What the import gives instead. None if it reaches into NumPy's private parts."""
    path = name.split(".")[1:]
    if any(x.startswith("_") and x != "__version__" for x in (*path, *(fromlist or ()))):
        return None
    found: Any = lazyarr
    for part in path:
        found = getattr(found, part, None)
    return (found if fromlist else lazyarr) if isinstance(found, ModuleType) else None


def in_every_thread() -> None:
    """Give the threads that start from now on this thread's settings and profiles, which they would not inherit."""
    context = contextvars.copy_context()
    ours = [variable for variable in context if variable.name.startswith("lazyarr.")]

    def first_call(*_: Any) -> None:
        sys.setprofile(None)
        for variable in ours:
            variable.set(context[variable])

    threading.setprofile(first_call)
