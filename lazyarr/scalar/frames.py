"""Runs the blocks and loops of one call on typed placeholders, and so writes its jumps."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from lazyarr.scalar import arrays, bytecode, collisions, iteration, messages
from lazyarr.scalar.captures import Function
from lazyarr.scalar.instructions import LEFT, Machine
from lazyarr.scalar.program import Fail, Jump, Known, Loop, Number, Unsupported, Variable
from lazyarr.scalar.records import Record
from lazyarr.scalar.writing import CONFLICT, FALSE, TRUE, UNSET, Arrival, Writer

# A loop is run again until its types settle, and so is every loop inside it. This many steps take about a second.
MAX_STEPS = 100_000

_RETURN, _NONE = -1, Known(None)


class Frame(Machine):
    def __init__(self, writer: Writer, function: Function) -> None:
        super().__init__(writer, function)
        self.flow = bytecode.read(function.code)
        self.arrivals: dict[int, tuple[Arrival, ...]] = {}

    def at(self, line: int) -> None:
        if not self.writer.is_inline:
            self.writer.place = f"{self.function.filename}:{line}"

    def run(self, arguments: dict[str, Any]) -> Any:
        writer, code, caller = self.writer, self.function.code, self.writer.place
        self.at(code.co_firstlineno)
        writer.surprising |= bool(code.co_exceptiontable)
        self.locals = {name: arguments.get(name, UNSET) for name in code.co_varnames}
        self.is_set = {name: Known(name in arguments) for name in code.co_varnames}
        try:
            if code.co_exceptiontable and not writer.exact and any(map(bytecode.is_handler, code.co_code[::2])):
                raise Unsupported("it uses try or with")
            self.go(0, TRUE)
            self.region(self.flow.blocks)
            value = self.returned(self.arrivals.get(_RETURN, ()))
        except Unsupported as refusal:
            refusal.place = refusal.place or writer.place
            raise
        writer.place = caller
        return value

    def returned(self, arrivals: Sequence[Arrival]) -> Any:
        """None can stand beside records. Beside anything else it is taken for an oversight, and fails."""
        writer, proper = self.writer, [x for x in arrivals if x[1] != _NONE]
        if not proper and writer.exact:
            raise Unsupported("it never returns a number")
        if not arrivals:
            return _NONE
        if 0 < len(proper) < len(arrivals) and not isinstance(proper[0][1], Record):
            writer.land([x for x in arrivals if x[1] == _NONE])
            writer.fail(TRUE, "it returns None", TypeError)
            writer.surprising, arrivals = True, proper
        if (value := writer.land(arrivals)) is CONFLICT:
            raise Unsupported("it returns different things on different paths")
        return value

    # Jumps

    def go(self, target: int, condition: Number) -> None:
        if condition == FALSE:
            return
        if target not in self.flow.blocks:
            self.writer.body.append(self.raising(target, condition))
            return
        live, refined = self.flow.live[target], self.refiner(condition, True)
        values = tuple(refined(x) if name in live else UNSET for name, x in self.locals.items())
        state = (
            tuple(map(refined, self.stack)),
            values,
            tuple(x if n in live else FALSE for n, x in self.is_set.items()),
        )
        self.arrivals[target] = (*self.arrivals.get(target, ()), self.writer.jump(condition, state))

    def refiner(self, condition: Number, holds: bool) -> Any:
        """Gives a value as it is known to be once the condition has been tested: a variant with fewer cases."""
        tested, chosen, otherwise = self.writer.refinements.get(condition, (None, None, None))
        return lambda x: (chosen if holds else otherwise) if tested is not None and x == tested else x

    def raising(self, start: int, condition: Number) -> Fail:
        """The failure for a block that cannot return. It has the exception's own message if no branch leads to that."""
        writer, instructions = self.writer, list(bytecode.raised(self.flow, start))
        if writer.exact:
            return Fail(condition, writer.site("it raises"))
        before = self.stack.copy(), self.locals.copy(), self.is_set.copy(), writer.body, writer.place, writer.depth
        writer.body = []
        try:
            for name, argument, line in instructions[:-1]:
                self.at(line)
                if name == "jump":  # It has been followed, as after `if not 0 <= i < n`.
                    continue
                if name in bytecode.JUMPS:
                    raise Unsupported("it jumps")
                self.execute(name, argument)
            if not instructions[-1].argument or any(isinstance(x, Jump | Loop) for x in writer.body):
                raise Unsupported("it jumps")
            return messages.failure(writer, condition, self.stack[-1])
        except Unsupported:
            self.at(instructions[-1].line)
            asserts = any(x.argument in (AssertionError, "AssertionError") for x in instructions)
            reason, error = ("the assertion fails", AssertionError) if asserts else ("it raises", RuntimeError)
            return Fail(condition, writer.site(reason, error))
        finally:
            self.stack, self.locals, self.is_set, writer.body, writer.place, writer.depth = before

    def leave_if(self, condition: Number, target: int) -> object:
        if self.following not in self.flow.blocks and not isinstance(condition, Known):  # as in `assert`
            self.go(self.following, self.writer.negation(condition))
            self.refine(condition, True)
            condition = TRUE
        self.go(target, condition)
        self.refine(condition, False)
        return LEFT if condition == TRUE else None

    def refine(self, condition: Number, holds: bool) -> None:
        refined = self.refiner(condition, holds)
        self.stack, self.locals = list(map(refined, self.stack)), {n: refined(x) for n, x in self.locals.items()}

    def do_jump(self, target: int) -> object:
        return self.leave_if(TRUE, target)

    def do_jump_if(self, target: int) -> object:
        return self.leave_if(self.writer.truth(self.stack.pop()), target)

    def do_jump_unless(self, target: int) -> object:
        return self.leave_if(self.writer.negation(self.writer.truth(self.stack.pop())), target)

    def do_return(self, _: None) -> object:
        self.arrivals[_RETURN] = (*self.arrivals.get(_RETURN, ()), self.writer.jump(TRUE, self.stack.pop()))
        return LEFT

    # Blocks and loops

    def region(self, starts: Collection[int]) -> None:
        """Those of the blocks that any jump has reached. A loop takes all of its own when its first one comes up."""
        for start in self.flow.blocks:
            if start in starts and (arrivals := self.arrivals.pop(start, ())):
                if start in self.flow.loops:
                    self.loop(start, arrivals)
                else:
                    self.block(start, self.writer.land(arrivals))

    def block(self, start: int, state: Any) -> None:
        writer, block = self.writer, self.flow.blocks[start]
        self.stack, self.following = list(state[0]), block.following
        self.locals, self.is_set = dict(zip(self.locals, state[1])), dict(zip(self.locals, state[2]))
        writer.steps += len(block.instructions)
        if writer.steps > MAX_STEPS:
            raise Unsupported("it is too long, or its loops and calls are nested too deep")
        for name, argument, line in block.instructions:
            self.at(line)
            if self.execute(name, argument) is LEFT:
                return
        self.go(block.following, TRUE)

    def loop(self, start: int, entries: Sequence[Arrival]) -> None:
        """Assume that only what is assigned changes in the loop, and run it again if more does, or a type."""
        writer, before, outside, outer_grid = self.writer, self.arrivals, self.writer.body, self.writer.grid
        params: dict[Variable, None] = {}
        depth, assigned, sizes = writer.depth + 1, bytecode.assigned(self.flow, start), writer.sizes
        stack, values, is_set = writer.merge([x for _, x in entries], params, depth)
        values = tuple(writer.loosened(x, params, depth) if n in assigned else x for n, x in zip(self.locals, values))
        iterator = None
        if self.flow.blocks[start].instructions[-1].name == "advance":
            if not isinstance(stack[-1], iteration.Iterator):
                raise Unsupported("it loops over different things on different paths")
            iterator = stack[-1]._replace(position=writer.loosened(stack[-1].position, params, depth))
            stack = (*stack[:-1], iterator)
        is_parallel = iterator is not None and iterator.is_parallel(writer)
        private = [is_parallel and x is UNSET for x in values]
        state, assumed = (stack, values, is_set), None
        while state != assumed:
            assumed, self.arrivals, writer.body, writer.sizes = state, before.copy(), [], dict(sizes)
            writer.depth, writer.grid = depth, outer_grid
            self.block(start, state)
            grid = writer.grid if is_parallel else None
            self.region(self.flow.loops[start] - {start})
            writer.depth = depth - 1
            repeats = [(jump, _forgetting(x, private)) for jump, x in self.arrivals.pop(start, ())]
            state = writer.merge([state, *(x for _, x in repeats)], params, depth)
        if any(arrays.is_made_since(writer, sizes, params, x) for _, x in repeats):
            raise Unsupported(
                "a local or shared array that is made in a loop may be kept for the next trip, which makes it anew: "
                "make two before the loop and swap them"
            )
        counter, stop = (None, None) if iterator is None else (iterator.position, iterator.stop)
        loop = Loop(writer.label(state, params, [*entries, *repeats]), writer.body, counter, stop, grid)
        writer.body, writer.grid = outside, outer_grid
        if grid and not grid.threads:  # With barriers, the threads of a group may well agree on an update.
            entry = outside.pop()  # Its only one must stay just before it.
            collisions.guard(writer, loop, grid)
            outside.append(entry)
        outside.append(loop)
        self.private |= {name: writer.depth for name, own in zip(self.locals, private) if own and name in assigned}

    def do_iterate(self, _: None) -> None:
        self.stack.append(iteration.iterate(self.writer, self.stack.pop()))

    def do_advance(self, target: int) -> None:
        iterator = self.stack.pop()
        self.go(target, iterator.is_finished(self.writer))
        self.stack += iterator.advanced(self.writer)


def _forgetting(state: Any, private: Sequence[bool]) -> Any:
    """Each iteration of a parallel loop starts without the variables of the one before."""
    stack, values, is_set = state
    kept = [(UNSET, FALSE) if own else pair for own, pair in zip(private, zip(values, is_set))]
    return stack, tuple(x for x, _ in kept), tuple(x for _, x in kept)
