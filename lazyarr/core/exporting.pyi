from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.core.layout import Layout
from lazyarr.core.node import Node

MAX_NESTING: int

def map_leaves(tree: Any, leaf: Callable[[Any], Any], kinds: Any, depth: int = 0) -> Any: ...
def packed_node(array: Any) -> tuple[Node, Layout]: ...
def export(arrays: Sequence[Any], asked: bool = True) -> list[Any]: ...
