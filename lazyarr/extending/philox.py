"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and the operations that turn its bits into numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32, F64, U32, U64
from lazyarr.ops import elementary, table

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORD = 0xFFFFFFFF


def block(index: Value, stream: Value, key: Value) -> tuple[Value, Value]:
    """128 bits for the counter (index, stream). In each uint64 the low word comes first.

    Words are kept in 64 bits, with anything in the upper half, since a vector unit multiplies just the lower halves.
    """
    words, keys = [index, index >> 32, stream, stream >> 32], [key, key >> 32]
    for _ in range(ROUNDS):
        first, second = ((word & _WORD) * factor for word, factor in zip(words[::2], MULTIPLIERS))
        words = [(second >> 32) ^ (words[1] ^ keys[0]), second, (first >> 32) ^ (words[3] ^ keys[1]), first]
        keys = [half + step for half, step in zip(keys, KEY_STEPS)]
    return (words[0] & _WORD) | (words[1] << 32), (words[2] & _WORD) | (words[3] << 32)


def _unit(bits: Value) -> Value:
    """A multiple of 2**-52 in [0, 1), from the top bits. Placing them in a float in [1, 2) needs no conversion."""
    return ((bits >> 12) | 0x3FF << 52).bitcast(F64) - 1


def _unit32(bits: Value) -> Value:
    return ((bits >> 41).to(U32) | 0x7F << 23).bitcast(F32) - 1


def _normal(low: Value, high: Value) -> Value:
    """The method of Box and Muller."""
    radius = low.builder.apply("sqrt", -2 * elementary.log(1 - _unit(low)))
    return radius * elementary.cos(_unit(high) * (2 * math.pi))


def _times_count(x: Value, largest: Value) -> tuple[Value, Value]:
    """The upper and the lower 64 bits of x * (largest + 1)."""
    (a, b), (c, d) = (x >> 32, x & _WORD), (largest >> 32, largest & _WORD)
    middle = a * d + (b * d >> 32)
    upper, lower = a * c + (middle >> 32) + ((middle & _WORD) + b * c >> 32), x * largest + x
    return upper + (lower < x).to(U64), lower


def _up_to(low: Value, high: Value, largest: Value) -> Value:
    """All 128 bits as a fraction of the range. No draw is rejected, and no value is off by 2**-64 of its chance."""
    (whole, rest), (carried, _) = _times_count(high, largest), _times_count(low, largest)
    return whole + (rest + carried < rest).to(U64)


def _add(name: str, finish: Callable[..., Value]) -> str:
    def expansion(args: Sequence[Any]) -> Value:
        return finish(*block(*(x.to(U64) for x in args[:3])), *args[3:])

    table.add(name, expansion)
    return name


# Each takes an index, a stream and a key. A draw that needs 64 bits has an operation for either half of the block.
UNIT = (_add("philox_low", lambda low, _: _unit(low)), _add("philox_high", lambda _, high: _unit(high)))
UNIT32 = (_add("philox_low32", lambda low, _: _unit32(low)), _add("philox_high32", lambda _, high: _unit32(high)))
NORMAL = (_add("philox_normal", _normal),)
UP_TO = (_add("philox_integers", _up_to),)
