from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

class Growth(IntEnum):
    NEVER = 0
    BY_SHAPE = 1
    BY_KEYWORD = 2
    BY_RANGE = 3
    BY_SQUARE = 4
    BY_THIRD = 5
    BY_COUNT = 6
    BY_BROADCAST = 7
    BY_PRODUCT = 8
    ALWAYS = 9

class Shortcut: ...

class Routine:
    __qualname__: str
    def __init__(self, numpy: Callable[..., Any], general: Callable[..., Any], **options: Any) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def vectorcalled(kind: _Class) -> _Class: ...
def is_refused_write(error: Exception) -> bool: ...
