"""numexpr's language. Python's parser reads it, and only what is on the lists here becomes a program."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

MAX_LENGTH = 20_000
MAX_DEPTH = 1000

Function = Callable[..., Any]

UNARY: dict[type[ast.AST], np.ufunc] = {ast.USub: np.negative, ast.UAdd: np.positive, ast.Invert: np.invert}
BINARY: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
}
COMPARISONS: dict[type[ast.AST], np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
REDUCTIONS = ("sum", "prod", "min", "max")
# The number of arguments of each function.
FUNCTIONS = {
    **dict.fromkeys("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh".split(), 1),
    **dict.fromkeys("log log10 log2 log1p exp expm1 sqrt abs sign ceil floor trunc round".split(), 1),
    **dict.fromkeys("isnan isinf isfinite signbit conj real imag copy ones_like".split(), 1),
    **dict.fromkeys("arctan2 fmod hypot nextafter copysign maximum minimum complex contains".split(), 2),
    "where": 3,
}


class ExpressionError(SyntaxError, ValueError, TypeError):
    """Text that is not in the language. numexpr raises one of the three for it, so this is all of them."""


class Step(NamedTuple):
    """Takes `arity` values off the stack and puts one on. `name` is "variable", "constant" or a function's."""

    name: str
    arity: int
    detail: Any = None  # the variable's number, the constant, or the axis of a reduction
    is_operator: bool = False


class Program(NamedTuple):
    names: tuple[str, ...]  # of the variables, sorted
    steps: tuple[Step, ...]


class _Refusal(Exception):
    def __init__(self, message: str, node: ast.AST) -> None:
        self.message, self.node = message, node


def parse(text: str) -> Program:
    if len(text) > MAX_LENGTH:
        message = f"the expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}"
        raise ExpressionError(message, ("<expression>", 1, 41, text[MAX_LENGTH - 40 : MAX_LENGTH + 1]))
    text = text.strip()
    try:
        return translate(ast.parse(text, "<expression>", "eval").body)
    except SyntaxError as error:
        message, place = error.msg, (error.lineno or 1, error.offset or 1, error.text or text)
    except ValueError as error:  # a null character, or half of a surrogate pair
        at = getattr(error, "start", text.find("\0"))
        message, place = "this character is not allowed", (1, at + 1, text.encode("ascii", "replace").decode())
    except (RecursionError, MemoryError):
        message, place = f"the expression is nested more than {MAX_DEPTH} deep", (1, 1, text[:80])
    except _Refusal as refusal:
        node: Any = refusal.node
        line = text.encode().splitlines()[node.lineno - 1]
        message, place = refusal.message, (node.lineno, len(line[: node.col_offset].decode()) + 1, line.decode())
    raise ExpressionError(f"{message}, at column {place[1]}", ("<expression>", *place))


