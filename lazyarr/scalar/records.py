"""Records, which are named tuples and frozen dataclasses, and variants, which may be records of several classes."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from lazyarr.scalar import library
from lazyarr.scalar.program import NUMBER_TYPES, Known, Number, Unsupported, Variable
from lazyarr.scalar.writing import CONFLICT, FALSE, TRUE, UNSET, Compound, Method, Writer, is_number

_NONE = Known(None)
_SPECIAL = dict(
    zip("+ - * / // % ** @ & | ^".split(), "add sub mul truediv floordiv mod pow matmul and or xor".split())
)
_SPECIAL |= dict(zip("< <= > >= == != neg pos abs".split(), "lt le gt ge eq ne neg pos abs".split()))
_DUNDERS = {f"__{r}{x}__" for x in (*_SPECIAL.values(), "getitem", "setitem", "len", "call") for r in ("", "r")}


class Case(NamedTuple):
    """A class of records. The elements of a structured array have none."""

    name: str
    fields: tuple[str, ...]
    kind: Any = None

    @property
    def tag(self) -> int:
        """The same in every process, since compiled code outlives one."""
        return zlib.crc32(repr((getattr(self.kind, "__module__", ""), self.name, self.fields)).encode())

    def instance(self, *values: Any) -> Any:
        """With these fields as they are, so not by way of its constructor."""
        if issubclass(self.kind, tuple):
            return tuple.__new__(self.kind, values)
        record = object.__new__(self.kind)
        for name, value in zip(self.fields, values):
            object.__setattr__(record, name, value)
        return record


NOTHING = Case("None", ())


def is_record_class(kind: object) -> bool:
    if not isinstance(kind, type):
        return False
    frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    return frozen or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


@functools.lru_cache(256)
def case_of(kind: Any) -> Case:
    fields = kind._fields if issubclass(kind, tuple) else tuple(x.name for x in dataclasses.fields(kind))
    return Case(kind.__qualname__, fields, kind)


def _is_users(method: Any) -> bool:
    """Whether it is a Python function that neither `dataclass` nor `namedtuple` has written."""
    if type(method) is not FunctionType:
        return False
    return "__create_fn__" not in method.__code__.co_qualname and "_tuple_new" not in method.__code__.co_names


def members_of(kind: Any) -> Iterator[tuple[str, str, Any]]:
    """The name, the sort and the value of each method, property, constant and default that the user has written."""
    fields = case_of(kind).fields
    if issubclass(kind, tuple):
        defaults = kind._field_defaults
    else:
        defaults = {x.name: x.default for x in dataclasses.fields(kind) if x.default is not dataclasses.MISSING}
    yield from ((name, "default", value) for name, value in defaults.items())
    for name, value in {name: x for base in reversed(kind.__mro__[:-1]) for name, x in vars(base).items()}.items():
        if name in fields or (name.startswith("__") and name not in _DUNDERS) or name in ("_asdict", "_replace"):
            continue
        if _is_users(value):
            yield name, "method", value
        elif type(value) is property:
            yield name, "property", value.fget
        elif type(value) in (staticmethod, classmethod) and name != "_make":
            yield name, type(value).__name__, value.__func__
        elif type(value) in NUMBER_TYPES:
            yield name, "constant", value


class _Parts(NamedTuple):
    tag: Number  # that of the case which it is
    cases: Known  # those which it may be, by their tags
    values: tuple[Any, ...]  # for each case a tuple of its fields, or UNSET


class Record(Compound, _Parts):
    what = "a record"

    @staticmethod
    def of(case: Case, fields: tuple[Any, ...]) -> Record:
        return Record(Known(case.tag), Known((case,)), (fields,))

    def among(self, cases: Sequence[Case]) -> Any:
        """The value, given that it is one of these cases."""
        own = dict(zip(self.cases.value, self.values))
        if len(cases) == 1:
            return _NONE if cases[0] == NOTHING else Record.of(cases[0], own.get(cases[0], UNSET))
        return Record(self.tag, Known(tuple(cases)), tuple(own.get(x, UNSET) for x in cases))

    def widened(self, other: Any) -> Any:
        theirs = other.cases.value if isinstance(other, Record) else (NOTHING,) * (other == _NONE)
        cases = sorted({*self.cases.value, *theirs}, key=lambda x: x.tag)
        if len({x.tag for x in cases}) < len(cases):
            raise Unsupported("two classes of one variant have the same name: rename one")
        return self.among(cases)

    def aligned(self, other: Any) -> Any:
        if other == _NONE:
            other = Record.of(NOTHING, ())
        return other.among(self.cases.value) if isinstance(other, Record) else other

    def is_among(self, writer: Writer, wanted: Callable[[Case], bool]) -> Number:
        chosen, others = ([x for x in self.cases.value if wanted(x) == answer] for answer in (True, False))
        if not (chosen and others):
            return Known(bool(chosen))
        tests = [writer.compute("equal", (bool,), self.tag, Known(x.tag)) for x in chosen]
        condition = functools.reduce(lambda a, b: writer.compute("bitwise_or", (bool,), a, b), tests)
        writer.refinements[condition] = self, self.among(chosen), self.among(others)
        return condition

    def dispatch(self, writer: Writer, action: Callable[[Case, Record], Any]) -> Any:
        """`action` for the case that it is. That gives NotImplemented where it has failed."""
        cases = self.cases.value
        if len(cases) == 1:
            return action(cases[0], self)
        entries = [writer.jump(writer.compute("equal", (bool,), self.tag, Known(x.tag)), None) for x in cases[:-1]]
        arrivals = []
        for case, fields, entry in zip(cases, self.values, [*entries, writer.jump(TRUE, None)]):
            writer.land([(entry[0], _NONE)])
            if (value := action(case, Record.of(case, fields))) is not NotImplemented:
                arrivals.append(writer.jump(TRUE, value))
        if (value := writer.land(arrivals)) is CONFLICT:
            raise Unsupported("the cases of a variant give different things: tell them apart with match")
        return value

    def _having(self, writer: Writer, name: str, action: Callable[[Case, Record, str, Any], Any]) -> Any:
        """Dispatch on a field or a member, which `action` gets with its sort."""

        def lookup(case: Case) -> tuple[str, Any] | None:
            return ("field", None) if name in case.fields else writer.members.get(case.kind, {}).get(name)

        def act(case: Case, single: Record) -> Any:
            if (found := lookup(case)) is None:
                writer.fail(TRUE, f"{case.name} has no attribute {name}", AttributeError)
                return NotImplemented
            return action(case, single, *found)

        if not any(map(lookup, self.cases.value)):
            raise Unsupported(f"it uses the attribute {name}, which {self._names()} does not have")
        return self.dispatch(writer, act)

    def _names(self) -> str:
        return " or ".join(x.name for x in self.cases.value)

    def _sorts(self, writer: Writer, name: str) -> set[str]:
        return {found[0] for x in self.cases.value if (found := writer.members.get(x.kind, {}).get(name))}

    def _single(self, what: str) -> tuple[Any, ...]:
        if len(self.values) > 1:
            raise Unsupported(f"it {what} a variant, {self._names()}: tell the cases apart with match")
        return self.values[0]  # type: ignore[no-any-return]

    def attribute(self, writer: Writer, name: str) -> Any:
        if name == "_replace" or self._sorts(writer, name) & {"method", "staticmethod", "classmethod"}:
            return Method(self, Known(name))

        def value(case: Case, single: Record, sort: str, member: Any) -> Any:
            if sort == "field":
                return single.values[0][case.fields.index(name)]
            return writer.call(member, [single], {}) if sort == "property" else member

        return self._having(writer, name, value)

    def method(self, writer: Writer, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if name == "_replace":
            return _replace(writer, self, **keywords)

        def call(case: Case, single: Record, sort: str, member: Any) -> Any:
            first: Any = {"method": [single], "classmethod": [Known(case)]}.get(sort, [])
            return writer.call(member, [*first, *args], keywords)

        return self._having(writer, name, call)

    def item(self, writer: Writer, index: Any) -> Any:
        if self._sorts(writer, "__getitem__"):
            return self.method(writer, "__getitem__", [index], {})
        if isinstance(index, Known) and isinstance(index.value, str):
            return self.attribute(writer, index.value)
        return library.operate(writer, "[]", self._single("indexes"), index)

    def set_item(self, writer: Writer, index: Any, value: Any) -> None:
        if not self._sorts(writer, "__setitem__"):
            raise Unsupported('it assigns to a field of a record: use _replace, or in an array `a["field"][i] = value`')
        self.method(writer, "__setitem__", [index, value], {})

    def length(self, writer: Writer) -> Number:
        if self._sorts(writer, "__len__"):
            return library.as_index(writer, self.method(writer, "__len__", [], {}))
        return Known(len(self._single("takes the length of")))

    def iterated(self) -> Record:
        if any(_is_users(getattr(x.kind, "__iter__", None)) for x in self.cases.value):
            raise Unsupported(f"it goes through {self._names()}, which has its own __iter__: read its fields")
        return self

    def items(self, writer: Writer) -> tuple[Any, ...]:
        return self.iterated()._single("unpacks")

    def operate(self, writer: Writer, symbol: str, args: Sequence[Any]) -> Any:
        for number, owner in enumerate(args):
            name = f"__{'r' * number}{_SPECIAL.get(symbol)}__"
            if isinstance(owner, Record) and owner._sorts(writer, name):
                return owner.method(writer, name, [*args[:number], *args[number + 1 :]], {})
        is_tuple = len(self.values) == 1 and issubclass(self.cases.value[0].kind or tuple, tuple)
        if is_tuple and symbol in ("==", "!=") and all(isinstance(x, Record) and x.cases == self.cases for x in args):
            return library.operate(writer, symbol, *(x.values[0] for x in args))
        raise Unsupported(f"it applies {symbol} to {self._names()}: define that operator in the class")

    def shown(self, writer: Writer) -> list[Any]:
        fields, (case,) = self._single("prints"), self.cases.value[:1]
        pieces = [x for name, field in zip(case.fields, fields) for x in (", ", f"{name}=", field)]
        return [case.name.rpartition(".")[2], "(", *pieces[1:], ")"]


def construct(writer: Writer, case: Case, args: Sequence[Any], keywords: dict[str, Any]) -> Record:
    for name in ("__new__", "__init__", "__post_init__"):
        if _is_users(getattr(case.kind, name, None)):
            raise Unsupported(f"it makes a {case.name}, which has {name}: do that work in a function")
    declared = getattr(case.kind, "__dataclass_fields__", {})
    places = [x for x in case.fields if x not in declared or (declared[x].init and not declared[x].kw_only)]
    defaults = {name: x for name, (sort, x) in writer.members.get(case.kind, {}).items() if sort == "default"}
    bound = defaults | dict(zip(places, args)) | keywords
    if bound.keys() != set(case.fields) or len(args) > len(places) or keywords.keys() & places[: len(args)]:
        raise Unsupported(f"{case.name} is called with the wrong arguments")
    return Record.of(case, tuple(bound[name] for name in case.fields))


def class_attribute(writer: Writer, case: Case, name: str) -> Any:
    sort, member = writer.members.get(case.kind, {}).get(name, ("", None))
    if not sort:
        raise Unsupported(f"it uses the attribute {name}")
    return Method(Record.of(case, UNSET), Known(name)) if sort == "classmethod" else member  # type: ignore[arg-type]


@library.means(dataclasses.replace)
def _replace(writer: Writer, record: Any, /, **changes: Any) -> Any:
    if not isinstance(record, Record):
        raise Unsupported("it replaces fields of something that is no record")
    return record.dispatch(
        writer, lambda case, x: construct(writer, case, [], dict(zip(case.fields, x.values[0])) | changes)
    )


# Tests and patterns


class _Outcome(NamedTuple):
    succeeded: Number
    captured: tuple[Any, ...]


class _Matched(Compound, _Outcome):
    """What a class pattern leaves: a tuple if it has succeeded, and else None."""

    def items(self, writer: Writer) -> tuple[Any, ...]:
        return self.captured


def is_none(writer: Writer, value: Any) -> Number:
    if isinstance(value, _Matched):
        return writer.negation(value.succeeded)
    return value.is_among(writer, NOTHING.__eq__) if isinstance(value, Record) else Known(value == _NONE)


@library.means(isinstance)
def _is_instance(writer: Writer, value: Any, kinds: Any, /) -> Number:
    listed = kinds if type(kinds) is tuple else (kinds,)
    given = [getattr(x.value, "kind", x.value) if isinstance(x, Known) else None for x in listed]
    classes = tuple(x for x in given if isinstance(x, type))
    if len(classes) < len(listed):
        raise Unsupported("isinstance or a pattern is given something that is no class of records or numbers")
    if isinstance(value, Record):
        return value.is_among(writer, lambda case: case.kind is not None and issubclass(case.kind, classes))
    if is_number(value) and len(answers := {issubclass(x, classes) for x in value.kinds}) == 1:
        return Known(answers.pop())
    is_plain = all(is_record_class(x) or issubclass(x, int | float | complex | np.number) for x in classes)
    if value == _NONE or (isinstance(value, tuple) and is_plain):
        return FALSE
    raise Unsupported("isinstance or a pattern tests a value whose type depends on the path taken")


def match(writer: Writer, subject: Any, kind: Any, count: int, names: Sequence[str]) -> Any:
    """The pattern of a class, with `count` fields by position and then these `names`."""
    if (succeeded := _is_instance(writer, subject, kind)) == FALSE:
        return _NONE
    if not isinstance(subject, Record):
        return _Matched(succeeded, (subject,) * count)
    known = writer.refinements[succeeded][1] if isinstance(succeeded, Variable) else subject
    if count > len(kind.value.kind.__match_args__):
        raise Unsupported(f"a pattern has more fields than {kind.value.name}")
    wanted = [*kind.value.kind.__match_args__[:count], *names]
    return _Matched(succeeded, tuple(known.attribute(writer, name) for name in wanted))
