"""Each pattern has its stated structure, NumPy's values on awkward shapes, and bits that ignore the threads."""

import warnings

import numpy as np
import pytest

import lazyarr as la
from tests.fusion.patterns import PATTERNS

each_pattern = pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)

# The shape of the memory, given the pattern's own, and the slice of it on each axis.
AWKWARD = {
    "prime": (lambda shape: [(131,), (37, 67), (7, 13, 19)][len(shape) - 1], slice(None)),
    "tiny": (lambda shape: (3, 2, 1)[: len(shape)], slice(None)),
    "empty": (lambda shape: (0, *shape[1:]), slice(None)),
    "strided": (lambda shape: [min(2 * n, 140) for n in shape], slice(1, None, 2)),
    "reversed": (lambda shape: [min(n, 70) for n in shape], slice(None, None, -1)),
}


def inputs_of(pattern, shape):
    rng = np.random.default_rng(0)
    return [rng.random(shape) for _ in range(pattern.inputs)]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_close(results, expected):
    for got, wanted in zip(as_tuple(results), as_tuple(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-12, strict=True)


@each_pattern
def test_structure(pattern):
    inputs = inputs_of(pattern, pattern.shape)
    arrays = [la.asarray(x) for x in inputs]
    with la.profile() as profile:
        results = la.get(pattern.run(la, *arrays))
    assert_close(results, pattern.run(np, *inputs))
    assert len(profile.launches) == pattern.launches
    assert sum(launch.temporary_bytes for launch in profile.launches) <= pattern.temporaries * inputs[0].nbytes
    assert profile.fallbacks == []
    for array, original in zip(arrays, inputs):
        np.testing.assert_array_equal(array.get(), original)


@pytest.mark.parametrize("kind", AWKWARD)
@each_pattern
def test_values_on_awkward_shapes(pattern, kind):
    resize, part = AWKWARD[kind]
    inputs, key = inputs_of(pattern, resize(pattern.shape)), (part,) * len(pattern.shape)
    arrays = [la.asarray(x)[key] for x in inputs]
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = pattern.run(np, *(x[key] for x in inputs))
        except ValueError:
            assert kind == "empty"
            with pytest.raises(ValueError):
                la.get(pattern.run(la, *arrays))
        else:
            assert_close(la.get(pattern.run(la, *arrays)), expected)


@pytest.mark.cpu_only
@each_pattern
def test_bits_do_not_depend_on_threads(pattern):
    # Large enough for the threads to be woken. Those that pair all rows with all rows are so already.
    longer = 8 if np.prod(pattern.shape) > 20_000 else 1
    arrays = [la.asarray(x) for x in inputs_of(pattern, (longer * pattern.shape[0], *pattern.shape[1:]))]
    outcomes = set()
    for threads in (1, 2, 7):
        with la.config(threads=threads):
            outcomes.add(tuple(x.tobytes() for x in as_tuple(la.get(pattern.run(la, *arrays)))))
    assert len(outcomes) == 1
