from collections.abc import Iterable
from typing import Any

from lazyarr.core.node import Node

_Slots = Iterable[int]

class Failed(Exception): ...

class Batch:
    def __init__(self, device: Any, executable: Any, results: Any, destroys: _Slots, releases: _Slots) -> None: ...

class Launcher:
    def __init__(self, batches: list[Batch], seen: _Slots, unneeded: _Slots, spare_slots: int, roots: _Slots): ...
    def run(self, nodes: list[Node], threads: int, bring: Any = None, timer: Any = None) -> dict[Node, Any]: ...
