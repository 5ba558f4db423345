"""Pickles are stored data: our own state is a dictionary of plain values with a version, under a public name."""

from __future__ import annotations

from typing import Any


def opened(state: dict[str, Any], newest: int, what: str) -> dict[str, Any]:
    if state.get("version") not in range(1, newest + 1):
        raise ValueError(
            f"this {what} was stored in version {state.get('version')} of its format, and this release of lazyarr "
            f"reads up to version {newest}"
        )
    return state
