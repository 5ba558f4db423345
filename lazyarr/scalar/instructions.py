"""What each instruction that does not jump does to the stack and the variables of a call."""

from __future__ import annotations

from types import CodeType
from typing import Any

from lazyarr.scalar import library, messages, records
from lazyarr.scalar.captures import Function, Namespace
from lazyarr.scalar.library import Slice
from lazyarr.scalar.program import NUMBER_TYPES, Known, Number, Unsupported
from lazyarr.scalar.writing import (
    CONFLICT,
    MAX_ITEMS,
    TRUE,
    UNSET,
    Compound,
    Listed,
    Method,
    Writer,
    is_number,
    what_is,
)


class Machine:
    """The state of a call, which jumps carry, is the stack, the local variables, and whether each of those is set."""

    def __init__(self, writer: Writer, function: Function) -> None:
        self.writer, self.function = writer, function
        self.stack: list[Any] = []
        self.locals: dict[str, Any] = {}
        self.is_set: dict[str, Number] = {}
        self.keywords: tuple[str, ...] = ()  # of the next call
        self.private: dict[str, int] = {}  # variables of a parallel loop that has ended, with the depth after it

    def execute(self, name: str, argument: Any) -> object:
        if (action := getattr(self, f"do_{name}", None)) is None:
            raise Unsupported(f"it uses {_CONSTRUCTS.get(name, f'the instruction {name}')}")
        return action(argument)

    # Variables

    def do_load(self, name: str) -> object:
        value = self.locals.get(name, CONFLICT)
        if value is CONFLICT:
            raise Unsupported(f"{name} is not always a number, or is shared with an inner function")
        if value is UNSET and self.private.get(name) == self.writer.depth:
            raise Unsupported(f"{name} is read after the parallel loop that sets it: store it in an array")
        self.writer.fail(self.writer.negation(self.is_set[name]), f"{name} is not set", UnboundLocalError)
        self.is_set[name] = TRUE
        self.stack.append(value)
        return LEFT if value is UNSET else None

    def do_store(self, name: str) -> None:
        self.locals[name], self.is_set[name] = self.stack.pop(), TRUE

    def do_constant(self, value: Any) -> None:
        self.stack.append(_literal(value))

    def do_outer(self, name: str) -> None:
        if (value := dict(self.function.outer).get(name)) is None:
            raise Unsupported(f"{name} is not defined, or is shared with an inner function")
        self.stack.append(value)

    def do_attribute(self, name: str) -> None:
        owner = self.stack.pop()
        if is_number(owner) and name in ("real", "imag", "conjugate"):
            self.stack.append(
                Method(owner, Known(name)) if name == "conjugate" else library.part(self.writer, owner, name)
            )
        elif isinstance(owner, Compound):
            self.stack.append(owner.attribute(self.writer, name))
        elif isinstance(owner, Known) and isinstance(owner.value, records.Case):
            self.stack.append(records.class_attribute(self.writer, owner.value, name))
        elif isinstance(owner, Known) and isinstance(owner.value, Namespace) and name in dict(owner.value.attributes):
            self.stack.append(dict(owner.value.attributes)[name])
        elif isinstance(owner, Known) and name == "type" and owner.value in NUMBER_TYPES:  # It stands for a dtype.
            self.stack.append(owner)
        else:
            raise Unsupported(f"it uses the attribute {name} of {what_is(owner)}")

    def do_function(self, extras: int | None) -> None:
        """One that needs nothing but its code and the outer names."""
        code: CodeType = self.stack.pop().value
        if extras or code.co_freevars or (code.co_name.startswith("<") and code.co_name != "<lambda>"):
            raise Unsupported(f"it uses {_INNER}")
        self.stack.append(Known(self.function._replace(code=code, defaults=(), keyword_defaults=())))

    # The stack

    def take(self, count: int) -> list[Any]:
        self.stack, taken = self.stack[: len(self.stack) - count], self.stack[len(self.stack) - count :]
        return taken

    def do_idle(self, _: None) -> None:
        pass

    def do_pop(self, _: None) -> None:
        self.stack.pop()

    def do_copy(self, place: int) -> None:
        self.stack.append(self.stack[-place])

    def do_swap(self, place: int) -> None:
        self.stack[-1], self.stack[-place] = self.stack[-place], self.stack[-1]

    def do_pack(self, count: int) -> None:
        items = tuple(self.take(count))
        self.stack.append(items)

    def do_list(self, count: int) -> None:
        items = Listed(self.take(count))
        self.stack.append(items)

    def do_freeze(self, _: None) -> None:
        self.stack.append(self.sequence())

    def sequence(self) -> tuple[Any, ...]:
        return library.unpacked(self.writer, self.stack.pop())

    def do_extend(self, _: int) -> None:
        more = self.sequence()
        self.stack[-1] = Listed((*self.stack[-1], *more))

    def do_append(self, _: int) -> None:
        more = self.stack.pop()
        self.stack[-1] = Listed((*self.stack[-1], more))

    def do_spread(self, _: None) -> None:
        args = self.sequence()
        self.stack.append(self.writer.call(self.stack.pop(), args, {}))

    def do_unpack(self, count: int) -> None:
        if len(items := self.sequence()) != count:
            raise Unsupported(f"it unpacks something that is not a tuple of {count}")
        self.stack += reversed(items)

    # Operations

    def do_operator(self, symbol: str) -> None:
        value = library.operate(self.writer, symbol, *self.take(1 if symbol in library.UNARY else 2))
        self.stack.append(value)

    def do_augment(self, symbol: str) -> None:
        x, y = self.take(2)
        in_place = isinstance(x, Compound)
        self.stack.append(x.augment(self.writer, symbol, y) if in_place else library.operate(self.writer, symbol, x, y))

    def do_slice(self, count: int) -> None:
        bounds = self.take(count)
        self.stack.append(Slice(*bounds))

    def do_set_item(self, _: None) -> None:
        value, owner, index = self.take(3)
        if not isinstance(owner, Compound):
            raise Unsupported("it uses an assignment to an outside thing, or to a part of a tuple or a list")
        owner.set_item(self.writer, library.subscript(index), value)

    def do_format(self, has_spec: bool) -> None:
        value, *spec = self.take(1 + has_spec)
        self.stack.append(messages.text(self.writer, value, *spec))

    def do_join(self, count: int) -> None:
        pieces = self.take(count)
        self.stack.append(messages.joined(self.writer, pieces))

    def do_match(self, count: int) -> None:
        subject, kind, names = self.take(3)
        self.stack.append(records.match(self.writer, subject, kind, count, [x.value for x in names]))

    def do_identical(self, negated: int) -> None:
        x, y = self.take(2)
        if y != Known(None) or x is CONFLICT:
            raise Unsupported("it uses `is` with something other than None")
        answer = records.is_none(self.writer, x)
        self.stack.append(self.writer.negation(answer) if negated else answer)

    def do_contains(self, negated: int) -> None:
        found = library.contains(self.writer, *self.take(2))
        self.stack.append(self.writer.negation(found) if negated else found)

    def do_keywords(self, _: None) -> None:
        self.keywords = tuple(name.value for name in self.stack.pop())

    def do_call(self, count: int) -> None:
        names, self.keywords = self.keywords, ()
        keywords = dict(zip(names, self.take(len(names))))
        callee, *args = self.take(count - len(names) + 1)
        self.stack.append(self.writer.call(callee, args, keywords))


