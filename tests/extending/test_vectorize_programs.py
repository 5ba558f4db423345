"""Random functions with tangled control flow agree with Python in every lane."""

import os
import random

import numpy as np
import pytest

import lazyarr as la

INTEGERS, FLOATS = ["a", "b", "c"], ["x", "y"]


def integer(rng, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([*INTEGERS, *INTEGERS, str(rng.randint(-9, 9))])
    p, q = integer(rng, depth - 1), integer(rng, depth - 1)
    forms = [f"{p} + {q}", f"{p} - {q}", f"{p} * {q} % 101", f"{p} // (abs({q}) + 1)", f"{p} ^ {q}", f"{p} % 4"]
    return f"({rng.choice([*forms, f'min({p}, {q})', f'{p} and {q}', f'{p} if {condition(rng, 0)} else {q}'])})"


def real(rng):
    p, q = rng.choice(FLOATS), rng.choice([*FLOATS, integer(rng, 1), "0.25"])
    return rng.choice([f"{p} + {q}", f"{p} * 0.5 - {q}", f"max({p}, {q})", f"{p} / (abs({q}) + 1)", integer(rng, 1)])


def condition(rng, depth=1):
    if depth and rng.random() < 0.4:
        return f"({condition(rng, 0)} {rng.choice(['and', 'or', 'and not'])} {condition(rng, 0)})"
    left = rng.choice([*INTEGERS, *FLOATS])
    return rng.choice([f"{left} < {integer(rng, depth)}", f"{rng.choice(INTEGERS)} % 3", f"-4 < {left} <= b"])


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        choice = rng.random() * (1 if depth else 0.45)
        if choice < 0.25:
            lines.append(f"{rng.choice(INTEGERS)} = {integer(rng)}")
        elif choice < 0.35:
            lines.append(f"{rng.choice(FLOATS)} = {real(rng)}")
        elif choice < 0.45:
            leave = rng.choice(["break", "continue"] * 2 * in_loop + [f"return {integer(rng)}, {rng.choice(FLOATS)}"])
            lines += [f"if {condition(rng)}:", f"    {leave}"]
        else:
            counter = f"k{depth}"
            head = rng.choice(
                [
                    [f"if {condition(rng)}:"],
                    [f"for {rng.choice([*INTEGERS, '_'])} in range({integer(rng, 0)} % 3, {integer(rng, 1)} % 7):"],
                    [f"{counter} = 0", f"while {counter} < 5 and {condition(rng)}:", f"    {counter} += 1"],
                ]
            )
            lines += head + [f"    {x}" for x in block(rng, depth - 1, in_loop or not head[0].startswith("if"))]
            if rng.random() < 0.3:
                lines += ["else:", *(f"    {x}" for x in block(rng, depth - 1, in_loop))]
    return lines


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAZYARR_TEST_PROGRAMS", "10"))))
def test_a_random_function(seed):
    rng = random.Random(seed)
    body = ["c, y = 1, 0", *block(rng, 3, False), *block(rng, 2, False), "return a + b + c, x + y"]
    source, namespace = "\n    ".join(["def function(a, b, x):", *body]), {}
    exec(source, namespace)
    values = np.random.default_rng(seed)
    args = values.integers(-9, 10, 70), values.integers(-9, 10, 70), values.uniform(-9, 9, 70)
    with la.profile() as profile:
        actual = la.get(la.vectorize(namespace["function"], otypes="ld")(*args))
    assert not profile.fallbacks, source
    np.testing.assert_array_equal(actual, np.vectorize(namespace["function"], otypes="ld")(*args), source)
