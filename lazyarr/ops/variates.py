"""The distributions of `counter_rng`, as operations on a position, a stream, a key and then their parameters.

Each is a pure function, rejections and all: attempt `k` reads block `k` of its `Counter`, and a lane keeps the first
that it accepts. So a number is the same in any vector and on any thread, and nothing is carried to the next number.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import BOOL, F32, F64, I32, I64, U32, U64, Type
from lazyarr.ops import table
from lazyarr.ops.elementary import cos, exp, log, log1p
from lazyarr.ops.philox import Counter

# No method here rejects a third of its attempts, so only a NaN among its parameters gets this far.
MAX_ATTEMPTS = 64
# Counts with a smaller mean are found by adding up their chances. Hörmann's constants hold from here on.
LARGE_MEAN = 10
_WORD = 0xFFFFFFFF


def _sqrt(x: Value) -> Value:
    return x.builder.apply("sqrt", x)


def _least(x: Value, y: Value | float) -> Value:
    return x.builder.apply("min", x, y)


def _at_least(x: Value, least: float) -> Value:
    return x.builder.apply("max", x, least)


# Numbers from one block


def unit(bits: Value, type: Type = F64) -> Value:
    """A multiple of 2**-52 or 2**-23 in [0, 1), from the top bits. Placing them in [1, 2) needs no conversion."""
    if type is F32:
        return ((bits >> 41).to(U32) | 0x7F << 23).bitcast(F32) - 1
    return ((bits >> 12) | 0x3FF << 52).bitcast(F64) - 1


def _positive_unit(bits: Value, type: Type) -> Value:
    """In (0, 1], for a logarithm. A float32 takes 31 bits, which it has near 0, and so reaches further into tails."""
    return 1 - unit(bits) if type is F64 else ((bits >> 33).to(I32).to(F32) + 0.5) * 2.0**-31


def exponential(bits: Value, type: Type) -> Value:
    return 0 - log(_positive_unit(bits, type))


def normal(low: Value, high: Value, type: Type) -> Value:
    """The method of Box and Muller."""
    return _sqrt(-2 * log(_positive_unit(low, type))) * cos(unit(high, type) * (2 * math.pi))


def _times_count(x: Value, largest: Value) -> tuple[Value, Value]:
    """The upper and the lower 64 bits of x * (largest + 1)."""
    (a, b), (c, d) = (x >> 32, x & _WORD), (largest >> 32, largest & _WORD)
    middle = a * d + (b * d >> 32)
    upper, lower = a * c + (middle >> 32) + ((middle & _WORD) + b * c >> 32), x * largest + x
    return upper + (lower < x).to(U64), lower


def up_to(counter: Counter, largest: Value) -> Value:
    """All 128 bits as a fraction of the range. No draw is rejected, and no value is off by 2**-64 of its chance."""
    (carried, _), (whole, rest) = (_times_count(x, largest) for x in counter.bits())
    return whole + (rest + carried < rest).to(U64)


def between(counter: Counter, first: Value, last: Value) -> Value:
    return first + up_to(counter, (last - first).bitcast(U64)).bitcast(I64)


# Rejection


def _for_each_lane(start: Value, inputs: Sequence[Value]) -> Value:
    """What a loop carries must vary from its start, if it is to vary at all."""
    return start.builder.splat(start) if any(x.varying for x in inputs) else start


def _first_accepted(
    counter: Counter, parameter: Value, attempt: Callable[[Value, Value], tuple[Value, Value]]
) -> Value:
    """`attempt` makes a number of the type of `parameter` from a block, and says whether to accept it."""
    builder = parameter.builder

    def turn(state: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
        count, found, is_done = state
        number, is_accepted = attempt(*counter.after(count).bits())
        found, is_done = builder.select(is_done, found, number), is_done | is_accepted
        return builder.any_lane(~is_done) & (count < MAX_ATTEMPTS - 1), (count + 1, found, is_done)

    start = [_for_each_lane(builder.const(0, x), [*counter, parameter]) for x in (parameter.type, BOOL)]
    return builder.repeat_while([builder.const(0, U64), *start], turn)[1]


def _raised_gamma(counter: Counter, shape: Value) -> tuple[Value, Value]:
    """The method of Marsaglia and Tsang (2000) needs a shape of 1 or more, so a smaller one is raised by 1.

    The second result is then exponential, and else 0. The gamma number is `first * exp(-second / shape)`.
    """
    builder, type, is_small = shape.builder, shape.type, shape < 1
    d = builder.select(is_small, shape + 1, shape) - 1 / 3
    c = 1 / (3 * _sqrt(d))

    def attempt(low: Value, high: Value) -> tuple[Value, Value]:
        x = normal(low, high & _WORD << 32, type)
        w = c * x
        # This is 1 - v + log(v) for v = (1 + w)**3, without the 1 that would round a large shape's terms away.
        bound = 0.5 * x * x + d * (3 * (log1p(w) - w) - w * w * (3 + w))
        return d * ((1 + w) * (1 + w) * (1 + w)), (w > -1) & (log(_positive_unit(high << 32, type)) < bound)

    def lowering() -> list[Value]:
        return [exponential(counter.after(MAX_ATTEMPTS).bits()[0], type)]

    return _first_accepted(counter, d, attempt), builder.rarely(is_small, lowering, [builder.const(0, type)])[0]


def gamma(counter: Counter, shape: Value) -> Value:
    builder, (raised, lowering) = shape.builder, _raised_gamma(counter, shape)

    def lowered() -> list[Value]:
        return [builder.select(shape > 0, raised * exp(-lowering / shape), 0)]

    return builder.rarely(shape < 1, lowered, [raised])[0]


def beta(counter: Counter, a: Value, b: Value) -> Value:
    """x / (x + y) for two gamma numbers. Only the ratio of their factors is formed, as each may underflow."""
    (x, x_lowering), (y, y_lowering) = _raised_gamma(counter, a), _raised_gamma(counter.after(2 * MAX_ATTEMPTS), b)
    least = _least(a, b)

    def lowered() -> list[Value]:
        return [y * exp((x_lowering * (least / a) - y_lowering * (least / b)) / least)]

    return 1 / (1 + a.builder.rarely(least < 1, lowered, [y])[0] / x)


# Counts


def _by_inversion(counter: Counter, chance: Value, ratio: Callable[[Value], Value]) -> Value:
    """`chance` is that of 0, and `ratio(k)` that of `k` to `k - 1`. Their rounded sum may never reach 1."""
    builder = chance.builder

    def turn(state: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
        k, count, rest, chance = state
        goes_on = (rest >= chance) & (chance > 2.0**-60)
        following = builder.select(goes_on, chance * ratio(k), 0)
        return builder.any_lane(goes_on), (k + 1, count + builder.select(goes_on, one, 0), rest - chance, following)

    one = builder.const(1, F64)
    start = [_for_each_lane(x, [*counter, chance]) for x in (builder.const(0, F64), unit(counter.bits()[0]), chance)]
    return builder.repeat_while([one, *start], turn)[1]


def _log_poisson(k: Value, mean: Value) -> Value:
    """The logarithm of the chance of `k`, by Stirling's formula around the mean, so that no large terms cancel."""
    x, excess = k + 1, k + 1 - mean
    square = 1 / (x * x)
    correction = (1 / 12 - (1 / 360 - (1 / 1260 - square * (1 / 1680)) * square) * square) / x
    for n in range(1, 8):  # The series is good to 1e-11 after these.
        exact = math.lgamma(n) - (n - 0.5) * math.log(n) + n - 0.5 * math.log(2 * math.pi)
        correction = k.builder.select(x.eq(n), exact, correction)
    return excess - x * log1p(excess / mean) + 0.5 * log(x / (2 * math.pi * mean * mean)) - correction


