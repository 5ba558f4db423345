"""`counter_rng` inside `vectorize` and `kernel`: each element has a sequence of its own, wherever it runs."""

import threading
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy import stats

import lazyarr as la
from examples.kernels import transport
from lazyarr import lang
from lazyarr.kernels import choices
from lazyarr.ops import philox

WORD = 2**64 - 1


def bits(position, count, key):
    return philox.block(position, count, key)[0] & WORD


def unit(position, count, key):
    return (bits(position, count, key) >> 12) / 2**52


def waits(size, key):
    """How many numbers each element draws until one is below 0.2, and the one after that."""
    counts = [next(k for k in range(999) if unit(i, k, key) < 0.2) + 1 for i in range(size)]
    return [count + unit(i, count, key) for i, count in enumerate(counts)]


def wait(rng):
    count = 1
    while rng.random() >= 0.2:
        count += 1
    return count + rng.random()


@la.kernel
def fill(rng, out):
    for i, j in lang.parallel(*out.shape):
        out[i, j] = wait(rng)


def test_a_vectorized_function_draws_by_position_and_fuses(device):
    rng = la.random.counter_rng(3)
    function = la.vectorize(lambda x: x + wait(rng))
    with la.profile() as profile:
        first, second = ((function(la.zeros((7, 13))) * 2).get() for _ in range(2))
    assert len(profile.launches) == 2 and not profile.fallbacks
    assert (first / 2).ravel().tolist() == waits(91, bits(0, 0, 3))
    assert (second / 2).ravel().tolist() == waits(91, bits(0, 1, 3))


@pytest.mark.parametrize("size", [3, 5000])
def test_the_default_settings_give_the_same_at_any_size(size):
    rng = la.random.counter_rng(3)
    with la.config(eager_size=1 << 16):
        drawn = la.vectorize(lambda x, rng: wait(rng), excluded=[1])(np.zeros(size), rng)
    assert drawn[:3].tolist() == waits(3, bits(0, 0, 3))


def test_positions_are_in_c_order_whatever_the_layout():
    rng = la.random.counter_rng(3)
    drawn = la.vectorize(lambda x: wait(rng))(la.zeros((5, 9)).T)
    assert drawn.flags.f_contiguous and drawn.get().ravel().tolist() == waits(45, bits(0, 0, 3))


def test_a_kernel_draws_by_iteration(device):
    fill(la.random.counter_rng(3), out := la.empty((7, 13)))
    assert out.get().ravel().tolist() == waits(91, bits(0, 0, bits(0, 0, 3)))


@pytest.mark.parametrize("costs", [(1, 1), (1, 99)], ids=["lanes", "alone"])
def test_threads_and_lanes_change_nothing(costs, monkeypatch):
    monkeypatch.setattr(choices, "_costs", lambda _: (1000 * costs[0], 1000 * costs[1]))
    kernel, results = la.kernel(fill.__wrapped__), np.empty((3, 3, 9001))
    for threads, out in enumerate(results, 1):
        with la.config(threads=threads):
            kernel(la.random.counter_rng(3), out)
    assert (results == results[0]).all()
    assert results[0, 0, :200].tolist() == waits(200, bits(0, 0, bits(0, 0, 3)))


def test_no_loop_call_or_array_repeats_another(device):
    rng = la.random.counter_rng(1)
    draw = rng.random

    @la.kernel
    def steps(same, out):
        for t in range(len(out)):
            out[t, 0] = rng.random() + same.random()
            for i in lang.parallel(8):
                out[t, 1 + i] = draw() if i % 2 else same.random()
            if t % 2:
                for group, thread in lang.groups(2, 8):
                    before = rng.random()
                    lang.barrier()
                    out[t, 9 + 8 * group + thread] = before - rng.random()

    out = la.zeros((2, 4, 25))
    drawn = [rng.random(9), steps(rng, out[0]), steps(rng, out[1]), rng.random(9)][::3]
    values = np.concatenate([*la.get(drawn), out.get().ravel()])
    assert len(set(values[values != 0])) == 18 + 2 * (4 * 9 + 2 * 16)


def test_each_generator_counts_its_own_draws():
    class Pair(NamedTuple):
        common: Any
        other: Any

    @la.kernel
    def function(pair, extra, out):
        for i in lang.parallel(len(out)):
            for _ in range(extra + i % 3):
                out[i, 0] += pair.other.random()
            out[i, 1] = pair.common.random()

    results = np.zeros((2, 20, 2))
    for extra, out in enumerate(results):
        function(Pair(*la.random.counter_rng(0).spawn(2)), extra, out)
    assert (results[0, :, 1] == results[1, :, 1]).all() and (results[0, :, 0] < results[1, :, 0]).all()


def samples(rng, x):
    return (
        *(rng.random(dtype=np.float32), rng.uniform(-1, high=x), rng.standard_normal(), rng.normal(1, x)),
        *(rng.lognormal(sigma=0.5), rng.exponential(x), rng.standard_gamma(x, None, np.float32), rng.gamma(0.5, x)),
        *(rng.beta(x, 3), rng.normal(size=3).sum(), rng.poisson(10 * x), rng.binomial(9, 0.25)),
        *(rng.integers(-3, 4, dtype=np.int8), rng.integers(5, endpoint=True), rng.choice(4), rng.choice((1, 2, 3))),
    )


