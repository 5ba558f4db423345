"""The arithmetic that every device must spell, and the instructions that have effects.

No operation has undefined behaviour but for the two noted at `div` and `rem`, and access to memory out of bounds.
"""

from typing import NamedTuple


class Primitive(NamedTuple):
    """An operation on operands of one type. Its result has that type too, unless it is a comparison."""

    arity: int
    kinds: str
    cost: int = 1  # in units of one vector addition


PRIMITIVES = {
    "add": Primitive(2, "iuf"),  # Integers wrap. Floats round once, to nearest.
    "sub": Primitive(2, "iuf"),
    "mul": Primitive(2, "iuf"),
    "div": Primitive(2, "iuf", 8),  # Integers truncate. The caller rules out x / 0 and MIN / -1.
    "rem": Primitive(2, "iu", 8),  # The remainder of `div`, under the same two conditions.
    "neg": Primitive(1, "iuf"),
    "abs": Primitive(1, "if"),
    "min": Primitive(2, "iuf"),  # a if a < b else b, so a NaN on either side gives b
    "max": Primitive(2, "iuf"),  # a if a > b else b
    "sqrt": Primitive(1, "f", 14),
    "fma": Primitive(3, "f"),  # Rounds once. Only for targets that have it: see `Builder.mad`.
    "floor": Primitive(1, "f"),
    "ceil": Primitive(1, "f"),
    "trunc": Primitive(1, "f"),
    "rint": Primitive(1, "f"),
    "copysign": Primitive(2, "f", 2),
    "and": Primitive(2, "biu"),
    "or": Primitive(2, "biu"),
    "xor": Primitive(2, "biu"),
    "not": Primitive(1, "biu"),
    "shl": Primitive(2, "iu"),  # The count is taken modulo the width.
    "shr": Primitive(2, "iu"),  # Arithmetic for signed types, logical for unsigned ones.
    "popcount": Primitive(1, "iu", 6),
    "clz": Primitive(1, "iu", 8),  # Leading zeros; the width for 0.
    "lt": Primitive(2, "biuf"),
    "le": Primitive(2, "biuf"),
    "eq": Primitive(2, "biuf"),
    "ne": Primitive(2, "biuf"),  # The only comparison that is true of a NaN.
}
COMPARISONS = frozenset({"lt", "le", "eq", "ne"})

# What is kept although nobody uses its result.
EFFECTS = frozenset(
    {"store", "store_lanes", "wait", "signal", "store_vector", "barrier", "atomic_add", "compare_and_swap"}
    | {"goto", "label", "set", "scatter", "call"}
)
