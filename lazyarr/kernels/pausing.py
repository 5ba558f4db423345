"""Turns a routine with barriers into one without, which runs from one barrier to the next each time it is called.

That is how a group runs as loops over its threads, and how a kernel's serial part waits for a parallel loop. The body
is cut into *segments* at each barrier, and at the start and the end of each loop around one. A jump to another segment
goes by way of a loop that picks segments, and the variables that pass between them are kept in memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lazyarr.scalar.program import (
    Barrier,
    Compute,
    Jump,
    Kinds,
    Known,
    Label,
    Load,
    Loop,
    Number,
    Place,
    Statement,
    Store,
    Variable,
    defines,
    label_of,
    reads,
    substituted,
    walk,
)
from lazyarr.scalar.writing import TRUE

START, END = 0, -1


class Names:
    """Variables and labels that a translated program does not have."""

    def __init__(self, first: int = 1 << 32) -> None:
        self._numbers = itertools.count(first)

    def variable(self, kinds: Kinds, depth: int = 0) -> Variable:
        return Variable(next(self._numbers), kinds, depth)

    def label(self, *params: Variable) -> Label:
        return Label(next(self._numbers), params)


def goto(label: Label, *args: Number | None, condition: Number = TRUE) -> Jump:
    return Jump(condition, None, label, list(args))


class Resumable(NamedTuple):
    """`body` goes on from `entry`, at first START, and sets `exit` to where it is to go on next, or to END."""

    body: list[Statement]
    entry: Variable
    exit: Number
    barriers: dict[int, Barrier]  # by the `exit` at which it has stopped before each


def resumable(body: Sequence[Statement], keep: Callable[[Variable], Place], names: Names) -> Resumable:
    if not any(isinstance(x, Barrier) for x in walk(body)):
        return Resumable(list(body), names.variable((int,)), Known(END), {})
    return _Cutter(body, keep, names).resumable()


class _Cutter:
    def __init__(self, body: Sequence[Statement], keep: Callable[[Variable], Place], names: Names) -> None:
        self.keep, self.names = keep, names
        self.state, self.exit = names.variable((int,), 1), names.variable((int,))
        self.again, self.done = names.label(self.state), names.label(self.exit)
        self.barriers: dict[int, Barrier] = {}
        self.segments: list[list[Statement]] = [[Label(START, ())]]
        self._cut(body)
        self.segments[-1].append(goto(self.done, Known(END)))
        self.made = [{x for statement in walk(own) for x in defines(statement)} for own in self.segments]
        used = [{x for statement in walk(own) for x in reads(statement)} for own in self.segments]
        everywhere = set[Variable]().union(*self.made)
        self.fetched = [sorted((own & everywhere) - made, key=hash) for own, made in zip(used, self.made)]
        self.kept = {x for own in self.fetched for x in own} | {x for own in self.barriers.values() for x in reads(own)}
        self.leaving = [self._leaving(own) for own in self.segments]
        self.entered = {START, *self.barriers, *(number for own in self.leaving for number in own)}

    def _cut(self, body: Sequence[Statement]) -> None:
        for x in body:
            if isinstance(x, Barrier):
                self.barriers[(label := self.names.label()).number] = x
                self.segments[-1].append(goto(self.done, Known(label.number)))
                self.segments.append([label])
            elif isinstance(x, Loop) and any(isinstance(inner, Barrier) for inner in walk(x.body)):
                self.segments.append([x.label])
                self._cut(x.body)
                self.segments.append([])
            else:
                self.segments[-1].append(x)

    def _leaving(self, segment: Sequence[Statement]) -> dict[int, Label]:
        """The labels of other segments that it jumps to. Its own first one is reached only from outside too."""
        own = {label_of(x).number for x in walk(segment[1:]) if isinstance(x, Label | Loop)}
        own |= {segment[0].label.number} if segment and isinstance(segment[0], Loop) else set()
        jumps = (x.label for x in walk(segment) if isinstance(x, Jump))
        return {x.number: x for x in jumps if x.number not in own and x.number != self.done.number}

    def resumable(self) -> Resumable:
        starts, choices = [self.names.label() for _ in self.segments], list[Statement]()
        entries = [
            [label for x in own if isinstance(x, Label | Loop) and (label := label_of(x)).number in self.entered]
            for own in self.segments
        ]
        for start, labels in zip(starts, entries):
            for label in labels:
                choices += self._if_at(label, start)
        choices.append(goto(self.done, Known(END)))
        for number, start in enumerate(starts):
            choices += [start, *self._segment(number, entries[number])] if entries[number] else []
        entry = self.names.variable((int,))
        return Resumable(
            [goto(self.again, entry), Loop(self.again, choices), self.done], entry, self.exit, self.barriers
        )

    def _if_at(self, label: Label, target: Label, *args: Number) -> list[Statement]:
        test = Compute(self.names.variable((bool,), 1), "equal", (self.state, Known(label.number)), None)
        return [test, goto(target, *args, condition=test.target)]

    def _fetch(self, variables: Sequence[Variable]) -> list[Load]:
        return [Load(self.names.variable(x.kinds, 1), self.keep(x)) for x in variables]

    def _segment(self, number: int, entries: Sequence[Label]) -> Iterator[Statement]:
        yield from (fetched := self._fetch(self.fetched[number]))
        for label in entries:
            yield from (params := self._fetch(label.params))
            args = [x.target for x in params]
            yield from [goto(label, *args)] if label is entries[-1] else self._if_at(label, label, *args)
        stubs = {
            target: self.names.label(*(self.names.variable(x.kinds, 1) for x in label.params))
            for target, label in self.leaving[number].items()
        }
        segment = substituted(self.segments[number], {x: load.target for x, load in zip(self.fetched[number], fetched)})
        for statement in walk(segment):
            if isinstance(statement, Jump):
                statement.label = stubs.get(statement.label.number, statement.label)
        for statement in segment:
            yield statement
            if not isinstance(statement, Loop):
                yield from (Store(self.keep(x), x) for x in defines(statement) if x in self.kept)
        for target, stub in stubs.items():
            yield stub
            yield from (Store(self.keep(x), new) for x, new in zip(self.leaving[number][target].params, stub.params))
            yield goto(self.again, Known(target))
