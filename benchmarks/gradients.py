"""Time a least-squares loss with its gradient, under lazyarr and under `jax.jit`: `python -m benchmarks.gradients`."""

import argparse
import timeit

import jax
import numpy as np

import lazyarr as la

PARAMETERS = np.array([1.0, 2.0, 3.0])


def line(xp, p, t):
    return p[0] * t + p[1]


def decay(xp, p, t):
    return p[0] * xp.exp(-p[1] * t) + p[2]


def matrix(xp, p, features):
    return features @ p


def loss_of(model, xp):
    return lambda p, inputs, observed: xp.mean((model(xp, p, inputs) - observed) ** 2)


def compare(model, data):
    """Milliseconds for each, from NumPy parameters to NumPy results, with the data resident and the code compiled."""
    ours, our_data = la.value_and_grad(loss_of(model, la)), [la.asarray(x) for x in data]
    theirs, their_data = jax.jit(jax.value_and_grad(loss_of(model, jax.numpy))), [jax.numpy.asarray(x) for x in data]
    calls = [lambda: ours(PARAMETERS, *our_data), lambda: jax.device_get(theirs(PARAMETERS, *their_data))]
    np.testing.assert_allclose(*(np.append(*call()) for call in calls), rtol=1e-9)
    return [1e3 * np.median(timeit.repeat(call, number=1, repeat=15)) for call in calls]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10_000_000, help="how many points to fit")
    count = parser.parse_args().points
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    print(f"{'model':8}{'lazyarr':>10}{'jax.jit':>10}  (median ms, {count:,} points)")
    for model, shape in ((line, count), (decay, count), (matrix, (count, 3))):
        ours, theirs = compare(model, [rng.random(shape), rng.random(count)])
        print(f"{model.__name__:8}{ours:10.1f}{theirs:10.1f}{theirs / ours:6.1f}x")


if __name__ == "__main__":
    main()
