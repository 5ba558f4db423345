"""The arithmetic maps and reductions in `pyopencl.array`, which has no `mean` or `std`, and whose `**` calls `pow`."""

from pyopencl import array, clmath


def axpby(a, b):
    return (2 * a + 3 * b,)


def polynomial(x):
    square = x * x
    return (0.25 * square * x + 0.75 * square - 1.5 * x - 2,)


def logistic_map(rate):
    x = array.empty_like(rate).fill(0.5)
    for _ in range(50):
        x = rate * x * (1 - x)
    return (x,)


def chi_square(seen, model, sigma):
    residual = (seen - model) / sigma
    return (array.dot(residual, residual),)


def summary(a, b):
    r = clmath.sqrt(a * a + b * b)
    mean = array.sum(r) / r.size
    centred = r - mean
    return mean, clmath.sqrt(array.dot(centred, centred) / r.size), array.min(r), array.max(r)
