"""Shallow-ice model of a mountain ice cap that grows under a cold climate and then retreats as the snowline rises."""

import numpy as np

rng = np.random.default_rng(44)
ny, nx, dx, dt = 92, 114, 700.0, 0.25
y, x = np.mgrid[:ny, :nx] * dx
bed = 600 + 1500 * np.exp(-(((x - x.mean()) / 26e3) ** 2) - ((y - y.mean()) / 20e3) ** 2)
for _ in range(25):
    cx, cy = rng.uniform(0.15, 0.85, 2) * [x.max(), y.max()]
    bed += rng.normal(0, 110) * np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / rng.uniform(3e3, 6e3) ** 2)
flow_constant = 2 * 4e-17 * (910 * 9.81) ** 3 / 5


def corners(field):
    return 0.25 * (field[1:, 1:] + field[1:, :-1] + field[:-1, 1:] + field[:-1, :-1])


def flux_divergence(thickness):
    surface = bed + thickness
    sx, sy = np.diff(surface, axis=1) / dx, np.diff(surface, axis=0) / dx
    slope2 = (0.5 * (sx[1:] + sx[:-1])) ** 2 + (0.5 * (sy[:, 1:] + sy[:, :-1])) ** 2
    diffusivity = np.minimum(flow_constant * corners(thickness) ** 5 * slope2, 0.1 * dx**2 / dt)
    qx = -0.5 * (diffusivity[1:] + diffusivity[:-1]) * sx[1:-1]
    qy = -0.5 * (diffusivity[:, 1:] + diffusivity[:, :-1]) * sy[:, 1:-1]
    return np.pad(np.diff(qx, axis=1) + np.diff(qy, axis=0), 1) / dx


thickness = np.zeros_like(bed)
for year in range(1, 701):
    snowline = np.interp(year, [0, 450, 700], [1750, 1750, 2250])
    balance = np.minimum(0.005 * (bed + thickness - snowline), 0.7)
    for _ in range(round(1 / dt)):
        thickness = np.maximum(thickness + dt * (balance - flux_divergence(thickness)), 0)
    if year % 175 == 0:
        ice = thickness > 5
        volume, area = thickness.sum() * dx**2 / 1e9, ice.sum() * dx**2 / 1e6
        print(f"year {year}: volume {volume:.2f} km3, area {area:.1f} km2, balance {balance[ice].mean():.4f} m/yr")

stress = 910 * 9.81 * thickness * np.hypot(*np.gradient(bed + thickness, dx)) / 1e3
print(f"thickest ice {thickness.max():.2f} m, median driving stress {np.median(stress[ice]):.2f} kPa")
