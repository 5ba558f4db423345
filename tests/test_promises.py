"""What is public stays for good. A release may add to these tables, but never change or remove an entry."""

import base64
import gc
import inspect
import io
import pickle
import re
import tomllib
import weakref
from pathlib import Path

import numpy as np
import pytest

import lazyarr as la
import lazyarr.dask
import lazyarr.numexpr
from lazyarr import mesh, packed, sparse
from lazyarr.engine import profiling, settings
from lazyarr.interop import runner

FUNCTIONS = {
    "checkpoint": "fun",
    "config": "*, device=None, threads=None, eager_size=None, fusion=None, checked=None, scalars=None",
    "set_config": "**options",
    "custom_vjp": "fun, nondiff_argnums=()",
    "open": "source",
    "store": "x, target",
    "devices": "",
    "eval": "*arrays",
    "explain": "*arrays",
    "fuse": "function",
    "get": "tree",
    "grad": "fun, argnums=0",
    "hessian": "fun, argnums=0, has_aux=False",
    "intrinsic": "types, *, cpu=None, opencl=None, cuda=None",
    "jacobian": "fun, argnums=0, has_aux=False",
    "jvp": "fun, primals, tangents",
    "kernel": "function=None, /, *, check_indices=True",
    "profile": "",
    "reduce": "op, arrays, identity, axis=None",
    "scan": "op, arrays, identity, axis=None, exclusive=False",
    "schedule": "x, *, tile=None, order=None, unroll=None, parallel=True",
    "stop_gradient": "x",
    "value_and_grad": "fun, argnums=0",
    "vjp": "fun, *primals, has_aux=False",
}
# Optional parameters that came after those above.
ADDED_PARAMETERS = {"config": "debug_nans=None", **dict.fromkeys(["grad", "jvp", "value_and_grad"], "has_aux=False")}
ADDED_PARAMETERS["config"] += ", fast_math=None"
ADDED_PARAMETERS["schedule"] = "images=False"
ARRAY_METHODS = dict.fromkeys(["eval", "get", "to_pycuda", "to_pyopencl"], "") | {"to_numpy": "dtype=None, copy=False"}
DRAWS = {
    "integers": "low, high=None, size=None, dtype=<class 'numpy.int64'>, endpoint=False",
    "normal": "loc=0.0, scale=1.0, size=None",
    "random": "size=None, dtype=<class 'numpy.float64'>",
    "uniform": "low=0.0, high=1.0, size=None",
    "beta": "a, b, size=None",
    "binomial": "n, p, size=None",
    "choice": "a, size=None, replace=True, p=None, axis=0, shuffle=True",
    "exponential": "scale=1.0, size=None",
    "gamma": "shape, scale=1.0, size=None",
    "lognormal": "mean=0.0, sigma=1.0, size=None",
    "poisson": "lam=1.0, size=None",
    "spawn": "n_children",
    "standard_exponential": "size=None, dtype=<class 'numpy.float64'>",
    "standard_gamma": "shape, size=None, dtype=<class 'numpy.float64'>",
    "standard_normal": "size=None, dtype=<class 'numpy.float64'>",
}
NUMEXPR = """E MAX_THREADS NumExpr detect_number_of_cores detect_number_of_threads evaluate get_num_threads
    get_vml_version ncores nthreads re_evaluate set_num_threads set_vml_accuracy_mode set_vml_num_threads use_vml
    validate"""
