"""The interpreter has the bits of a fused kernel, whatever the shape."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyarr as la
from lazyarr.engine import evaluation
from lazyarr.frontend.recording.operands import elementwise
from lazyarr.runtime import inner_loops, jit, loop_library
from tests.differential.lockstep import assert_same_bits

pytestmark = pytest.mark.cpu_only

EXTENTS = [1, 2, 3, 4, 5, 9, 15, 16, 17, 33, 64, 100, 255, 257, 700, 1030, 2500, 9001, 17_000, 70_000]
shapes = st.lists(st.sampled_from(EXTENTS), min_size=1, max_size=4).filter(lambda x: 300 <= math.prod(x) <= 1 << 20)
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def sample(shape, code):
    rng = np.random.default_rng(math.prod(shape))
    real, imaginary = rng.normal(size=(2, *shape)) * 10 ** rng.uniform(0, 3, shape)
    return (real + 1j * imaginary if code in "FD" else real > 0 if code == "?" else real).astype(code)


def assert_both_ways_agree(function, *hosts):
    results = []
    for planned in (False, True):
        evaluation.plans.clear()
        with pytest.MonkeyPatch.context() as patch, la.config(eager_size=256), la.profile() as profile:
            patch.setattr(evaluation, "repays_a_plan", lambda *_, planned=planned: planned)
            results.append(la.get(function(*map(la.array, hosts))))
        assert bool(profile.launches) == planned and bool(profile.unfused) != planned
    assert_same_bits(*results)


REDUCTIONS = [*itertools.product(["sum"], "ddffDFi"), *itertools.product(["var", "max", "prod"], "df"), ("any", "?")]


@seeded
@given(shapes, st.sampled_from(REDUCTIONS), st.data())
def test_reductions(shape, reduction, data):
    name, code = reduction
    axes = tuple(data.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1)))
    assert_both_ways_agree(lambda x: getattr(x + x[::-1], name)(axes, keepdims=True), sample(shape, code))


@seeded
@given(shapes, st.data())
def test_masked_deviations(shape, data):
    axes = tuple(data.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1)))
    assert_both_ways_agree(lambda x: x.var(axes, keepdims=True, where=x > -2), sample(shape, "d"))


@seeded
@given(shapes, st.sampled_from(["argmin", "argmax", "cumsum", "cumsum", "cumprod"]), st.sampled_from("dflh"), st.data())
def test_positions_and_scans(shape, name, code, data):
    axis, host = data.draw(st.sampled_from([None, *range(len(shape))])), sample(shape, code)
    if name.startswith("arg"):
        host = host.clip(-90, 90)  # for ties
        host.flat[host.size // 2 :: 77] = np.nan if code in "fd" and len(shape) % 2 else 90
    assert_both_ways_agree(lambda x: getattr(-x, name)(axis), host)


@pytest.mark.parametrize("code", "dfl")
@pytest.mark.parametrize("shape", [(9000,), (262_143,), (262_144,), (400_001,), (500, 701), (3, 100_003)])
@pytest.mark.parametrize("bins", [300, 40_000])
def test_scatters(shape, code, bins):
    def function(target, places, values):
        la.add.at(target, places, values * 3)
        return target

    places = np.random.default_rng(0).integers(-bins, bins, shape)
    results = []
    for planned in (False, True):
        evaluation.plans.clear()
        with pytest.MonkeyPatch.context() as patch, la.config(eager_size=256):
            patch.setattr(evaluation, "repays_a_plan", lambda *_, planned=planned: planned)
            results.append(function(*map(la.array, (sample((bins,), code), places, sample(shape, code)))).get())
    assert_same_bits(*results)


def test_each_built_loop_has_the_bits_of_this_processors_kernel():
    if not inner_loops._library():
        pytest.skip(f"no loops are built for {jit.host().cpu}")
    odd = [0.0, -0.0, 1, -1, 0.5, 1e-310, 1e-40, 1e30, 1e300, np.inf, -np.inf, np.nan]
    for name, codes in loop_library.usual_loops():
        *inputs, output = dtypes = tuple(map(np.dtype, codes))
        assert inner_loops.built(name, dtypes), (name, codes)
        with np.errstate(all="ignore"):
            hosts = [
                np.roll(np.append(sample((1000,), x.char), np.array(odd).astype(x)), k) for k, x in enumerate(inputs)
            ]
        hosts[-1] = abs(hosts[-1]) % 40 if (name, codes) == ("power", "lll") else hosts[-1]

        def function(*arrays, name=name, inputs=inputs, output=output):
            return elementwise(name, output, arrays, inputs)

        assert_both_ways_agree(function, *hosts)
