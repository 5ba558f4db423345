"""Pick P arrivals with an STA/LTA trigger and locate each earthquake by a travel-time grid search."""

import numpy as np

rng = np.random.default_rng(1906)
n_stations, n_events, rate, vp = 18, 70, 100.0, 5.8
stations = np.column_stack([rng.uniform(-50, 50, (n_stations, 2)), np.zeros(n_stations)])
sources = rng.uniform([-30, -30, 4], [30, 30, 22], (n_events, 3))
t = np.arange(5000) / rate

axis = np.linspace(-40, 40, 65)
nodes = np.stack(np.meshgrid(axis, axis, np.linspace(1, 25, 17), indexing="ij"), axis=-1).reshape(-1, 3)
travel = np.linalg.norm(nodes[:, None, :] - stations[None, :, :], axis=2) / vp


def record(source):
    distance = np.linalg.norm(stations - source, axis=1)
    lag = np.maximum(t - (10.0 + distance / vp)[:, None], 0.0)
    wave = np.sin(2 * np.pi * 7.0 * lag) * np.exp(-lag / 1.5)
    return 260.0 / distance[:, None] * wave + rng.normal(size=lag.shape)


def pick(traces, short=20, long=500):
    energy = np.cumsum(traces**2, axis=1)
    sta = (energy[:, long:] - energy[:, long - short : -short]) / short
    lta = (energy[:, long:] - energy[:, :-long]) / long
    triggered = sta / lta > 3.8
    return t[long + triggered.argmax(axis=1)], triggered.any(axis=1)


located, misfits, used = [], [], 0
for source in sources:
    arrivals, good = pick(record(source))
    residual = arrivals[good] - travel[:, good]
    residual -= residual.mean(axis=1, keepdims=True)
    misfit = np.abs(residual).mean(axis=1)
    weight = np.exp(-(misfit - misfit.min()) / 0.02)
    located.append(weight @ nodes / weight.sum())
    misfits.append(misfit.min())
    used += int(good.sum())

error = np.array(located) - sources
print(f"picks used: {used}")
print(f"median epicentre error (km): {np.median(np.hypot(error[:, 0], error[:, 1])):.5f}")
print(f"median depth error (km): {np.median(np.abs(error[:, 2])):.5f}")
print(f"mean misfit (s): {np.mean(misfits):.6f}")
