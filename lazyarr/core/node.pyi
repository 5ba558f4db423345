from collections.abc import Sequence
from types import CodeType
from typing import Any

import numpy as np

from lazyarr.core.layout import Layout

_DType = np.dtype[Any]

class Node:
    kind: str
    attr: Any
    args: tuple[Node, ...]
    shape: tuple[int, ...]
    size: int
    dtype: _DType
    buffer: Any
    word: bytes
    hints: Any
    fault: Any
    seen: bool
    compactions: int
    serial: int
    code: CodeType | None
    offset: int
    def __init__(self, kind: str, attr: Any, args: tuple[Node, ...], shape: Any, size: int, type: _DType) -> None: ...
    def settle(self, buffer: Any) -> None: ...

def stored(buffer: Any, shape: Sequence[int], type: _DType) -> Node: ...
def scalar(value: Any) -> Node: ...
def constant(number: Any, type: _DType) -> Node: ...
def apply(name: str, type: _DType, *args: Node) -> Node: ...
def cast(node: Node, type: _DType) -> Node: ...
def view(source: Node, layout: Layout) -> Node: ...
def spread(node: Node, shape: Sequence[int]) -> Node: ...
def update(old: Node, region: Layout, new: Node) -> Node: ...
def blank(type: _DType) -> Node: ...
