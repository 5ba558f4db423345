"""The programs whose fused structure is promised, each with its launches and its temporaries."""

import inspect
from typing import Any, NamedTuple

VECTOR, MATRIX, CUBE = (50_000,), (200, 300), (30, 40, 50)
STEPS = 6


class Pattern(NamedTuple):
    run: Any  # of the library, and arrays of one shape with values in (0, 1)
    shape: tuple[int, ...]
    launches: int
    temporaries: float  # the most new memory between kernels, in multiples of one input

    @property
    def inputs(self):
        return len(inspect.signature(self.run).parameters) - 1


PATTERNS = {}


def pattern(shape, launches=1, temporaries=0):
    def register(run):
        PATTERNS[run.__name__] = Pattern(run, shape, launches, temporaries)
        return run

    return register


# Maps and reductions


@pattern(VECTOR)
def maps_with_several_outputs(np, x, y):
    z = 2 * x + 3 * y
    return z, np.where(z > 2, z, -z).astype("float32"), (x - y).max()


@pattern(VECTOR, temporaries=0.001)
def sibling_reductions(np, x):
    return x.mean(), x.std(), x.min(), x.argmax(), (x > 0.5).any()


@pattern(VECTOR)
def created_arrays(np, x):
    return np.linspace(0, 1, len(x)) * x + np.arange(len(x)) + np.ones_like(x)


@pattern(MATRIX)
def mixed_layouts(np, x):
    square = x[: min(x.shape), : min(x.shape)]
    return square + square.T


@pattern(MATRIX)
def reduction_over_outer_axis(np, x):
    return (x * x).sum(0), x.max(0)


@pattern(CUBE)
def reduction_over_two_axes(np, x):
    return (x * x).sum((0, 2))


@pattern(VECTOR, launches=2, temporaries=0.001)
def centring(np, x):
    return x - x.mean()


@pattern(MATRIX, launches=2, temporaries=0.02)
def standardising_columns(np, x):
    return (x - x.mean(0)) / (x.std(0) + 1)


# Row programs. `get` hands their result over and leaves it pending, so the sums of the rows are kept for its next use.