ENVIRONMENT = "CACHE_DIR CHECKED DEVICE EAGER_SIZE FAST_MATH FUSION SCALARS THREADS"
FLAGS = "--device --devices --help --profile -h -m"
LANG = {
    **dict.fromkeys(["atomic_add", "atomic_exchange", "atomic_max", "atomic_min"], "array, index, value"),
    "atomic_compare_exchange": "array, index, expected, value",
    "barrier": "",
    "exclusive_scan": "value, combine=None, initial=0, *, scope=None",
    "groups": "count, size",
    **dict.fromkeys(["inclusive_scan", "reduce"], "value, combine=None, *, scope=None"),
    **dict.fromkeys(["local", "shared"], "shape, dtype=<class 'numpy.float64'>"),
    "matrix": "*rows",
    "mma": "a, b, c",
    "parallel": "*extents",
    "sample": "array, *coordinates, filter='linear', mode='clamp'",
    "vector": "*elements",
}
NUMEXPR_FUNCTIONS = {
    "NumExpr": "ex, signature=(), sanitize=True, **kwargs",
    "evaluate": "ex, local_dict=None, global_dict=None, out=None, order='K', casting='same_kind', sanitize=None, "
    "_frame_depth=3, disable_cache=False, **kwargs",
    "re_evaluate": "local_dict=None, global_dict=None, _frame_depth=2",
    **dict.fromkeys(["set_num_threads", "set_vml_num_threads"], "nthreads"),
    "set_vml_accuracy_mode": "mode",
    "validate": "ex, local_dict=None, global_dict=None, out=None, order='K', casting='safe', _frame_depth=2, "
    "sanitize=None, **kwargs",
}
# What sparse and packed arrays have of NumPy's.
COMPACT = """T all any argmax argmin argsort astype clip compress conj conjugate copy cumprod cumsum device diagonal dot
    dtype fill flatten imag item itemsize mT max mean min nbytes ndim nonzero prod put ravel real repeat reshape round
    searchsorted shape size sort squeeze std sum swapaxes take to_device tolist trace transpose var"""
ACTIVITIES = "recording planning compiling kernels numpy transfers"

# The first release wrote this, with the values that `test_a_stored_pickle_opens` expects.
STORED_PICKLE = base64.b64decode(
    "gASVJQMAAAAAAAAojAdsYXp5YXJylIwFYXJyYXmUk5SMFm51bXB5Ll9jb3JlLm11bHRpYXJyYXmUjAxfcmVjb25zdHJ1Y3SUk5SMBW51bXB5lIwH"
    "bmRhcnJheZSTlEsAhZRDAWKUh5RSlChLAUsDSwKGlGgGjAVkdHlwZZSTlIwCaTKUiYiHlFKUKEsDjAE8lE5OTkr/////Sv////9LAHSUYohDDAAA"
    "AQACAAMABAAFAJR0lGKFlFKUaAJoBWgISwCFlGgKh5RSlChLAUsEhZRoD4wCZjiUiYiHlFKUKEsDaBNOTk5K/////0r/////SwB0lGKJQyAAAAAA"
    "AAD4PwAAAAAAAPA/AAAAAAAA4D8AAAAAAAAAAJR0lGKFlFKUaAOMBnNjYWxhcpSTlGgfQwgAAAAAAAAIQJSGlFKUaACMA3NpbpSTlIwObGF6eWFy"
    "ci5saW5hbGeUjARub3JtlJOUjA5sYXp5YXJyLnJhbmRvbZSMC2NvdW50ZXJfcm5nlJOUSweFlFKUSwFijA5sYXp5YXJyLnJhbmRvbZSMCUdlbmVy"
    "YXRvcpSTlIwUbnVtcHkucmFuZG9tLl9waWNrbGWUjBRfX2JpdF9nZW5lcmF0b3JfY3RvcpSTlIwTbnVtcHkucmFuZG9tLl9wY2c2NJSMBVBDRzY0"
    "lJOUhZRSlH2UKIwNYml0X2dlbmVyYXRvcpSMBVBDRzY0lIwFc3RhdGWUfZQoaEKKEXFYHJxbTSbhDTKMnbPvdJgAjANpbmOUihFZ2XDAWn+IZr/O"
    "is6WGHXEAHWMCmhhc191aW50MzKUSwCMCHVpbnRlZ2VylEsAdYwabnVtcHkucmFuZG9tLmJpdF9nZW5lcmF0b3KUjBtfX3B5eF91bnBpY2tsZV9T"
    "ZWVkU2VxdWVuY2WUk5RoR4wMU2VlZFNlcXVlbmNllJOUSiKi6gNOh5RSlChLB0sAaAVoCEsAhZRoCoeUUpQoSwFLBIWUaA+MAnU0lImIh5RSlChL"
    "A2gTTk5OSv////9K/////0sAdJRiiUMQJ9gncSRq2Nqh11A9DK/qO5R0lGJLBCl0lGKGlGKFlFKUdJQu"
)

