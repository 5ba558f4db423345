"""Kernels that go wrong say where, and why. pytest would rewrite their assertions: PYTEST_DONT_REWRITE."""

import dataclasses
import inspect
import signal
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import lazyarr as la
from lazyarr import lang


def marked(function):
    """The place of its line that ends in `# here`."""
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(k for k, x in enumerate(lines) if x.rstrip().endswith('# here'))}"


@la.kernel
def gather(x, indices, out):
    for i in lang.parallel(len(indices)):
        assert indices[i] != 3, f"entry {i} is {x[indices[i]]}"
        if not -9 < indices[i] != 4:  # Two ways lead from a chain to the message.
            raise KeyError("four")
        out[i] = x[indices[i]]  # here


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (5, IndexError, "index 5 is out of bounds for axis 0 with size 5"),
        (-6, IndexError, "index -6 is out of bounds"),
        (3, AssertionError, "entry 13 is 1.5"),
        (4, KeyError, "four"),
    ],
)
def test_a_failure_names_its_values_and_its_line(device, bad, error, message):
    indices = np.full(20, -5)
    indices[13] = bad
    with pytest.raises(error, match=message) as raised:
        gather(np.arange(5) / 2, indices, np.zeros(20))
    assert (marked(gather) in str(raised.value)) == (error is IndexError)


def test_a_failure_in_a_group_ends_all_its_threads(device):
    @la.kernel
    def rotate(x, reach):
        for _, thread in lang.groups(1, 8):
            for _ in range(3):
                value = x[thread + reach]
                lang.barrier()
                x[thread] = value
                lang.barrier()

    with pytest.raises(IndexError, match="index 8 is out of bounds"):
        rotate(np.zeros(8), 1)


def test_lanes_that_do_not_reach_an_index_do_not_fail_on_it():
    def differences(x, out):
        for i in lang.parallel(len(out)):
            if 0 < i < len(x) - 1:
                out[i] = x[i + 1] - x[i - 1]

    for check in (True, False):
        la.kernel(check_indices=check)(differences)(np.arange(21.0), out := np.zeros(64))
        assert list(out) == [0] + [2] * 19 + [0] * 44


def allocates(x):
    return np.zeros(3)  # here


def appends(x):
    found = []
    found.append(x[0])  # here


def comprehends(x):
    return sum([2 * y for y in x])  # here


def recurses(x):
    return recurses(x)  # here


def carries(x):
    last = 0.0
    for i in lang.parallel(len(x)):  # here
        last = x[i] = last + x[i]


def breaks(x):
    for i in lang.parallel(len(x)):  # here
        if x[i]:
            break


def collides(x):
    for i in lang.parallel(len(x)):  # here
        x[0] += x[i]


def peeks(x):
    for i in lang.parallel(len(x)):
        y = x[i]
    return y  # here


def sizes_by_data(x):
    return lang.local(int(x[0]))[0]  # here


def takes_too_much(x):
    return lang.local(10**9)[0]  # here


def waits_alone(x):
    lang.barrier()  # here


def waits_in_a_branch(x):
    for _, thread in lang.groups(1, 4):
        if x[thread] > 0:
            lang.barrier()  # here


def waits_in_an_uneven_loop(x):
    for _, thread in lang.groups(1, 4):
        for _ in range(thread):
            x[thread] = lang.reduce(x[thread])  # here


def waits_after_some_have_left(x):
    for _, thread in lang.groups(1, 4):
        if thread == 2:
            continue
        lang.barrier()  # here


def picks_by_a_list(x):
    rows = [0, 1]
    if x[0]:
        lang.local((2, 2))[rows[::-1]] = 1  # here


def reads_by_a_list(x):
    return lang.matrix(x, x)[[0, 1]]  # here


def splits_a_vector(x):
    return np.modf(x)  # here


@dataclasses.dataclass(frozen=True)
class Doubled:
    value: float

    def __init__(self, value):
        object.__setattr__(self, "value", 2 * value)


class Pair(NamedTuple):
    first: float
    second: float

    def __iter__(self):
        return iter((self.second, self.first))


class Sorted(Pair):
    def __new__(cls, *both):
        return super().__new__(cls, *sorted(both))


def initialises(x):
    return Doubled(x[0])  # here


