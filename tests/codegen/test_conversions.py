"""Conversions between floats and 64-bit integers, which AVX2 lacks, are exact on both sides of each limit."""

import numpy as np
import pytest

import lazyarr as la


def around_powers_of_two():
    near = [sign * (2**bits + step) for bits in range(63) for step in (-1, 0, 1, 3) for sign in (1, -1)]
    return np.array([*near, -(2**63), 2**63 - 1])


def converted(values, dtype):
    with la.profile() as profile:
        result = la.asarray(values).astype(dtype).get()
    assert profile.launches
    return result


def test_integers_round_to_the_nearest_float():
    integers = np.concatenate([around_powers_of_two(), np.random.default_rng(0).integers(-(2**63), 2**63, 1000)])
    assert converted(integers, "f8").tobytes() == integers.astype("f8").tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_are_truncated(dtype):
    floats = np.concatenate([around_powers_of_two()[:-1] + x for x in (0.0, 0.5, -0.75)]).astype(dtype)
    assert (converted(floats, "i8") == floats.astype("i8")).all()
