"""`profile`: a record of the launches, unfused runs, compiles, transfers and fallbacks in a block of code."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

from lazyarr.core.context import asks
from lazyarr.runtime.device import transfer_listeners

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
MAX_NAMED = 6


class Launch(NamedTuple):
    """One run of a kernel. `place` is the user's file and line, here and in the other records."""

    name: str
    place: str
    seconds: float
    bytes_read: int
    bytes_written: int
    temporary_bytes: int  # the part of what it wrote that went to new memory, for another kernel alone to read


class Compile(NamedTuple):
    name: str
    place: str
    seconds: float


class Transfer(NamedTuple):
    """A copy between devices."""

    name: str
    place: str
    seconds: float
    nbytes: int


class Fallback(NamedTuple):
    """A call that NumPy ran because it has no kernel."""

    name: str
    place: str
    seconds: float


class Profile:
    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.unfused: list[Launch] = []  # graphs that were computed node by node, as no plan would have paid
        self.compiles: list[Compile] = []
        self.transfers: list[Transfer] = []
        self.fallbacks: list[Fallback] = []

    def __repr__(self) -> str:
        lines = [f"{'event':9}{'count':>6}{'ms':>10}{'GB/s':>7}  what and where"]
        kinds = {
            "launch": self.launches,
            "unfused": self.unfused,
            "compile": self.compiles,
            "transfer": self.transfers,
            "fallback": self.fallbacks,
        }
        for kind, events in kinds.items():
            rows: dict[tuple[str, str], tuple[int, float, int]] = {}
            for event in events:  # type: ignore[attr-defined]
                count, seconds, moved = rows.get(event[:2], (0, 0.0, 0))
                rows[event[:2]] = count + 1, seconds + event.seconds, moved + sum(event[3:5])
            for (name, place), (count, seconds, moved) in rows.items():
                speed = f"{moved / seconds / 1e9:.1f}" if moved and seconds else ""
                lines.append(f"{kind:9}{count:6}{seconds * 1e3:10.3f}{speed:>7}  {name} at {place}")
        return "\n".join(lines)


_active: ContextVar[tuple[Profile, ...]] = ContextVar("lazyarr.profiles", default=())
active, asks.profiles = _active.get, _active


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Record what this thread or task does within a `with` block. Print the result for a table."""
    record = Profile()
    token = _active.set((*active(), record))
    try:
        yield record
    finally:
        _active.reset(token)


@contextlib.contextmanager
def fallback(name: str) -> Iterator[None]:
    """Time a call that NumPy runs for want of a kernel."""
    took, start = later_fallback(name), time.perf_counter()
    try:
        yield
    finally:
        took(time.perf_counter() - start)


def later_fallback(name: str) -> Callable[[float], None]:
    """List a call now, and return the function that takes its seconds once it has run."""
    lists = [(record.fallbacks, len(record.fallbacks)) for record in active()]
    event = Fallback(name, user_line() if lists else "", 0.0)
    for events, _ in lists:
        events.append(event)

    def took(seconds: float) -> None:
        for events, number in lists:
            events[number : number + 1] = [event._replace(seconds=seconds)]

    return took


def _note_transfer(name: str, seconds: float, nbytes: int) -> None:
    for record in active():
        record.transfers.append(Transfer(name, user_line(), seconds, nbytes))


transfer_listeners.append(_note_transfer)


def abridged(operations: Iterable[str]) -> str:
    names = list(dict.fromkeys(operations)) or ["copy"]
    if len(names) > MAX_NAMED:
        names[MAX_NAMED // 2 : -MAX_NAMED // 2] = ["..."]
    return ", ".join(names)


def user_frame() -> FrameType:
    """The innermost frame that is not lazyarr's own."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith((PACKAGE, contextlib.__file__)):
        frame = frame.f_back
    return frame


def user_line() -> str:
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
