"""Compiles a program's code so that whatever passes to another object goes by the boundary in `core/boundary.pyx`.

| The program has | It runs as |
|---|---|
| `f(x)`, `@f` | `callee(f)(x)`, `@callee(f)` |
| `a[k]`, `a[k] = x`, `a.name = x`, `a @ x` | The same on `container(a)` |
| `return x`, `yield x`, `lambda: x`, `(x for ...)` | The same with `returned(x)` |
| `return x` in an `__array__` method | `return surrendered(x)` |

Other operators are left alone: a test for each would halve the speed of arithmetic on Python's numbers.
These functions are constants of the code. So the program sees no new name, and a pickled function takes them along.
"""

from __future__ import annotations

import ast
import functools
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from lazyarr.core.boundary import callee, container, returned, surrendered
from lazyarr.interop.reach import codes

_HOOKS = {f"\0lazyarr {hook.__name__}": hook for hook in (callee, container, returned, surrendered)}
# Their text may be read, as after `from __future__ import annotations`.
_LEFT_ALONE = frozenset({"annotation", "returns", "type_params"})
# Python compiles source that is 3,000 levels deep, and the boundary may double those.
_MAX_DEPTH = 8000


def compile_source(source: str | bytes, path: str) -> CodeType:
    tree = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    return compile_tree(tree, lambda tree: compile(tree, path, "exec", dont_inherit=True))


def compile_tree(tree: ast.AST, compiler: Callable[[Any], CodeType]) -> CodeType:
    """Changes `tree`."""
    for node in list(_nodes(tree)):
        _rewrite(node)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _MAX_DEPTH))
    try:
        return _with_hooks(compiler(tree))
    finally:
        sys.setrecursionlimit(limit)


def _nodes(tree: ast.AST) -> Iterator[ast.AST]:
    found = [tree]
    for node in found:  # It grows meanwhile.
        yield node
        for name, field in ast.iter_fields(node):
            if name not in _LEFT_ALONE:
                found += [x for x in (field if type(field) is list else [field]) if isinstance(x, ast.AST)]


def _rewrite(node: ast.AST) -> None:
    match node:
        case ast.Call() if not all(map(_is_plain, [*node.args, *(x.value for x in node.keywords)])):
            node.func = _through(callee, node.func)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            node.decorator_list = [_through(callee, x) for x in node.decorator_list]
            for inner in list(_nodes(node)) if node.name == "__array__" else ():
                if isinstance(inner, ast.Return) and inner.value:
                    inner.value = _through(surrendered, inner.value)
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            node.value = _through(container, node.value)
        case ast.Subscript(ctx=ast.Load()) if not _is_plain(node.slice):
            node.value = _through(container, node.value)
        case ast.BinOp(op=ast.MatMult()):
            node.left = _through(container, node.left)
        case ast.Return() | ast.Yield() if node.value and not _is_plain(node.value):
            node.value = _through(returned, node.value)
        case ast.Lambda():
            node.body = _through(returned, node.body)
        case ast.GeneratorExp():
            node.elt = _through(returned, node.elt)


def _is_plain(node: ast.expr) -> bool:
    """Whether its value can hold no array."""
    if isinstance(node, ast.Tuple | ast.List):
        return all(map(_is_plain, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant | ast.JoinedStr | ast.Slice)


def _through(hook: Callable[[Any], Any], node: ast.expr) -> ast.expr:
    """The compiler warns of a call of a constant, but not if that stands in a condition, which it then folds away."""
    parts = [ast.Constant(value) for value in (True, f"\0lazyarr {hook.__name__}", None)]
    function = ast.IfExp(*parts)
    call = ast.Call(function, [node], [])
    for new in (*parts, function, call):
        ast.copy_location(new, node)
    return call


def _with_hooks(code: CodeType) -> CodeType:
    constants = (
        _with_hooks(x) if type(x) is CodeType else _HOOKS.get(x, x) if type(x) is str else x for x in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))


@functools.lru_cache(256)
def as_written(code: CodeType) -> CodeType:
    """The same without the boundary, for a compiler of bytecode. It is made again from the source."""
    if not any(x is hook for each in codes(code) for x in each.co_consts for hook in _HOOKS.values()):
        return code
    source = "".join(linecache.getlines(code.co_filename))
    with warnings.catch_warnings(action="ignore"):  # They have been given once.
        module = compile(source, code.co_filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    namesakes = [x for x in codes(module) if (x.co_name, x.co_firstlineno) == (code.co_name, code.co_firstlineno)]
    places = set(code.co_positions())
    return min(namesakes, key=lambda x: len(places.symmetric_difference(x.co_positions())), default=code)