def constructs(x):
    return Sorted(x[0], x[1])  # here


def unpacks(x):
    x[0], x[1] = Pair(x[0], x[1])  # here


def iterates(x):
    for item in Pair(x[0], x[1]):  # here
        x[0] = item


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (allocates, "lang.local"),
        (picks_by_a_list, "an index is a list"),
        (reads_by_a_list, "an index is a list"),
        (splits_a_vector, "to each element"),
        (initialises, "has __init__"),
        (constructs, "has __new__"),
        (unpacks, "own __iter__"),
        (iterates, "own __iter__"),
        (appends, "store into an array"),
        (comprehends, "write a loop"),
        (recurses, "use a loop"),
        (carries, "or use range"),
        (breaks, "use continue"),
        (collides, "lang.atomic_add"),
        (peeks, "store it in an array"),
        (sizes_by_data, "constants, arguments and shapes"),
        (takes_too_much, "pass an array"),
        (waits_alone, "lang.groups"),
        (waits_in_a_branch, "not all threads"),
        (waits_in_an_uneven_loop, "not all threads"),
        (waits_after_some_have_left, "not all threads"),
    ],
)
def test_what_cannot_be_compiled_is_a_type_error_with_the_line_and_advice(function, advice):
    with pytest.raises(TypeError, match=advice) as raised:
        la.kernel(function)(x := np.ones(4))
    assert marked(function) in str(raised.value) and (x == 1).all()


def test_a_list_does_not_find_the_program_of_a_tuple():
    pick = la.kernel(lambda x, index: x[index])
    assert pick(np.eye(2), (1, 1)) == 1
    with pytest.raises(TypeError, match="an index is a list"):
        pick(np.eye(2), [1, 1])


@la.kernel
def tally(bins, counts):
    for i in lang.parallel(len(bins)):
        counts[bins[i]] += 0.5 if i % 2 else 1.5  # here


def test_a_loop_that_must_lose_updates_does_not_start(device):
    tally(np.array([2, 0, 1]), counts := np.zeros(3, np.float32))
    with pytest.raises(ValueError, match=r"4 iterations share 3 .* lang.atomic_add") as raised:
        tally(np.array([2, 0, 1, 1]), counts)
    assert marked(tally) in str(raised.value) and list(counts) == [0.5, 1.5, 1.5]


def test_only_updates_that_must_meet_stop_a_loop():
    @la.kernel
    def sound(bins, few, seen, own):
        for i in lang.parallel(len(bins)):
            seen[bins[i]] = True
            own[i + 1] += 1
            if i < len(few):
                few[bins[i]] += 1

    sound(bins := np.arange(9) % 3, few := np.zeros(3), seen := np.zeros(3, bool), own := np.zeros(10))
    assert few.all() and seen.all() and own.sum() == 9
    with pytest.raises(IndexError):
        sound(bins, few, seen, own[:5])

    @la.kernel
    def by_rows(x, sums):
        for i, j in lang.parallel(x.shape):
            sums[i] += x[i, j]

    @la.kernel
    def at(k, count, sums):
        for _ in lang.parallel(count):
            sums[k] += 1

    for racing in (lambda: by_rows(np.ones((3, 2)), few), lambda: at(np.int64(0), 2, few)):
        with pytest.raises(ValueError, match="would lose updates"):
            racing()


ENDLESS = """
import numpy as np, os, signal, threading, lazyarr as la
from lazyarr import lang

@la.kernel
def spin(x):
    for i in lang.parallel(len(x)):
        while x[i] > 0:
            pass
    while x[0] < 0:
        pass

signal.signal(signal.SIGINT, signal.default_int_handler)
spin(np.zeros(1))
for x in (np.arange(10**5) // 99_999, -np.ones(1, int)):
    spin(x * 0)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        spin(x)
    except KeyboardInterrupt:
        print("stopped")
"""


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_an_endless_loop_on_any_thread():
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, text=True, timeout=60)
    assert done.stdout.split() == ["stopped"] * 2, done.stderr


def test_a_check_that_one_call_did_not_need_is_made_in_another():
    third = la.kernel(lambda x: x[2])
    assert third(np.arange(3)) == 2
    with pytest.raises(IndexError, match="index 2 is out of bounds for axis 0 with size 2"):
        third(np.arange(2))