def _by_rejection(
    counter: Counter, a: Value, b: Value, centre: Value, height: Value, log_chance: Callable[[Value], Value]
) -> Value:
    """Hörmann's transformed rejection (1993). `log_chance` is a NaN above the largest count."""

    def attempt(low: Value, high: Value) -> tuple[Value, Value]:
        u = unit(low) - 0.5
        edge = 0.5 - abs(u)
        k = u.builder.apply("floor", (2 * a / edge + b) * u + centre)
        return k, (k >= 0) & (log(_positive_unit(high, F64) * height / (a / (edge * edge) + b)) <= log_chance(k))

    return _first_accepted(counter, centre, attempt)


def _by_size(mean: Value, small: Callable[[], Value], large: Callable[[], Value]) -> Value:
    """Each method runs only if a lane needs it, and must then put up with the parameters of the others."""
    builder = mean.builder
    (count,) = builder.rarely(mean < LARGE_MEAN, lambda: [small()], [builder.const(0, F64)])
    return builder.rarely(mean >= LARGE_MEAN, lambda: [large()], [count])[0].to(I64)


def poisson(counter: Counter, mean: Value) -> Value:
    def large() -> Value:
        lam = _at_least(mean, LARGE_MEAN)
        b = 0.931 + 2.53 * _sqrt(lam)
        height = 1.1239 + 1.1328 / (b - 3.4)
        return _by_rejection(counter, 0.02483 * b - 0.059, b, lam + 0.43, height, lambda k: _log_poisson(k, lam))

    small = _least(mean, LARGE_MEAN)
    return _by_size(mean, lambda: _by_inversion(counter, exp(-small), lambda k: small / k), large)


