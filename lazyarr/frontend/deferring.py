"""Loads code when it is first used. Every program pays for `import lazyarr`, and most use a small part of it."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

# For each name of NumPy's that has a version of ours, the module that registers it.
HOMES: dict[str, str] = {}


class Registry(dict[Any, Any]):
    """What the homes register, by name or by NumPy's function. `[]` loads the home, and gives None for an unknown key.

    An entry joins the dictionary only then, so that no thread calls into a module that another is still importing.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix  # of its names in `HOMES`
        self._registered: dict[Any, Any] = {}

    def __setitem__(self, key: Any, value: Any) -> None:
        self._registered[key] = value

    update = MutableMapping.update

    def __missing__(self, key: Any) -> Any:
        home = HOMES.get(f"{self._prefix}{getattr(key, '__name__', key)}")
        if home and not sys.is_finalizing():  # Nothing can be imported then, and NumPy's version will do.
            importlib.import_module(home)
        return self.setdefault(key, self._registered[key]) if key in self._registered else None


def deferred(module: str, name: str) -> Callable[..., Any]:
    """A function of one of our modules, which the first call imports."""
    find = functools.cache(lambda: getattr(importlib.import_module(f"lazyarr.{module}"), name))
    return lambda *args, **kwargs: find()(*args, **kwargs)


class _DeferredMethod:
    """Stands in the `owners` until it is first looked up, and then puts `make(name)` in its place."""

    __slots__ = ("make", "name", "owners")

    def __init__(self, name: str, make: Callable[[str], Any], owners: tuple[type, ...]) -> None:
        self.name, self.make, self.owners = name, make, owners

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        method = self.make(self.name)
        for each in self.owners:
            if vars(each).get(self.name) is self:
                setattr(each, self.name, method)
        return method.__get__(instance, owner)


def defer_methods(names: Iterable[str], make: Callable[[str], Any], *owners: type) -> None:
    """Give each class the method `make(name)` for each name."""
    for name in names:
        stand_in = _DeferredMethod(name, make, owners)
        for owner in owners:
            setattr(owner, name, stand_in)
