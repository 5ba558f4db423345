"""What users of other compilers write without thinking, against Python. PYTEST_DONT_REWRITE."""

import copy
import dataclasses
import enum
import itertools
import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import lazyarr as la
from lazyarr import lang

rng = np.random.default_rng(0)


def agree(function, *calls):
    """Returns the count of programs that the calls took."""
    kernel = la.kernel(function)
    for arguments in calls:
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        with la.profile() as profile:
            result = kernel(*ours)
        assert len(profile.launches) == 1
        np.testing.assert_equal((result, ours), (function(*theirs), theirs))
    return sum(map(len, kernel._programs.values()))


def integers(*shape):
    return rng.integers(-9, 10, shape)


def test_reductions_of_arrays_are_loops_for_all_sizes():
    def summary(a, b):
        row = a[1]
        folds = a.sum(), np.max(a[:, 1:]), a.T.min(), b[::9].prod(), a.mean(), a.any(), np.all(a)
        return folds, row.argmin(), np.argmax(row), any(row), all(row), max(b), sum(b), b @ b, 3 in b

    assert agree(summary, *[(integers(3, n).astype(np.int8), integers(n + 64) * 1.0) for n in (2, 30, 100)]) == 1


def test_the_first_nan_is_the_extreme():
    agree(lambda a: (a.argmax(), a.argmin(), a.max()), (np.array([1, np.nan, 3, np.nan]),), (np.array([2.0, 2, 1]),))


@pytest.mark.parametrize("function", [lambda a: a.min(), lambda a: a.argmax(), lambda a: max(a)])
def test_no_elements_have_no_extreme(function):
    with pytest.raises(ValueError, match="no elements"):
        la.kernel(function)(np.ones(0))


def test_slices_with_steps():
    def digest(a, start, stop, step):
        total = 0
        for x in a[start:stop:step]:
            total = 3 * total + x
        for x in reversed(a[::step]):
            total = 3 * total + x
        return total, len(a[start::step]), len(a[:stop:step]), len(a[2:5])

    cases = itertools.product((0, 6), (-9, -2, 0, 3, 9), (-9, -1, 0, 4, 9), (-2, -1, 1, 3))
    agree(digest, *[(np.arange(n), *rest) for n, *rest in cases])
    with pytest.raises(ValueError, match="step of zero"):
        la.kernel(digest)(np.arange(3), 0, 1, 0)


def test_stores_into_whole_arrays(device):
    def shuffle(a, b):
        b[...] = a[0]
        b += a
        a[0] = a[2]
        a[1, 1:] = a[1, :-1]
        a[2, :-2] -= a[2, 2:]
        a[:, 5] *= 3
        b[1:] *= a[:1]
        b[0, ::7].fill(4)

    agree(shuffle, (integers(3, 70), integers(3, 70)), (integers(3, 70)[:, ::-1], integers(3, 70)))


def test_stores_that_overlap_or_do_not_fit_are_errors():
    def mirror(a, b):
        b[:] = a
        a[:] = a[::-1]

    with pytest.raises(ValueError, match="do not broadcast"):
        la.kernel(mirror)(np.ones(70), np.ones(71))
    with pytest.raises(ValueError, match="may overlap"):
        la.kernel(mirror)(np.ones(70), np.ones(70))


def test_arguments_can_be_swapped(device):
    def diffuse(u, v, steps):
        for _ in range(steps):
            for i in lang.parallel(len(u) - 2):
                v[i + 1] = u[i] + u[i + 2]
            u, v = v, u
        lang.atomic_add(u, 0, 1)
        v[:] = u
        for each in (u, v):
            each[-1] += each.sum()
        return u[3]

    agree(diffuse, *[(integers(70), integers(70), steps) for steps in (0, 3, 4)])


def test_each_iteration_may_choose_its_array():
    def route(x, low, high):
        for i in lang.parallel(len(x)):
            target = low if x[i] < 0 else high
            target[i][1] = x[i]

    agree(route, (integers(30), integers(30, 2), integers(30, 2)))


def test_a_pending_reader_keeps_its_values_through_a_swap():
    @la.kernel
    def count(u, v):
        for _ in range(2):
            v[0] = u[0] + 1
            u, v = v, u

    u, v = la.zeros(10_000), la.zeros(10_000)
    before = u + v
    count(u, v)
    assert (u[0], v[0], before[0]) == (2, 1, 0)


def test_a_local_array_does_not_outlive_its_trip():
    def kept(a):
        last = lang.local(3)
        for x in a:
            row = lang.local(3)
            row[0] = last[0] + x
            last = row
        return last[0]

    def swapped(a):
        last, row = lang.local(3), lang.local(3)
        for x in a:
            scratch = lang.local(2)
            scratch[1] += x
            row[0] = last[0] + scratch[1]
            last, row = row, last
        return last[0]

    with pytest.raises(TypeError, match="make two before the loop"):
        la.kernel(kept)(np.ones(4))
    agree(swapped, (np.ones(4),))


class Side(enum.IntEnum):
    LEFT, RIGHT = 0, 1


class Mode(enum.Enum):
    FAST, EXACT = "fast", "exact"


class Pair(NamedTuple):
    x: int
    y: int


def test_shapes_dtypes_and_enumerations():
    def describe(a, b, mode):
        assert a.shape[1:] == b.shape, "unlike"
        for index in np.ndindex(a.shape):
            a[index] += index[0]
        for index in lang.parallel(a.shape):
            a[index] *= 2
        limits = np.iinfo(a.dtype).max, np.finfo(np.float32).eps, float("inf"), a.dtype.type(3), a.dtype == np.int64
        return limits, b[0] == Side.RIGHT, mode == Mode.FAST, Pair(b[0], 2) != Pair(1, 2), a[tuple(b[:2] % 2)]

    agree(describe, *[(integers(2, 3), np.array([k, 5, 6]), mode) for k, mode in enumerate(Mode)])
    with pytest.raises(AssertionError, match="unlike"):
        la.kernel(describe)(integers(2, 4), integers(3), Mode.FAST)