def _softmax(np, x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


@pattern(MATRIX, temporaries=0.01)
def softmax(np, x):
    return _softmax(np, x, -1)


@pattern(CUBE, temporaries=0.03)
def softmax_over_middle_axis(np, x):
    return _softmax(np, x, 1)


@pattern(MATRIX, launches=3, temporaries=1.02)
def softmax_over_outer_axis(np, x):
    """Its rows are not contiguous, so it streams. The result then takes the memory of the temporary."""
    return _softmax(np, x, 0)


@pattern(MATRIX, temporaries=0.01)
def layer_norm(np, x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


@pattern(MATRIX)
def log_sum_exp(np, x):
    top = x.max(-1)
    return top + np.log(np.exp(x - top[:, None]).sum(-1))


# Contractions


def _distances(x, y):
    return ((x[:, None] - y) ** 2).sum(-1)


@pattern((700, 3))
def nearest_in_three_dimensions(np, x, y):
    return _distances(x, y).argmin(1)


@pattern((400, 24))
def nearest_in_many_dimensions(np, x, y):
    return _distances(x, y).argmin(1)


@pattern((400, 24))
def nearest_along_outer_axis(np, x, y):
    return _distances(x, y).argmin(0)


@pattern((400, 24), temporaries=0.05)
def nearest_with_penalty(np, x, y):
    return (_distances(x, y) + (y * y).sum(1)).argmin(1)


@pattern((400, 24))
def soft_minimum_along_outer_axis(np, x, y):
    return log_sum_exp(np, -_distances(x, y).T)


@pattern((400, 24), temporaries=0.001)
def mean_distance(np, x, y):
    return np.sqrt(_distances(x, y)).sum()


@pattern((600, 3))
def n_body(np, x):
    apart = x[None] - x[:, None]
    return (apart * (((apart * apart).sum(-1) + 1) ** -1.5)[..., None]).sum(1)


@pattern((900,))
def kernel_regression(np, x, y):
    weights = np.exp(-((x[:, None] - x) ** 2))
    return (weights * y).sum(1) / weights.sum(1)


@pattern((3000, 3, 3))
def small_matrix_products(np, x, y):
    return x @ y.transpose(0, 2, 1)


@pattern(MATRIX)
def row_wise_dot_products(np, x, y):
    return np.einsum("ij,ij->i", x, y)


# Time loops: one pass a step, on two buffers.


def _neighbours(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]


@pattern(MATRIX, STEPS, temporaries=2)
def heat(np, x):
    u = x.copy()
    for _ in range(STEPS):
        u[1:-1, 1:-1] += 0.1 * (_neighbours(u) - 4 * u[1:-1, 1:-1])
        u[:1], u[-1:], u[:, :1], u[:, -1:] = u[1:2], u[-2:-1], 0, 1
    return u


@pattern(MATRIX, STEPS, temporaries=2)
def swapped_buffers(np, x):
    u, new = x.copy(), np.zeros_like(x)
    for _ in range(STEPS):
        new[1:-1, 1:-1] = 0.25 * _neighbours(u)
        u, new = new, u
    return u


@pattern(MATRIX, STEPS, temporaries=2)
def copy_of_previous_step(np, x):
    u = x.copy()
    for _ in range(STEPS):
        old = u.copy()
        u[1:-1, 1:-1] = 0.25 * _neighbours(old)
    return u


@pattern(MATRIX, STEPS, temporaries=2)
def periodic_diffusion(np, u):
    for _ in range(STEPS):
        u = u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u)
    return u


@pattern(MATRIX, 2, temporaries=1)
def diagonal_neighbours(np, u):
    for _ in range(2):
        u = sum(np.roll(np.roll(u, i, 0), j, 1) for i in (-1, 1) for j in (-1, 0, 1))
    return u


@pattern(MATRIX, STEPS, temporaries=2.1)
def padded_blur(np, u):
    for _ in range(STEPS):
        u = 0.25 * _neighbours(np.pad(u, 1, "edge"))
    return u


# Index maps


@pattern(MATRIX)
def differences_and_flips(np, x):
    return np.diff(np.flip(x * 2) + x, 2)


@pattern(MATRIX)
def concatenation(np, x, y):
    return np.concatenate([x * 2, y + 1], 1) * 3


@pattern(VECTOR)
def stacking(np, x, y):
    return np.stack([x * 2, y + 1], -1) * 3


@pattern(MATRIX)
def padding(np, x):
    return np.pad(x * 2, 2) + 1


@pattern((20_000, 3))
def assembly_by_columns(np, x):
    result = np.empty_like(x)
    for column in range(x.shape[1]):
        result[:, column] = x[:, column - 1] * 2
    return result


@pattern(VECTOR, temporaries=0.001)
def exact_reductions_of_concatenation(np, x, y):
    whole = np.concatenate([x * 2, y + 1])
    return (whole > 1.5).sum(), whole.max()


@pattern(MATRIX, temporaries=0.01)
def periodic_correlation_across_rows(np, x):
    return (x * np.roll(x, 7, 0)).sum(1)


@pattern(VECTOR, temporaries=0.001)
def reduction_of_concatenation(np, x, y):
    whole = np.concatenate([x * 2, y + 1])
    return whole.sum(), whole.max()


@pattern(MATRIX, temporaries=0.001)
def periodic_energy(np, x):
    return (x * (np.roll(x, 1, 0) + np.roll(x, 1, 1))).sum()


@pattern(MATRIX, temporaries=0.01)
def periodic_correlation_of_rows(np, x):
    return (x * np.roll(x, 7, 1)).sum(1)


@pattern(MATRIX, temporaries=0.02)
def periodic_moments_of_columns(np, x):
    step = np.roll(x, (1, 2), (0, 1)) - x
    return step, step.var(0), (step * step).sum(0), step.max(0)


# Scans


@pattern(VECTOR)
def scan_between_maps(np, x):
    return np.sqrt((x * x).cumsum()) + x


@pattern(MATRIX)
def scan_along_rows(np, x):
    return np.log(np.exp(x).cumsum(1)).max(1)


@pattern(MATRIX, launches=2, temporaries=1)
def scan_along_outer_axis(np, x):
    return (1 + x / 100).cumprod(0) - 1


@pattern(VECTOR, launches=2, temporaries=1)
def exclusive_scan(np, x):
    """Its consumer reads the tile before its own, so only the producer fuses."""
    return np.cumulative_sum(x * 2, include_initial=True)[:-1] + x


@pattern(VECTOR)
def scan_of_scan(np, x):
    walk = (x - 0.5).cumsum()
    return (np.maximum.accumulate(walk) - walk).max()


# Masks


@pattern(MATRIX)
def masked_writes(np, x, y):
    result, mask = x.copy(), y > 0.5
    result[x < 0.2] = 0
    result[mask] += 1
    result[mask] = np.sqrt(y[mask])
    return result


@pattern(MATRIX, temporaries=0.001)
def masked_reductions(np, x):
    chosen = x[x > 0.5]
    return chosen.mean(), (chosen * 2).sum()


@pattern(VECTOR, launches=3, temporaries=0.51)
def compaction(np, x):
    """A count, the blank that becomes the result, and a scan with its scatter."""
    return (x * 2)[x > 0.5]


@pattern(VECTOR, launches=3, temporaries=0.51)
def nonzero(np, x):
    return np.nonzero(x > 0.5)


# Gathers and scatters


def _below(count, x):
    return (x * count).astype("int64")


@pattern(VECTOR)
def gather(np, x, y):
    return x[_below(len(x), y)] * 2 + y


@pattern(MATRIX)
def sums_of_taken_rows(np, x):
    return np.take(x, _below(len(x), x[:, :1].ravel()), 0).sum(1)


@pattern(VECTOR, temporaries=0.01)
def interpolation(np, x):
    knots = np.linspace(0, 1, 100)
    return np.interp(x * x, knots, knots * knots) * 2


@pattern(VECTOR, temporaries=0.01)
def sorted_search(np, x):
    return np.searchsorted(np.linspace(0, 1, 100), x * x) + 1


@pattern(VECTOR, launches=2, temporaries=0.01)
def accumulation_at_repeated_indices(np, x, y):
    """The indices are checked on the line of the write, which is a launch."""
    totals = np.zeros(100)
    np.add.at(totals, _below(100, x), y * 2)
    return totals


@pattern(VECTOR, launches=2, temporaries=0.001)
def assignment_at_repeated_indices(np, x, y):
    result = x.copy()
    result[_below(len(x), x)] = y * 2
    return result


@pattern(VECTOR, temporaries=0.05)
def weighted_counts(np, x, y):
    return np.bincount(_below(100, x), y * 2)


@pattern(VECTOR, temporaries=0.01)
def histogram(np, x):
    return np.histogram(x * x, 50, (0, 1))[0]
