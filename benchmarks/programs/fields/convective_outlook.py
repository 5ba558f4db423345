"""Lift surface parcels over a model grid to map CAPE, inhibition, shear and the area at risk of severe storms."""

import numpy as np

rng = np.random.default_rng(500)
RD, CP, LV, EPS = 287.04, 1005.7, 2.501e6, 0.622
pressure = np.linspace(1000, 150, 69)
ny, nx = 300, 400
north, east = np.mgrid[0 : 1 : ny * 1j, 0 : 1 : nx * 1j]


def smooth_field(scale):
    k2 = np.fft.fftfreq(ny)[:, None] ** 2 + np.fft.rfftfreq(nx) ** 2
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((ny, nx))) * np.exp(-k2 * scale**2), s=(ny, nx))
    return field / field.std()


def saturation_ratio(t, p):
    e = 6.112 * np.exp(17.67 * (t - 273.15) / (t - 29.65))
    return EPS * e / (p - e)


def moist_lapse(t, p):
    r = saturation_ratio(t, p)
    return (RD * t + LV * r) / (CP + LV**2 * r * EPS / (RD * t**2)) / p


t_surface = 305 - 9 * north + 1.2 * smooth_field(40)
dewpoint = np.minimum(t_surface - 0.5, 288 + 5 * np.tanh(8 * (east - 0.4)) - 3 * north + smooth_field(30))
lapse = 0.0068 + 0.0003 * smooth_field(70)
environment = np.maximum(t_surface * (pressure[:, None, None] / 1000) ** (RD * lapse / 9.81), 212.0)
shear = np.hypot(12 + 14 * north + 3 * smooth_field(60), 6 + 4 * smooth_field(60))

t_lcl = 56 + 1 / (1 / (dewpoint - 56) + np.log(t_surface / dewpoint) / 800)
p_lcl = 1000 * (t_lcl / t_surface) ** (CP / RD)
parcel = np.empty_like(environment)
parcel[0] = t_surface
for level in range(1, len(pressure)):
    p = pressure[level]
    start = np.clip(p_lcl, p, pressure[level - 1])
    t = parcel[level - 1] * (start / pressure[level - 1]) ** (RD / CP)
    dp = p - start
    midpoint = t + 0.5 * dp * moist_lapse(t, start)
    parcel[level] = t + dp * moist_lapse(midpoint, start + 0.5 * dp)

excess = parcel - environment
energy = RD * 0.5 * (excess[1:] + excess[:-1]) * -np.diff(np.log(pressure))[:, None, None]
free = np.logical_or.accumulate((energy > 0) & (pressure[1:, None, None] < p_lcl), axis=0)
cape = np.where(free & (energy > 0), energy, 0).sum(axis=0)
cin = np.where(free[-1], np.sum(np.minimum(energy, 0) * ~free, axis=0), np.nan)
severe = (cape * shear > 20000) & (cin > -100)

print(f"CAPE mean {cape.mean():.2f}, 99th percentile {np.percentile(cape, 99):.1f} J/kg")
print(f"mean inhibition {np.nanmean(cin):.3f} J/kg, mean cloud base {p_lcl.mean():.2f} hPa")
print(f"lowest lifted index {-excess[np.abs(pressure - 500).argmin()].max():.4f} K, severe area {severe.mean():.5f}")
