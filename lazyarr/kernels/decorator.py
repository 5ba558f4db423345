"""`kernel`: finds or makes the program for a call, and says what to write instead of what it cannot compile."""

from __future__ import annotations

import functools
import linecache
import operator
import re
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from lazyarr.core.context import lock
from lazyarr.core.tracing import is_tracked
from lazyarr.kernels.arguments import Arguments, Pending
from lazyarr.kernels.recording import record
from lazyarr.kernels.running import Kernel
from lazyarr.kernels.stages import Stages
from lazyarr.scalar.arrays import leafwise
from lazyarr.scalar.captures import Compilable, Snapshot
from lazyarr.scalar.program import Known, Number, Unsupported
from lazyarr.scalar.records import Record
from lazyarr.scalar.translation import Translator
from lazyarr.scalar.vectors import Small
from lazyarr.scalar.writing import is_number, is_sequence

# The programs that one kernel keeps: for other dtypes, and for other values of what the compiler must know.
MAX_PROGRAMS = 64

# For the refusals that do not say themselves what to do.
_ADVICE = {
    "calls (zeros|empty|ones|full)": "make a small array with lang.local, and pass a large one as an argument",
    "calls super": "name the base class, as in `Base.method(self)`",
    "calls the recursive": "use a loop, with a stack in a lang.local array",
    "calls .* with these": "leave out the keywords and the optional arguments",
    "(calls|attribute) (rand|normal|uniform|integers|exponential|standard_)": "draw from la.random.counter_rng",
    "it calls": "kernels call Python functions, ufuncs and those of math, so write it as a loop or do it outside",
    "wrong arguments": "give it one for each parameter",
    "store to an element": "give each array an index for each of its axes",
    "not always a number": "give it one kind of value on all paths, such as inf or -1 in place of None",
    "inner function": "write a loop, or define the function outside the kernel and pass it what it needs",
    "dict or a set": "use a tuple, a NamedTuple or a lang.local array",
    "assignment to an attribute": 'make a new record with _replace, or in an array write `a["field"][i] = value`',
    "assignment to an outside": "store into an array, or return the value",
    "attribute (append|extend|pop)": "lists cannot grow, so store into an array and count the elements",
    "attribute .* of a value of type": "pass its parts, or make its class a NamedTuple or a frozen dataclass",
    "an index is not defined": "convert it with int",
    "more than 64 bits": "mask or multiply with np.uint64, which wraps",
    "no dtype holds": "convert one of them",
    "try or with": "test the condition with if",
    "different things": "give it one kind of value on all paths, or records of several classes",
    "loops over": "loop over a range, an array, a tuple or lang.parallel",
    "not a short sequence|no number": "pass numbers, arrays of numbers or of records, tuples and records",
    "import": "import it at the top of the module",
    "": "write it with loops, numbers, records and the elements of arrays, or do it outside the kernel",
}


def _type_error(name: str, refusal: Unsupported) -> TypeError:
    reason, (file, _, line) = refusal.args[0], refusal.place.rpartition(":")
    advice = (
        "" if ": " in reason else ": " + next(text for pattern, text in _ADVICE.items() if re.search(pattern, reason))
    )
    source = linecache.getline(file, int(line)).strip() if file else ""
    where = f" (at {refusal.place})" * bool(file) + f"\n    {source}" * bool(source)
    return TypeError(f"{name} cannot be compiled, as {reason}{advice}{where}")


class _Program(NamedTuple):
    kernel: Kernel
    assumed: dict[int, Any]  # the numbers of the snapshot that it holds for
    at_least: dict[int, int]
    returned: Any  # makes what the function returns of its results


def _numbered(value: Any, results: list[Number]) -> Callable[[list[Any]], Any]:
    """Add the numbers of a returned value to `results`. Gives the function that puts it together again."""
    if is_number(value):
        results.append(value)
        return operator.itemgetter(len(results) - 1)
    if isinstance(value, Known) and isinstance(value.value, str | None):
        return lambda _: value.value
    if isinstance(value, Record) and len(value.values) == 1 and value.cases.value[0].kind:
        items, make = value.values[0], value.cases.value[0].instance
    elif isinstance(value, Small):
        items, make = value.rows, lambda *rows: (np.stack if any(map(is_tracked, rows)) else np.array)(rows)
    elif is_sequence(value):
        items, make = value, lambda *parts: parts
    else:
        raise Unsupported("it returns an array, a variant or the like: return numbers, and store into arrays passed in")
    makers = [_numbered(x, results) for x in items]
    return lambda values: make(*(own(values) for own in makers))


class Compiled(Compilable):
    """A function under `kernel`. `__wrapped__` is the function itself, which Python can run."""

    __name__: str

    def __init__(self, function: Callable[..., Any], check_indices: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._check_indices = function, check_indices
        self._programs: dict[Any, list[_Program]] = {}

    def __repr__(self) -> str:
        return f"<kernel {self.__name__!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, as functions are. What has no name in other processes is left to libraries such as cloudpickle."""
        name: str = self.__qualname__  # type: ignore[attr-defined]
        return (Compiled, (self._function, self._check_indices)) if "<" in name else name

    def __get__(self, owner: object, _: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def _captured(self, snapshot: Snapshot) -> tuple[Any, Any]:
        return snapshot.take(self._function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with lock:  # No other thread's write may come between the snapshot and the record.
            snapshot = Arguments()
            try:
                outlines = snapshot.take(self._function)[0], tuple(snapshot.take(x)[0] for x in args)
                named = tuple((name, snapshot.take(x)[0]) for name, x in kwargs.items())
                program = self._program((*outlines, named, tuple(snapshot.classes.items())), snapshot.numbers)
            except Unsupported as refusal:
                raise _type_error(self.__name__, refusal) from None
            snapshot.commit()
            results = record(program.kernel, snapshot.numbers, *snapshot.arrays, followed=snapshot.followed)
            return program.returned(results)

    def _program(self, key: tuple[Any, ...], numbers: list[Any]) -> _Program:
        for program in (known := self._programs.setdefault(key, [])):
            if all(numbers[k] == value for k, value in program.assumed.items()) and all(
                numbers[k] >= value for k, value in program.at_least.items()
            ):
                return program
        function, args, named, classes = key
        translator = Translator(list(map(type, numbers)), (), classes, exact=False)
        translator.given, translator.checks_indices = numbers, self._check_indices
        args, named = leafwise((args, named), lambda x: x.view.item(translator, ()), lambda x: isinstance(x, Pending))
        results: list[Number] = []
        try:
            returned = _numbered(translator.call(function, args, dict(named)), results)
        except Unsupported as refusal:
            refusal.place = refusal.place or f"{function.value.filename}:{function.value.code.co_firstlineno}"
            raise
        kernel = Kernel(self.__name__, Stages(translator.program(results)))
        known[:] = [_Program(kernel, translator.assumed, translator.at_least, returned), *known[: MAX_PROGRAMS - 1]]
        if len(self._programs) > MAX_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return known[0]


def kernel(function: Callable[..., Any] | None = None, /, *, check_indices: bool = True) -> Any:
    """Compile a function of arrays and scalars, which may loop, index and store, for the device of its arrays.

    `lazyarr.lang` has the words for parallel loops, atomic operations and groups. Without `check_indices`, an index
    must be from 0 up to its extent, or a negative literal: any other reads or damages memory that is not the array's.
    """
    if function is None:
        return functools.partial(kernel, check_indices=check_indices)
    if type(function) is not FunctionType:
        raise TypeError(f"a kernel must be a Python function, not {type(function).__name__}")
    return Compiled(function, bool(check_indices))
