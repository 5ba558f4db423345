"""`vectorize`: NumPy's class, whose function is compiled where it can be."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.core.array import laid_out
from lazyarr.core.context import errors_raise, lock
from lazyarr.engine.settings import current
from lazyarr.extending import looping
from lazyarr.extending.looping import Captures
from lazyarr.extending.mapping import Mapping
from lazyarr.extending.recovery import Host, in_python
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array, is_pending
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.fallback import is_foreign, through_numpy
from lazyarr.frontend.recording.operands import INT64, align, as_array, has_kernels
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.tracking import is_tracked, untracked
from lazyarr.graph.layout import Shape, common_shape, dense, packed
from lazyarr.graph.node import INDEX, Node, spread
from lazyarr.kernels.running import Kernel
from lazyarr.ops.elements import DType
from lazyarr.scalar.captures import Compilable, Snapshot, Vectorized
from lazyarr.scalar.program import Kinds, Known, Unsupported, held_as, remembered
from lazyarr.scalar.translation import Translator

# Python takes at least this many times as long over an element as a ufunc does, so compiling pays that much sooner.
SLOWER_THAN_A_UFUNC = 128


class _Call(NamedTuple):
    """All that the compiled code depends on. Arguments are named by position or by keyword."""

    name: str
    function: Any  # its outline
    captured: tuple[type, ...]
    classes: tuple[Any, ...]
    excluded: tuple[tuple[int | str, Any], ...]
    mapped: tuple[int | str, ...]
    dtypes: tuple[DType, ...]  # A function that draws gets the position of its element too, as the last.

    def run(self, translator: Translator, operands: Sequence[Any]) -> Any:
        if len(operands) > len(self.mapped):
            translator.position = translator.operands[-1]
        args, keywords = _arguments(dict(self.excluded) | dict(zip(self.mapped, operands)))
        return translator.call(self.function, args, keywords)


def _arguments(named: dict[int | str, Any]) -> tuple[list[Any], dict[str, Any]]:
    keywords = {name: value for name, value in named.items() if isinstance(name, str)}
    return [named[position] for position in range(len(named) - len(keywords))], keywords


@functools.lru_cache(256)
def _foresee(call: _Call) -> tuple[Kinds, ...] | None:
    """NumPy takes its dtypes from a call on the first elements as NumPy scalars. None unless the types alone tell."""
    translator = Translator(call.captured, call.dtypes, call.classes)
    try:
        results = translator.results(call.run(translator, translator.operands))
    except Unsupported:
        return None
    if translator.surprising or any(len(set(map(np.dtype, x.kinds))) > 1 for x in results):
        return None
    return tuple(x.kinds for x in results)


def _translate(call: _Call) -> tuple[Translator, Any]:
    translator = Translator(call.captured, call.dtypes, call.classes)
    return translator, call.run(translator, [translator.as_python(x) for x in translator.operands])


@remembered
def _check(call: _Call) -> None:
    translator, value = _translate(call)
    translator.results(value)


@remembered
def _compile(call: _Call, otypes: tuple[DType, ...]) -> Mapping:
    translator, value = _translate(call)
    return Mapping(call.name, translator.program(translator.stored(value, otypes)))


@remembered
def _as_kernel(call: _Call, otypes: tuple[DType, ...]) -> Kernel | None:
    translator, value = _translate(call)
    return looping.kernel_for(call.name, translator.program(translator.stored(value, otypes)), len(call.dtypes))


class vectorize(np.vectorize, Compilable):
    """As `numpy.vectorize`, but the function is compiled, and fuses with the array code around it.

    A function that cannot be compiled runs through NumPy, and so does a call in which an integer overflows 64 bits
    or Python would raise. `profile` names the line and the reason.
    """

    __module__ = "lazyarr"  # type: ignore[assignment]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not callable(self.pyfunc):  # It was given options, and is now given the function.
            return super().__call__(*args, **kwargs)
        named: dict[Any, Any] = dict(enumerate(args)) | kwargs
        if all(np.isscalar(x) and not isinstance(x, Array) for x in named.values()):
            return super().__call__(*args, **kwargs)
        return self._call(tuple(named), *named.values())

    def _captured(self, snapshot: Snapshot) -> tuple[Any, Any]:
        if self.signature is not None or self.excluded:
            raise Unsupported("it calls a vectorized function that has a signature or excluded arguments")
        twin = copy.copy(self)
        (outline, twin.pyfunc), twin._ufunc = snapshot.take(self.pyfunc), {}  # type: ignore[attr-defined]
        return Known(Vectorized(outline, self._otypes())), twin

    def _otypes(self) -> tuple[DType, ...] | None:
        return None if self.otypes is None else tuple(map(np.dtype, self.otypes))

    @placed
    def _call(self, names: tuple[int | str, ...], *values: Any) -> Any:
        def through_python(*hosts: Any) -> Any:
            args, keywords = _arguments(dict(zip(names, hosts)))
            return np.vectorize.__call__(self, *args, **keywords)

        name = getattr(self, "__name__", type(self.pyfunc).__name__)
        try:
            if self.signature is not None:
                raise Unsupported("it has a signature")
            results = self._record(name, dict(zip(names, values)))
        except Unsupported as refusal:
            reason = str(refusal)
        else:
            return through_numpy(through_python, values, {}) if results is None else results
        return in_python(name, reason, through_python, values)

    def _record(self, name: str, named: dict[int | str, Any]) -> Any:
        """None for a call that is too small to compile, or whose error is for NumPy to raise."""
        given = {key: value for key, value in named.items() if key not in self.excluded}
        if any(map(is_foreign, given.values())):
            raise Unsupported("an argument is an array of another kind")
        arrays = [as_array(x) for x in given.values()]
        shape = common_shape([x.shape for x in arrays])
        if not arrays or shape is None or 0 in shape:
            return None
        if policy.is_small(math.prod(shape) * SLOWER_THAN_A_UFUNC) and not self._draws(named):
            return None
        if unfit := [x.dtype for x in arrays if not has_kernels(x.dtype)]:
            raise Unsupported(f"an argument has the dtype {unfit[0]}")
        if errors_raise():
            raise Unsupported("errstate asks for floating-point errors")
        with lock:  # No other thread may take the stream that the snapshot has seen in a generator.
            return self._compiled(name, named, arrays, shape)

    def _compiled(self, name: str, named: dict[int | str, Any], arrays: list[Array], shape: Shape) -> Any:
        snapshot = Captures()
        outline, twin = snapshot.take(self.pyfunc)
        excluded = {key: snapshot.take(value) for key, value in named.items() if key in self.excluded}
        arrays += [_positions(arrays, shape)] if snapshot.generators else []
        call = _Call(
            name,
            outline,
            tuple(map(type, snapshot.numbers)),
            tuple(snapshot.classes.items()),
            tuple((key, x) for key, (x, _) in excluded.items()),
            tuple(key for key in named if key not in excluded),
            tuple(x.dtype.newbyteorder("=") for x in arrays),
        )
        function = _with_arguments(twin, {key: x for key, (_, x) in excluded.items()}, call.mapped)
        if snapshot.generators:
            function = _replaying(function, [x for _, x in snapshot.generators.values()])
        otypes = self._otypes() or _result_dtypes(call, function, arrays)

        def compute(*hosts: Host) -> Sequence[Host]:
            results = np.vectorize(function, otypes)(*hosts)
            return results if len(otypes) > 1 else [results]

        kernel = _as_kernel(call, otypes)
        snapshot.commit()
        if kernel is None:
            results = _record(_compile(call, otypes), snapshot, arrays, shape, compute)
        else:
            results = looping.record(kernel, snapshot, arrays, shape, otypes, compute)
        return tuple(results) if len(results) > 1 else results[0]

    def _draws(self, named: dict[int | str, Any]) -> bool:
        """Python would draw other numbers, so a function that may draw is compiled for any size."""
        if not Snapshot.may_draw:
            return False
        snapshot = Captures()
        for value in (self.pyfunc, *(x for key, x in named.items() if key in self.excluded)):
            snapshot.take(value)
        return bool(snapshot.generators)


def _positions(arrays: Sequence[Array], shape: Shape) -> Array:
    """In C order, but laid out as the results are."""
    _, order = align(arrays, [x.dtype.newbyteorder("=") for x in arrays], shape)
    index = laid_out(Node(INDEX, None, (), shape, math.prod(shape), INT64), dense(shape))
    (node,), _ = align([index], [INT64], shape, order)
    return laid_out(spread(node, [shape[axis] for axis in order]), packed(shape, order))


def _replaying(function: Callable[..., Any], generators: Sequence[Any]) -> Callable[..., Any]:
    """`function`, with a last argument that tells its `generators` the position of the element."""

    def call(*operands: Any) -> Any:
        for generator in generators:
            generator.at(operands[-1])
        return function(*operands[:-1])

    return call


def _record(mapping: Mapping, snapshot: Snapshot, arrays: Sequence[Array], *others: Any) -> list[Any]:
    if not (snapshot.followed or any(map(is_tracked, arrays))):
        return mapping.record(snapshot.numbers, arrays, *others)
    from lazyarr.extending import mapped_rules  # It loads all of the derivatives.

    return mapped_rules.record(mapping, snapshot.numbers, arrays, *others, followed=snapshot.followed)  # type: ignore[misc]


def _with_arguments(function: Any, fixed: dict[int | str, Any], mapped: Sequence[int | str]) -> Callable[..., Any]:
    """`function`, of the `mapped` arguments in their order."""

    def call(*operands: Any) -> Any:
        args, keywords = _arguments(fixed | dict(zip(mapped, operands)))
        return function(*args, **keywords)

    return call if fixed or any(isinstance(x, str) for x in mapped) else function


def _result_dtypes(call: _Call, function: Callable[..., Any], arrays: Sequence[Array]) -> tuple[DType, ...]:
    """Those that NumPy would find, without computing the first elements where that can be avoided."""
    _check(call)  # A function that may have effects is called exactly as often as NumPy calls it.
    foreseen = _foresee(call)
    if foreseen is None:
        return tuple(np.asarray(x).dtype for x in _first_results(function, arrays, lambda x: x))
    dtypes = tuple(map(held_as, foreseen))
    if not any(int in kinds for kinds in foreseen) or current().device != "cpu" or any(map(is_pending, arrays)):
        return dtypes
    # One of Python's integers makes an array of objects if it is too long.
    firsts = _first_results(function, arrays, np.generic.item)
    return tuple(np.asarray(x).dtype if int in kinds else own for x, kinds, own in zip(firsts, foreseen, dtypes))


def _first_results(function: Callable[..., Any], arrays: Sequence[Array], convert: Callable[[Any], Any]) -> Any:
    firsts = [x[(0,) * x.ndim] for x in arrays]
    results = function(*(convert(memory.read(untracked(x)) if isinstance(x, Array) else x) for x in firsts))
    return results if isinstance(results, tuple) else (results,)
