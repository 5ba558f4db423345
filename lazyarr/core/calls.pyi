from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)
MAX_NESTING: int

class Growth(IntEnum):
    NEVER = 0
    BY_SHAPE = 1
    BY_KEYWORD = 2
    BY_RANGE = 3
    BY_BROADCAST = 4
    BY_PRODUCT = 5
    ALWAYS = 6

class Shortcut: ...

class Routine:
    __qualname__: str
    def __init__(self, numpy: Callable[..., Any], general: Callable[..., Any], **options: Any) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def vectorcalled(kind: _Class) -> _Class: ...
def call_numpy(function: Any, args: Sequence[Any], kwargs: dict[str, Any], written: dict[int, Any]) -> Any: ...
def is_foreign(value: object) -> bool: ...
def is_searched(value: object) -> bool: ...
def is_refused_write(error: Exception) -> bool: ...
