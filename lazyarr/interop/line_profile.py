"""The table of `--profile`: what each line of the program made lazyarr do."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
import threading
from collections import Counter, defaultdict
from types import CodeType, FrameType
from typing import Any

from lazyarr.engine.profiling import Profile, user_frame
from lazyarr.frontend.recording import cuts
from lazyarr.interop.redirection import Program

_QUOTED_WIDTH = 60
_HEADINGS = ("line", "kernels", "ms", "GB/s", "compile ms", "transfer ms", "fallback ms", "fallbacks", "forced by")

# The code, the offset of the instruction, and the line.
Site = tuple[CodeType, int, int]


class _Row:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.kernels = 0
        self.moved = 0
        self.fallbacks: Counter[str] = Counter()
        self.causes: dict[tuple[Site, bool], None] = {}


class _Tally(list[Any]):
    """Stands for one of a profile's lists. It keeps no events, so a long run takes no more memory than a short one."""

    def __init__(self, table: LineProfile, kind: str) -> None:
        self.table, self.kind = table, kind

    def append(self, event: Any) -> None:
        self.table.count(self.kind, event)

    def __setitem__(self, _: Any, events: Any) -> None:
        """A fallback has run, which was listed when it was called."""
        (event,) = events
        with self.table.lock:
            self.table.row_of_place.get(event.place, _Row()).seconds[self.kind] += event.seconds


class LineProfile:
    def __init__(self, profile: Profile, program: Program) -> None:
        self.program, self.process = program, os.getpid()
        self.rows: defaultdict[tuple[str, int], _Row] = defaultdict(_Row)
        self.row_of_place: dict[str, _Row] = {}
        self.lock = threading.RLock()
        for kind in ("launches", "compiles", "transfers", "fallbacks"):
            setattr(profile, kind, _Tally(self, kind))
        profile.unfused = profile.launches

    def count(self, kind: str, event: Any) -> None:
        """An event within a library belongs to the line of the program that called the library."""
        if os.getpid() != self.process:
            return
        frame: FrameType | None = sys._getframe()
        is_cut = False
        while frame and not self.program.owns(frame.f_globals):
            is_cut = is_cut or frame.f_code is cuts.check_pending.__code__
            frame = frame.f_back
        frame = frame or user_frame()
        with self.lock:
            row = self.rows[frame.f_code.co_filename, frame.f_lineno]
            row.seconds[kind] += event.seconds
            if kind == "launches":
                row.kernels += 1
                row.moved += event.bytes_read + event.bytes_written
                row.causes[(frame.f_code, frame.f_lasti, frame.f_lineno), is_cut] = None
            elif kind == "fallbacks":
                row.fallbacks[event.name] += 1
                self.row_of_place[event.place] = row

    def print(self) -> None:
        lines: list[tuple[str, ...]] = [_HEADINGS]
        with self.lock:
            for (file, number), row in sorted(self.rows.items()):
                name = os.path.realpath(file).removeprefix(os.path.join(self.program.root, ""))
                times = [f"{row.seconds[x] * 1e3:.1f}" if x in row.seconds else "" for x in _TIMED]
                speed = f"{row.moved / row.seconds['launches'] / 1e9:.1f}" if row.seconds.get("launches") else ""
                fallbacks = ", ".join(x if n == 1 else f"{x} x{n}" for x, n in row.fallbacks.items())
                causes = dict.fromkeys("the limit on pending work" if cut else _quoted(x) for x, cut in row.causes)
                kernels = str(row.kernels or "")
                lines.append((f"{name}:{number}", kernels, times[0], speed, *times[1:], fallbacks, "; ".join(causes)))
        widths = [max(map(len, column)) for column in zip(*lines)]
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        for line in lines:
            cells = (x.rjust(n) if 0 < k < 7 else x.ljust(n) for k, (x, n) in enumerate(zip(line, widths)))
            print("  ".join(cells).rstrip(), file=sys.stderr)


_TIMED = ("launches", "compiles", "transfers", "fallbacks")


def _quoted(site: Site) -> str:
    """The part of the source that needed the values."""
    code, offset, number = site
    first, last, start, stop = next(itertools.islice(code.co_positions(), offset // 2, None))
    line = linecache.getline(code.co_filename, first or number).encode()
    text = line[start : stop if first == last else None].decode(errors="replace").strip()
    return text if len(text) <= _QUOTED_WIDTH else text[: _QUOTED_WIDTH - 3] + "..."