def binomial(counter: Counter, trials: Value, chance: Value) -> Value:
    """The rarer outcome is counted."""
    builder, total, rare = chance.builder, trials.to(F64), _least(chance, 1 - chance)
    is_large = total * rare >= LARGE_MEAN

    def small() -> Value:
        n = builder.select(is_large, 0, total)
        return _by_inversion(counter, exp(n * log1p(-rare)), lambda k: (n - (k - 1)) / k * (rare / (1 - rare)))

    def large() -> Value:
        n, p = builder.select(is_large, total, 2 * LARGE_MEAN), builder.select(is_large, rare, 0.5)
        spread = _sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * spread

        def log_weight(k: Value) -> Value:  # Successes and failures are two Poisson counts with a given sum.
            return builder.select(k <= n, _log_poisson(k, n * p) + _log_poisson(n - k, n * (1 - p)), math.nan)

        peak = log_weight(builder.apply("floor", (n + 1) * p))
        a, height = 0.0248 * b - 0.0873 + 0.01 * p, (2.83 + 5.1 / b) * spread
        return _by_rejection(counter, a, b, n * p + 0.5, height, lambda k: log_weight(k) - peak)

    count = _least(_by_size(total * rare, small, large), trials)
    return builder.select(chance > 0.5, trials - count, count)


# The operations. A draw that needs only 64 bits has one for either half of the block.


def _add(name: str, sampler: Callable[..., Value]) -> str:
    def expansion(args: Sequence[Any]) -> Value:
        return sampler(Counter(*(x.to(U64) for x in args[:3])), *args[3:])

    table.add(f"philox_{name}", expansion)
    return f"philox_{name}"


def _halves(name: str, sampler: Callable[[Value], Value]) -> tuple[str, ...]:
    return _add(f"{name}_low", lambda x: sampler(x.bits()[0])), _add(f"{name}_high", lambda x: sampler(x.bits()[1]))


# These are by the bytes of the float.
UNIT = {8: _halves("unit", unit), 4: _halves("unit32", lambda bits: unit(bits, F32))}
EXPONENTIAL = {
    8: _halves("exponential", lambda bits: exponential(bits, F64)),
    4: _halves("exponential32", lambda bits: exponential(bits, F32)),
}
NORMAL = {
    8: (_add("normal", lambda counter: normal(counter.bits()[0], counter.bits()[1], F64)),),
    4: _halves("normal32", lambda bits: normal(bits, bits << 32, F32)),
}
UP_TO, GAMMA, BETA = (_add("integers", up_to),), (_add("gamma", gamma),), (_add("beta", beta),)
POISSON, BINOMIAL = (_add("poisson", poisson),), (_add("binomial", binomial),)
BETWEEN, KEY = (_add("between", between),), _add("key", lambda counter: counter.bits()[0])
