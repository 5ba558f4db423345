"""`%load_ext lazyarr`: the runner's redirection and boundary, for the cells of IPython and Jupyter."""

from __future__ import annotations

import ast
import os
import sys
from types import CodeType
from typing import Any

import numpy as np

from lazyarr.interop.redirection import redirect
from lazyarr.interop.rewriting import compile_tree


class _Rewriting:
    """Mixed into the class of the shell's compiler, which the cells and the magics share."""

    def __call__(self, source: Any, *args: Any, **options: Any) -> CodeType:
        plain: Any = super().__call__  # type: ignore[misc]
        if not isinstance(source, ast.AST):
            return plain(source, *args, **options)  # type: ignore[no-any-return]
        return compile_tree(source, lambda tree: plain(tree, *args, **options))


def load(shell: Any) -> None:
    """It lasts until the kernel is restarted. A name that earlier cells gave to NumPy now means lazyarr."""
    if not isinstance(shell.compile, _Rewriting):
        redirect(os.getcwd())
        kind = type(shell.compile)
        shell.compile.__class__ = type(kind.__name__, (_Rewriting, kind), {})
    shell.user_ns.update({name: sys.modules["lazyarr"] for name, value in shell.user_ns.items() if value is np})
