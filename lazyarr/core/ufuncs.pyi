from typing import Any

from lazyarr.core.calls import Shortcut

class Elementwise(Shortcut):
    def __init__(self, ufunc: Any, arity: int, powers: dict[float, str] | None = None) -> None: ...

class Operator(Elementwise):
    def __init__(self, ufunc: Any, in_place: bool, powers: dict[float, str] | None, sign: str = " "): ...
