"""Both modes agree with finite differences of the same program under NumPy, on chosen programs and on random ones."""

import os

import numpy as np
import pytest

import lazyarr as la

SHAPE = (5, 6)
DATA = np.random.default_rng(0).uniform(0.5, 1.5, SHAPE)
SQUARE = np.random.default_rng(1).uniform(-0.5, 0.5, (6, 6))
ROWS = np.array([3, 0, 3, -1, 1])
COLUMNS = np.array([5, 2, 5, 0, 2])


def slope(function, x, direction, step=1e-6):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def check(program, seed=0, second=False):
    rng = np.random.default_rng(seed)
    x, direction = rng.uniform(0.5, 1.5, SHAPE), rng.normal(size=SHAPE)
    x = np.asfortranarray(x) if seed % 3 == 2 else x
    weights = rng.normal(size=np.shape(program(np, x.copy())))

    def loss(xp, x):
        return (program(xp, x.copy("K")) * weights).sum()

    def ours(x):
        return loss(la, x)

    expected = [slope(lambda x: loss(np, x), x, unit) for unit in np.eye(x.size).reshape(-1, *SHAPE)]
    tolerance = {"rtol": 1e-6, "atol": 1e-6 * (1 + np.abs(expected).max())}
    value, gradient = la.value_and_grad(ours)(x)
    np.testing.assert_allclose(value, loss(np, x), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(gradient, np.reshape(expected, SHAPE), **tolerance)
    np.testing.assert_allclose(la.jvp(ours, (x,), (direction,))[1], (gradient * direction).sum(), rtol=1e-9, atol=1e-11)
    if second:
        curvature = la.jvp(la.grad(ours), (x,), (direction,))[1]
        tolerance["atol"] *= 1 + np.abs(curvature).max()
        np.testing.assert_allclose(curvature, slope(la.grad(ours), x, direction), **tolerance)
        np.testing.assert_allclose(la.grad(lambda x: (la.grad(ours)(x) * direction).sum())(x), curvature, **tolerance)


def slice_write(xp, x):
    x[1:3, ::-2] = x[3:, :3] * x[0, 1]
    return x


def stencil(xp, x):
    x[1:-1, 1:-1] += 0.2 * (x[2:, 1:-1] + x[:-2, 1:-1] - x[1:-1, 2:] * x[1:-1, :-2])
    return x


def element_writes(xp, x):
    small = xp.zeros(6)
    small[0] = x[0, 0] * x[4, 5]
    small[2:4] = x[1, 1]
    small[0] += xp.sin(small[3])
    return x * small


def masked_write(xp, x):
    x[DATA > 1] = x[DATA > 1] * x[0, 0]
    return x


def spread_write(xp, x):
    x[DATA > 1] = x.ravel()[: (DATA > 1).sum()] ** 2
    return x


def repeated_write(xp, x):
    x[ROWS, COLUMNS] = x[:, 1] ** 2
    return x


def scatter(name):
    def program(xp, x):
        getattr(xp, name).at(x, ROWS, xp.sin(x) + 0.3)
        return x

    return program


def evaluated(xp, x):
    y = xp.cos(x)
    getattr(y, "eval", y.copy)()
    y *= x
    return y if y.sum() > -100 else -y


# Each keeps the shape, so that they can follow each other in any order.
STEPS = {
    "maps": lambda xp, x: xp.tanh(x) * DATA + 1 / (2 + x**2),
    "power": lambda xp, x: (x * x + 0.5) ** xp.sin(x[0, 0]),
    "where": lambda xp, x: xp.where(DATA > 1, x * x, -x[0]),
    "clip": lambda xp, x: x + xp.clip(x, 0.7, 1.2 * DATA),
    "broadcasts": lambda xp, x: x[:, :1] * x[2] + x[4, 3] + xp.broadcast_to(x[1, 2], SHAPE) * x,
    "sums": lambda xp, x: x - x.mean(0) * x.sum(1, keepdims=True) / 6 + x.mean(),
    "softmax": lambda xp, x: (e := xp.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True) + x.min(0),
    "spread": lambda xp, x: x * xp.sqrt(1 + x.var(0)) + x.std(where=DATA > 1, ddof=1),
    "product": lambda xp, x: x + xp.sin(x).prod(0) + xp.cos(x).prod(),
    "selection": lambda xp, x: x + xp.sin(x[DATA > 1]).mean() * x[DATA < 1][2],
    "transposes": lambda xp, x: x.T.reshape(SHAPE)[::-1] * x.reshape(3, 2, 5).transpose(2, 0, 1).reshape(SHAPE),
    "diagonal": lambda xp, x: x * x.diagonal(1)[:, None],
    "joins": lambda xp, x: xp.concatenate([x[:, 4:], x[:, :4] * 2], 1) + xp.roll(x, 1, 0),
    "pad": lambda xp, x: xp.diff(xp.pad(x, 1, "reflect"), 2)[1:-1] + x,
    "gather": lambda xp, x: x[ROWS] * x[ROWS, COLUMNS][:, None],
    "cumsum": lambda xp, x: x.cumsum(0) / 3 - x.cumsum().reshape(SHAPE) / 20,
    "cumprod": lambda xp, x: xp.cos(x).cumprod(1) + xp.maximum.accumulate(x, 0),
    "matmul": lambda xp, x: x @ SQUARE + (x @ x.T) @ x / 20,
    "matvec": lambda xp, x: x + (x @ x[0])[:, None] * (x[:, 0] @ x) / 30,
    **{f.__name__: f for f in (slice_write, stencil, element_writes, masked_write, spread_write, repeated_write)},
    "add_at": scatter("add"),
    "maximum_at": scatter("maximum"),
    "evaluated": evaluated,
}
OTHERS = {
    "array_of_elements": lambda xp, x: xp.array([[x[0, 0], 2.0], [-x[1, 1], x[2, 2] * x[0, 0]]]),
    "many_pieces": lambda xp, x: xp.stack([x[k % 5] for k in range(18)]),
    "scalars": lambda xp, x: xp.sum(x[0, 0]) * xp.expand_dims(x[1, 1], 0) * xp.atleast_2d(x[2, 2]),
    "bincount": lambda xp, x: xp.bincount(COLUMNS, x[:, 0] ** 2, minlength=8),
    "interp": lambda xp, x: xp.interp(x, np.linspace(0, 2, 6), x[0]),
    "batched": lambda xp, x: xp.tile(x, (2, 2, 1)) @ xp.tile(x.T, (1, 1, 2)),
    "einsum": lambda xp, x: xp.einsum("ij,kj,ll,m->ki", x, x, x[:, :5], x[0]),
    "products": lambda xp, x: xp.inner(x, x) + xp.dot(x, x.T) * xp.vdot(x, DATA) + xp.outer(x[:, 0], x[:, 1]),
    "tensordot": lambda xp, x: xp.tensordot(x, x, (0, 0)) * xp.tensordot(x, x),
    "norms": lambda xp, x: xp.linalg.norm(x) * xp.linalg.norm(x - 1, 1, axis=0) + xp.trace(x),
    "rearranged": lambda xp, x: xp.append(xp.triu(xp.repeat(x, 2, 0)), xp.diag(x[0])),
    "sort": lambda xp, x: xp.sort(x, 0) + x.ravel()[xp.argsort(x, None)[3]],
    "windows": lambda xp, x: np.lib.stride_tricks.sliding_window_view(x, 3, 1) ** 2,
}


@pytest.mark.parametrize("name", STEPS | OTHERS)
def test_each_operation_in_both_modes(name):
    check((STEPS | OTHERS)[name])


@pytest.mark.parametrize("name", ["maps", "spread", "slice_write", "gather", "matmul"])
def test_second_derivatives(name):
    check(STEPS[name], second=True)


def test_on_a_gpu(gpu):
    x = la.asarray(DATA, device=gpu)
    with la.config(device="cpu"):
        gradient = la.grad(lambda x: (la.sin(x[ROWS] * x[0, 0]) @ SQUARE).sum())(x)
        expected = la.grad(lambda x: (la.sin(x[ROWS] * x[0, 0]) @ SQUARE).sum())(DATA)
    assert gradient.device == gpu
    np.testing.assert_allclose(gradient.get(), expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAZYARR_TEST_PROGRAMS", 6))))
def test_random_programs(seed):
    rng = np.random.default_rng(seed)
    steps = [(STEPS[name], rng.integers(k + 1)) for k, name in enumerate(rng.choice(list(STEPS), 4))]

    def program(xp, x):
        values = [x]
        for step, other in steps:
            values.append(xp.arctan(step(xp, values[-1].copy("K")) + 0.5 * values[other]))
        return values[-1]

    check(program, seed)
