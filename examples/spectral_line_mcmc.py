"""Fit two blended emission lines on a sloping continuum with an ensemble of Markov chains.

Ordinary NumPy code: with `import numpy as np` it prints the same, and takes longer.
"""

import argparse
import sys
import time

import lazyarr as np

NAMES = ["continuum", "slope", "flux", "centre", "width", "ratio"]
TRUTH = np.array([1.0, 0.05, 3.0, 0.2, 0.35, 0.4])
LOWER = np.array([0.0, -1.0, 0.0, -2.0, 0.05, 0.0])
UPPER = np.array([5.0, 1.0, 20.0, 2.0, 2.0, 1.0])
SEPARATION = 1.1


def model(parameters, wavelength):
    """One spectrum for each row of `parameters`."""
    continuum, slope, flux, centre, width, ratio = np.atleast_2d(parameters).T[:, :, np.newaxis]
    first = np.exp(-0.5 * ((wavelength - centre) / width) ** 2)
    second = np.exp(-0.5 * ((wavelength - centre - SEPARATION) / width) ** 2)
    return continuum + slope * wavelength + flux / (np.sqrt(2 * np.pi) * width) * (first + ratio * second)


def observe(rng, pixels):
    """A noisy spectrum with cosmic-ray hits and dead pixels."""
    wavelength = np.linspace(-5, 5, pixels)
    clean = model(TRUTH, wavelength)[0]
    sigma = 0.3 * np.sqrt(clean)
    counts = rng.normal(clean, sigma)
    counts[rng.choice(pixels, pixels // 200, replace=False)] += 30
    counts[rng.random(pixels) < 0.002] = np.nan
    return wavelength, counts, sigma


def without_outliers(wavelength, counts, sigma):
    filled = np.nan_to_num(counts, nan=float(np.nanmedian(counts)))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(filled, 5, mode="reflect"), 11)
    good = np.isfinite(counts) & (np.abs(filled - np.median(windows, axis=1)) < 6 * sigma)
    print(f"kept {np.count_nonzero(good)} of {good.size} pixels")
    return wavelength[good], counts[good], sigma[good]


def log_posterior(walkers, wavelength, counts, sigma):
    allowed = np.all((walkers > LOWER) & (walkers < UPPER), axis=1)
    chi_square = np.sum(((counts - model(walkers, wavelength)) / sigma) ** 2, axis=1)
    return np.where(allowed, -0.5 * chi_square, -np.inf)


def sample(rng, walkers, steps, data):
    """Goodman and Weare's stretch move, for half of the ensemble at a time."""
    count, dimensions = walkers.shape
    density = log_posterior(walkers, *data)
    chain = np.empty((steps, count, dimensions))
    halves = np.arange(count).reshape(2, -1)
    accepted = 0
    for step in range(steps):
        for moving, resting in (halves, halves[::-1]):
            stretch = (rng.random(len(moving)) + 1) ** 2 / 2
            partners = walkers[rng.choice(resting, len(moving))]
            proposal = partners + stretch[:, None] * (walkers[moving] - partners)
            proposed = log_posterior(proposal, *data)
            odds = (dimensions - 1) * np.log(stretch) + proposed - density[moving]
            accept = np.log(rng.random(len(moving))) < odds
            walkers[moving[accept]] = proposal[accept]
            density[moving[accept]] = proposed[accept]
            accepted += accept.sum()
        chain[step] = walkers
    return chain, accepted / (steps * count)


def autocorrelation_time(series):
    centred = series - series.mean(axis=0)
    power = np.abs(np.fft.rfft(centred, 2 * len(series), axis=0)) ** 2
    correlation = np.fft.irfft(power, axis=0)[: len(series)].mean(axis=1)
    times = 2 * np.cumsum(correlation / correlation[0]) - 1
    return times[np.argmax(np.arange(len(times)) >= 5 * times)]


def summarise(chain, data):
    samples = chain.reshape(-1, len(NAMES))
    low, median, high = np.percentile(samples, [16, 50, 84], axis=0)
    for k, name in enumerate(NAMES):
        interval = f"{median[k]:7.4f} -{median[k] - low[k]:.4f} +{high[k] - median[k]:.4f}"
        print(f"{name:10}{interval}  truth {TRUTH[k]:.2f}  memory {autocorrelation_time(chain[:, :, k]):.0f} steps")
    print(np.array2string(np.corrcoef(samples.T), precision=2, suppress_small=True))
    reduced = -2 * log_posterior(median[None], *data)[0] / (len(data[0]) - len(NAMES))
    print(f"reduced chi-square {reduced:.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pixels", type=int, default=20_000)
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()

    start = time.perf_counter()
    rng = np.random.default_rng(7)
    data = without_outliers(*observe(rng, options.pixels))
    walkers = TRUTH * (1 + 0.01 * rng.standard_normal((32, len(NAMES))))
    chain, acceptance = sample(rng, walkers, options.steps, data)
    print(f"accepted {acceptance:.1%} of the moves")
    summarise(chain[options.steps // 3 :], data)
    print(f"{time.perf_counter() - start:.2f} s with {np.__name__}", file=sys.stderr)


if __name__ == "__main__":
    main()
