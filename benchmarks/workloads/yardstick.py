"""Twenty short programs, each with one pattern that an array compiler should fuse."""

from benchmarks.workloads.definition import N, Suite, scaled, uniform

YARDSTICK = Suite()
workload = YARDSTICK.add


# Maps


@workload(uniform(2))
def axpby(xp, a, b):
    return (2 * a + 3 * b,)


@workload(uniform(1))
def polynomial(xp, x):
    return (0.25 * x**3 + 0.75 * x**2 - 1.5 * x - 2,)


def normal_cdf(xp, d):
    k = 1 / (1 + 0.2316419 * xp.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * xp.exp(-0.5 * d * d) * series
    return xp.where(d > 0, 1 - tail, tail)


@workload(uniform(3, (N // 2,)))
def black_scholes(xp, spot, strike, years):
    spread = 0.3 * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + 0.065 * years) / spread
    discounted = strike * xp.exp(-0.02 * years)
    call = spot * normal_cdf(xp, d1) - discounted * normal_cdf(xp, d1 - spread)
    return call, call - spot + discounted


@workload(uniform(4, (N // 2,), -1.4, 1.4))
def haversine(xp, lat1, lon1, lat2, lon2):
    h = xp.sin((lat2 - lat1) / 2) ** 2 + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return (12742.0 * xp.arcsin(xp.sqrt(h)),)


@workload(uniform(1, (N,), -4, 4, "f4"), 1e-5)
def gelu(xp, x):
    return (0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x))),)


# Reductions


@workload(uniform(3))
def chi_square(xp, seen, model, sigma):
    return ((((seen - model) / sigma) ** 2).sum(),)


@workload(uniform(2))
def summary(xp, a, b):
    r = xp.sqrt(a * a + b * b)
    return r.mean(), r.std(), r.min(), r.max()


@workload(uniform(1, (8192, 1024), -5, 5, "f4"), 1e-5)
def softmax(xp, x):
    e = xp.exp(x - x.max(axis=1, keepdims=True))
    return (e / e.sum(axis=1, keepdims=True),)


@workload(uniform(1, (8192, 1024), -5, 5, "f4"), 1e-5)
def layer_norm(xp, x):
    centred = x - x.mean(axis=1, keepdims=True)
    return (centred / xp.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5),)


@workload(uniform(1, (100_000, 100)))
def column_zscore(xp, x):
    return ((x - x.mean(axis=0)) / x.std(axis=0),)


@workload(lambda rng, scale: (rng.random(scaled((100_000, 8), scale)), rng.random((32, 8))))
def nearest_centre(xp, points, centres):
    return (((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1),)


def bodies(rng, scale):
    count = round(2000 * scale**0.5)
    return rng.random((count, 3)), rng.random(count)


@workload(bodies)
def nbody(xp, position, mass):
    d = position[None, :, :] - position[:, None, :]
    r2 = (d * d).sum(axis=2) + 1e-3
    return ((d * (mass / (r2 * xp.sqrt(r2)))[:, :, None]).sum(axis=1),)


# Loops, views and in-place writes


@workload(uniform(1, (2048, 2048), axes=2))
def heat(xp, start):
    u = start.copy()
    for _ in range(20):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return (u,)


@workload(uniform(1, (2_000_000,), 2.5, 3.4))
def logistic_map(xp, rate):
    x = xp.full_like(rate, 0.5)
    for _ in range(50):
        x = rate * x * (1 - x)
    return (x,)


@workload(uniform(2, (1000,)))
def small_steps(xp, x, v):
    for _ in range(2000):
        v = v - 0.001 * xp.sin(x)
        x = x + 0.001 * v
    return x, v


@workload(uniform(2, (3000, 3000), axes=2))
def transposed(xp, a, b):
    return (0.5 * (a + a.T) * b,)


# Scans, masks, gathers and scatters


@workload(uniform(1, (N,), -1e-3, 1e-3), 1e-8)
def drawdown(xp, returns):
    wealth = xp.exp(xp.cumsum(returns))
    return ((1 - wealth / xp.maximum.accumulate(wealth)).max(),)


@workload(uniform(2))
def masked_mean(xp, a, b):
    return ((a * b)[(a > 0.8) & (b < 1.3)].mean(),)


@workload(lambda rng, scale: (rng.uniform(0, 4094, round(N * scale)), rng.random(4096)))
def table_lookup(xp, x, table):
    i = x.astype("int64")
    return (table[i] + (x - i) * (table[i + 1] - table[i]),)


@workload(uniform(3, (N,), -1, 1))
def radial_profile(xp, x, y, weight):
    ring = (xp.sqrt(x * x + y * y) * 100).astype("int64")
    return (xp.bincount(ring, weights=weight * weight, minlength=142),)
