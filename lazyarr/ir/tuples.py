"""`typing.NamedTuple`, for the modules that every program loads.

The standard one compiles each annotation and a constructor, so that one class takes longer than most of our modules.
"""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self


class _Named(tuple[Any, ...]):
    __slots__ = ()
    _fields: tuple[str, ...]
    _field_defaults: dict[str, Any]

    def __new__(cls, /, *values: Any, **named: Any) -> Self:
        if named or len(values) != len(cls._fields):
            rest, known = cls._fields[len(values) :], cls._field_defaults | named
            if len(values) > len(cls._fields) or not named.keys() <= set(rest) <= known.keys():
                raise TypeError(f"{cls.__name__} takes each of {cls._fields} once")
            values += tuple(known[name] for name in rest)
        return tuple.__new__(cls, values)

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**dict(zip(self._fields, self)) | changes)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={x!r}' for name, x in zip(self._fields, self))})"


class _NamedType(type):
    """The annotations are the fields. They are found only under `from __future__ import annotations`."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        fields = tuple(members["__annotations__"])
        members["_field_defaults"] = {field: members[field] for field in fields if field in members}
        members.update({field: property(itemgetter(number)) for number, field in enumerate(fields)})
        return type(name, (_Named,), members | {"__slots__": (), "_fields": fields, "__match_args__": fields})


if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:
    NamedTuple = type.__new__(_NamedType, "NamedTuple", (), {})