# Sparse arrays, packed arrays and meshes have theirs in storage/test_pickles.py.
VERSION_1 = {
    "counter_rng": (
        "gASVVQEAAAAAAACMDmxhenlhcnIucmFuZG9tlIwLY291bnRlcl9ybmeUk5SKCVhuMnwB99DqAIWUUpR9lCiMB3ZlcnNpb26USwGMBmhhbHZl"
        "c5RLAYwIc2VxdWVuY2WUjBpudW1weS5yYW5kb20uYml0X2dlbmVyYXRvcpSMG19fcHl4X3VucGlja2xlX1NlZWRTZXF1ZW5jZZSTlGgJjAxT"
        "ZWVkU2VxdWVuY2WUk5RKIqLqA06HlFKUKEsHSwGMFm51bXB5Ll9jb3JlLm11bHRpYXJyYXmUjAxfcmVjb25zdHJ1Y3SUk5SMBW51bXB5lIwH"
        "bmRhcnJheZSTlEsAhZRDAWKUh5RSlChLAUsEhZRoE4wFZHR5cGWUk5SMAnU0lImIh5RSlChLA4wBPJROTk5K/////0r/////SwB0lGKJQxAn"
        "2CdxJGrY2qHXUD0Mr+o7lHSUYksEKXSUYnViLg=="
    ),
    "relation": (
        "gASVJwEAAAAAAACMDGxhenlhcnIubWVzaJSMCFJlbGF0aW9ulJOUjBZudW1weS5fY29yZS5tdWx0aWFycmF5lIwMX3JlY29uc3RydWN0lJOU"
        "jAVudW1weZSMB25kYXJyYXmUk5RLAIWUQwFilIeUUpQoSwFLBIWUaAaMBWR0eXBllJOUjAJpOJSJiIeUUpQoSwOMATyUTk5OSv////9K////"
        "/0sAdJRiiUMgAAAAAAAAAAACAAAAAAAAAAQAAAAAAAAABgAAAAAAAACUdJRiaAVoCEsAhZRoCoeUUpQoSwFLBoWUaBKJQzABAAAAAAAAAAIA"
        "AAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAQAAAAAAAACUdJRihpSBlH2UjAd2ZXJzaW9ulEsBc2Iu"
    ),
    "RandomState": (
        "gASVUgIAAAAAAACMDmxhenlhcnIucmFuZG9tlIwLUmFuZG9tU3RhdGWUk5SMFG51bXB5LnJhbmRvbS5fcGlja2xllIwUX19iaXRfZ2VuZXJh"
        "dG9yX2N0b3KUk5SME251bXB5LnJhbmRvbS5fcGNnNjSUjAVQQ0c2NJSTlIWUUpR9lCiMDWJpdF9nZW5lcmF0b3KUjAVQQ0c2NJSMBXN0YXRl"
        "lH2UKGgOihGXWGDveib3p40Pa9H9aIvzAIwDaW5jlIoRH75qxouL2C5ac3cCFjwEpwB1jApoYXNfdWludDMylEsAjAh1aW50ZWdlcpRLAHWM"
        "Gm51bXB5LnJhbmRvbS5iaXRfZ2VuZXJhdG9ylIwbX19weXhfdW5waWNrbGVfU2VlZFNlcXVlbmNllJOUaBOMDFNlZWRTZXF1ZW5jZZSTlEoi"
        "ouoDToeUUpQoSwNLAIwWbnVtcHkuX2NvcmUubXVsdGlhcnJheZSMDF9yZWNvbnN0cnVjdJSTlIwFbnVtcHmUjAduZGFycmF5lJOUSwCFlEMB"
        "YpSHlFKUKEsBSwSFlGgdjAVkdHlwZZSTlIwCdTSUiYiHlFKUKEsDjAE8lE5OTkr/////Sv////9LAHSUYolDEAuA17LsFwtd72yDHUwkJZKU"
        "dJRiSwQpdJRihpRihZRSlH2UKGgMjAVQQ0c2NJRoDn2UKGgOihGXWGDveib3p40Pa9H9aIvzAGgQihEfvmrGi4vYLlpzdwIWPASnAHVoEUsA"
        "aBJLAIwJaGFzX2dhdXNzlEsAjAVnYXVzc5RHAAAAAAAAAAB1Yi4="
    ),
}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def parameters(function):
    bare = [x.replace(annotation=x.empty) for x in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))[1:-1]


