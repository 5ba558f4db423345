"""One small program for measuring what depends on size, and what recording and launching cost."""

from benchmarks.workloads.definition import N, Suite, uniform

SWEEP = Suite()
OPERATIONS = 10
SIZES = [100, 300, 1000, 3000, 10**4, 20_000, 50_000, 10**5, 300_000, 10**6, 10**7, 10**8]


@SWEEP.add(uniform(2))
def ten_operations(xp, a, b):
    return (xp.sqrt(a * a + b * b) * 0.5 + (a - b) / (a + b) - 1,)


def inputs_of_size(size):
    return SWEEP["ten_operations"].inputs(size / N)


def long_program(xp, x, operations):
    """Maps, shifted views and a reduction, over and over: five operations a round."""
    for _ in range(operations // 5):
        x = xp.sqrt(x * x[::-1] + 1) / x.max()
    return x
