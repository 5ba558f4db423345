"""Gives lazyarr to a program's own `import numpy`, in all its threads and processes. Libraries keep NumPy."""

from __future__ import annotations

import builtins
import contextvars
import functools
import multiprocessing.spawn
import os
import runpy
import site
import sys
import sysconfig
import threading
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

import numpy as np

from lazyarr.core import boundary
from lazyarr.core.context import asks, limits
from lazyarr.core.lines import verdicts
from lazyarr.engine.profiling import PACKAGE
from lazyarr.interop import numba_reader, sides
from lazyarr.interop.rewriting import compile_source

_INSTALLED = ("site-packages", "dist-packages")


class Program:
    """The user's own code: the main module, and the files under `root` that belong to no installation."""

    def __init__(self, root: str) -> None:
        self.root = root
        libraries = [sysconfig.get_path("stdlib"), PACKAGE, site.getusersitepackages(), *site.getsitepackages()]
        # A library that is run as the program is the user's own.
        self._libraries = tuple(x for x in map(_directory, libraries) if not _directory(root).startswith(x))
        self.owns_file = functools.cache(self._is_own)

    def _is_own(self, file: str) -> bool:
        path, root = os.path.realpath(file), _directory(self.root)
        below = path.removeprefix(root).split(os.sep)
        return (
            path.startswith(root) and not path.startswith(self._libraries) and not any(x in below for x in _INSTALLED)
        )

    def owns(self, names: dict[str, Any]) -> bool:
        """Whether these are the globals of one of its modules."""
        file = names.get("__file__")
        return names.get("__name__") in ("__main__", "__mp_main__") or (type(file) is str and self.owns_file(file))

    def __reduce__(self) -> tuple[Any, ...]:
        return redirect, (self.root,)


def _directory(path: str) -> str:
    return os.path.join(os.path.realpath(path), "")


def redirect(root: str) -> Program:
    """For the rest of this process's life."""
    program, lazyarr = Program(root), sys.modules["lazyarr"]
    limits.unaware, asks.is_user_module = True, program.owns
    asks.side_of = functools.partial(sides.side_of, program.owns)
    verdicts.clear()
    boundary.forget()
    _rewrite_modules(program)
    numba_reader.adapt_if_loaded()
    vars(lazyarr)["__version__"] = np.__version__  # Programs test it to find out what NumPy can do.
    plain_import = builtins.__import__

    def redirected(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        try:
            module = plain_import(name, globals, locals, fromlist, level)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # as if we were not here
            raise
        if name.startswith("numba"):
            numba_reader.adapt_if_loaded()
        if level or name.partition(".")[0] != "numpy" or not (isinstance(globals, dict) and program.owns(globals)):
            return module
        return _ours(lazyarr, name, fromlist) or module

    builtins.__import__ = redirected

    _tell_children(program)
    return program


def _tell_children(program: Program) -> None:
    """A process that is not forked unpickles the program, and so is redirected, before it imports the main module."""
    plain_data = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data = plain_data(name) | {"lazyarr": program}
        if name == "ignore":  # The fork server unpickles nothing, so it must leave that import to its children.
            data.pop("init_main_from_path", None)
        return data

    multiprocessing.spawn.get_preparation_data = get_preparation_data


def _rewrite_modules(program: Program) -> None:
    """Their code is never written to `__pycache__`, where plain Python would find it."""
    plain_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if not program.owns_file(loader.path):
            return plain_code(loader, name)
        return compile_source(loader.get_data(loader.path), loader.path)

    def compile_script(source: bytes, path: str, mode: str, **options: Any) -> Any:
        if program.owns_file(path):
            return compile_source(source, path)
        return compile(source, path, mode, dont_inherit=True, **options)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010
    vars(runpy)["compile"] = compile_script  # That is how a process that is not forked gets the main script.


def _ours(lazyarr: ModuleType, name: str, fromlist: Any) -> Any:
    """What the import gives instead. None if it reaches into NumPy's private parts."""
    path = name.split(".")[1:]
    if any(x.startswith("_") and x != "__version__" for x in (*path, *(fromlist or ()))):
        return None
    if fromlist and path[:1] == ["core"]:  # Ours of that name is another package.
        return None
    found: Any = lazyarr
    for part in path:
        found = getattr(found, part, None)
    return (found if fromlist else lazyarr) if isinstance(found, ModuleType) else None


def in_every_thread() -> None:
    """Give the threads that start from now on this thread's settings and profiles, which they would not inherit."""
    context = contextvars.copy_context()
    ours = [variable for variable in context if variable.name.startswith("lazyarr.")]

    def first_call(frame: object, event: str, argument: object) -> None:
        if event == "call":  # From 3.14 on, a call of C comes before it, and enters the thread's own context.
            sys.setprofile(None)
            for variable in ours:
                variable.set(context[variable])

    threading.setprofile(first_call)
