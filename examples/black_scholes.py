"""Price five million European options with NumPy and with lazyarr, from the same source, and compare."""

import argparse
import time

import numpy

import lazyarr

RATE, VOLATILITY = 0.02, 0.3


def normal_cdf(np, d):
    """Formula 26.2.17 of Abramowitz and Stegun."""
    k = 1 / (1 + 0.2316419 * np.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = np.exp(-0.5 * d * d) / (2 * np.pi) ** 0.5 * series
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(np, spot, strike, years):
    spread = VOLATILITY * np.sqrt(years)
    d1 = (np.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
    discounted = strike * np.exp(-RATE * years)
    call = spot * normal_cdf(np, d1) - discounted * normal_cdf(np, d1 - spread)
    return call, call - spot + discounted


def milliseconds(call):
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--options", type=int, default=5_000_000, help="how many options to price")
    count = parser.parse_args().options

    rng = numpy.random.default_rng(0)
    market = rng.uniform(50, 150, count), rng.uniform(50, 150, count), rng.uniform(0.25, 5, count)
    resident = [lazyarr.asarray(column) for column in market]

    def with_numpy():
        return black_scholes(numpy, *market)

    def with_lazyarr():
        return lazyarr.get(black_scholes(lazyarr, *resident))

    first = milliseconds(with_lazyarr)
    numpy.testing.assert_allclose(with_lazyarr(), with_numpy(), rtol=1e-10, atol=1e-10)
    theirs, ours = (min(milliseconds(call) for _ in range(3)) for call in (with_numpy, with_lazyarr))

    print(f"Black-Scholes prices of {count:,} options agree with NumPy's.")
    print(f"NumPy    {theirs:8.1f} ms")
    print(f"lazyarr  {ours:8.1f} ms  ({first:.0f} ms for the first call, which compiles or loads the kernel)")
    print(f"Speed-up {theirs / ours:8.1f}x")


if __name__ == "__main__":
    main()
