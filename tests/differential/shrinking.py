"""Makes a failing program shorter, by dropping lines and replacing expressions by their own parts."""

import ast
import time

from tests.differential.lockstep import Disagreement, replay

MAX_SECONDS = 5


def _kind_of_failure(lines, settings):
    try:
        replay("\n".join(lines), **settings)
    except Disagreement as error:
        return str(error).partition(":")[0]
    except Exception:  # NumPy rejects what is left of the program.
        return None
    return None


def _simpler_lines(line):
    for outer in ast.walk(ast.parse(line)):
        if isinstance(outer, ast.Call | ast.BinOp | ast.Subscript | ast.Compare):
            for inner in ast.walk(outer):
                if inner is not outer and isinstance(inner, ast.Call | ast.Subscript | ast.Name):
                    yield (
                        line[: outer.col_offset]
                        + line[inner.col_offset : inner.end_col_offset]
                        + line[outer.end_col_offset :]
                    )


def _candidates(lines):
    for number in reversed(range(len(lines))):
        yield lines[:number] + lines[number + 1 :]
    for number, line in enumerate(lines):
        for simpler in _simpler_lines(line):
            yield [*lines[:number], simpler, *lines[number + 1 :]]


def shrink(lines, settings):
    """The result fails in the same way. It may have lost a guard, such as that against an invalid cast."""
    kind, deadline = _kind_of_failure(lines, settings), time.monotonic() + MAX_SECONDS
    tried, progress = set(), kind is not None
    while progress:
        progress = False
        for candidate in _candidates(lines):
            if time.monotonic() > deadline:
                break
            if tuple(candidate) not in tried and _kind_of_failure(candidate, settings) == kind:
                lines, progress = candidate, True
                break
            tried.add(tuple(candidate))
    return lines
