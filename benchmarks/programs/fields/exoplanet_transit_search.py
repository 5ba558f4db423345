"""Detrend a stellar light curve and search it for a transiting planet with box least squares."""

import numpy as np

rng = np.random.default_rng(1995)
time = np.arange(0, 81, 10 / 1440)
time = time[(time % 13.7 > 0.9) & (rng.random(time.size) > 0.03)]
time += rng.normal(0, 1e-5, time.size)
sigma = rng.uniform(6e-4, 1.1e-3, time.size)
flux = 1 + 0.004 * np.sin(2 * np.pi * time / 11.3) + rng.normal(0, sigma)
flux[np.abs((time - 1.7) % 4.4172 - 0.06) < 0.06] -= 9e-4
flares = rng.choice(time.size, 50, replace=False)
flux[flares] += rng.exponential(0.01, flares.size)

windows = np.lib.stride_tricks.sliding_window_view(np.pad(flux, 75, mode="reflect"), 151)
signal = flux / np.median(windows, axis=1) - 1
scatter = 1.4826 * np.median(np.abs(signal - np.median(signal)))
clean = signal < 4 * scatter
time, signal, sigma = time[clean], signal[clean], sigma[clean]
weight = sigma**-2 / np.sum(sigma**-2)
signal -= np.average(signal, weights=weight)

n_bins = 240
widths = np.array([2, 3, 4, 6, 8, 11, 15])
starts = np.arange(n_bins)
ends = starts + widths[:, None]
periods = 1 / np.linspace(1 / 14.0, 1 / 0.9, 6000)
power, depth = np.empty_like(periods), np.empty_like(periods)
for n, period in enumerate(periods):
    bins = (time / period % 1 * n_bins).astype(int)
    w = np.bincount(bins, weight, n_bins)
    y = np.bincount(bins, weight * signal, n_bins)
    cum_w = np.concatenate([[0], w, w[: widths[-1]]]).cumsum()
    cum_y = np.concatenate([[0], y, y[: widths[-1]]]).cumsum()
    r, s = cum_w[ends] - cum_w[starts], cum_y[ends] - cum_y[starts]
    spread = np.maximum(r * (1 - r), 1e-6)
    score = np.minimum(s, 0) ** 2 / spread
    box = np.unravel_index(score.argmax(), score.shape)
    power[n], depth[n] = np.sqrt(score[box]), -s[box] / spread[box]

best = power.argmax()
print(f"points kept: {time.size}")
print(f"period (d): {periods[best]:.5f}")
print(f"depth (ppm): {1e6 * depth[best]:.2f}")
print(f"detection efficiency: {(power[best] - power.mean()) / power.std():.4f}")
