"""Takes a snapshot of a function and of all that it reads from outside, as they are at one call.

The snapshot has two forms. In the *outline* numbers are variables, so it is the key of the compiled program and the
numbers are arguments of the kernel. The *twin* is a Python function that still sees the old numbers when an evaluation
has to run it later.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import inspect
from collections.abc import Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from lazyarr.frontend.api.ufuncs import ufunc
from lazyarr.frontend.array import Array, Scalar
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording.tracking import is_tracked, untracked
from lazyarr.interop.rewriting import as_written
from lazyarr.ir.ssa import Native
from lazyarr.ops.elements import DType
from lazyarr.scalar import bytecode
from lazyarr.scalar.library import WORDS
from lazyarr.scalar.program import NUMBER_TYPES, Known, Variable
from lazyarr.scalar.records import Case, Record, case_of, is_record_class, members_of
from lazyarr.scalar.writing import MAX_ITEMS, Compound, Listed, Method

# Each number is an argument of the kernel, and each function is looked through at every call.
MAX_CAPTURES = 1024
MAX_DEPTH = 32

_MIRRORS = ("lazyarr", "lazyarr.linalg")

Named = tuple[tuple[str, Any], ...]


class Function(NamedTuple):
    code: CodeType
    filename: str  # Equal code may come from different files.
    outer: Named
    defaults: tuple[Any, ...]
    keyword_defaults: Named


class Namespace(NamedTuple):
    """A module or another object, with those of its attributes that are read."""

    what: str
    attributes: Named


class Partial(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    keywords: Named


class Vectorized(NamedTuple):
    function: Any
    otypes: tuple[DType, ...] | None


class Intrinsic(NamedTuple):
    fallback: Any
    inputs: tuple[DType, ...]
    output: DType
    natives: tuple[tuple[str, Native], ...]


class Compilable:
    """A callable or a generator of ours that knows its own outline and twin."""

    def _captured(self, snapshot: Snapshot) -> tuple[Any, Any]:
        raise NotImplementedError


class _StandIn:
    def __init__(self, original: object, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class Snapshot:
    """A subclass that has `array` also takes arrays of any size."""

    reads_messages = False  # Also take what only the message of an exception reads.
    may_draw = False  # A generator has been made, so a function may have captured one.

    def __init__(self) -> None:
        self.numbers: list[Any] = []
        self.followed: dict[int, Any] = {}  # the tracked scalars that some of those are the values of
        self.classes: dict[type, Named] = {}  # the members of each class of records
        self.generators: dict[Any, tuple[Any, Any]] = {}  # the outline and the twin of each
        self._count = 0
        self._open: list[object] = []

    def take(self, value: Any, attributes: dict[str, Any] | None = None) -> tuple[Any, Any]:
        """The outline and the twin of `value`, of which `attributes` are read."""
        self._count += 1
        if self._count > MAX_CAPTURES or len(self._open) > MAX_DEPTH:
            return Known(Namespace(f"more than {MAX_CAPTURES} things, or things {MAX_DEPTH} deep", ())), value
        if isinstance(value, np.ndarray | Array | list) and (taken := self.array(value)):
            return taken
        if isinstance(value, Scalar):
            self.followed |= {len(self.numbers): value} if is_tracked(value) else {}
            value = memory.read(untracked(value))
        if type(value) in NUMBER_TYPES and (type(value) is not int or -(2**63) <= value < 2**63):
            return self.number(value), value
        if any(value is x for x in self._open):
            return Known(Namespace(f"the recursive {_name(value)}", ())), value
        self._open.append(value if not is_record_class(value) else None)
        taken = self._take(value, attributes or {})
        self._open.pop()
        return taken

    def number(self, value: Any) -> Variable:
        self.numbers.append(value)
        return Variable(len(self.numbers) - 1, (type(value),))

    def array(self, value: Any) -> tuple[Any, Any] | None:
        """As `take`, for an array, a list or a lazy scalar that is to stay in memory. Otherwise None."""
        return None

    def commit(self) -> None:
        """The call will run compiled, so its generators must not give the same numbers again."""
        for generator in self.generators:
            generator._take_stream()

    def case(self, kind: type) -> Case:
        """A class of records, whose members are taken on the way."""
        if kind not in self.classes:
            self.classes[kind] = ()
            self.classes[kind] = tuple((name, (how, self.take(x)[0])) for name, how, x in members_of(kind))
        return case_of(kind)

    def _record(self, value: Any, attributes: dict[str, Any]) -> tuple[Any, Any]:
        case = self.case(type(value))
        fields = {name: self.take(getattr(value, name), attributes.get(name)) for name in case.fields}
        twins = {name: x for name, (_, x) in fields.items()}
        twin = tuple.__new__(type(value), twins.values()) if isinstance(value, tuple) else copy.copy(value)
        for name, field in () if isinstance(value, tuple) else twins.items():
            object.__setattr__(twin, name, field)
        return Record.of(case, tuple(x for x, _ in fields.values())), twin

    def _take(self, value: Any, attributes: dict[str, Any]) -> tuple[Any, Any]:
        if isinstance(value, Compilable):
            return value._captured(self)
        if type(value) is MethodType and isinstance(value.__self__, Compilable):
            owner, twin = self.take(value.__self__)
            if isinstance(owner, Compound):
                return Method(owner, Known(value.__name__)), getattr(twin, value.__name__, value)
        if hasattr(type(value), "__kernel_argument__"):
            return self.take(value.__kernel_argument__())[0], value
        if is_record_class(value):
            return Known(self.case(value)), value
        if is_record_class(type(value)):
            return self._record(value, attributes)
        if isinstance(value, enum.Enum) and not attributes:
            return self.take(int(value))[0] if isinstance(value, int) else Known(value), value
        if isinstance(value, np.dtype):
            return Known(value.type), value
        if type(value) is ufunc or (type(value) is FunctionType and value.__module__ in _MIRRORS):
            value = value._original if type(value) is ufunc else inspect.unwrap(value)
        if type(value) is FunctionType and value in WORDS:
            return Known(value), value
        if type(value) is FunctionType and str(value.__module__).partition(".")[0] != "numpy":
            return self._function(value)
        if type(value) is functools.partial:
            (function, twin), (args, twins) = self.take(value.func), self.take(value.args)
            if type(args) is tuple:
                keywords = {name: self.take(x) for name, x in value.keywords.items()}
                twin = functools.partial(twin, *twins, **{name: x for name, (_, x) in keywords.items()})
                return Known(Partial(function, args, _outlines(keywords))), twin
        is_vector = (type(value) is np.ndarray or isinstance(value, Array)) and value.ndim == 1
        if (type(value) in (tuple, list) or is_vector) and len(value) <= MAX_ITEMS and not attributes:
            host = np.array(untracked(value)) if is_vector else value
            items = [self.take(x) for x in (value if is_tracked(value) else host)]
            outline = (tuple if type(value) is tuple else Listed)(x for x, _ in items)
            return outline, host if is_vector else type(value)(x for _, x in items)
        is_function = isinstance(value, BuiltinFunctionType | np.ufunc | type(np.where) | type)
        if value is None or type(value) in (int, str) or (is_function and not attributes):
            return Known(value), value
        # A property is left alone, since it might give something else each time.
        get: Any = getattr if isinstance(value, ModuleType | enum.EnumType | enum.Enum) else _static_attribute
        found = {}
        for name, tree in attributes.items():
            with contextlib.suppress(AttributeError, ImportError):
                found[name] = self.take(get(value, name), tree)
        twin = _StandIn(value, {name: x for name, (_, x) in found.items()}) if found else value
        return Known(Namespace(_name(value), _outlines(found))), twin

    def _function(self, function: FunctionType) -> tuple[Any, Any]:
        code = as_written(function.__code__)
        paths = bytecode.read(code).messages if self.reads_messages else bytecode.read(code).paths
        scopes = (function.__builtins__, function.__globals__)  # type: ignore[attr-defined, unused-ignore]
        values = {name: scope[name] for name in _names(code) for scope in scopes if name in scope}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            values.pop(name, None)
            with contextlib.suppress(ValueError):  # It is not set yet.
                values[name] = cell.cell_contents
        outer = {name: self.take(values[name], tree) for name, tree in paths.items() if name in values}
        defaults = [self.take(x) for x in function.__defaults__ or ()]
        keywords = {name: self.take(x) for name, x in (function.__kwdefaults__ or {}).items()}
        values |= {name: twin for name, (_, twin) in outer.items()}
        cells = tuple(CellType(values[name]) if name in values else CellType() for name in code.co_freevars)
        values["__builtins__"] = scopes[0]  # C code that imports looks for it in the caller's globals.
        twin = FunctionType(code, values, function.__name__, tuple(x for _, x in defaults), cells)
        twin.__kwdefaults__ = {name: x for name, (_, x) in keywords.items()}
        outline = Function(code, code.co_filename, _outlines(outer), tuple(x for x, _ in defaults), _outlines(keywords))
        return Known(outline), twin


def _static_attribute(value: object, name: str) -> Any:
    found = inspect.getattr_static(value, name)
    if hasattr(type(found), "__get__") and found is inspect.getattr_static(type(value), name, None):
        raise AttributeError(name)
    return found


def _outlines(taken: dict[str, tuple[Any, Any]]) -> Named:
    return tuple((name, outline) for name, (outline, _) in taken.items())


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _name(value: object) -> str:
    named = isinstance(value, ModuleType) or inspect.isroutine(value)
    return getattr(value, "__name__", "") if named else f"a value of type {type(value).__name__}"
