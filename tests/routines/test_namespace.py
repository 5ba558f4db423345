"""All of NumPy's names are there, and its random numbers are the same."""

import importlib
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lazyarr as la
from tests.frontend.harness import check, programs

ROOT = Path(__file__).parents[2]
MODULES = (
    "char ctypeslib dtypes exceptions fft lib lib.array_utils lib.format lib.recfunctions lib.scimath "
    "lib.stride_tricks linalg ma polynomial polynomial.chebyshev random rec strings testing typing"
)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("suffix", ["", *(f".{name}" for name in MODULES.split())])
def test_no_public_name_is_missing(suffix):
    theirs, ours = (importlib.import_module(package + suffix) for package in ("numpy", "lazyarr"))
    names = [name for name in getattr(theirs, "__all__", None) or dir(theirs) if not name.startswith("_")]
    assert names and [name for name in names if not hasattr(ours, name)] == []
    assert set(names) <= set(dir(ours))


def test_random_has_numpys_submodules():
    assert la.random.mtrand.RandomState is np.random.RandomState
    assert la.random.bit_generator.SeedSequence is np.random.SeedSequence


def test_the_modules_that_older_programs_use_are_there():
    assert la.version.version == np.__version__ and la.core.multiarray.where is np.where
    # `from lazyarr.core import x` must not find NumPy's name in place of a module that is not loaded yet.
    assert {path.stem for path in (ROOT / "lazyarr/core").glob("*.pyx")} & set(dir(np._core)) == {"array"}


def test_star_imports_bring_numpys_names_and_none_of_ours():
    scope = {}
    exec("from lazyarr import *; from lazyarr.random import *; from lazyarr.linalg import *", scope)
    assert type(scope["inv"](scope["rand"](2, 2))) is la.ndarray and scope["sin"] is la.sin
    assert not {"eval", "get", "config", "reduce", "counter_rng"} & scope.keys()


def test_unknown_names_fail_as_in_numpy():
    for name in ("lazyarr.nothing", "lazyarr.linalg.nothing", "lazyarr.sin"):
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module(name)
    for module in (la, la.linalg, la.random):
        assert not hasattr(module, "nothing")
    with pytest.raises(AttributeError, match="float64"):
        la.float_  # noqa: B018


@programs("""
    r = np.random.default_rng(1); r.random(12), r.normal(v, w), r.integers(9, size=(3, 4)), r.random(), r.choice(v, 3)
    r = np.random.default_rng(k + 1); r.shuffle(m); r.shuffle(v[::2]); r.random(out=w); m, v, w, r.permutation(f)
    r = np.random.default_rng(1); r.choice(k.max(), 2), r.permutation(k.max()), r.choice(11, p=w / w.sum())
    r = np.random.Generator(np.random.Philox(1)); r.multivariate_normal(v[:2], np.eye(2), 9), r.spawn(1)[0].random(12)
    r = np.random.RandomState(1); r.rand(3, 4), r.randint(0, k + 2), pickle.loads(pickle.dumps(r)).randn(12)
    np.random.seed(2); np.random.shuffle(m); m, np.random.rand(12), np.random.normal(size=k.max()), np.random.random()
""")
def test_seeded_random_gives_numpys_numbers(program):
    check(program)


def test_generators_give_our_arrays_and_stand_for_numpys():
    generator = la.random.default_rng(0)
    for source in (generator, pickle.loads(pickle.dumps(generator)), la.random.RandomState(0), la.random):
        assert type(source.normal(size=3)) is la.ndarray and type(source.random()) is float
    assert isinstance(generator, np.random.Generator) and isinstance(np.random.default_rng(), la.random.Generator)
    assert la.random.default_rng(generator) is generator


def test_the_profile_names_each_fallback_with_its_line():
    with la.profile() as profile:
        _, line = la.linalg.pinv(la.unwrap(la.random.rand(4, 4))), sys._getframe().f_lineno
    assert [x[:2] for x in profile.fallbacks] == [(name, f"{__file__}:{line}") for name in ("rand", "unwrap", "pinv")]


def test_the_reference_is_current_and_has_all_our_names():
    pytest.importorskip("dask")
    done = subprocess.run([sys.executable, "-m", "tools.reference"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    def own(page):  # The rest varies with NumPy's release.
        return re.sub(r"for NumPy \S+", "", page.partition("### Through NumPy")[0])

    assert "`nanmean`" in own(done.stdout)
    assert [name for name in set(dir(la)) - set(la.__all__) if f"**`{name}" not in done.stdout] == []
    assert own(done.stdout) == own((ROOT / "docs" / "reference.md").read_text("utf-8"))
