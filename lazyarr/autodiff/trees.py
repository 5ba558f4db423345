"""Arguments and results as trees: tuples, lists, dicts and dataclasses, with anything else as a leaf."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lazyarr.core.exporting import MAX_TREE_DEPTH


def _is_record(tree: Any) -> bool:
    return dataclasses.is_dataclass(tree) and not isinstance(tree, type)


def _children(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    if _is_record(tree):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree) if field.init}
    return tree if isinstance(tree, dict) else None


def leaves(tree: Any) -> list[Any]:
    return matched(tree, tree, "")


def matched(tree: Any, model: Any, mismatch: str, depth: int = 0) -> list[Any]:
    """What `tree` has at each leaf of `model`. None stands for all the leaves below it."""
    expected = _children(model)
    found = dict.fromkeys(expected) if tree is None and expected is not None else _children(tree)
    if (found is None) != (expected is None) or (found or {}).keys() != (expected or {}).keys():
        raise TypeError(mismatch)
    if expected is None or found is None:
        return [tree]
    if depth > MAX_TREE_DEPTH:
        raise ValueError(f"containers are nested more than {MAX_TREE_DEPTH} deep, or contain themselves")
    return [leaf for key, child in expected.items() for leaf in matched(found[key], child, mismatch, depth + 1)]


def rebuilt(tree: Any, new: Iterable[Any], record: Callable[..., Any] = copy.copy) -> Any:
    """A tree like this one, with `new` leaves. `record(old)` is the dataclass that its fields are put into."""
    return _rebuilt(tree, iter(new), lambda old, _: record(old))


def as_argument(tree: Any, new: Iterable[Any]) -> Any:
    """The same through each dataclass's `__init__`, so that what it derives from its fields depends on the new ones."""
    return _rebuilt(tree, iter(new), lambda old, fields: dataclasses.replace(old, **fields))


def as_derivative(tree: Any, new: Iterable[Any]) -> Any:
    """A derivative need not pass a dataclass's checks, and has none of what that derives from its fields."""

    def blank(old: Any) -> Any:
        record: Any = object.__new__(type(old))
        for field in dataclasses.fields(old):
            object.__setattr__(record, field.name, None)
        return record

    return rebuilt(tree, new, blank)


def _rebuilt(tree: Any, new: Iterator[Any], record: Callable[[Any, dict[str, Any]], Any]) -> Any:
    if (old := _children(tree)) is None:
        return next(new)
    children = {key: _rebuilt(child, new, record) for key, child in old.items()}
    if isinstance(tree, dict):
        same_kind = copy.copy(tree)
        for key, child in children.items():  # The `update` of a Counter adds.
            same_kind[key] = child
        return same_kind
    if isinstance(tree, tuple | list):
        return type(tree)(*children.values()) if hasattr(tree, "_fields") else type(tree)(children.values())
    made = record(tree, children)
    for name, child in children.items():
        object.__setattr__(made, name, child)
    return made
