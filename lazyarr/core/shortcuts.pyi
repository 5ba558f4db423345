from typing import Any

from lazyarr.core.calls import Shortcut

class Reduction(Shortcut):
    def __init__(self, ufunc: Any, codes: str, mean: bool = False) -> None: ...

class Position(Shortcut):
    def __init__(self, largest: bool) -> None: ...

class Product(Shortcut):
    def __init__(self, is_dot: bool) -> None: ...

class Cross(Shortcut): ...

class Outline(Shortcut):
    def __init__(self, reshapes: bool = False) -> None: ...

class Conversion(Shortcut):
    def __init__(self, keeps: bool, copies: bool = False, order: str | None = None) -> None: ...

class Blank(Shortcut):
    def __init__(self, value: float) -> None: ...

