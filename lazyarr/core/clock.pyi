from contextlib import AbstractContextManager
from enum import IntEnum
from types import CodeType

class Activity(IntEnum):
    RECORDING = 0
    PLANNING = 1
    COMPILING = 2
    KERNELS = 3
    NUMPY = 4
    TRANSFERS = 5
    PROFILING = 6

class Ledger:
    elapsed: float
    profiling: float
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...
    def entries(self) -> list[tuple[str | tuple[CodeType | None, int], list[float]]]: ...

def spending(activity: Activity, place: str | None = None) -> AbstractContextManager[None, None]: ...
def spent(activity: Activity, seconds: float) -> None: ...
