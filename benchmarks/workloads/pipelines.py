"""Ten longer programs as scientists write them, each mixing several patterns."""

import numpy as np

from benchmarks.workloads.definition import Suite, scaled, uniform

PIPELINES = Suite()
workload = PIPELINES.add


@workload(uniform(2, (160, 160, 160), axes=3))
def wave_3d(xp, start, speed):
    """The acoustic wave equation by leapfrog, with a seven-point Laplacian."""
    inside = np.s_[1:-1, 1:-1, 1:-1]
    previous, u = start.copy(), start.copy()
    for _ in range(10):
        laplacian = (
            (u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2])
            - 6 * u[inside]
        )
        previous[inside] = 2 * u[inside] - previous[inside] + 0.1 * speed[inside] ** 2 * laplacian
        previous, u = u, previous
    return (u,)


def lax_friedrichs(q, flux_x, flux_y):
    average = 0.25 * (q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2])
    return average - 0.05 * (flux_x[2:, 1:-1] - flux_x[:-2, 1:-1] + flux_y[1:-1, 2:] - flux_y[1:-1, :-2])


def shallow_water_step(h, hu, hv):
    pressure, shear = 0.5 * 9.81 * h**2, hu * hv / h
    return (
        lax_friedrichs(h, hu, hv),
        lax_friedrichs(hu, hu**2 / h + pressure, shear),
        lax_friedrichs(hv, shear, hv**2 / h + pressure),
    )


@workload(uniform(1, (1000, 1000), 0.9, 1.1, axes=2))
def shallow_water(xp, depth):
    """Three conserved fields in a basin, with reflecting walls set through ghost cells."""
    h, hu, hv = depth.copy(), xp.zeros_like(depth), xp.zeros_like(depth)
    for _ in range(20):
        for q, sign_x, sign_y in (h, 1, 1), (hu, -1, 1), (hv, 1, -1):
            q[0, :], q[-1, :] = sign_x * q[1, :], sign_x * q[-2, :]
            q[:, 0], q[:, -1] = sign_y * q[:, 1], sign_y * q[:, -2]
        h[1:-1, 1:-1], hu[1:-1, 1:-1], hv[1:-1, 1:-1] = shallow_water_step(h, hu, hv)
    return h, hu, hv


def plane(rng, scale):
    width, height = scaled((1200, 1000), scale, axes=2)
    return np.linspace(-2, 0.7, width), np.linspace(-1.2, 1.2, height)


@workload(plane)
def mandelbrot(xp, x, y):
    """Escape times, iterating only the points that a mask still selects."""
    c = x[None, :] + 1j * y[:, None]
    z, steps, alive = xp.zeros_like(c), xp.zeros(c.shape, "int32"), xp.ones(c.shape, bool)
    for _ in range(40):
        z[alive] = z[alive] ** 2 + c[alive]
        alive[xp.abs(z) > 2] = False
        steps[alive] += 1
    return (steps,)


def life_step(xp, board):
    shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    neighbours = sum(xp.roll(xp.roll(board, i, axis=0), j, axis=1) for i, j in shifts)
    return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype("uint8")


@workload(uniform(1, (2048, 2048), 0, 1.5, "u1", axes=2))
def game_of_life(xp, board):
    for _ in range(20):
        board = life_step(xp, board)
    return (board,)


@workload(uniform(1, (200_000, 4)))
def k_means(xp, points):
    """Lloyd's algorithm with eight clusters."""
    centres = points[:8]
    for _ in range(8):
        labels = xp.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = xp.stack([points[labels == k].mean(axis=0) for k in range(8)])
    return centres, labels


@workload(uniform(2, (1_000_000,)))
def equation_of_state(xp, density, temperature):
    """Pressure and energy from a Helmholtz energy of 24 terms, about 300 operations. The coefficients are made up."""
    tau = 1 / temperature
    by_density = by_tau = 0
    for k in range(24):
        n, d, t, c = (-1) ** k / (k + 2), 1 + k % 5, 0.375 * k - 0.5, 1 + k % 3
        term = n * density**d * tau**t * xp.exp(-(density**c))
        by_density = by_density + term * (d - c * density**c)
        by_tau = by_tau + t * term
    return density * temperature * (1 + by_density), temperature * (1.5 + by_tau)


@workload(uniform(1, (2500, 2500), 0, 255, "f4", axes=2), 1e-5)
def edge_filter(xp, image):
    """A separable binomial blur, then Sobel's gradient magnitude, scaled to its maximum."""
    rows, columns = image.shape
    weights = [1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]
    padded = xp.pad(image, 2, mode="reflect")
    across = sum(w * padded[:, k : k + columns] for k, w in enumerate(weights))
    p = xp.pad(sum(w * across[k : k + rows] for k, w in enumerate(weights)), 1, mode="edge")
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    magnitude = xp.hypot(gx, gy)
    return (magnitude / magnitude.max(),)


@workload(uniform(1, (500_000, 3, 3), -0.1, 0.1))
def von_mises(xp, displacement_gradient):
    """The equivalent stress at each point of an elastic solid, from batches of 3x3 products."""
    identity = xp.eye(3)
    deformation = identity + displacement_gradient
    strain = 0.5 * (deformation.transpose(0, 2, 1) @ deformation - identity)
    stress = 120 * xp.trace(strain, axis1=1, axis2=2)[:, None, None] * identity + 160 * strain
    pushed = deformation @ stress @ deformation.transpose(0, 2, 1)
    deviator = pushed - xp.einsum("nii->n", pushed)[:, None, None] * identity / 3
    return (xp.sqrt(1.5 * xp.einsum("nij,nij->n", deviator, deviator)),)


@workload(uniform(1, (2000, 2000), 0, 1, axes=2))
def equalise(xp, exposure):
    """Histogram equalisation: each pixel is looked up in the image's own cumulative distribution."""
    brightness = xp.log1p(50 * exposure**2)
    counts, edges = xp.histogram(brightness, bins=256, range=(0, 4))
    cumulative = xp.concatenate([xp.zeros(1), xp.cumsum(counts) / brightness.size])
    return (xp.interp(brightness, edges, cumulative),)


@workload(uniform(1, (2500, 2000), axes=2), 1e-8)
def rolling_volatility(xp, prices):
    """Moving deviations of log returns down the days, then each asset's running share of a day's total."""
    returns = xp.diff(xp.log(prices), axis=0)

    def moving_mean(x, window=20):
        total = xp.concatenate([xp.zeros((1, x.shape[1])), xp.cumsum(x, axis=0)])
        return (total[window:] - total[:-window]) / window

    volatility = xp.sqrt(moving_mean(returns**2) - moving_mean(returns) ** 2)
    return (xp.cumsum(volatility, axis=1) / volatility.sum(axis=1, keepdims=True),)
