"""Computes an operation with an uneven loop a *batch* of elements ahead, so that no lane waits for the slowest.

The loop over the nest stays as it is, and reads the results from the batch. Where it runs past that, the operands of
the next batch are computed, and the lanes work through them: a lane that has finished takes the next element.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lazyarr.codegen.cpu.signature import Signature
from lazyarr.ir.ssa import Builder, Operand, Value, Values
from lazyarr.ir.types import BOOL, I64, Type
from lazyarr.ops import table
from lazyarr.ops.table import Resumable

# Lanes wait for each other only at the end of a batch.
ELEMENTS = 1024
# Lanes that stay together are up to twice as fast without batches. A batch of so many vectors finds out whether they
# do, and then so many run without one.
_TRIAL, _CALM = 16, 256
# Batches are on the stack. An operation that gets none runs a vector at a time.
MAX_FIELDS = 16


def planned(signature: Signature) -> list[tuple[Resumable, list[int]]]:
    """For each batch, the terms that it has the results of. The vectors must follow each other along a row."""
    terms, groups = signature.terms, dict[tuple[Resumable, tuple[int, ...]], list[int]]()
    is_along = signature.vector == len(signature.roles) - 1 and signature.sweep is None
    if not is_along or signature.outputs[0].kind == "scan" or any(x.kind == "either" for x in terms):
        return []
    if signature.lanes > ELEMENTS // 4 or not any(x.name in table.RESUMABLE for x in terms):
        return []
    varies: list[bool] = []
    behind, fields = set[int](), 0  # The operands of one batch never come from another.
    for number, (kind, _, args, name, pattern) in enumerate(terms):
        own = tuple(varies[x] for x in args)
        varies.append(any(own) or bool(pattern and kind in ("load", "index") and pattern.strides[-1] != 0))
        if not behind.isdisjoint(args):
            behind.add(number)
        elif kind == "apply" and name in table.RESUMABLE and (operation := table.RESUMABLE[name][0](own)):
            is_new = (operation, args) not in groups
            fields += is_new * (sum(own) + len(operation.results))
            if fields <= MAX_FIELDS or not is_new:
                groups.setdefault((operation, args), []).append(number)
                behind.add(number)
    return [(operation, numbers) for (operation, _), numbers in groups.items()]


class Pace:
    """Tells a task, from the pauses in its last batch, how to run its next elements. Only the data has a say."""

    def __init__(self, builder: Builder) -> None:
        # The elements that are still to run without a batch. With none a trial is due, and with -1 a whole batch.
        self.builder, self._calm = builder, builder.private(I64, 1)
        builder.store(self._calm, 0, builder.const(0, I64))

    def _left(self) -> Value:
        return self.builder.load(I64, self._calm, 0, mutable=True)

    def is_calm(self) -> Value:
        return self._left() > 0

    def stretch(self, available: Value) -> Value:
        """How many of the elements to take. It leaves none, or a vector at least."""
        builder, left = self.builder, self._left()
        batch = builder.select(left < 0, builder.const(ELEMENTS, I64), min(_TRIAL * builder.lanes, ELEMENTS))
        most = builder.select(left > 0, (left + (builder.lanes - 1)) & -builder.lanes, batch)
        return builder.select(available < most + builder.lanes, available, most)

    def spend(self, count: Operand) -> None:
        self.builder.store(self._calm, 0, self.builder.apply("max", self._left() - count, 0))

    def judge(self, count: Value, pauses: Value) -> None:
        builder, lanes = self.builder, self.builder.lanes
        builder.store(self._calm, 0, builder.select(pauses * lanes < count, builder.const(_CALM * lanes, I64), -1))


class Batch:
    """It is made at the start of a function, for rows that lie under so many loops."""

    def __init__(self, builder: Builder, operation: Resumable, depth: int) -> None:
        self.builder, self.operation, self.pace = builder, operation, Pace(builder)
        self.results = [self._field(x) for x in operation.results]
        # Its start and its end, whether the operation has failed in it, and the indices of its row.
        self.header = builder.private(I64, 3 + depth)
        self._note([builder.const(0, I64)] * (3 + depth))

    def _field(self, type: Type) -> Value:
        """The rest of a row may be a vector longer, and lanes that find no element work on those after the end."""
        return self.builder.private(type, ELEMENTS + 2 * self.builder.lanes)

    def _note(self, words: Values) -> None:
        for number, word in enumerate(words):
            self.builder.store(self.header, number, word)

    def _word(self, number: int) -> Value:
        return self.builder.load(I64, self.header, number, mutable=True)

    def read(self, row: Values, index: Value, stop: Value, operands: Callable[[Value], Values]) -> list[Value]:
        """The results in the vector at `index`, and whether they have failed. `operands` gives those at any index."""
        builder = self.builder

        def move() -> Values:
            size = self.pace.stretch(stop - index)
            failed, pauses = self._work(self._fill(index, size, operands), size)
            self.pace.judge(size, pauses)
            self._note([index, index + size, failed.to(I64), *row])
            return []

        is_outside = (index < self._word(0)) | (index + builder.lanes > self._word(1))
        for number, own in enumerate(row):
            is_outside = is_outside | own.ne(self._word(3 + number))

        def from_batch() -> Values:
            builder.branch(is_outside, move)
            at, types = index - self._word(0), self.operation.results
            results = [builder.load_lanes(type, x, at, 1, mutable=True) for type, x in zip(types, self.results)]
            return [*results, self._word(2).ne(0)]

        def without() -> Values:
            self.pace.spend(builder.lanes)
            return self.operation.at_once(operands(index))

        return builder.branch(is_outside & self.pace.is_calm(), without, from_batch)

    def _put(self, field: Value, at: Value, value: Value) -> None:
        self.builder.store_lanes(field, at, 1, [value], self.builder.const(False, BOOL))

    def _fill(self, start: Value, size: Value, operands: Callable[[Value], Values]) -> list[Value | tuple[Type, Value]]:
        """Each operand's field, or its value if that is the same for the whole row."""
        builder, fields = self.builder, list[tuple[Value, Value]]()

        def fill(index: Value, _: Values) -> Values:
            at = builder.apply("min", index, size - builder.lanes)
            for x in operands(start + at):
                fields.append((x, field := self._field(x.type) if x.varying else builder.private(x.type, 1)))
                self._put(field, at, x) if x.varying else builder.store(field, 0, x)
            return []

        builder.loop(0, size, builder.lanes, [], fill)
        return [(x.type, field) if x.varying else builder.load(x.type, field, 0, mutable=True) for x, field in fields]

    def _work(self, operands: Sequence[Value | tuple[Type, Value]], size: Value) -> Values:
        """Returns whether it has failed, and its pauses. Lanes that all start afresh are side by side."""
        builder = self.builder

        def take(load: Callable[[Type, Value], Value]) -> Values:
            return [load(*x) for x in operands if not isinstance(x, Value)]

        def turn(state: Values) -> tuple[Value, Values]:
            _, pauses, taken, positions, going, *kept = state
            positions = builder.select(going, positions, taken + builder.rank(~going))
            following, are_apart = taken + builder.count_lanes(~going), builder.any_lane(going)
            loaded = iter(
                builder.branch(
                    are_apart,
                    lambda: take(lambda type, x: builder.load(type, x, positions, mutable=True)),
                    lambda: take(lambda type, x: builder.load_lanes(type, x, taken, 1, mutable=True)),
                )
            )
            args = [x if isinstance(x, Value) else next(loaded) for x in operands]
            results, failed, state = self.operation.advance(args, positions < size, following >= size, [going, *kept])

            def put(store: Callable[[Value, Value], None]) -> Values:  # Lanes that go on will store again.
                for field, result in zip(self.results, results):
                    store(field, result)
                return []

            builder.branch(
                are_apart,
                lambda: put(lambda field, x: builder.scatter(field, positions, x, builder.const(True, BOOL))),
                lambda: put(lambda field, x: self._put(field, taken, x)),
            )
            return (following < size) & ~failed, [failed, pauses + are_apart.to(I64), following, positions, *state]

        varying = [builder.splat(builder.const(0, x)) for x in (I64, BOOL, *self.operation.state)]
        return builder.repeat_while([*(builder.const(0, x) for x in (BOOL, I64, I64)), *varying], turn)[:2]
