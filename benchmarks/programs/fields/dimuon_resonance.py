"""Toy Z to dimuon analysis: generate decays, smear and select the muons, and measure the peak and the asymmetry."""

import numpy as np

rng = np.random.default_rng(99)
edges = np.linspace(60, 120, 121)


def generate(n):
    mass = np.where(rng.random(n) < 0.8, 91.19 + 1.25 * rng.standard_cauchy(n), 50 + rng.exponential(30, n))
    mass = mass[(mass > 50) & (mass < 200)]
    cos = rng.uniform(-1, 1, mass.size)
    accepted = 2.2 * rng.random(mass.size) < 1 + cos**2 + 0.2 * cos
    mass, cos = mass[accepted], cos[accepted]
    phi, sin = rng.uniform(-np.pi, np.pi, mass.size), np.sqrt(1 - cos**2)
    rest = 0.5 * mass[:, None] * np.column_stack([sin * np.cos(phi), sin * np.sin(phi), cos])
    transverse = rng.normal(0, 9, (mass.size, 2))
    mt, rapidity = np.sqrt(mass**2 + (transverse**2).sum(axis=1)), rng.normal(0, 1.6, mass.size)
    boson, energy = np.column_stack([transverse, mt * np.sinh(rapidity)]), mt * np.cosh(rapidity)
    muons = np.stack([rest, -rest])
    along = np.einsum("kij,ij->ki", muons, boson) / (mass * (energy + mass)) + 0.5
    return muons + along[..., None] * boson


spectrum, forward, total, generated = np.zeros(len(edges) - 1), np.zeros(4), np.zeros(4), 0
for _ in range(8):
    p = generate(700_000)
    generated += p.shape[1]
    pt = np.hypot(p[..., 0], p[..., 1])
    eta, phi = np.arcsinh(p[..., 2] / pt), np.arctan2(p[..., 1], p[..., 0])
    pt *= 1 + rng.standard_normal(pt.shape) * np.where(np.abs(eta) < 1.1, 0.012, 0.025)
    keep = np.all((np.abs(eta) < 2.4) & (pt > 15), axis=0) & (pt.max(axis=0) > 25)
    pt, eta, phi = pt[:, keep], eta[:, keep], phi[:, keep]
    mass = np.sqrt(2 * pt.prod(axis=0) * (np.cosh(eta[0] - eta[1]) - np.cos(phi[0] - phi[1])))
    spectrum += np.histogram(mass, edges)[0]
    region = np.digitize(np.abs(eta.mean(axis=0)), [0.4, 0.8, 1.3])
    total += np.bincount(region, minlength=4)
    forward += np.bincount(region[eta[0] > eta[1]], minlength=4)

centres = 0.5 * (edges[1:] + edges[:-1])
sidebands, core = np.abs(centres - 91) > 18, np.abs(centres - 91) < 2
background = np.exp(np.polyval(np.polyfit(centres[sidebands], np.log(spectrum[sidebands]), 1), centres))
signal = spectrum - background
a, b, _ = np.polyfit(centres[core] - 91, np.log(signal[core]), 2, w=np.sqrt(signal[core]))
print(f"acceptance {total.sum() / generated:.5f}, signal yield {signal[~sidebands].sum():.0f}")
print(f"peak {91 - b / (2 * a):.4f} GeV, core width {np.sqrt(-0.5 / a):.4f} GeV")
print("forward-backward asymmetry:", " ".join(f"{value:.6f}" for value in 2 * forward / total - 1))
