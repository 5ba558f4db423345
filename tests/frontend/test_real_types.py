"""Small arrays are of a subclass of NumPy's type, which must not show, nor spread to arrays that are the user's."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE

pytestmark = pytest.mark.cpu_only
SIZES = pytest.mark.parametrize("size", [3, 20_000])


@pytest.fixture(autouse=True)
def default_settings(compile_everything):
    with la.config(eager_size=DEFAULT_EAGER_SIZE):
        yield


def boxed(item):
    box = la.empty(1, object)
    box[0] = item
    return box


@SIZES
@pytest.mark.parametrize(
    "returned",
    [
        lambda host: la.random.default_rng(0).random(host.size, float, host),
        lambda host: boxed(host).take(0),
        lambda host: boxed(host).sum(),
        lambda host: la.random.default_rng(0).choice(boxed(host)),
        lambda host: la.fromfunction(lambda _: host, (3,)),
        lambda host: la.fromfunction(lambda _: (host, 1), (3,))[0],
    ],
)
def test_a_users_array_that_comes_back_keeps_its_class_and_its_memory(returned, size):
    host = np.zeros(size)
    later = returned(host) + 1
    want = host + 1
    host[:] = 7
    assert type(host) is np.ndarray
    np.testing.assert_array_equal(np.asarray(later), want)


def test_a_list_that_contains_itself_comes_back_as_it_is():
    items = []
    items.append(items)
    assert la.take(boxed(items), 0) is items


def test_new_results_own_their_memory_and_views_name_their_base():
    x = la.arange(3.0)
    for made in x.cumsum(), x.round(), x.clip(0, 1), np.sqrt(x):
        assert made.flags.owndata
    assert la.ravel(x).base is la.flip(x).base is x


@SIZES
def test_tables_by_type_find_arrays_of_every_size(size):
    x = la.ones(size)
    describe = functools.singledispatch(lambda _: "other")
    describe.register(la.ndarray, lambda _: "array")
    assert describe(x) == {la.ndarray: "array"}[type(x)] == "array"


def test_the_type_of_a_known_scalar_equals_numpys():
    kind = type(la.ones(3).sum())
    assert kind == np.float64 and {np.float64: 1}[kind] and pickle.loads(pickle.dumps(kind)) is np.float64


@SIZES
@pytest.mark.parametrize("library", [la, np])
def test_unbound_methods_take_any_array(library, size):
    x = library.ones(size)
    assert la.ndarray.astype(x, int).dtype == int and la.ndarray.__len__(x) == len(x)
    assert la.ndarray.__getitem__(la.ndarray.__add__(x, x), 0) == 2 and la.ndarray.sum(x) == len(x)


def test_subclasses_of_our_real_types_are_subclasses_of_numpys():
    class Array(type(la.ones(3))):
        pass

    class Number(type(la.ones(3).sum())):
        pass

    mine = la.ones(3).view(Array)
    assert type(mine + 1) is type(mine[[0]]) is type(np.add(la.ones(3), mine)) is Array
    assert la.sqrt(Number(4)) == 2


def test_known_scalars_format_as_numpys_and_keep_get():
    assert [format(la.ones(3).any(), spec) for spec in ("d", ".0%", ">3", "")] == ["1", "100%", "  1", "True"]
    total = la.ones(3).sum()
    assert ((total + 0j).imag.get(), total.std().get(), total.any().get(), total.ravel().get()) == (0, 0, True, [3])


def test_a_generator_writes_into_a_small_array():
    x = la.arange(50)
    assert la.random.default_rng(0).permuted(x, out=x) is x
    np.testing.assert_array_equal(x, np.random.default_rng(0).permuted(np.arange(50)))


@SIZES
def test_any_byte_but_zero_is_true(size):
    mask = la.full(size, 255, "u1").view(bool)
    assert (mask * 1)[0] == (mask[:2] + 0.0)[0] == mask.astype(int)[0] == 1


@pytest.mark.parametrize(
    "write", [lambda v: v.flat.__setitem__(0, 1 << 62), lambda v: np.copyto(v, 1 << 62), lambda v: np.add(v, 1, out=v)]
)
def test_a_write_through_another_dtype_leaves_pending_results_alone(write):
    x = la.arange(20_000.0)
    integers = x.view("i8")
    y = x * 1
    write(integers)
    assert y[0] == 0 != x[0]


def test_a_large_array_can_be_given_the_other_byte_order():
    x, want = la.arange(20_000.0), np.arange(20_000.0).view(">f8")
    x.dtype = ">f8"
    assert (x * 1)[1] == want[1] and x.max() == want.max()


@pytest.mark.parametrize("write", [lambda s: s.__setitem__(0, 1), lambda s: s.__iadd__(1)])
def test_a_selection_stays_read_only(write):
    x = la.arange(40_000.0)
    chosen = x[x > 5]
    chosen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        write(chosen)


def test_a_callback_that_fills_a_real_array_may_wait_for_another_thread():
    large, out = la.arange(20_000.0), la.empty(2, object)
    with ThreadPoolExecutor(1) as pool:
        total = la.frompyfunc(lambda k: pool.submit(lambda: float((large * k).sum())).result(timeout=60), 1, 1)
        total(large[:2], out=out)
    assert list(out) == [0, large.sum()]


def test_a_bound_that_reshapes_its_array_reads_no_freed_memory():
    x = la.zeros((8, 4))

    class Bound:
        def __index__(self):
            x.shape = (2, 2, 2, 2, 2)
            return 0

    assert x[Bound() :, 2].shape == (8,)


def test_an_array_of_objects_takes_arrays_themselves():
    for first in la.zeros(3), la.zeros(10_000):
        ragged = la.empty(2, object)
        ragged[:] = [first, la.zeros(10_001)]
        assert ragged[0] is first


def test_odd_arguments_get_numpys_errors():
    with pytest.raises(ValueError):
        la.zeros(10**400)
    with pytest.raises(TypeError, match="imaginary"):
        la.zeros(20_000).imag = 1
    assert la.ones(3).__array_wrap__(np.empty(0, object), None, True).shape == (0,)
