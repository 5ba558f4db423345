"""What a kernel cannot do exactly as Python does runs through NumPy, and the profile says where and why."""

import math
import pickle
import random

import numpy as np
import pytest

import lazyarr as la

N = np.arange(1, 41)


def line_of(function, offset=0):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}"


def fallen_back(function, *args, **options):
    with la.profile() as profile:
        actual = la.get(la.vectorize(function, **options)(*args))
    np.testing.assert_array_equal(actual, np.vectorize(function, **options)(*args), strict=True)
    (event,) = profile.fallbacks
    return event.name


def factorial(n):
    product = 1
    for k in range(2, n + 1):
        product *= k
    return product


def digits(n):
    n = n * 1000
    return len(str(n))


def recursive(n):
    return 1 if n < 2 else n + recursive(n - 1)


def test_the_profile_names_the_line_and_the_reason():
    assert fallen_back(digits, N) == f"digits: it calls str ({line_of(digits, 2)})"
    assert "recursive" in fallen_back(recursive, N)


@pytest.mark.parametrize(
    ("function", "values", "reason"),
    [
        (lambda n: "odd" if n % 2 else "even", N, "different things"),
        (lambda n: sum(k for k in range(n)), N, "comprehension"),
        (lambda n: {1: 2}.get(n, 0), N, "dict"),
        (lambda n: (n + 2**70) % 7 if type(n) is int else 0, N, "calls type"),
        (lambda s: s.upper(), np.array(["a", "b"]), "dtype"),
        (lambda n: n + 1, np.ma.array(N, mask=N > 9), "another kind"),
    ],
)
def test_what_cannot_be_compiled(function, values, reason):
    assert reason in fallen_back(function, values)


def test_a_signature_runs_through_numpy():
    assert "signature" in fallen_back(lambda row: row[0], N.reshape(8, 5), signature="(n)->()")


def test_a_function_with_effects_is_called_as_often_as_by_numpy():
    calls = []
    la.vectorize(lambda n: calls.append(n) or 0)(N)
    assert calls == [1, *N]
    assert len(set(la.vectorize(lambda n: random.random())(N).tolist())) == len(N)


def test_an_overflow_is_worked_out_in_long_integers(device):
    def last_digits(n):
        return factorial(n) % 1009, complex(n, 1)

    with la.profile() as profile:
        rest, other = la.vectorize(last_digits)(la.arange(1, 41))
        assert (rest + 1).sum() == sum(math.factorial(n) % 1009 + 1 for n in range(1, 41))
        np.testing.assert_array_equal(other.get(), N + 1j)
    assert [x.name for x in profile.fallbacks] == [f"last_digits: * overflows ({line_of(factorial, 3)})"]


@pytest.mark.parametrize(
    "function",
    [
        lambda n: (n + 2**62 + 2**62) % 11,
        lambda n: (-n - 2**62 - 2**62) % 11,
        lambda n: (n << 60) % 11,
        lambda n: n**n % 11,
        lambda n: (n * 2**31) * (n * 2**31) % 11,
        lambda n: abs(n - n - 2**63) % 11 if n > 99 else -(n - n - 2**62 - 2**62) % 11,
        lambda n: int(n * 1e18) % 11,
        lambda n: int((2**60 + n) / 3 % 1000),
        lambda n: int(2**53 + n > 2.0**53),
        lambda n: int(2 ** (5 - n) * 64),
    ],
)
def test_no_integer_is_wrapped_or_rounded(function):
    fallen_back(function, N, otypes=[int])


def test_large_unsigned_elements_and_results_keep_their_values():
    fallen_back(lambda n: n % 1000, np.array([5, 2**64 - 1], np.uint64))
    with la.config(device="cpu"):
        assert "dtype object" in fallen_back(factorial, N[::-1])


def positive(n):
    assert n < 30
    return n


def refusing(n):
    if n == 30:
        raise KeyError(f"not {n}")
    return n


def falling_off(n):
    if n < 30:
        return n


def unset(n):
    if n < 30:
        found = n
    return found


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (positive, AssertionError),
        (refusing, KeyError),
        (unset, UnboundLocalError),
        (lambda n: 1 / (n - 30), ZeroDivisionError),
        (lambda n: n % (n - 30), ZeroDivisionError),
        (lambda n: 1j / (n - 30), ZeroDivisionError),
        (lambda n: math.sqrt(30 - n), ValueError),
        (lambda n: math.exp(n * 30), OverflowError),
        (lambda n: (1, 2)[n // 15], IndexError),
        (falling_off, TypeError),
    ],
)
def test_pythons_error_comes_with_the_value_and_names_the_call(function, error):
    source = la.arange(1, 41)
    pending = la.vectorize(function)(source)
    for _ in range(2):
        with pytest.raises(error) as caught:
            pending.get()
        assert __file__ in caught.value.__notes__[-1]
    assert source.sum() == N.sum()


def test_a_result_that_does_not_fit_its_dtype_raises():
    with pytest.raises(OverflowError):
        la.vectorize(lambda n: n * 10, otypes=[np.int8])(N).get()


def test_an_error_on_a_path_not_taken_is_none():
    with la.profile() as profile:
        actual = la.vectorize(lambda n: math.log(n) / n if n > 0 else 0.0)(N - 20).get()
    np.testing.assert_allclose(actual, [math.log(n) / n if n > 0 else 0 for n in N - 20], rtol=1e-15)
    assert not profile.fallbacks


def test_a_handler_runs_in_python():
    def guarded(n):
        try:
            return 6 / (n - 30)
        except ZeroDivisionError:
            return -1.0

    assert "divides by zero" in fallen_back(guarded, N)


def test_python_sees_the_arrays_and_numbers_of_the_time_of_the_call():
    modulus, source = 7, la.asarray(N) + 0
    pending = la.vectorize(lambda n: (n << 70) % modulus, otypes=[int])(source)
    modulus, source[:] = 11, 0
    assert pending.tolist() == [(n << 70) % 7 for n in N.tolist()]


def test_a_loop_never_runs_on_what_a_failed_call_left():
    def halvings(n):
        count = 0
        while n != 1:
            n, count = n // 2, count + 1
        return count

    sizes = la.vectorize(lambda n: (n << 64) // 2**62, otypes=[int])(N)
    assert la.vectorize(halvings)(sizes).tolist() == [(4 * n).bit_length() - 1 for n in N.tolist()]


def test_numpys_errors_for_bad_calls():
    function = la.vectorize(lambda a, b: a + b)
    with pytest.raises(ValueError, match="broadcast"):
        function(N, N[:3])
    with pytest.raises(ValueError, match="size 0"):
        function(N[:0], 1)
    with pytest.raises(TypeError, match="argument"):
        function(N)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        la.vectorize(lambda n: np.log(n - 1.0))(N)


def test_it_is_numpys_class_and_pickles():
    function = pickle.loads(pickle.dumps(la.vectorize(math.floor, otypes="l")))
    assert isinstance(function, np.vectorize)
    assert function([1.5, -0.5]).tolist() == [1, -1]
