"""NumPy's less usual spellings write where NumPy would, or raise."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr import packed, sparse
from tests.storage.programs import assert_same

pytestmark = pytest.mark.usefixtures("defaults")


@pytest.fixture
def dense():
    values = np.zeros((37, 21))
    values[3:6, 17:] = np.arange(12).reshape(3, 4) / 4
    return values


@pytest.fixture(params=["sparse", "packed"])
def compact(request, dense):
    return sparse.asarray(dense, block=8) if request.param == "sparse" else packed.asarray(dense, 12, 0.25)


@pytest.mark.parametrize(
    "action",
    [
        lambda x: np.clip(x, 1, 2, x),
        lambda x: np.clip(x, min=1, out=x),
        lambda x: np.clip(x, 1, a_max=2),
        lambda x: x.clip(1),
        lambda x: x.round(0, x),
        lambda x: np.cumsum(x, 0, None, x),
        lambda x: x.max(0, x[0]),
        lambda x: np.copyto(dst=x, src=1),
        lambda x: np.copyto(src=1, dst=x),
        lambda x: np.put_along_axis(axis=0, indices=np.zeros((1, 1), int), values=1, arr=x),
        lambda x: la.random.default_rng(0).shuffle(x),
        lambda x: la.random.RandomState(0).shuffle(x),
        lambda x: la.random.default_rng(0).normal(x),
        lambda x: [x.item(82), x.item((82,)), x.item(3, -1), x.item((3, -1)), x[3:4, 20:].item()],
        lambda x: x.astype(np.float32, subok=False),
        lambda x: np.modf(np.ones(x.shape), out=(None, x))[1],
        lambda x: np.nan_to_num(x, copy=False).fill(1),
        lambda x: np.real(x).fill(1),
        lambda x: x.conj().fill(1),
        lambda x: np.matrix_transpose(x).fill(1),
        lambda x: x[4].transpose(np.int64(0)),
        lambda x: x.compress([0, 0, 0, 1], 0),
        lambda x: np.isclose(x, 1, atol=np.arange(21) / 20),
        lambda x: [np.shares_memory(x[::2], y) for y in (x.T, x[1::2], x.copy())],
        lambda x: np.ma.getmaskarray(x * np.ma.masked_equal(np.arange(21), 18)),
    ],
)
def test_the_result_and_the_array_are_numpys_and_a_copy_stays(dense, compact, action):
    earlier, before = compact.copy(), dense.copy()
    found, expected = action(compact), action(dense)
    assert (found is compact) == (expected is dense)
    np.testing.assert_array_equal(la.get(found), expected)
    assert_same(compact, dense)
    assert_same(earlier, before)


def test_clip_and_round_in_place_stay_sparse(dense):
    u = sparse.asarray(dense, block=8)
    with la.profile() as profile:
        u.clip(max=2, out=u).round(out=u)
        assert np.result_type(np.float32, 1, u) == np.float64
    assert not profile.fallbacks
    assert_same(u, dense.clip(max=2).round())


def test_a_write_to_a_part_of_complex_numbers_is_refused(dense):
    u = sparse.asarray(dense * 1j)
    for part in (u.real, u.imag[1:], u.imag.copy().imag):
        with pytest.raises(ValueError, match="read-only"):
            part += 1
    assert_same(u.imag, dense)


def test_a_kernel_cannot_write_to_a_part_of_complex_numbers(dense):
    @la.kernel
    def mark(u):
        u[3, 18] = 7

    with pytest.raises((TypeError, ValueError), match="read-only"):
        mark(sparse.asarray(dense * 1j).imag)


@pytest.mark.parametrize("make", [packed.asarray, np.asarray])
def test_an_overflow_in_the_second_output_leaves_the_first_as_it_was(make):
    p, q = packed.zeros((2, 100), int, 8), packed.zeros(100, int, 2)
    with pytest.raises(OverflowError):
        np.divmod(make(np.arange(100)), 10, out=(p[1], q))
    assert not p.any() and not q.any()


def test_both_outputs_take_the_mask_from_before_the_call():
    values = np.arange(100) % 4
    mask, rest = sparse.asarray(values > 0), sparse.full(100, 9)
    np.divmod(sparse.asarray(values), 2, out=(mask, rest), where=mask, casting="unsafe")
    assert_same(rest, np.where(values > 0, values % 2, 9))


def test_other_bits_keep_the_scale(dense):
    wider = packed.asarray(packed.asarray(dense, scale=0.25), bits=9)
    assert (wider.bits, wider.scale) == (9, 0.25)
    assert_same(wider, dense)
