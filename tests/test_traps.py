"""Programs that lazy or fused evaluation is apt to get wrong give NumPy's outcome.

A case in traps/ is a `# title` line and a program whose last line is its result. In it `np` is the
library under test and `onp` is NumPy. Shape, dtype, value and exception type must agree.
"""

import ast
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy
import pytest

import lazyarr as la
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE

# Only there to end a case that hangs or has gone exponential.
SECONDS = 120

both_ways = pytest.mark.parametrize("eager_size", [DEFAULT_EAGER_SIZE, 0], ids=["default", "compiled"])


def cases(name):
    blocks = (Path(__file__).parent / "traps" / name).read_text().strip().split("\n\n")
    return [pytest.param(block, id=block.splitlines()[0].removeprefix("# ")) for block in blocks]


def outcome(module, program):
    """The program's results as NumPy arrays, or the exception that it raised."""
    *statements, last = ast.parse(program).body
    scope = {"np": module, "onp": numpy}
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(compile(ast.Module(statements, []), "case", "exec"), scope)
            result = eval(compile(ast.Expression(last.value), "case", "eval"), scope)
            return [numpy.array(x) for x in (result if isinstance(result, tuple) else (result,))]
    except (TypeError, ValueError, IndexError, FloatingPointError) as error:
        return error


def assert_same_outcome(program):
    got, want = outcome(la, program), outcome(numpy, program)
    assert isinstance(got, type(want)), f"got {got!r}, want {want!r}"
    if isinstance(want, Exception):
        return
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind in "fc":
            numpy.testing.assert_allclose(ours, theirs, rtol=8 * float(numpy.finfo(theirs.dtype).eps), strict=True)
        else:
            numpy.testing.assert_array_equal(ours, theirs, strict=True)


@both_ways
@pytest.mark.parametrize("program", cases("semantics.txt"))
def test_semantics(program, eager_size):
    with la.config(eager_size=eager_size):
        assert_same_outcome(program)


@both_ways
@pytest.mark.parametrize("program", cases("scale.txt"))
def test_scale(program, eager_size):
    """These fork, hold gigabytes or could hang, so each gets a process of its own."""
    settings = {"LAZYARR_EAGER_SIZE": str(eager_size), "LAZYARR_DEVICE": la.empty(0).device}
    command = [sys.executable, __file__, program]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=SECONDS)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    assert_same_outcome(sys.argv[1])
