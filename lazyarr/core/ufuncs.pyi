from typing import Any

from lazyarr.core.calls import Shortcut

class Elementwise(Shortcut):
    def __init__(self, ufunc: Any, arity: int) -> None: ...

class Operator(Elementwise):
    def __init__(self, ufunc: Any, in_place: bool = False, square: Elementwise | None = None, sign: str = " "): ...
