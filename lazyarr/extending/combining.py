"""`reduce` and `scan` by a user's associative function, which becomes a reducer like that of `sum`."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.core.array import laid_out
from lazyarr.core.context import errors_raise
from lazyarr.core.recording import layout_of
from lazyarr.extending.mapping import label
from lazyarr.extending.recovery import Host, Recovery, compute_doubtful, in_python
from lazyarr.frontend.api.dispatch import call_function
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.fallback import is_foreign, through_numpy
from lazyarr.frontend.recording.operands import BOOL, align, apply, as_array, has_kernels
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.reducing import axes_of, nest_of
from lazyarr.frontend.recording.tracking import is_tracked, no_derivative
from lazyarr.graph.layout import Shape, memory_order, packed
from lazyarr.graph.node import REDUCE, SCAN, Node, Reduction
from lazyarr.ir import types
from lazyarr.ir.nests import PARALLEL, REDUCED, SCANNED
from lazyarr.ir.ssa import Builder
from lazyarr.ops import reducers
from lazyarr.ops.elements import COMPUTED, DType, Element
from lazyarr.ops.reducers import Reducer, State
from lazyarr.scalar import masking
from lazyarr.scalar.captures import Snapshot
from lazyarr.scalar.program import NUMBER_TYPES, Known, Program, Unsupported, digest, dtype_of, remembered
from lazyarr.scalar.translation import Translator
from lazyarr.scalar.writing import is_sequence


@placed
def reduce(op: Callable[[Any, Any], Any], arrays: Any, identity: Any, axis: Any = None) -> Any:
    """Reduce over `axis`, or all axes, by the associative scalar function `op(earlier, later)`.

    `arrays` is one array, or a tuple of them that broadcast together. Then `identity`, the arguments of `op`, its
    result and the result of `reduce` are tuples too. Elements are combined in index order, in any grouping.
    """
    job = _Job(op, arrays, identity)
    axes = tuple(sorted(axes_of(axis, len(job.shape))))
    ascending = iter(axes)
    order = [next(ascending) if a in axes else a for a in memory_order(job.shape, layout_of(job.arrays[0]).strides)]
    nest = nest_of(job.arrays[0], axes, False, order)
    results = job.run(REDUCE, order, nest.roles)
    return job.deliver([memory.for_user(nest.result(x)) if isinstance(x, Node) else x for x in results])


@placed
def scan(op: Callable[[Any, Any], Any], arrays: Any, identity: Any, axis: Any = None, exclusive: bool = False) -> Any:
    """The running `reduce` along `axis`, or along the flattened arrays as in `cumsum`.

    An `exclusive` scan leaves each element out of its own result, and so begins with `identity`.
    """
    job = _Job(op, arrays, identity, flat=axis is None)
    (axis,) = axes_of(0 if axis is None else operator.index(axis), len(job.shape))
    order = [a for a in memory_order(job.shape, layout_of(job.arrays[0]).strides) if a != axis] + [axis]
    results = job.run(SCAN, order, PARALLEL * (len(order) - 1) + SCANNED)
    results = [laid_out(x, packed(job.shape, order)) if isinstance(x, Node) else x for x in results]
    if exclusive and math.prod(job.shape):
        results = [_shifted(x, first, axis) for x, first in zip(results, job.identity)]
    return job.deliver(results)


def _shifted(array: Array, first: Any, axis: int) -> Any:
    edge = np.broadcast_to(np.asarray(first, array.dtype), (*array.shape[:axis], 1, *array.shape[axis + 1 :]))
    return call_function(np.concatenate, ([edge, array[(*[slice(None)] * axis, slice(-1))]], axis), {})


class _Job:
    """The arguments, as tuples whether or not they came so."""

    def __init__(self, op: Any, arrays: Any, identity: Any, flat: bool = False) -> None:
        self.op, self.name, self.tupled = op, getattr(op, "__name__", type(op).__name__), isinstance(arrays, tuple)
        if not callable(op):
            raise TypeError(f"op must be callable, not {type(op).__name__}")
        if self.tupled and not (isinstance(identity, tuple) and len(identity) == len(arrays) > 0):
            raise ValueError(
                f"identity must be a tuple with a number for each of the {len(arrays)} arrays, at least one"
            )
        arrays, identity = (arrays, identity) if self.tupled else ((arrays,), (identity,))
        self.identity = [memory.read(x)[()] if isinstance(x, Array) and not x.ndim else x for x in identity]
        if not NUMBER_TYPES.issuperset(map(type, self.identity)):
            raise TypeError(f"identity must have one number for each array, not {identity!r}")
        if any(is_foreign(x) or not has_kernels(as_array(x).dtype) for x in arrays):
            raise TypeError("the arrays must be plain arrays of numbers")
        self.arrays = [as_array(x) for x in arrays]
        self.shape = np.broadcast_shapes(*(x.shape for x in self.arrays))
        self.arrays = [
            x if x.shape == self.shape else call_function(np.broadcast_to, (x, self.shape), {}) for x in self.arrays
        ]
        if flat:
            self.arrays, self.shape = [x.reshape(-1) for x in self.arrays], (math.prod(self.shape),)
        self.dtypes = tuple(np.result_type(x.dtype, first) for x, first in zip(self.arrays, self.identity))

    def deliver(self, results: Sequence[Any]) -> Any:
        return tuple(results) if self.tupled else results[0]

    def run(self, kind: str, order: list[int], roles: str) -> Sequence[Any]:
        """Nodes with their axes in `order`, or else finished arrays."""
        snapshot, op, reason = Snapshot(), self.op, ""
        try:
            outline, twin = snapshot.take(op)
            captured, classes = tuple(map(type, snapshot.numbers)), tuple(snapshot.classes.items())
            program = _compile(outline, captured, classes, self.dtypes, self.tupled)
            op, self.dtypes = twin, tuple(map(dtype_of, program.results))
            reason = "errstate asks for floating-point errors" if errors_raise() else ""
        except Unsupported as refusal:
            reason = str(refusal)
        identity = [np.asarray(x, dtype)[()] for x, dtype in zip(self.identity, self.dtypes)]
        inside = tuple(self.shape[axis] for axis in order)
        axes = [axis for axis, role in enumerate(roles) if role != PARALLEL]
        fold = functools.partial(_fold, op, self.tupled, identity, kind)
        if not reason and math.prod(inside) and (snapshot.followed or any(map(is_tracked, self.arrays))):
            from lazyarr.extending import chunked  # Only a derivative needs kernels.

            return chunked.fold(
                self.op, self.tupled, identity, kind == SCAN, sorted(order[x] for x in axes), self.arrays
            )
        if reason and snapshot.followed:
            raise no_derivative(self.name, reason)
        if reason or not math.prod(inside):
            now = functools.partial(fold, sorted(order[axis] for axis in axes), self.shape)
            return in_python(self.name, reason, now, self.arrays) if reason else through_numpy(now, self.arrays, {})  # type: ignore[no-any-return]

        compute_doubtful(program, self.arrays)
        names = _register(self.name, program, tuple(map(Known, snapshot.numbers)), tuple(map(Known, identity)))
        nodes, _ = align(self.arrays, self.dtypes, self.shape, order)
        shape = tuple(n for n, role in zip(inside, roles) if role != REDUCED)

        def combined(operands: Sequence[Node]) -> list[Node]:
            return [
                Node(kind, Reduction(name, inside, roles), tuple(operands), shape, math.prod(shape), dtype)
                for name, dtype in zip(names, (*self.dtypes, BOOL))
            ]

        if len(names) == len(nodes):
            return combined(nodes)
        recovery = Recovery(self.name, nodes, functools.partial(fold, axes, inside), program.reasons)
        *values, failed = combined(recovery.operands)
        return recovery.guard(apply("logical_not", BOOL, failed), values)


def _fold(
    op: Any, tupled: bool, identity: list[Any], kind: str, axes: list[int], shape: Shape, *hosts: Host
) -> tuple[Any, ...]:
    """The same in Python, one element after the other."""

    def step(state: Any, element: Any) -> Any:
        following = op(state, element) if tupled else (op(*state, *element),)
        if not isinstance(following, tuple) or len(following) != len(state) or any(map(np.ndim, following)):
            raise ValueError(f"op must return {f'a tuple of {len(state)} numbers' if tupled else 'one number'}")
        return tuple(np.result_type(old, new).type(new) for old, new in zip(state, following))

    last = range(len(shape) - len(axes), len(shape))
    moved = [
        np.moveaxis(np.broadcast_to(x.reshape(shape if x.size != 1 else ()), shape), axes, last).astype(first.dtype)
        for x, first in zip(hosts, identity)
    ]
    kept, states = moved[0].shape[: last.start], list[Any]()
    for row in np.ndindex(kept):
        elements = zip(*(x[(*row, ...)].flat for x in moved))
        if kind == SCAN:
            states += itertools.islice(itertools.accumulate(elements, step, initial=tuple(identity)), 1, None)
        else:
            states.append(functools.reduce(step, elements, tuple(identity)))
    columns = [np.array([first, *(state[k] for state in states)])[1:] for k, first in enumerate(identity)]
    if kind == SCAN:
        return tuple(np.moveaxis(x.reshape(moved[0].shape), last, axes) for x in columns)
    return tuple(x.reshape(kept)[()] for x in columns)


@remembered
def _compile(
    function: Any, captured: tuple[type, ...], classes: Any, dtypes: tuple[DType, ...], tupled: bool
) -> Program:
    """The state is widened until it holds what the function returns."""
    while True:
        translator, count = Translator(captured, dtypes * 2, classes), len(dtypes)
        states = (translator.operands[:count], translator.operands[count:])
        value = translator.call(function, states if tupled else translator.operands, {})
        if tupled != is_sequence(value):
            raise Unsupported(f"it does not return {'a tuple' if tupled else 'one number'}")
        value = value[0] if tupled and len(value) == 1 else value
        results = translator.results(value, count)
        wider = tuple(np.result_type(dtype, *(kind(1) for kind in x.kinds)) for dtype, x in zip(dtypes, results))
        if wider == dtypes:
            return translator.program(translator.stored(value, dtypes))
        dtypes = wider


_registered: dict[Any, tuple[Program, list[str]]] = {}


def _register(name: str, program: Program, captured: tuple[Known, ...], identity: tuple[Known, ...]) -> list[str]:
    """The names of the reducers for each part of the state, and for whether the function has failed if it can."""
    key = (name, id(program), captured, identity)
    if key not in _registered:
        prefix, can_fail = f"{label(name)}_{digest(program, captured, identity)}", masking.can_fail(program)
        names = [f"{prefix}_{part}" for part in range(len(identity) + can_fail)]
        for part, each in enumerate(names):
            reducers.ADDED[each] = _Combiner(program, captured, identity, can_fail, part)
        _registered[key] = program, names
    return _registered[key][1]


class _Combiner(Reducer):
    """Its result is one `part` of the state. If the function can fail, the last part says whether it has."""

    exact = False
    commutative = False

    def __init__(
        self, program: Program, captured: Sequence[Known], identity: Sequence[Known], can_fail: bool, part: int
    ) -> None:
        self.program, self.captured, self.can_fail, self.part = program, captured, can_fail, part
        self.start = [*identity, *[Known(False)] * can_fail]
        self.dtypes = [dtype_of(x) for x in self.start]
        self.dtype, self.type = self.dtypes[part], COMPUTED[self.dtypes[part]]
        self.arity, self.width = len(identity), 1

    def identity(self, builder: Builder) -> State:
        return masking.flat(_constants(builder, self.start))

    def lift(self, operands: Sequence[Element]) -> State:
        values = masking.flat(operands)
        return [*values, *[values[0].builder.const(False, types.BOOL)] * self.can_fail]

    def combine(self, earlier: State, later: State) -> State:
        builder = earlier[0].builder
        failed = earlier[-1] | later[-1] if self.can_fail else builder.const(False, types.BOOL)
        operands = [x for state in (earlier, later) for x in masking.elements(state, self.dtypes[: self.arity])]
        results = masking.expand(self.program, [*_constants(builder, self.captured), *operands], failed)
        return masking.flat(results[: len(self.dtypes)])

    def finish(self, state: State) -> Element:
        return masking.elements(state, self.dtypes)[self.part]


def _constants(builder: Builder, numbers: Sequence[Known]) -> list[Element]:
    return [masking.constant(builder, x.value, dtype_of(x)) for x in numbers]