LAWS = [
    *(stats.uniform(), stats.uniform(-1, 3), stats.norm(), stats.norm(1, 2), stats.lognorm(0.5), stats.expon(0, 2)),
    *(stats.gamma(2), stats.gamma(0.5, 0, 2), stats.beta(2, 3), stats.norm(0, 3**0.5), stats.poisson(20)),
    *(stats.binom(9, 0.25), stats.randint(-3, 4), stats.randint(0, 6), stats.randint(0, 4), stats.randint(1, 4)),
]


@pytest.mark.on("cpu", "opencl")
def test_each_method_has_its_distribution(device):
    @la.kernel
    def function(rng, x, out):
        for i in lang.parallel(len(out)):
            out[i] = samples(rng, x)

    function(la.random.counter_rng(0), 2.0, out := la.empty((20_000, len(LAWS))))
    for column, law in zip(out.get().T, LAWS, strict=True):
        points = law.ppf(np.linspace(0.01, 0.99, 50))
        assert np.abs((column[:, None] <= points).mean(axis=0) - law.cdf(points)).max() < 0.014, law.dist.name
    assert np.abs(np.corrcoef(out.get().T) - np.eye(len(LAWS))).max() < 0.03


def test_python_redoes_a_call_with_the_same_numbers():
    def function(n, rng):
        return wait(rng) + rng.gamma(2, 3) + rng.integers(9) + rng.normal(size=2)[1] + n * n % 2

    function = la.vectorize(function, excluded=["rng"])
    with la.profile() as profile:
        results = [function(la.full(70, n), rng=la.random.counter_rng(5)).get() for n in (2, 2**40)]
    assert len(profile.fallbacks) == 1 and (results[0] == results[1]).all()


def test_a_function_that_indexes_an_array_draws_too():
    rng, table = la.random.counter_rng(3), np.zeros(100)
    drawn = la.vectorize(lambda k: table[k] + wait(rng))(la.arange(91))
    assert drawn.tolist() == waits(91, bits(0, 0, 3))


def test_a_function_that_python_runs_leaves_the_streams_as_they_were():
    rng, twin = la.random.counter_rng(3), la.random.counter_rng(3)
    drawn = la.vectorize(lambda x: float(str(rng.random())), otypes=[float])(la.zeros(3))
    assert drawn.tolist() == [twin.random() for _ in range(3)]


def test_a_gradient_sees_the_same_draws_as_the_value():
    @la.kernel
    def walk(rng, scale, out):
        for i in lang.parallel(len(out)):
            while rng.random() < 0.7:
                out[i] += rng.exponential(scale[0])

    def by_kernel(scale):
        walk(la.random.counter_rng(0), scale, out := la.zeros(50))
        return out.sum()

    def by_elements(scale):
        rng = la.random.counter_rng(0)
        return la.vectorize(lambda x: x * wait(rng), otypes=[float])(scale * la.ones(50)).sum()

    for function in (by_kernel, by_elements):
        value, slope = la.get(la.value_and_grad(function)(la.full(1, 2.0)))
        assert value > 0 and slope[0] == pytest.approx(value / 2)


def test_a_bad_parameter_is_a_value_error(device):
    rng = la.random.counter_rng(0)
    with pytest.raises(ValueError, match=r"scale < 0 \(at .*test_draws.py"):
        la.kernel(lambda x: rng.normal(0, x))(-1.0)
    with pytest.raises(ValueError, match="no integer between"):
        la.vectorize(lambda n: rng.integers(n))(la.arange(20)[::-1]).get()


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda rng: np.random.random(), "counter_rng"),
        (lambda rng: rng.random(100)[0], "draw them in a loop"),
        (lambda rng: rng.random(dtype=np.int8), "another dtype"),
        (lambda rng: rng.choice(2, p=(0.5, 0.5)), "sums of the chances"),
        (lambda rng: rng.random(seed=1), "wrong arguments"),
        (lambda rng: rng.spawn(1), "attribute spawn of a generator"),
    ],
)
def test_what_cannot_be_drawn_is_refused(function, advice):
    with pytest.raises(TypeError, match=advice):
        la.kernel(function)(la.random.counter_rng(0))


def test_the_transport_example_gives_the_known_albedo(device):
    """A half space that scatters 0.9 of what collides reflects 1 - H(1) sqrt(0.1), by Chandrasekhar's H(1) = 1.8501."""
    _, count, *_, absorbed = arguments = transport.inputs(20_000, 100.0, 0.1)
    reflected, transmitted = transport.follow(*arguments)
    assert reflected / count == pytest.approx(1 - 1.8501 * 0.1**0.5, abs=0.012)
    assert transmitted == 0 and reflected + absorbed.sum() == count


def test_threads_that_share_a_generator_get_different_numbers():
    rng, start, drawn = la.random.counter_rng(0), threading.Barrier(4), []
    noisy = la.vectorize(lambda x: x + rng.random() + rng.normal() + rng.gamma(2.0), otypes=[float])

    def draw():
        start.wait()
        drawn.append(noisy(np.zeros(1)))

    for thread in (threads := [threading.Thread(target=draw) for _ in range(4)]):
        thread.start()
    for thread in threads:
        thread.join()
    assert len({float(x[0]) for x in drawn}) == 4
