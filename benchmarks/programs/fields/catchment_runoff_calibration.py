"""Calibrate an HBV-style snow and soil runoff model by Monte Carlo and derive prediction bands."""

import numpy as np

rng = np.random.default_rng(1976)
n_days, n_sets, warmup = 12 * 365, 2500, 365
season = np.sin(2 * np.pi * (np.arange(n_days) - 110) / 365)
temperature = 6 + 11 * season + np.convolve(rng.normal(0, 7, n_days), np.ones(5) / 5, mode="same")
precipitation = rng.gamma(0.8, 8.0, n_days) * (rng.random(n_days) < 0.42)
potential_et = np.maximum(0.17 * temperature, 0)


def simulate(params):
    threshold, melt_rate, capacity, beta, percolation, k_fast, k_slow = params.T
    snow, fast, slow = np.zeros((3, len(params)))
    soil = 0.5 * capacity
    flow = np.empty((n_days, len(params)))
    for day, (temp, rain, pet) in enumerate(zip(temperature, precipitation, potential_et)):
        cold = temp < threshold
        snow += np.where(cold, rain, 0.0)
        melt = np.minimum(snow, melt_rate * np.maximum(temp - threshold, 0))
        snow -= melt
        water = melt + np.where(cold, 0.0, rain)
        recharge = water * np.clip(soil / capacity, 0, 1) ** beta
        soil += water - recharge
        soil -= pet * np.minimum(soil / (0.7 * capacity), 1)
        down = np.minimum(fast + recharge, percolation)
        fast += recharge - down
        slow += down
        flow[day] = k_fast * fast + k_slow * slow
        fast *= 1 - k_fast
        slow *= 1 - k_slow
    return flow[warmup:]


truth = np.array([[0.4, 3.2, 220, 2.4, 1.3, 0.22, 0.03]])
observed = simulate(truth)[:, 0] * rng.lognormal(0, 0.15, n_days - warmup)
samples = rng.uniform([-2, 1, 80, 1, 0.2, 0.05, 0.005], [2.5, 6, 450, 5, 3, 0.5, 0.1], (n_sets, 7))
flows = simulate(samples)
nse = 1 - np.mean((flows - observed[:, None]) ** 2, axis=0) / observed.var()
behavioural = np.argsort(nse)[-150:]
low, middle, high = np.percentile(flows[:, behavioural], [5, 50, 95], axis=1)
peaks = middle.reshape(-1, 365).max(axis=1)
print(f"best Nash-Sutcliffe efficiency: {nse.max():.5f}")
print(f"soil capacity (mm): {np.average(samples[behavioural, 2], weights=nse[behavioural]):.3f}")
print(f"band coverage: {np.mean((observed >= low) & (observed <= high)):.4f}")
print(f"Gumbel 50-year flood (mm/day): {peaks.mean() + 2.592 * peaks.std(ddof=1):.4f}")
