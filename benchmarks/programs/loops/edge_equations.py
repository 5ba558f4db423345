"""Advection and diffusion on a modest grid, with an equation of its own for each edge and a test on every step."""

import numpy as np

n, dt, kappa = 120, 0.1, 0.8
y, x = np.mgrid[0 : 1 : n * 1j, 0 : 1 : n * 1j]
wind = 0.5 + 0.4 * np.sin(6 * y)
c = np.exp(-80 * ((x - 0.3) ** 2 + (y - 0.5) ** 2))
for step in range(4000):  # noqa: B007  It is printed.
    old = c.copy()
    mid = old[1:-1]
    across = old[2:] + old[:-2] - 2 * mid
    c[1:-1, 1:-1] = mid[:, 1:-1] + dt * (
        kappa * (mid[:, 2:] + mid[:, :-2] - 2 * mid[:, 1:-1] + across[:, 1:-1])
        - wind[1:-1, 1:-1] * (mid[:, 1:-1] - mid[:, :-2])
    )
    c[1:-1, 0] = mid[:, 0] + dt * (
        kappa * (mid[:, 1] + mid[:, -1] - 2 * mid[:, 0] + across[:, 0]) - wind[1:-1, 0] * (mid[:, 0] - mid[:, -1])
    )
    c[1:-1, -1] = mid[:, -1] + dt * (
        kappa * (mid[:, 0] + mid[:, -2] - 2 * mid[:, -1] + across[:, -1]) - wind[1:-1, -1] * (mid[:, -1] - mid[:, -2])
    )
    c[0] = 0.9 * c[1]
    c[-1] = 0.9 * c[-2]
    if np.abs(c - old).sum() / c.sum() < 1e-9:
        break
print(step, c.sum(), c.max())
