"""Refine a six-layer antireflection coating by the characteristic-matrix method and estimate its yield."""

import numpy as np

rng = np.random.default_rng(550)
wavelength = np.linspace(420, 700, 141)
angle = np.radians([0, 10, 20, 30, 40])[:, None]
glass = 1.5046 + 4200 / wavelength**2
low = 1.373 + 2100 / wavelength**2
high = 2.05 + 26000 / wavelength**2 - 2e-4j
stack = [low, high, low, high, low, high]


def admittance(index, pol):
    cosine = np.sqrt(1 - (np.sin(angle) / index) ** 2)
    return (index * cosine if pol == "s" else index / cosine), cosine


def reflectance(thickness):
    total = 0.0
    for pol in "sp":
        air, _ = admittance(1.0, pol)
        c, _ = admittance(glass, pol)
        b = np.ones_like(c)
        for index, d in zip(stack[::-1], thickness[::-1]):
            eta, cosine = admittance(index, pol)
            phase = 2 * np.pi * index * d * cosine / wavelength
            cos, sin = np.cos(phase), np.sin(phase)
            b, c = cos * b + 1j * sin * c / eta, 1j * eta * sin * b + cos * c
        total = total + 0.5 * np.abs((air * b - c) / (air * b + c)) ** 2
    return total


design = np.array([95.0, 55.0, 10.0, 50.0, 35.0, 15.0])
print(f"starting mean reflectance: {100 * reflectance(design).mean():.5f} %")
for _ in range(45):
    gradient = np.array([reflectance(design + h).mean() - reflectance(design - h).mean() for h in 0.05 * np.eye(6)])
    design = np.clip(design - 2500 * gradient / 0.1, 5, 250)

final = reflectance(design)
batches = np.array([reflectance(design + rng.normal(0, 1.5, 6)).mean() for _ in range(300)])
print("thicknesses (nm):", np.round(design, 3))
print(f"refined mean {100 * final.mean():.5f} %, worst {100 * final.max():.5f} %")
print(f"90th percentile in production: {100 * np.quantile(batches, 0.9):.5f} %")
print(f"yield: {np.mean(batches < 1.25 * final.mean()):.4f}")
