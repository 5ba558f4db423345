"""`__array_interface__`. Many libraries only test for it or read the shape, so only its address pins for good."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from lazyarr.frontend.array import Lazy
from lazyarr.frontend.exchange import memory


class _Data(tuple[Any, ...]):
    """The address and the read-only flag. C reads the address unseen, but has to ask for the truth of the flag."""

    def __getitem__(self, key: Any) -> Any:
        return tuple(self)[key]

    def __iter__(self) -> Iterator[Any]:
        address, flag = super().__iter__()
        return iter((address, bool(flag)))

    def __eq__(self, other: object) -> bool:
        return tuple(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))


class _ReadOnlyFlag:
    def __init__(self, array: Lazy) -> None:
        self.host = memory.pin(array, for_good=False)
        self.keep = functools.partial(array._storage.pin, True)

    def __bool__(self) -> bool:
        self.keep()
        return not self.host.flags.writeable


def array_interface(array: Lazy) -> dict[str, Any]:
    flag = _ReadOnlyFlag(array)
    interface: dict[str, Any] = flag.host.__array_interface__
    return interface | {"data": _Data((interface["data"][0], flag))}