def own(thing, model=None):
    """The parameters of each public function that `model` lacks."""
    return {name: parameters(getattr(thing, name)) for name in public(thing) - public(model)}


def members(thing, model=None):
    """As `own`, with None for what is no function."""
    found = {name: getattr(thing, name) for name in public(thing) - public(model)}
    return {name: parameters(x) if callable(x) else None for name, x in found.items()}


def test_the_words_of_kernels_stay():
    words = "parallel groups local shared barrier reduce inclusive_scan exclusive_scan vector matrix sample mma"
    atomics = [f"atomic_{x}" for x in ("add", "min", "max", "exchange", "compare_exchange")]
    assert {*words.split(), *atomics} <= set(la.lang.__all__)


def test_our_own_names_and_their_parameters():
    assert own(la, np) == FUNCTIONS | {name: f"{FUNCTIONS[name]}, {x}" for name, x in ADDED_PARAMETERS.items()}
    assert own(la.zeros(3), np.ndarray) == ARRAY_METHODS
    assert parameters(la.zeros(3).to_device) == "device, /, *, stream=None"
    assert parameters(la.save) == "file, arr, allow_pickle=True, *, progress=False, **options"
    assert public(la.vectorize(abs)) == public(np.vectorize(abs))


def test_the_submodules():
    assert parameters(la.random.counter_rng) == "seed" and own(la.random.counter_rng(0)) == DRAWS
    assert lazyarr.dask.__all__ == ["fuse"] and parameters(lazyarr.dask.fuse) == "x"
    assert sorted(lazyarr.numexpr.__all__) == NUMEXPR.split()


def test_the_names_of_other_storage_stay():
    assert parameters(sparse.asarray) == "x, block=None, fill=0"
    assert parameters(sparse.zeros) == "shape, dtype=<class 'float'>, block=None"
    assert parameters(sparse.full) == "shape, fill, dtype=None, block=None"
    assert parameters(packed.asarray) == "x, bits=None, scale=None, *, signed=None"
    assert parameters(packed.zeros) == "shape, dtype=<class 'bool'>, bits=None, scale=None, *, signed=None"
    assert parameters(mesh.Mesh) == "cells, points=None"
    for kind, names in {
        sparse.SparseArray: "block density fill_value nbytes origins prune to_scipy todense",
        packed.PackedArray: "bits nbytes scale todense",
        mesh.Mesh: "cells count edges faces relation reordered",
        mesh.Relation: "counts indices offsets owners sum",
    }.items():
        assert {*names.split()} <= {*dir(kind)}


def test_the_fields_of_profiles_and_explanations():
    with la.profile() as profile:
        plan = la.explain(x := la.arange(8.0) * 2)
        la.sort(x)
    traffic = ("bytes_read", "bytes_written", "temporary_bytes")
    assert public(profile) == {
        "advice",
        "compiles",
        "fallbacks",
        "launches",
        "lines",
        "seconds",
        "transfers",
        "unfused",
    }
    assert profile.launches[0]._fields == ("name", "place", "seconds", *traffic)
    assert profile.fallbacks[0]._fields == ("name", "place", "seconds")
    assert public(plan) == {"assembly", "dot", "ir", "kernels", "source", "ssa"}
    assert plan.kernels[0]._fields == ("name", *traffic, "reasons")


def test_the_environment_variables_and_the_runners_flags():
    source = "".join(path.read_text() for path in Path(la.__file__).parent.rglob("*.py"))
    assert sorted(set(re.findall(r'"LAZYARR_(\w+)"', source))) == ENVIRONMENT.split()
    assert sorted(set(re.findall(r"(?<![\w-])--?[a-z]+", runner._parser().format_help()))) == FLAGS.split()


