"""The workloads rewritten as explicit threaded Numba loops."""

import math

import numpy as np
from numba import njit, prange

threaded = njit(parallel=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
serial = njit(error_model="numpy")
f4 = np.float32


@threaded
def axpby(a, b):
    return (2 * a + 3 * b,)


@threaded
def polynomial(x):
    return (0.25 * x**3 + 0.75 * x**2 - 1.5 * x - 2,)


@serial
def _cdf(d):
    k = 1 / (1 + 0.2316419 * abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * series
    return 1 - tail if d > 0 else tail


@threaded
def black_scholes(spot, strike, years):
    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in prange(spot.size):
        spread = 0.3 * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + 0.065 * years[i]) / spread
        discounted = strike[i] * math.exp(-0.02 * years[i])
        call[i] = spot[i] * _cdf(d1) - discounted * _cdf(d1 - spread)
        put[i] = call[i] - spot[i] + discounted
    return call, put


@threaded
def haversine(lat1, lon1, lat2, lon2):
    h = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return (12742.0 * np.arcsin(np.sqrt(h)),)


@threaded
def gelu(x):
    return (f4(0.5) * x * (f4(1) + np.tanh(f4(0.7978845608) * (x + f4(0.044715) * x * x * x))),)


@threaded
def chi_square(seen, model, sigma):
    total = 0.0
    for i in prange(seen.size):
        total += ((seen[i] - model[i]) / sigma[i]) ** 2
    return (total,)


@threaded
def summary(a, b):
    total, low, high, spread = 0.0, np.inf, -np.inf, 0.0
    for i in prange(a.size):
        r = math.sqrt(a[i] * a[i] + b[i] * b[i])
        total += r
        low = min(low, r)
        high = max(high, r)
    mean = total / a.size
    for i in prange(a.size):
        spread += (math.sqrt(a[i] * a[i] + b[i] * b[i]) - mean) ** 2
    return mean, math.sqrt(spread / a.size), low, high


@threaded
def softmax(x):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        top, total = x[i, 0], f4(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = math.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return (out,)


@threaded
def layer_norm(x):
    out, n = np.empty_like(x), x.shape[1]
    for i in prange(x.shape[0]):
        total, spread = f4(0), f4(0)
        for j in range(n):
            total += x[i, j]
        mean = total / f4(n)
        for j in range(n):
            spread += (x[i, j] - mean) * (x[i, j] - mean)
        scale = f4(1 / math.sqrt(spread / n + 1e-5))
        for j in range(n):
            out[i, j] = (x[i, j] - mean) * scale
    return (out,)


@threaded
def column_zscore(x):
    rows, columns = x.shape
    partial, out = np.zeros((16, columns)), np.empty_like(x)
    for block in prange(16):
        for i in range(rows * block // 16, rows * (block + 1) // 16):
            for j in range(columns):
                partial[block, j] += x[i, j]
    mean = partial.sum(axis=0) / rows
    partial[:] = 0
    for block in prange(16):
        for i in range(rows * block // 16, rows * (block + 1) // 16):
            for j in range(columns):
                partial[block, j] += (x[i, j] - mean[j]) ** 2
    std = np.sqrt(partial.sum(axis=0) / rows)
    for i in prange(rows):
        for j in range(columns):
            out[i, j] = (x[i, j] - mean[j]) / std[j]
    return (out,)


@threaded
def nearest_centre(points, centres):
    out = np.empty(points.shape[0], np.int64)
    for i in prange(points.shape[0]):
        least = np.inf
        for k in range(centres.shape[0]):
            distance = 0.0
            for j in range(points.shape[1]):
                distance += (points[i, j] - centres[k, j]) ** 2
            if distance < least:
                least, out[i] = distance, k
    return (out,)


@threaded
def nbody(position, mass):
    out = np.empty_like(position)
    x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    for i in prange(mass.size):
        ax = ay = az = 0.0
        for j in range(mass.size):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + 1e-3
            pull = mass[j] / (r2 * math.sqrt(r2))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
    return (out,)


@threaded
def heat(start):
    u, new = start.copy(), start.copy()
    for _ in range(20):
        for i in prange(1, u.shape[0] - 1):
            above, row, below, out = u[i - 1], u[i], u[i + 1], new[i]
            for j in range(u.shape[1] - 2):
                out[j + 1] = row[j + 1] + 0.1 * (below[j + 1] + above[j + 1] + row[j + 2] + row[j] - 4 * row[j + 1])
        u, new = new, u
    return (u,)


@threaded
def logistic_map(rate):
    out = np.empty_like(rate)
    for i in prange(rate.size):
        x = 0.5
        for _ in range(50):
            x = rate[i] * x * (1 - x)
        out[i] = x
    return (out,)


@serial
def small_steps(x, v):
    x, v = x.copy(), v.copy()
    for _ in range(2000):
        for i in range(x.size):
            v[i] -= 0.001 * math.sin(x[i])
            x[i] += 0.001 * v[i]
    return x, v


@threaded
def transposed(a, b):
    out, n = np.empty_like(a), a.shape[0]
    for block in prange((n + 63) // 64):
        for left in range(0, n, 64):
            for i in range(block * 64, min(n, block * 64 + 64)):
                for j in range(left, min(n, left + 64)):
                    out[i, j] = 0.5 * (a[i, j] + a[j, i]) * b[i, j]
    return (out,)


@serial
def drawdown(returns):
    total, peak, worst = 0.0, 0.0, 0.0
    for r in returns:
        total += r
        wealth = math.exp(total)
        peak = max(peak, wealth)
        worst = max(worst, 1 - wealth / peak)
    return (worst,)


@threaded
def masked_mean(a, b):
    total, count = 0.0, 0
    for i in prange(a.size):
        keep = (a[i] > 0.8) & (b[i] < 1.3)
        total += a[i] * b[i] if keep else 0.0
        count += keep
    return (total / count,)


@threaded
def table_lookup(x, table):
    out = np.empty_like(x)
    for k in prange(x.size):
        i = int(x[k])
        out[k] = table[i] + (x[k] - i) * (table[i + 1] - table[i])
    return (out,)


@threaded
def radial_profile(x, y, weight):
    partial = np.zeros((16, 142))
    for block in prange(16):
        for i in range(x.size * block // 16, x.size * (block + 1) // 16):
            partial[block, int(math.sqrt(x[i] * x[i] + y[i] * y[i]) * 100)] += weight[i] * weight[i]
    return (partial.sum(axis=0),)


def _ten_operations(a, b):
    return (np.sqrt(a * a + b * b) * 0.5 + (a - b) / (a + b) - 1,)


_on_one_thread, _on_all_threads = serial(_ten_operations), threaded(_ten_operations)


def ten_operations(a, b):
    """Numba starts its threads at any size, so a user would choose."""
    return (_on_all_threads if a.size > 100_000 else _on_one_thread)(a, b)
