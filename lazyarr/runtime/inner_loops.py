"""Kernels of one operation, which the interpreter calls as inner loops. The usual ones are built with the package."""

from __future__ import annotations

import functools
import marshal
import os
from typing import Any

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found, unused-ignore]

from lazyarr.ops.elements import DType
from lazyarr.runtime import interrupts, loader
from lazyarr.runtime.loop_files import LEVELS, key_of, library_path

Loop = tuple[loader.Code, bytes, int, int]  # with its table, its lanes and its cost


@functools.cache
def _library() -> dict[str, Any]:
    for level, needed in LEVELS.items():
        if all(map(__cpu_features__.get, needed)) and os.path.exists(library_path(level)):
            with open(library_path(level), "rb") as file:
                return marshal.loads(file.read())  # type: ignore[no-any-return]
    return {}


def built(name: str, dtypes: tuple[DType, ...]) -> Loop | None:
    entry = _library().get(key_of(name, dtypes))
    return entry and (loader.load(entry[0]), *entry[1:])


@interrupts.held()
def compiled(name: str, dtypes: tuple[DType, ...]) -> Loop:
    """For this processor, through the cache."""
    from lazyarr.runtime import cache, jit

    def build() -> bytes:
        from lazyarr.runtime.loop_library import compile_loop

        return marshal.dumps(compile_loop(name, dtypes, jit.host()))

    code, table, lanes, cost = marshal.loads(cache.binary((key_of(name, dtypes), jit.host(), jit.version()), build)[0])
    return jit.load(code), table, lanes, cost
