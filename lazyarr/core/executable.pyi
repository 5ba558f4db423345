from collections.abc import Callable
from typing import Protocol

class _Buffer(Protocol):
    @property
    def word(self) -> bytes: ...

class Executable:
    faults: dict[int, int]
    def __init__(
        self,
        *,
        passes: int,  # the address of the first `Pass` of driver.pxd
        budget: int,  # the tasks that the caller runs between two pauses
        most_threads: int,
        control_words: int,
        workspace_bytes: int,  # for all threads together
        scratch_bytes: int,  # for each
        scratch_size_at: int,  # the word of the control block that tells kernels `scratch_bytes`
        out_of_bounds_at: int,  # the word in which they flag a bad access
        out_of_bounds: type[Exception],  # what that raises
        faults: dict[int, int],  # for a slot, the word of its flag, which the offending value follows
        allocate: Callable[[int], _Buffer],  # for a large workspace
        grace_seconds: float,
    ) -> None: ...
    def run(
        self, words: bytes, thread_count: int, grace: Callable[[bool], None] | None = None
    ) -> tuple[int, int] | None: ...
    def pause(self) -> None: ...