def _literal(value: Any) -> Any:
    if type(value) is slice:
        return Slice(*map(Known, (value.start, value.stop, value.step)))
    return (
        tuple(map(_literal, value)) if type(value) in (tuple, frozenset) and len(value) <= MAX_ITEMS else Known(value)
    )


# What an instruction returns when no lane goes on to the next.
LEFT = object()
_INNER = "a comprehension, or an inner function with defaults, annotations or the variables around it"
_CONSTRUCTS = {
    **dict.fromkeys(("SET_FUNCTION_ATTRIBUTE", "LOAD_CLOSURE", "LOAD_FAST_AND_CLEAR"), _INNER),
    **dict.fromkeys(("STORE_GLOBAL", "STORE_DEREF"), "an assignment to an outside thing, or a variable that it shares"),
    "STORE_ATTR": "an assignment to an attribute",
    **dict.fromkeys(("MATCH_SEQUENCE", "MATCH_MAPPING"), "a pattern for a sequence or a mapping"),
    **dict.fromkeys(("YIELD_VALUE", "RETURN_GENERATOR"), "yield"),
    **dict.fromkeys(("BUILD_MAP", "BUILD_CONST_KEY_MAP", "BUILD_SET"), "a dict or a set"),
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), "with"),
    "CALL_FUNCTION_EX": "a call with **",
    "IMPORT_NAME": "import",
}
