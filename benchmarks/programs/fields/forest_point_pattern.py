"""Ripley's L and neighbourhood crowding in a mapped forest plot, with a random-placement envelope."""

import numpy as np

rng = np.random.default_rng(1984)
WIDTH, HEIGHT = 400.0, 250.0
radii = np.linspace(0.0, 40.0, 41)


def separations(xy):
    dx = np.abs(xy[:, 0, None] - xy[:, 0])
    dy = np.abs(xy[:, 1, None] - xy[:, 1])
    return dx, dy, np.hypot(dx, dy)


def ripley_l(xy):
    n = len(xy)
    dx, dy, dist = separations(xy)
    near = np.triu(dist < radii[-1], k=1)
    edge = WIDTH * HEIGHT / ((WIDTH - dx[near]) * (HEIGHT - dy[near]))
    counts, _ = np.histogram(dist[near], bins=radii, weights=edge)
    k = 2 * WIDTH * HEIGHT * np.cumsum(counts) / (n * (n - 1))
    return np.sqrt(k / np.pi) - radii[1:]


# Seedlings scatter around their mother trees.
mothers = rng.uniform((0, 0), (WIDTH, HEIGHT), size=(70, 2))
trees = np.repeat(mothers, rng.poisson(14, len(mothers)), axis=0)
trees += rng.normal(0, 9.0, trees.shape)
trees = trees[np.all((trees > 0) & (trees < (WIDTH, HEIGHT)), axis=1)]
dbh = rng.lognormal(2.8, 0.5, len(trees))

observed = ripley_l(trees)
null = np.array([ripley_l(rng.uniform((0, 0), (WIDTH, HEIGHT), trees.shape)) for _ in range(79)])
lower, upper = np.percentile(null, [2.5, 97.5], axis=0)

dist = separations(trees)[2]
np.fill_diagonal(dist, np.inf)
clark_evans = 2 * dist.min(axis=1).mean() * np.sqrt(len(trees) / (WIDTH * HEIGHT))
neighbours = np.argsort(dist, axis=1)[:, :6]
hegyi = (dbh[neighbours] / dbh[:, None] / np.take_along_axis(dist, neighbours, axis=1)).sum(axis=1)

print("stems:", len(trees))
print(f"peak L(r) - r: {observed.max():.4f} m at {radii[1:][observed.argmax()]:.0f} m")
print(f"mean envelope width: {np.mean(upper - lower):.5f} m")
print(f"Clark-Evans ratio: {clark_evans:.5f}, median Hegyi index: {np.median(hegyi):.5f}")
