"""Numba compiles bytecode, so under the runner it must read functions without the boundary, and NumPy's own globals."""

from __future__ import annotations

import functools
import sys
from typing import Any

from lazyarr.core.boundary import surrendered
from lazyarr.interop.rewriting import as_written


def adapt_if_loaded() -> None:
    bytecode, interpreter = (sys.modules.get(f"numba.core.{name}") for name in ("bytecode", "interpreter"))
    if hasattr(bytecode, "get_code_object") and (kind := getattr(interpreter, "Interpreter", None)):
        _adapt(bytecode, kind)


@functools.cache
def _adapt(bytecode: Any, interpreter: Any) -> None:
    code_of, global_of, cell_of = bytecode.get_code_object, interpreter.get_global_value, interpreter.get_closure_value
    bytecode.get_code_object = lambda function: (code := code_of(function)) and as_written(code)
    interpreter.get_global_value = lambda self, name: surrendered(global_of(self, name))
    interpreter.get_closure_value = lambda self, index: surrendered(cell_of(self, index))