def test_the_parameters_of_the_submodules():
    assert {name: parameters(getattr(la.lang, name)) for name in la.lang.__all__} == LANG
    assert {name: parameters(getattr(lazyarr.numexpr, name)) for name in NUMEXPR_FUNCTIONS} == NUMEXPR_FUNCTIONS
    run = "*args, out=None, order='K', casting='safe', ex_uses_vml=False"
    assert members(lazyarr.numexpr.NumExpr("a + b")) == {"input_names": None, "run": run}
    source = Path(lazyarr.numexpr.__file__).read_text()
    assert all(f'"{x}_THREADS"' in source for x in ("NUMEXPR_NUM", "NUMEXPR_MAX", "OMP_NUM"))


def test_what_decorators_take_and_return():
    vectorize = "pyfunc=<no value>, otypes=None, doc=None, excluded=None, cache=False, signature=None"
    assert parameters(la.vectorize) == vectorize
    assert members(la.custom_vjp(abs)) == {"defvjp": "fwd, bwd"}
    assert la.kernel(function := lambda x: x).__wrapped__ is function


def test_all_members_of_other_storage():
    assert (sparse.__all__, mesh.__all__) == (["SparseArray", "asarray", "full", "zeros"], ["Mesh", "Relation"])
    assert packed.__all__ == ["PackedArray", "asarray", "zeros"]
    blocks, bits, triangle = sparse.zeros(4), packed.zeros(4), mesh.Mesh([[0, 1, 2]])
    assert public(blocks) & public(np.ndarray) == public(bits) & public(np.ndarray) == {*COMPACT.split()}
    methods = dict.fromkeys(["eval", "get", "todense"], "")
    assert members(bits, np.ndarray) == methods | dict.fromkeys(["bits", "scale"])
    methods |= dict.fromkeys(["prune", "to_scipy"], "")
    assert members(blocks, np.ndarray) == methods | dict.fromkeys(["block", "density", "fill_value", "origins"])
    attributes = dict.fromkeys(["cell_order", "cells", "device", "edges", "faces", "points", "vertex_order"])
    assert members(triangle) == attributes | {"count": "kind", "relation": "source, target", "reordered": ""}
    attributes = dict.fromkeys(["counts", "indices", "offsets", "owners"])
    assert members(triangle.relation("vertex", "edge"), tuple) == attributes | {"sum": "terms, *values"}
    assert parameters(mesh.Relation) == "offsets, indices"


def test_the_other_records_and_the_times_of_a_profile():
    with la.config(device="cpu", eager_size=8192), la.profile() as profile:
        float((la.arange(10_007.0) * 3).sum())
    assert (profile.unfused + profile.launches)[0]._fields == profiling.Launch._fields
    assert profiling.Compile._fields == ("name", "place", "seconds")
    assert profiling.Transfer._fields == ("name", "place", "seconds", "nbytes")
    assert list(profile.seconds) == [*ACTIVITIES.split(), "profiling", "remainder", "total"]
    assert [list(times) for times in profile.lines.values()] == [ACTIVITIES.split()]
    methods = dict.fromkeys(["assembly", "dot", "ir", "source", "ssa"], "")
    assert members(la.explain(la.arange(8.0) * 2)) == methods | {"kernels": None}


def test_the_command_and_the_notebook_extension():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert "lazyarr" in project["scripts"] and {"cuda", "dask", "opencl"} <= {*project["optional-dependencies"]}
    assert parameters(la.load_ipython_extension) == "shell"


@pytest.mark.parametrize("name", ["fusion", "checked", "debug_nans", "fast_math"])
@pytest.mark.parametrize("value", ["on", 2, [0], "", [], 0.0])
def test_a_switch_takes_any_value_for_its_truth(name, value):
    with la.config(**{name: not value}), la.config(**{name: value}):
        assert getattr(settings.current().mode, name) is bool(value)


