from collections.abc import Sequence
from typing import Any

from lazyarr.core.buffer import Buffer
from lazyarr.core.node import Node

plans: dict[int, tuple[Any, Any]]
spent: dict[int, int]

def evaluate(
    roots: Sequence[Node], device: str, export: bool = False, asked: bool = False, planned: bool = False
) -> dict[Node, Buffer]: ...
