"""Translates calls: of Python functions, which are written out in place, and of all that has a meaning of its own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.ops.elements import COMPUTED, DType
from lazyarr.scalar import idioms, library, messages, records, sequences  # noqa: F401 (idioms adds meanings)
from lazyarr.scalar.captures import Function, Intrinsic, Named, Namespace, Partial, Snapshot, Vectorized
from lazyarr.scalar.frames import Frame
from lazyarr.scalar.program import (
    PYTHON_KINDS,
    Foreign,
    Known,
    Number,
    Program,
    Unsupported,
    Variable,
    dtype_of,
    union,
)
from lazyarr.scalar.writing import TRUE, Compound, Method, Writer, is_number, is_sequence


@functools.cache
def _outline(function: Callable[..., Any]) -> Any:
    return Snapshot().take(function)[0]


_signature = functools.lru_cache(256)(inspect.signature)


class Translator(Writer):
    """`captured` are the types of a snapshot's numbers, and `classes` its classes."""

    def __init__(
        self,
        captured: Sequence[type],
        operands: Sequence[DType],
        classes: Sequence[tuple[type, Named]] = (),
        exact: bool = True,
    ) -> None:
        kinds = [*captured, *(dtype.type for dtype in operands)]
        super().__init__(len(kinds), exact)
        self.inputs = tuple(Variable(number, (kind,)) for number, kind in enumerate(kinds))
        self.operands = self.inputs[len(captured) :]
        self.members = {kind: dict(members) for kind, members in classes}

    def program(self, results: Sequence[Number]) -> Program:
        body = sequences.numbered(self.body, self._numbers)
        return Program(self.inputs, body, tuple(results), list(self.sites), self.sizes, self.places)

    def inline(self, function: Callable[..., Any], *args: Any) -> Any:
        before, self.is_inline = self.is_inline, True
        value = self.call(_outline(function), args, {})
        self.is_inline = before
        return value

    def as_python(self, value: Number) -> Number:
        """As `item` gives it."""
        return self.convert(value, union(PYTHON_KINDS[dtype_of(Known(kind(1))).kind] for kind in value.kinds))

    def results(self, value: Any, count: int | None = None) -> tuple[Number, ...]:
        """What a function has returned, as the numbers that go into its `count` arrays."""
        items = value if is_sequence(value) and len(value) > 1 else (value,)
        if not all(map(is_number, items)):
            raise Unsupported("it returns something that is not a number or a tuple of numbers")
        if count not in (None, len(items)):
            raise Unsupported(f"it returns {len(items)} numbers and not {count}")
        return items

    def stored(self, value: Any, dtypes: Sequence[DType]) -> tuple[Number, ...]:
        if not all(dtype in COMPUTED for dtype in dtypes):
            raise Unsupported(f"a result has the dtype {next(x for x in dtypes if x not in COMPUTED)}")
        return tuple(self.convert(x, (dtype.type,)) for x, dtype in zip(self.results(value, len(dtypes)), dtypes))

    def call(self, callee: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(callee, Method) and isinstance(callee.owner, Compound):
            return callee.owner.method(self, callee.name.value, args, keywords)
        if isinstance(callee, Method) and not args:
            return library.part(self, callee.owner, callee.name.value)
        if isinstance(callee, records.Record):
            return callee.method(self, "__call__", args, keywords)
        function = callee.value if isinstance(callee, Known) else None
        if isinstance(function, Function):
            return Frame(self, function).run(_bind(function, args, keywords))
        if isinstance(function, records.Case):
            return records.construct(self, function, args, keywords)
        if isinstance(function, type) and issubclass(function, BaseException):
            return messages.Raised(callee, tuple(args))
        if isinstance(function, Partial):
            return self.call(function.function, [*function.args, *args], dict(function.keywords) | keywords)
        if isinstance(function, Vectorized):
            return self._call_vectorized(function, args, keywords)
        if isinstance(function, Intrinsic) and len(args) == len(function.inputs) and not keywords:
            return self._call_intrinsic(function, library.numbers("an intrinsic", *args))
        name = function.what if isinstance(function, Namespace) else getattr(function, "__name__", "something")
        if (meaning := library.meaning(function)) is None:
            raise Unsupported(f"it calls {name}")
        try:
            prefix = "" if function in library.WORDS else "_"  # Only words have the keywords of their functions.
            _signature(meaning).bind(self, *args, **dict.fromkeys(prefix + name for name in keywords))
        except TypeError:
            raise Unsupported(f"it calls {name} with these arguments") from None
        return meaning(self, *args, **keywords)

    def _call_vectorized(self, function: Vectorized, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """On numbers, it takes Python's and gives NumPy's."""
        given = library.numbers("a vectorized function", *args, *keywords.values())
        if function.otypes is None and any(dtype_of(x) != dtype_of(self.as_python(x)) for x in given):
            raise Unsupported("a vectorized function without otypes is called with a narrow NumPy scalar")
        values = [self.as_python(x) for x in given]
        value = self.call(function.function, values[: len(args)], dict(zip(keywords, values[len(args) :])))
        if function.otypes is not None:
            items = self.stored(value, function.otypes)
        else:
            items = tuple(
                self.convert(x, union(dtype_of(Known(kind(1))).type for kind in x.kinds)) for x in self.results(value)
            )
        return items if len(items) > 1 else items[0]

    def _call_intrinsic(self, function: Intrinsic, args: Sequence[Number]) -> Any:
        operands = [self.convert(x, (dtype.type,)) for x, dtype in zip(args, function.inputs)]
        available = self.compute(Foreign(function.natives), (bool,))
        native = self.jump(available, None)
        body, start, depth, place = self.body, len(self.body), self.depth, self.place
        try:
            (value,) = self.stored(self.call(function.fallback, operands, {}), [function.output])
        except Unsupported as refusal:
            del body[start:]
            self.body, self.depth, self.place, value = body, depth, place, Known(function.output.type(0))
            self.fail(TRUE, f"an intrinsic has no code for this device, and its fallback none either: {refusal}")
        arrivals = [self.jump(TRUE, value)]
        self.land([native])
        arrivals.append(self.jump(TRUE, self.compute(Foreign(function.natives), (function.output.type,), *operands)))
        return self.land(arrivals)


def _bind(function: Function, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    code, count = function.code, function.code.co_argcount
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    bound = dict(zip(names[:count], args))
    defaults = dict(zip(reversed(names[:count]), reversed(function.defaults))) | dict(function.keyword_defaults)
    allowed = set(names[code.co_posonlyargcount :]) - bound.keys()
    bound = defaults | bound | keywords
    takes_more = code.co_flags & inspect.CO_VARARGS
    if (len(args) > count and not takes_more) or not keywords.keys() <= allowed or len(bound) < len(names):
        raise Unsupported(f"{code.co_name} is called with the wrong arguments")
    return bound | {code.co_varnames[len(names)]: tuple(args[count:])} if takes_more else bound
