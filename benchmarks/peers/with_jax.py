"""The workloads that JAX cannot take unchanged, or takes badly, rewritten for it."""

import jax.numpy as jnp
from jax import lax

from benchmarks.workloads.pipelines import life_step, shallow_water_step


def heat(start):
    def step(_, u):
        c = u[1:-1, 1:-1]
        return u.at[1:-1, 1:-1].set(c + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * c))

    return (lax.fori_loop(0, 20, step, start),)


def small_steps(x, v):
    def step(_, state):
        v = state[1] - 0.001 * jnp.sin(state[0])
        return state[0] + 0.001 * v, v

    return lax.fori_loop(0, 2000, step, (x, v))


def drawdown(returns):
    wealth = jnp.exp(jnp.cumsum(returns))
    return ((1 - wealth / lax.cummax(wealth)).max(),)


def masked_mean(a, b):
    return ((a * b).mean(where=(a > 0.8) & (b < 1.3)),)


def radial_profile(x, y, weight):
    ring = (jnp.sqrt(x * x + y * y) * 100).astype("int64")
    return (jnp.bincount(ring, weights=weight * weight, length=142),)


def wave_3d(start, speed):
    inside = jnp.s_[1:-1, 1:-1, 1:-1]

    def step(_, state):
        previous, u = state
        laplacian = (
            (u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2])
            - 6 * u[inside]
        )
        return u, previous.at[inside].set(2 * u[inside] - previous[inside] + 0.1 * speed[inside] ** 2 * laplacian)

    return lax.fori_loop(0, 10, step, (start, start))[1:]


def shallow_water(depth):
    def reflect(q, sign_x, sign_y):
        q = q.at[0].set(sign_x * q[1]).at[-1].set(sign_x * q[-2])
        return q.at[:, 0].set(sign_y * q[:, 1]).at[:, -1].set(sign_y * q[:, -2])

    def step(_, state):
        fields = tuple(map(reflect, state, (1, -1, 1), (1, 1, -1)))
        return tuple(q.at[1:-1, 1:-1].set(new) for q, new in zip(fields, shallow_water_step(*fields)))

    return lax.fori_loop(0, 20, step, (depth, jnp.zeros_like(depth), jnp.zeros_like(depth)))


def mandelbrot(x, y):
    c = x[None, :] + 1j * y[:, None]

    def step(_, state):
        z, steps, alive = state
        z = jnp.where(alive, z**2 + c, z)
        alive &= ~(jnp.abs(z) > 2)
        return z, steps + alive, alive

    return (lax.fori_loop(0, 40, step, (jnp.zeros_like(c), jnp.zeros(c.shape, "int32"), jnp.ones(c.shape, bool)))[1],)


def game_of_life(board):
    return (lax.fori_loop(0, 20, lambda _, board: life_step(jnp, board), board),)


def k_means(points):
    centres = points[:8]
    for _ in range(8):
        labels = jnp.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = jnp.zeros_like(centres).at[labels].add(points) / jnp.bincount(labels, length=8)[:, None]
    return centres, labels
