"""Fit a variogram to drill-hole assays and estimate block grades by local ordinary kriging."""

import numpy as np

rng = np.random.default_rng(1951)
n_holes, neighbours = 1800, 24
holes = rng.uniform(0, 1000, (n_holes, 2))
waves = rng.normal(0, 1 / 70, (300, 2)) * rng.lognormal(0, 0.5, (300, 1))
field = np.sqrt(2 / 300) * np.cos(holes @ waves.T + rng.uniform(0, 2 * np.pi, 300)).sum(axis=1)
log_grade = 0.1 + 0.6 * field + rng.normal(0, 0.2, n_holes)

i, j = np.triu_indices(n_holes, 1)
separation = np.linalg.norm(holes[i] - holes[j], axis=1)
near = separation < 300
lag_bin = np.digitize(separation[near], np.linspace(0, 300, 21)) - 1
pairs = np.bincount(lag_bin)
lags = np.bincount(lag_bin, separation[near]) / pairs
gamma = np.bincount(lag_bin, 0.5 * (log_grade[i[near]] - log_grade[j[near]]) ** 2) / pairs


def spherical(h, reach):
    u = np.minimum(h / reach, 1.0)
    return 1.5 * u - 0.5 * u**3


fits = []
for reach in np.arange(60.0, 300.0, 2.0):
    design = np.column_stack([np.ones_like(lags), spherical(lags, reach)])
    params, residual, *_ = np.linalg.lstsq(design, gamma, rcond=None)
    fits.append((residual[0], reach, *params))
_, reach, nugget, sill = min(fits)
nugget = max(nugget, 0.02)

centres = np.arange(5.0, 1000.0, 10.0)
grade, variance = np.empty((2, centres.size, centres.size))
for row, northing in enumerate(centres):
    blocks = np.column_stack([centres, np.full_like(centres, northing)])
    distance = np.hypot(blocks[:, :1] - holes[:, 0], blocks[:, 1:] - holes[:, 1])
    closest = np.argpartition(distance, neighbours, axis=1)[:, :neighbours]
    local = holes[closest]
    between = np.linalg.norm(local[:, :, None] - local[:, None, :], axis=-1)
    system = np.ones((centres.size, neighbours + 1, neighbours + 1))
    system[:, :-1, :-1] = np.where(between > 0, nugget + sill * spherical(between, reach), 0.0)
    system[:, -1, -1] = 0
    rhs = np.ones((centres.size, neighbours + 1))
    rhs[:, :-1] = nugget + sill * spherical(np.take_along_axis(distance, closest, axis=1), reach)
    weights = np.linalg.solve(system, rhs[..., None])[..., 0]
    variance[row] = np.sum(weights * rhs, axis=1)
    estimate = np.sum(weights[:, :-1] * log_grade[closest], axis=1)
    grade[row] = np.exp(estimate + variance[row] / 2 - weights[:, -1])

ore = grade > 1.5
print(f"range (m): {reach:.1f}, sill: {sill:.5f}, mean kriging variance: {variance.mean():.6f}")
print(f"blocks above cut-off: {ore.sum()}, ore grade (g/t): {grade[ore].mean():.5f}")
