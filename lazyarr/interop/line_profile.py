"""The table of `--profile`: the time of each line of the program, and what it made lazyarr do."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from lazyarr.core.lines import user_site
from lazyarr.engine import tables
from lazyarr.engine.profiling import Fallback, Launch, Profile
from lazyarr.frontend.recording import cuts
from lazyarr.interop.redirection import Program

_QUOTED_WIDTH = 60
_HEADINGS = ("launches", "GB/s", "fallbacks", "forced by")

Site = tuple[CodeType | None, int]  # and the offset of an instruction


class _Row:
    def __init__(self) -> None:
        self.launches, self.moved, self.seconds = 0, 0, 0.0
        self.fallbacks: Counter[str] = Counter()
        self.causes: dict[tuple[int, int, bool], Site] = {}  # To hash code takes long, so its `id` is in the key.

    def cells(self) -> tuple[str, ...]:
        speed = f"{self.moved / self.seconds / 1e9:.1f}" if self.seconds else ""
        fallbacks = ", ".join(x if n == 1 else f"{x} x{n}" for x, n in self.fallbacks.items())
        causes = ("the limit on pending work" if cut else _quoted(*x) for (_, _, cut), x in self.causes.items())
        return str(self.launches or ""), speed, fallbacks, "; ".join(dict.fromkeys(causes))


class _Tally(list[Any]):
    """Stands for one of a profile's lists. It keeps no events, so a long run takes no more memory than a short one."""

    def __init__(self, count: Callable[[Any], None] = lambda event: None) -> None:
        self.count_event = count

    def append(self, event: Any) -> None:
        self.count_event(event)

    def __setitem__(self, _: Any, events: Any) -> None:
        """A fallback has run, which was counted when it was called."""


class LineProfile:
    def __init__(self, profile: Profile, program: Program) -> None:
        self.profile, self.program, self.process = profile, program, os.getpid()
        self.rows: defaultdict[str, _Row] = defaultdict(_Row)
        self.lock = threading.RLock()
        profile.launches = profile.unfused = _Tally(self.count_launch)
        profile.fallbacks, profile.compiles, profile.transfers = _Tally(self.count_fallback), _Tally(), _Tally()

    def count_launch(self, event: Launch) -> None:
        if os.getpid() != self.process:
            return
        code, offset = site = user_site()
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not code and frame.f_code is not cuts.check_pending.__code__:
            frame = frame.f_back
        with self.lock:
            row = self.rows[event.place]
            row.launches += 1
            row.moved += event.bytes_read + event.bytes_written
            row.seconds += event.seconds
            row.causes[id(code), offset, frame is not None and frame.f_code is not code] = site

    def count_fallback(self, event: Fallback) -> None:
        if os.getpid() == self.process:
            with self.lock:
                self.rows[event.place].fallbacks[event.name] += 1

    def print(self) -> None:
        seconds, lines = self.profile.seconds, self.profile.lines
        with self.lock:
            details = {place: row.cells() for place, row in self.rows.items()}
        table = tables.of_times(lines, seconds, self._shortened, _HEADINGS, details)
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        print(table, file=sys.stderr)

    def _shortened(self, place: str) -> str:
        file, _, number = place.rpartition(":")
        return f"{os.path.realpath(file).removeprefix(os.path.join(self.program.root, ''))}:{number}" if file else place


def _quoted(code: CodeType | None, offset: int) -> str:
    """The part of the source that needed the values."""
    if code is None:
        return ""
    first, last, start, stop = next(itertools.islice(code.co_positions(), offset // 2, None))
    line = linecache.getline(code.co_filename, first or 0).encode()
    text = line[start : stop if first == last else None].decode(errors="replace").strip()
    return text if len(text) <= _QUOTED_WIDTH else text[: _QUOTED_WIDTH - 3] + "..."
