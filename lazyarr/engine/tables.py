"""Prints what a profile has found as tables of text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

_Seconds = Mapping[str, float]
_FOOT = ("profiling", "remainder", "total")  # These belong to no line.


def of_events(kinds: Mapping[str, Sequence[Any]]) -> str:
    """A row for each kind of event, name and place."""
    table = [["event", "count", "ms", "GB/s", "what and where"]]
    for kind, events in kinds.items():
        rows: dict[tuple[str, str], tuple[int, float, int]] = {}
        for event in events:
            count, seconds, moved = rows.get(event[:2], (0, 0.0, 0))
            rows[event[:2]] = count + 1, seconds + event.seconds, moved + sum(event[3:5])
        for (name, place), (count, seconds, moved) in rows.items():
            speed = f"{moved / seconds / 1e9:.1f}" if moved and seconds else ""
            table.append([kind, str(count), f"{seconds * 1e3:.3f}", speed, f"{name} at {place}"])
    return _aligned(table, numbers=3)


def of_times(
    lines: Mapping[str, _Seconds],
    seconds: _Seconds,
    name: Callable[[str], str] = str,
    headings: Sequence[str] = (),
    details: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """A row for each line, and the sums. Some lines have `details` under further `headings`: two numbers, then text."""
    activities = [x for x in seconds if x not in _FOOT and (x != "transfers" or seconds[x])]

    def times(row: _Seconds) -> list[str]:
        own = [row[activity] for activity in activities]
        return [_ms(x) if x else "" for x in (*own, sum(own))]

    table = [["line (ms)", *(x.replace("numpy", "NumPy") for x in activities), "sum", *headings]]
    table += [[name(place), *times(row), *(details or {}).get(place, ())] for place, row in lines.items()]
    table.append(["all lines", *times(seconds)])
    table += [[x, *[""] * len(activities), _ms(seconds[x])] for x in _FOOT]
    return _aligned(table, numbers=len(activities) + 3)


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.2f}"


def _aligned(table: Sequence[Sequence[str]], numbers: int) -> str:
    """So many columns after the first are set to the right. A row may end early."""
    widths = [max(len(row[k]) for row in table if k < len(row)) for k in range(len(table[0]))]
    pads = [str.rjust if 0 < k <= numbers else str.ljust for k in range(len(widths))]
    rows = ((pad(x, width) for pad, x, width in zip(pads, row, widths)) for row in table)
    return "\n".join("  ".join(cells).rstrip() for cells in rows)
