"""Detect spikes on a simulated tetrode, cluster their waveforms and report each unit's firing statistics."""

import numpy as np

rng = np.random.default_rng(52)
fs, seconds, n_units = 20_000, 150, 5
n = fs * seconds
window = np.arange(-12, 28)
shape = -np.exp(-((window / 2.5) ** 2)) + 0.35 * np.exp(-(((window - 8) / 5.0) ** 2))
gains = np.array([[150, 40, 30, 60], [50, 140, 70, 20], [30, 50, 160, 60], [60, 20, 50, 130], [110, 120, 20, 100]])

trace = rng.normal(0, 9, (n, 4)).astype(np.float32)
trace += (40 * np.sin(2 * np.pi * 8 * np.arange(n) / fs))[:, None]
for unit, rate in enumerate([6, 11, 17, 9, 22]):
    times = np.cumsum(0.003 + rng.gamma(2.0, 0.5 / rate, 2 * rate * seconds))
    for s in (times[times < seconds - 0.01] * fs).astype(int):
        trace[s + window] += rng.normal(1, 0.06) * np.outer(shape, gains[unit])

# Remove the field potential, then threshold on a robust estimate of the noise.
for channel in range(4):
    trace[:, channel] -= np.convolve(trace[:, channel], np.ones(61) / 61, mode="same")
noise = np.median(np.abs(trace), axis=0) / 0.6745
depth = (trace / noise).min(axis=1)
peaks = np.flatnonzero((depth[1:-1] < -6) & (depth[1:-1] < depth[:-2]) & (depth[1:-1] <= depth[2:])) + 1
peaks = peaks[(np.diff(peaks, prepend=0) > 20) & (peaks < n - 40)]

waves = trace[peaks[:, None] + window].astype(float)
flat = waves.reshape(len(peaks), -1)
_, axes = np.linalg.eigh(np.cov(flat, rowvar=False))
features = (flat - flat.mean(axis=0)) @ axes[:, -6:]

best_cost, best_labels = np.inf, None
for _ in range(8):
    centres = features[rng.choice(len(features), n_units, replace=False)]
    for _ in range(20):
        d2 = ((features[:, None, :] - centres) ** 2).sum(axis=2)
        labels = d2.argmin(axis=1)
        for k in np.unique(labels):
            centres[k] = features[labels == k].mean(axis=0)
    cost = d2.min(axis=1).mean()
    if cost < best_cost:
        best_cost, best_labels = cost, labels

print(f"noise {noise.mean():.4f} uV, {len(peaks)} spikes, cluster scatter {np.sqrt(best_cost):.3f}")
for k in np.argsort(np.bincount(best_labels)):
    isi = np.diff(peaks[best_labels == k]) / fs
    trough = waves[best_labels == k].mean(axis=0).min()
    print(f"rate {1 / isi.mean():.3f} Hz, CV {isi.std() / isi.mean():.4f}, trough {trough:.2f} uV")