@pytest.mark.parametrize("size", [3, 20_000])
def test_a_reduction_keeps_the_methods_that_numpys_scalars_lack(size):
    with la.config(eager_size=8192):
        total = la.ones(size).sum()
        assert (total.get(), total.eval(), total.dot(2), total.argpartition(0).tolist()) == (size, size, 2 * size, [0])


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "f8", "c16"])
@pytest.mark.parametrize("size", [3, 20_000])
def test_a_reduction_can_be_indexed_and_weakly_referenced(size, dtype):
    with la.config(eager_size=8192):
        top = la.ones(size, dtype).max()
        assert [top[key].get().tolist() for key in [(), ..., None, True]] == [1, 1, [1], [1]]
        assert la.array([top, top]).shape == np.array([top, top]).shape == (2,)
        with pytest.raises(IndexError):
            top[0]
        deaths = []
        reference = weakref.ref(top, deaths.append)
        assert reference() is top and top == 1
        del top
        gc.collect()
        assert deaths == [reference]


def test_a_stored_pickle_opens():
    small, large, total, ufunc, function, counter, generator = pickle.loads(STORED_PICKLE)
    assert type(small) is type(large) is la.ndarray and small.dtype == np.int16 and small.flags.f_contiguous
    assert small.tolist() == [[0, 3], [1, 4], [2, 5]] and large.tolist() == [1.5, 1, 0.5, 0] and large.flags.writeable
    assert type(total) is np.float64 and total == 3 and ufunc is la.sin and function is la.linalg.norm
    assert (counter.random(), generator.random()) == (0.08565786530128139, 0.8972138009695755)
    assert type(generator) is la.random.Generator


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_a_new_pickle_names_only_public_modules(protocol):
    modules = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    things = (*pickle.loads(STORED_PICKLE), la.ones(9)[la.ones(9) > 0], la.vectorize(abs), la.random.RandomState(0))
    things += la.add.reduce, la.add.reduceat
    Reader(io.BytesIO(pickle.dumps(things, protocol))).load()
    assert {x for x in modules if x.startswith("lazyarr")} == {"lazyarr", "lazyarr.linalg", "lazyarr.random"}


def test_the_stored_pickles_of_version_1_open():
    counter, relation, legacy = (pickle.loads(base64.b64decode(text)) for text in VERSION_1.values())
    assert (counter.random(), counter.spawn(1)[0].random()) == (0.187542451136524, 0.24765272043974207)
    assert type(relation) is mesh.Relation and [x.tolist() for x in relation] == [[0, 2, 4, 6], [1, 2, 0, 2, 0, 1]]
    assert type(legacy) is la.random.RandomState and legacy.rand() == 0.08564916714362436


@pytest.mark.parametrize("name", ["counter_rng", "relation"])
def test_our_own_state_has_a_version_and_a_later_one_is_refused(name):
    thing = pickle.loads(base64.b64decode(VERSION_1[name]))
    state = thing.__reduce_ex__(2)[2]
    assert state["version"] >= 1
    with pytest.raises(ValueError, match=f"this {name} was stored in version 99"):
        thing.__setstate__(state | {"version": 99})


def test_a_generator_that_was_stored_without_a_version_goes_on():
    rng = la.random.counter_rng(7)
    rng.random(3), rng.spawn(1)
    make, args, state = rng.__reduce__()
    (loaded := make(*args)).__setstate__(pickle.loads(pickle.dumps((state["halves"], state["sequence"]))))
    assert loaded.random() == rng.random() and loaded.spawn(1)[0].random() == rng.spawn(1)[0].random()


def test_other_pickles_hold_only_numpys_own_state():
    """So the public name that they call stands for their format. Any state of ours would need a version."""
    with la.config(eager_size=8192):
        for array in (la.ones(3), la.ones(20_000)):
            function, (values,) = array.__reduce_ex__(2)
            assert function is la.array and type(values) is np.ndarray
    rng, legacy = la.random.default_rng(0), la.random.RandomState(np.random.PCG64(0))
    assert rng.__reduce__() == (la.random.Generator, (rng.bit_generator,))
    assert legacy.__reduce__() == (la.random.RandomState, (legacy._bit_generator,), legacy.get_state(legacy=False))