def test_parts_of_vectors():
    def parts(a):
        m = a[:2, :3] * 1.5
        return m[:, 1], m[1, :2].astype(np.int32), np.round(m[0]), m.size, m[0].argmax(), m[0, :1].any()

    assert agree(parts, (integers(4, 5),), (integers(9, 70),)) == 1


def test_integers_compare_exactly_whatever_their_signs():
    def compare(a, b, k):
        return a[0] > b[0], b[0] >= a[0], a[0] == k, a[0] > -1, a[0] < 7

    agree(compare, *[(np.array([x], np.uint64), np.array([y]), y) for x in (0, 2**64 - 1) for y in (-1, 0, 9)])


def test_integer_roots_and_powers():
    squares = [0, 1, 4, 94_906_267**2, 3_037_000_499**2]
    agree(lambda n: math.isqrt(n), *[(max(n + k, 0),) for n in squares for k in (-1, 0, 1)], (2**63 - 1,))
    with pytest.raises(ValueError, match="negative exponent"):
        la.kernel(lambda n: 2**n)(-1)


def test_inner_functions_may_read_outer_names(device):
    @la.kernel
    def farthest(x):
        for _, thread in lang.groups(1, 8):
            x[thread] = lang.reduce(x[thread], lambda a, b: a if math.fabs(a) > math.fabs(b) else b)

    farthest(x := np.arange(8.0) - 5)
    assert (x == -5).all()


def test_an_update_of_one_element_by_all_iterations_is_refused():
    def count(x, total):
        for i in lang.parallel(len(x)):
            if x[i] > 0:
                total[0] += 1

    with pytest.raises(TypeError, match=r"lang\.atomic_add"):
        la.kernel(count)(np.ones(9), np.zeros(1))


def test_an_array_that_needs_a_copy_may_not_overlap_another():
    @la.kernel
    def carry(a, b):
        for i in range(len(a)):
            b[i] = a[i] + 1

    swapped = np.zeros(9, np.dtype(float).newbyteorder())
    with pytest.raises(ValueError, match="overlaps another"):
        carry(swapped[:-1], swapped[1:])
    carry(swapped[:4], swapped[5:])
    assert swapped.tolist() == [0] * 5 + [1] * 4


def test_a_local_kernel_travels_by_cloudpickle():
    dumps = pytest.importorskip("cloudpickle").dumps
    assert pickle.loads(dumps(la.kernel(lambda a: a[1])))(np.arange(3)) == 1


def halves(a):
    a /= 2


@pytest.mark.parametrize(
    ("function", "argument", "words"),
    [
        (lambda p: p["k"], {"k": 1}, "a value of type dict"),
        (lambda a: a.ravel()[0], np.ones(3), "ravel of an array"),
        (lambda a: np.eye(2)[0, 0], np.ones(3), f"calls eye.*{__name__.rpartition('.')[2]}"),
        (lambda a: a[a[0]], np.ones(3), "convert it with int"),
        (halves, np.ones(3, int), "int64 cannot hold"),
        (lambda a: a[len(a) > 0], np.ones(3), "takes for a mask"),
        (lambda a: (a * 2)[0], np.ones(70), "loop over them"),
    ],
)
def test_refusals_name_what_they_met(function, argument, words):
    with pytest.raises(TypeError, match=words):
        la.kernel(function)(argument)


def test_a_table_is_filled_before_a_parallel_loop(device):
    def weigh(x):
        weights = lang.local(3)
        for k in range(3):
            weights[k] = k
        for i in lang.parallel(len(x)):
            x[i] = weights[i % 3]
        return weights[1]

    agree(weigh, (integers(30),))


def test_a_mean_does_not_overflow():
    arrays = np.full((2, 2), 2**62), np.full(100, 1000, np.float16)
    agree(lambda a: (a.mean(), np.mean(a[:2] * 1)), *zip(arrays))


def test_asarray_is_no_copy():
    def change(a):
        same, copied = np.asarray(a[0]), np.array(a[0])
        a[0, 0] = 50
        return same[0], copied[0]

    agree(change, (integers(2, 3),))


def test_lists_serve_as_tuples_but_for_indexing():
    def mixed(a, order):
        pair = [a[0, 0], a[0, 1]]
        for k in order:
            pair = (pair[1], pair[0] + k)
        return a[*order], a[tuple(order[::-1])], max(pair), order == [1, 0], sum([*order, 2])

    agree(mixed, (integers(2, 2), [1, 0]))


def test_a_norm_of_integers_does_not_wrap():
    agree(lambda v: np.linalg.norm(v), (np.array([300_000, 400_000], np.int32),))


def test_an_axis_of_one_element_is_broadcast_in_an_assignment():
    def assign(a, b):
        a[:] = b

    agree(assign, (integers(5), integers(1)), (integers(3, 2), integers(1, 2)), (integers(3, 2), integers(3, 1)))


def test_fields_by_keyword_alone_and_operators_by_another_name():
    @dataclasses.dataclass(frozen=True)
    class Spring:
        rest: float = dataclasses.field(default=0.0, kw_only=True)
        stiffness: float = 1.0

        def __mul__(self, factor):
            return Spring(self.stiffness * factor, rest=self.rest)

        __rmul__ = __mul__

    assert la.kernel(lambda k: 2 * Spring(k))(1.5) == Spring(3.0)
