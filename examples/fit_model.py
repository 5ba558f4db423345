"""Fit a damped oscillation to ten million noisy points, with SciPy's optimiser and lazyarr's gradient."""

import argparse
import time

import numpy
from scipy.optimize import minimize

import lazyarr as la

TRUTH = {"amplitude": 2.0, "damping": 0.7, "frequency": 9.0, "phase": 0.4}
GUESS = [1.0, 1.0, 8.5, 0.0]


def model(parameters, t):
    amplitude, damping, frequency, phase = parameters
    return amplitude * la.exp(-damping * t) * la.cos(frequency * t + phase)


def loss(parameters, t, observed):
    return la.mean((model(parameters, t) - observed) ** 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10_000_000, help="how many points to fit")
    count = parser.parse_args().points

    rng = numpy.random.default_rng(0)
    t = la.asarray(rng.uniform(0, 3, count))
    observed = (model(TRUTH.values(), t) + rng.normal(0, 0.1, count)).eval()

    start = time.perf_counter()
    with la.profile() as profile:
        fit = minimize(la.value_and_grad(loss), GUESS, args=(t, observed), jac=True, method="L-BFGS-B")
    seconds = time.perf_counter() - start
    if not fit.success:
        raise SystemExit(f"The fit failed: {fit.message}")

    for (name, true), found in zip(TRUTH.items(), fit.x):
        print(f"{name:10}{found:7.2f}  (true {true:.2f})")
    print(f"{fit.nfev} losses with gradients over {count:,} points: {len(profile.launches)} kernels, {seconds:.2f} s")


if __name__ == "__main__":
    main()
