"""Runs one-line programs on NumPy and on lazyarr, and compares what they give.

In a program `np` is the library under test and `onp` is NumPy. The names in `DATA` are fresh arrays of that
library, and the same with an `h` in front are NumPy's.
"""

import ast
import copy
import functools
import math
import pickle
import warnings

import numpy as onp
import pytest

import lazyarr as la
from lazyarr.frontend.array import Array, Scalar

_rng = onp.random.default_rng(0)
DATA = {
    "v": _rng.normal(size=11),
    "w": _rng.random(11) + 0.5,
    "m": _rng.normal(size=(5, 7)),
    "sq": _rng.normal(size=(6, 6)) + 6 * onp.eye(6),
    "t": _rng.normal(size=(4, 5, 3)),
    "f": onp.asfortranarray(_rng.normal(size=(5, 7)).astype("f4")),
    "z": _rng.normal(size=(3, 4)) + 1j * _rng.normal(size=(3, 4)),
    "i": _rng.integers(-9, 9, (5, 7)),
    "k": onp.array([3, 0, -1, 2, 2, 4, 1, 0, 3]),
    "u": _rng.integers(0, 255, 13).astype("u1"),
    "b": _rng.random((5, 7)) < 0.5,
    "n": onp.array([[1, onp.nan, 3, -2], [onp.nan] * 4, [0.5, 7, onp.nan, 7]]),
    "e": onp.ones((0, 3)),
    "o": onp.array(2.5),
}
# Everything compiled; small and large arrays mixed; everything through NumPy.
EAGER_SIZES = (0, 10, 16384)


def programs(text):
    return pytest.mark.parametrize("program", [line.strip() for line in text.splitlines() if line.strip()])


def outcome(module, program):
    tree = ast.parse(program.replace("\\n", "\n"))
    scope = {"np": module, "onp": onp, "copy": copy, "math": math, "pickle": pickle}
    for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}:
        if name in DATA:
            scope[name] = module.array(DATA[name])
        elif name[0] == "h" and name[1:] in DATA:
            scope[name] = DATA[name[1:]].copy("K")
    *statements, last = tree.body
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            exec(compile(ast.Module(statements, []), "program", "exec"), scope)
            return described(eval(compile(ast.Expression(last.value), "program", "eval"), scope))
        except (NameError, AssertionError):
            raise
        except Exception as error:
            return error


def described(value):
    """With each array as (kind, values, C order, Fortran order, writeable)."""
    if isinstance(value, tuple | list):
        return [described(x) for x in value]
    if isinstance(value, Scalar | onp.generic):
        return "scalar", onp.array(value)
    if isinstance(value, Array | onp.ndarray):
        flags = value.flags
        kind = "array" if isinstance(value, Array) or type(value) is onp.ndarray else type(value).__name__
        return kind, onp.array(value), flags.c_contiguous, flags.f_contiguous, flags.writeable
    return type(value).__name__, onp.array(value)


def assert_same(got, want):
    if isinstance(got, Exception) and not (isinstance(want, Exception) and isinstance(got, type(want))):
        raise got
    if isinstance(want, Exception):
        assert isinstance(got, Exception), f"NumPy raises {want!r}"
    elif isinstance(want, list):
        assert isinstance(got, list) and len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair)
    else:
        assert (got[0], got[1].dtype, got[1].shape, *got[2:]) == (want[0], want[1].dtype, want[1].shape, *want[2:])
        if want[1].dtype.kind in "fc":
            tolerance = 16 * float(onp.finfo(want[1].dtype).eps)
            scale = float(onp.abs(want[1][onp.isfinite(want[1])]).max(initial=0))
            onp.testing.assert_allclose(got[1], want[1], rtol=tolerance, atol=tolerance * min(scale, 1))
        else:
            onp.testing.assert_array_equal(got[1], want[1])


def check(program, fuses=None):
    """With `fuses`, the program must launch a kernel and fall back nowhere when everything is compiled."""
    want = outcome(onp, program)
    for size in EAGER_SIZES:
        watched = fuses and size == 0
        with la.config(eager_size=size), la.profile() if watched else la.config() as profile:
            try:
                assert_same(outcome(la, program), want)
            except Exception as error:
                error.add_note(f"with eager_size={size}")
                raise
        if watched:
            assert not isinstance(want, Exception), want
            assert profile.launches and not profile.fallbacks, profile


def check_error(program):
    assert isinstance(outcome(onp, program), Exception)
    check(program)


check_fused = functools.partial(check, fuses=True)
