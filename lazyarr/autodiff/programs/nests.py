"""Gives each loop one way in and one way out, so that from outside it is one step: a *nest*.

A nest is three statements in a row: the jump into the loop, the loop, and the label at which all its iterations end.
Unless the loop is parallel, the last parameter of that label is the number of times that its body was begun.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lazyarr.autodiff.programs.coding import Coder
from lazyarr.kernels.pausing import goto
from lazyarr.scalar.arrays import ONE, ZERO
from lazyarr.scalar.program import (
    Compute,
    Jump,
    Known,
    Label,
    Loop,
    Number,
    Program,
    Statement,
    Variable,
    jumps_out,
    made_in,
    substituted,
)


def nested(program: Program) -> Program:
    coder = Coder(program)
    _write(coder, substituted(program.body, {}))
    return program._replace(body=coder.body)


def _write(coder: Coder, body: Sequence[Statement]) -> None:
    """It changes the jumps of `body`."""
    for x in body:
        if not isinstance(x, Loop):
            coder.body.append(x)
            continue
        _funnel(coder, [own for own in coder.body if isinstance(own, Jump) and own.label.number == x.label.number], ())
        start, trip = len(coder.body), coder.variable((int,))
        with coder.aside() as inner:
            trips = None if x.grid else coder.integer("add", trip, ONE)
            _write(coder, x.body)
        coder.body.append(loop := x._replace(body=inner))
        _funnel(coder, exits := jumps_out([loop]), made_in(loop))
        if trips:
            entry, end = coder.body[start - 1], coder.body[start + 1]
            assert isinstance(entry, Jump) and isinstance(end, Label)
            head = Label(x.label.number, (*x.label.params, trip))
            end = Label(end.number, (*end.params, coder.variable((int,))))
            for jump in jumps_out(inner):
                jump.label, jump.args = end if any(jump is own for own in exits) else head, [*jump.args, trips]
            coder.body[start - 1 : start + 2] = goto(head, *entry.args, ZERO), loop._replace(label=head), end


def _funnel(coder: Coder, jumps: Sequence[Jump], hidden: Collection[Number | None]) -> None:
    """Lead the jumps to a new label here, and on to where each was going. `hidden` variables cannot be read here."""
    targets = list({x.label.number: x.label for x in jumps}.values())
    brought = [dict(zip(x.label.params, x.args)) for x in jumps]
    onward: dict[Variable, Number | None] = {}
    params: dict[Variable, Variable] = {}
    for param in (x for label in targets for x in label.params):
        first, *others = {x[param] for x in brought if param in x}
        if others or first in hidden:
            first = params[param] = coder.variable(param.kinds)
        onward[param] = first
    which = coder.variable((int,))
    coder.body.append(meeting := coder.new_label(which, *params.values()))
    for jump, args in zip(jumps, brought):
        jump.label, jump.args = meeting, [Known(targets.index(jump.label)), *map(args.get, params)]
    for number, label in enumerate(targets):
        condition = Known(True) if label is targets[-1] else coder.compute("equal", (bool,), which, Known(number))
        coder.goto(label, *(onward[x] for x in label.params), condition=condition)


class Nest(NamedTuple):
    entry: Jump
    loop: Loop
    end: Label

    def opening(self) -> int:
        """How many statements of a parallel loop it takes to leave it or else to find its indices."""
        assert self.loop.grid
        body, indices = self.loop.body, self.loop.grid.indices
        leave = next(k for k, x in enumerate(body) if isinstance(x, Jump))
        return 1 + max([leave, *(k for k, x in enumerate(body) if isinstance(x, Compute) and x.target in indices)])

    def counting(self) -> tuple[Number, Number] | None:
        """The start and the step of a `for` loop."""
        _, body, counter, *_ = loop = self.loop
        if counter not in loop.label.params:
            return None
        position = loop.label.params.index(counter)
        following = {x.args[position] for x in jumps_out(body) if x.label.number == loop.label.number}
        for x in body:
            is_step = isinstance(x, Compute) and {x.target} == following and (x.op, x.args[0]) == ("add", counter)
            if is_step and x.args[1] not in made_in(loop):  # type: ignore[union-attr]
                return self.entry.args[position], x.args[1]  # type: ignore[union-attr, return-value]
        return None

    def trips(self, coder: Coder) -> Number | None:
        """The last parameter of `end`, for a `for` loop that is never left early."""
        counting, exits = self.counting(), jumps_out([self.loop])
        first = next((x for x in self.loop.body if isinstance(x, Jump)), None)
        if not counting or not isinstance(counting[1], Known) or len(exits) != 1 or exits[0] is not first:
            return None
        start, step = counting[0], int(counting[1].value)
        expected = ("greater_equal" if step > 0 else "less_equal", self.loop.counter)
        test = next((x for x in self.loop.body if isinstance(x, Compute) and x.target == exits[0].condition), None)
        if not test or (test.op, test.args[0]) != expected or test.args[1] in made_in(self.loop):
            return None
        rounded_down = coder.integer("floor_divide", coder.integer("subtract", start, test.args[1]), Known(step))
        return coder.integer("subtract", ONE, coder.integer("least", rounded_down, ZERO))


def steps(body: Sequence[Statement]) -> Iterator[Statement | Nest]:
    """The statements of a body that is `nested`, with each nest as one."""
    for k, x in enumerate(body):
        if isinstance(x, Loop):
            yield Nest(body[k - 1], x, body[k + 1])  # type: ignore[arg-type]
        elif not any(isinstance(near, Loop) for near in body[max(k - 1, 0) : k + 2]):
            yield x
