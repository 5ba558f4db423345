"""Boost-diffuse carburizing of a gear tooth section, with case depth and as-quenched hardness."""

import numpy as np

rng = np.random.default_rng(8620)
dx, dt = 0.05, 10.0  # mm, s
y, x = np.meshgrid(np.arange(160) * dx, (np.arange(144) - 71.5) * dx, indexing="ij")
half_width = 2.9 - 0.1 * y - 0.018 * y**2
steel = (np.abs(x) < half_width) & (y < 7.5)
joined_x = steel[:, 1:] & steel[:, :-1]
joined_y = steel[1:] & steel[:-1]
gas = np.pad(~steel, 1, mode="edge").astype(int)
open_faces = (gas[:-2, 1:-1] + gas[2:, 1:-1] + gas[1:-1, :-2] + gas[1:-1, 2:]) * steel
surface = np.nonzero(open_faces)

carbon = 0.2 + 0.01 * np.sin(9 * x) + rng.normal(0, 0.003, x.shape)
initial = carbon[steel].mean()
beta = 1.4e-4  # mm/s
recipe = [(3.0, 1203.0, 1.15), (1.5, 1203.0, 0.82), (0.5, 1123.0, 0.78)]


def diffusivity(c, kelvin):
    return 47.0 * np.exp(-1.6 * c - (37000 - 6600 * c) / (1.987 * kelvin))


for hours, kelvin, potential in recipe:
    for _ in range(round(hours * 3600 / dt)):
        d = diffusivity(carbon, kelvin) * dt / dx**2
        flux_x = 0.5 * (d[:, 1:] + d[:, :-1]) * np.diff(carbon, axis=1) * joined_x
        flux_y = 0.5 * (d[1:] + d[:-1]) * np.diff(carbon, axis=0) * joined_y
        carbon[surface] += beta * dt / dx * open_faces[surface] * (potential - carbon[surface])
        carbon[:, :-1] += flux_x
        carbon[:, 1:] -= flux_x
        carbon[:-1] += flux_y
        carbon[1:] -= flux_y
    print(f"after {hours} h at {kelvin:.0f} K: surface carbon {carbon[surface].mean():.4f} %")

martensite_start = 500 - 423 * carbon
retained = np.exp(-0.011 * (martensite_start - 25))
hardness = (1 - retained) * np.minimum(250 + 900 * carbon, 900) + 220 * retained
flank = carbon[80, 72:][steel[80, 72:]][::-1]
edge = np.argmax(flank < 0.35)
case_depth = dx * (edge - (0.35 - flank[edge]) / (flank[edge - 1] - flank[edge]))
print(f"carbon pickup {carbon[steel].mean() - initial:.5f} %, case depth {case_depth:.4f} mm")
print(f"surface hardness {hardness[surface].mean():.1f} HV, peak retained austenite {retained[steel].max():.4f}")
