"""Holds Ctrl-C back from code that would lose it or be broken by it.

Python drops an exception that is raised in a finaliser, as of llvmlite's objects or of the lock of an import.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import FrameType

# `signal` itself takes a millisecond to import.
from _signal import SIGINT, getsignal, signal  # type: ignore[import-not-found, unused-ignore]  # isort: skip


class _Holder:
    """Stands in for the program's handler."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler, self.frames = handler, list[FrameType | None]()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.frames.append(frame)

    def deliver(self) -> None:
        while self.frames:
            try:
                self.handler(SIGINT, self.frames.pop(0))
            except BaseException:
                self.frames.clear()
                raise


@contextlib.contextmanager
def held() -> Iterator[None]:
    """The program's handler runs when the block ends, also if that is inside another such block."""
    before = getsignal(SIGINT)
    holder = before if isinstance(before, _Holder) else _Holder(before)
    try:
        is_held = callable(before) and signal(SIGINT, holder)
    except ValueError:  # Only the main thread handles signals.
        is_held = False
    try:
        yield
    finally:
        if is_held:
            if getsignal(SIGINT) is holder:  # unless the handler has chosen a successor
                signal(SIGINT, before)
            holder.deliver()