def translate(tree: ast.expr) -> Program:
    """The steps come out last first, which needs no recursion."""
    steps, stack = [], [(tree, 1)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_DEPTH:
            raise _Refusal(f"the expression is nested more than {MAX_DEPTH} deep", node)
        step, operands = _step(node)
        steps.append(step)
        stack += [(operand, depth + 1) for operand in operands]
    names = sorted({step.detail for step in steps if step.name == "variable"})
    numbers = {name: number for number, name in enumerate(names)}
    steps = [x._replace(detail=numbers[x.detail]) if x.name == "variable" else x for x in reversed(steps)]
    return Program(tuple(names), tuple(steps))


def _step(node: ast.expr) -> tuple[Step, list[ast.expr]]:
    match node:
        case ast.Name(name) if not (name.startswith("__") and name.endswith("__")):
            return Step("variable", 0, name), []
        case ast.Constant(str(text)) if text.isascii():
            return Step("constant", 0, text.encode()), []
        case ast.Constant(int() | float() | complex() | bytes() | np.number() as value):
            return Step("constant", 0, value), []
        case ast.UnaryOp(op, operand) if type(op) in UNARY:
            return Step(UNARY[type(op)].__name__, 1, is_operator=True), [operand]
        case ast.BinOp(left, op, right) if type(op) in BINARY:
            return Step(BINARY[type(op)].__name__, 2, is_operator=True), [left, right]
        case ast.Compare(left, [op], [right]) if type(op) in COMPARISONS:
            return Step(COMPARISONS[type(op)].__name__, 2, is_operator=True), [left, right]
        case ast.Attribute(value, "real" | "imag" as part):
            return Step(part, 1), [value]
        case ast.Call(ast.Name(name), args, keywords) if name in REDUCTIONS:
            axes = [*args[1:], *(keyword.value for keyword in keywords)]
            if not args or len(axes) > 1 or any(keyword.arg != "axis" for keyword in keywords):
                raise _Refusal(f"{name} takes an array and at most an axis", node)
            return Step(name, 1, _axis(axes[0]) if axes else None), args[:1]
        case ast.Call(ast.Name(name), args, keywords):
            if name not in FUNCTIONS:
                raise _Refusal(f"there is no function {name!r}", node)
            if keywords or len(args) != FUNCTIONS[name]:
                raise _Refusal(f"{name} takes {FUNCTIONS[name]} positional argument(s)", node)
            return Step(name, len(args)), args
        case ast.BoolOp() | ast.UnaryOp() | ast.Compare(ops=[_, _, *_]):
            raise _Refusal("use &, | and ~ instead of and, or, not and chained comparisons", node)
    raise _Refusal("this is not allowed in an expression", node)


def _axis(node: ast.expr) -> int | None:
    if isinstance(node, ast.Constant) and (node.value is None or type(node.value) is int):
        return node.value
    raise _Refusal("the axis must be None or a number from 0 up", node)


class Term:
    """An expression that is built with Python's operators, from the variables of `E`."""

    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, tree: ast.expr) -> None:
        self.tree = tree

    def program(self) -> Program:
        try:
            return translate(self.tree)
        except _Refusal as refusal:
            raise ExpressionError(refusal.message) from None

    @property
    def real(self) -> Term:
        return Term(ast.Attribute(self.tree, "real"))

    @property
    def imag(self) -> Term:
        return Term(ast.Attribute(self.tree, "imag"))

    def __bool__(self) -> bool:
        raise TypeError("use &, | and ~ instead of and, or, not and chained comparisons")


class Variables:
    """Each attribute is the variable of that name."""

    def __getattr__(self, name: str) -> Term:
        if name.startswith("_"):
            raise AttributeError(name)
        return Term(ast.Name(name))


# Python's operator for each ufunc that has one.
OPERATORS: dict[str, Function] = {
    ufunc.__name__: getattr(operator, f"__{name}__")
    for ufunc, name in zip(
        (*UNARY.values(), *BINARY.values(), *COMPARISONS.values()),
        "neg pos invert add sub mul truediv floordiv mod pow lshift rshift and or xor lt le gt ge eq ne".split(),
    )
}


def _add_operators() -> None:
    def method(op: Any, reflected: bool) -> Function:
        def build(*operands: Any) -> Term:
            trees = [x.tree if isinstance(x, Term) else ast.Constant(x) for x in operands][:: -1 if reflected else 1]
            if op in UNARY:
                return Term(ast.UnaryOp(op(), trees[0]))
            return Term(
                ast.BinOp(trees[0], op(), trees[1]) if op in BINARY else ast.Compare(trees[0], [op()], trees[1:])
            )

        return build

    for op, ufunc in (UNARY | BINARY | COMPARISONS).items():
        name = OPERATORS[ufunc.__name__].__name__.rstrip("_")
        setattr(Term, f"__{name}__", method(op, reflected=False))
        if op in BINARY:
            setattr(Term, f"__r{name}__", method(op, reflected=True))


_add_operators()
