"""Remembers the nodes that a function records, and makes them again without calling it.

A call that comes a second time is traced on stand-ins, which have the arguments' forms and no values. If the function
gets by without their values and writes to none of them, then it records the same nodes for any arrays of those forms.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lazyarr.engine import profiling
from lazyarr.engine.settings import current
from lazyarr.frontend import array as array_types
from lazyarr.frontend import pending
from lazyarr.frontend.array import LAZY_TYPES, Array, lazy, view_of
from lazyarr.frontend.cells import Cell
from lazyarr.frontend.recording import errors_raise
from lazyarr.frontend.selection import Selection, select
from lazyarr.graph.layout import Layout, Shape
from lazyarr.graph.node import BUFFER, MAP, REQUIRE, SCALAR, VIEW, Node
from lazyarr.graph.tape import tapes
from lazyarr.ops.elements import DType

MAX_TEMPLATES = 2048
_MAX_ITEMS = 16  # of a sequence among the arguments

_EQUAL_IS_SAME = frozenset({bool, int, str, type, type(None), np.int64, *(type(np.dtype(x)) for x in "?bhilBHILefd")})
_FLOATS = frozenset({float, np.float32, np.float64})
_NEW: Any = object()
_SEEN_ONCE: Any = object()


class _NeedsValues(BaseException):
    """No `Exception`, so that no handler on the way takes it for an error of NumPy's."""


class _NoValues:
    """The buffer of a stand-in."""

    def __getattr__(self, name: str) -> Any:
        raise _NeedsValues


class _Template(NamedTuple):
    """Nodes are numbered: those of the arrays, then `constants`, then one for each step."""

    constants: list[Node]
    steps: list[tuple[str, Any, list[int], Shape, int, DType]]
    operations: int
    result: int
    is_view: bool  # The result is a view of the array that has its number.
    shape: Shape
    layout: Layout | None
    kind: type[Array]

    def fill_in(self, arrays: list[Array]) -> Any:
        if self.is_view:
            return view_of(arrays[self.result], self.layout)  # type: ignore[arg-type]
        nodes = [x._cell.node for x in arrays] + self.constants
        for kind, attr, args, shape, size, dtype in self.steps:
            nodes.append(Node(kind, attr, tuple(map(nodes.__getitem__, args)), shape, size, dtype))
        pending.count(self.operations - 1)
        return lazy(nodes[self.result], self.shape, self.layout, self.kind)


_templates: dict[tuple[Any, ...], _Template | None] = {}


def remembered(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that acts on nothing but its arguments."""

    @functools.wraps(function)
    def recall(*args: Any, **kwargs: Any) -> Any:
        now = current()
        forms: list[Any] = [function, now.device, now.eager_size, array_types.unaware, *kwargs]
        arrays: list[Array] = []
        values = (*args, *kwargs.values()) if kwargs else args
        if tapes or not _describe(values, forms, arrays, now.device) or errors_raise():
            return function(*args, **kwargs)
        key = tuple(forms)
        template = _templates.get(key, _NEW)
        if template is _NEW:
            if len(_templates) >= MAX_TEMPLATES:
                _templates.clear()
            _templates[key], template = _SEEN_ONCE, None
        elif template is _SEEN_ONCE:
            template = _templates[key] = _trace(function, args, kwargs, arrays)
        return template.fill_in(arrays) if template else function(*args, **kwargs)

    return recall


def _describe(values: Iterable[Any], forms: list[Any], arrays: list[Array], device: str, depth: int = 0) -> bool:
    """Add to `forms` all that a function can tell about the values. False if that is not known."""
    for x in values:
        kind = type(x)
        if kind in LAZY_TYPES:
            if x._host is not None or type(cell := x._cell) is not Cell or cell.device != device:
                return False
            node = cell.node
            if node.kind == SCALAR or node.dtype.kind == "c":  # Dropping an imaginary part warns each time.
                return False
            forms += kind, x._layout or x._shape, node.shape, node.dtype, node.buffer is None
            arrays.append(x)
        elif kind is Selection and not depth:
            forms.append(kind)
            if not _describe(x._deferred, forms, arrays, device):
                return False
        elif kind in _EQUAL_IS_SAME:
            forms += kind, x
        elif kind in _FLOATS:
            forms += kind, x or repr(x)
        elif (kind is tuple or kind is list) and len(x) <= _MAX_ITEMS and depth < 2:
            forms += kind, len(x)
            if not _describe(x, forms, arrays, device, depth + 1):
                return False
        else:
            return False
    return True


def _stand_in(array: Array) -> Array:
    model = array._cell.node
    node = Node(BUFFER, None, (), model.shape, model.size, model.dtype)
    node.buffer = _NoValues()
    if model.buffer is None:
        node = Node(MAP, "cast", (node,), model.shape, model.size, model.dtype)
    return lazy(node, array._shape, array._layout, type(array))  # type: ignore[no-any-return]


def _replaced(value: Any, stand_ins: Iterator[Array]) -> Any:
    if type(value) in (tuple, list):
        return type(value)([_replaced(x, stand_ins) for x in value])
    if type(value) is Selection:
        return select(next(stand_ins), next(stand_ins))
    return next(stand_ins) if isinstance(value, Array) else value


def _trace(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> _Template | None:
    with pending.unwatched(), profiling.paused():
        stand_ins = [_stand_in(x) for x in arrays]
        sources, supply = [x._cell.node for x in stand_ins], iter(stand_ins)
        args, kwargs = _replaced(args, supply), {name: _replaced(x, supply) for name, x in kwargs.items()}
        selections = [(x, x._deferred) for x in (*args, *kwargs.values()) if type(x) is Selection]
        try:
            value = function(*args, **kwargs)
        except (_NeedsValues, Exception):  # The real call raises an error of its own.
            return None
    if any(x._deferred is not deferred for x, deferred in selections):
        return None
    for array, node in zip(stand_ins, sources):
        if array is value or type(array._cell) is not Cell or array._cell.node is not node or array._cell.streak:
            return None
    if type(value) not in LAZY_TYPES or value._host is not None or type(value._cell) is not Cell or value._cell.streak:
        return None
    if value._cell.device != current().device:
        return None
    form = value._shape, value._layout, type(value)
    for number, array in enumerate(stand_ins):
        if value._cell is array._cell:
            return _Template([], [], 0, number, True, *form)
    # An array that is a view says so in its `base`.
    if value._owner is not None or (nodes := _between(sources, value._cell.node)) is None:
        return None
    constants, made = [x for x in nodes if x.kind == SCALAR], [x for x in nodes if x.kind != SCALAR]
    numbers = {node: number for number, node in enumerate((*sources, *constants, *made))}
    steps = [(x.kind, x.attr, [numbers[arg] for arg in x.args], x.shape, x.size, x.dtype) for x in made]
    operations = max(sum(x.kind != VIEW for x in made), 1)
    return _Template(constants, steps, operations, numbers[value._cell.node], False, *form)


def _between(sources: list[Node], root: Node) -> list[Node] | None:
    """The nodes that `root` is made of, arguments first. None if one has memory or names the user's line."""
    done, stack, nodes = set(sources), [root], []
    while stack:
        node = stack.pop()
        if node in done:
            continue
        if node.kind in (BUFFER, REQUIRE) or node.hints:
            return None
        if missing := [x for x in node.args if x not in done]:
            stack += [node, *missing]
        else:
            done.add(node)
            nodes.append(node)
    return nodes
