"""Mixed-layer depth, Thorpe-scale dissipation and Rossby radius along a section of synthetic CTD casts."""

import numpy as np

rng = np.random.default_rng(35)
G, RHO0, DZ = 9.81, 1025.0, 0.25
z = np.arange(0, 1500, DZ)
latitudes = np.linspace(15, 55, 900)


def sigma(t, s):
    return 28.1 - 0.0735 * t - 0.00469 * t**2 + (0.802 - 0.002 * t) * (s - 35)


def cast(lat):
    layer = 20 + 1.5 * lat + rng.normal(0, 6)
    heaved = z + 5 * np.sin(z / 70 + rng.uniform(0, 2 * np.pi))
    for centre in rng.uniform(150, 1400, 8):
        size = rng.lognormal(1.3, 0.4)
        patch = np.abs(z - centre) < size
        heaved[patch] = rng.permutation(heaved[patch])
    below = np.maximum(heaved - layer, 0)
    temp = 3 + (30 - 0.4 * lat) * np.exp(-below / 400) - 1e-4 * z
    salt = 34.7 + 0.9 * np.exp(-below / 300)
    temp[rng.random(z.size) < 0.002] = np.nan
    return temp, salt


rows = []
for lat in latitudes:
    temp, salt = cast(lat)
    bad = np.isnan(temp)
    temp[bad] = np.interp(z[bad], z[~bad], temp[~bad])
    density = sigma(temp, salt)
    order = np.argsort(density, kind="stable")
    stable = density[order]
    n2 = np.maximum(G / RHO0 * np.gradient(stable, DZ), 1e-9)
    mld = np.interp(stable[40] + 0.03, stable, z)

    # An overturn closes wherever the running sum of displacements comes back to zero.
    shift = order - np.arange(z.size)
    starts = np.r_[0, np.flatnonzero(np.cumsum(shift) == 0)[:-1] + 1]
    length = np.diff(starts, append=z.size)
    thorpe2 = np.add.reduceat((shift * DZ) ** 2, starts) / length
    patch_n2 = np.add.reduceat(n2, starts) / length
    eps = np.where(length >= 8, 0.64 * thorpe2 * patch_n2**1.5, 1e-10)

    coriolis = 2 * 7.292e-5 * np.sin(np.radians(lat))
    radius = np.sqrt(n2).sum() * DZ / (np.pi * coriolis) / 1000
    rows.append((mld, 1e9 * np.average(eps, weights=length), radius))

table = np.array(rows)
for south in range(15, 55, 10):
    mld, eps, radius = table[(latitudes >= south) & (latitudes < south + 10)].mean(axis=0)
    print(f"{south}-{south + 10}N: mixed layer {mld:.2f} m, dissipation {eps:.3f} nW/kg, radius {radius:.3f} km")
