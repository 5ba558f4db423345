"""A program loads only what it uses, and cannot tell."""

import json
import os
import subprocess
import sys

import pytest

from lazyarr.routines import TOPICS

TOPIC_MODULES = {f"routines.{topic}" for topic in TOPICS}
# Each of these is a module or a package.
ENGINE = ["engine.evaluation", "engine.cuts", "engine.unfused", "engine.stored", "runtime.disk"]
COMPILER = ["codegen", "fusion", "engine.planning", "ir.ssa", "ops.expansions", "runtime.cpu"]
RARE = [
    "extending",
    "autodiff",
    "scalar",
    "interop",
    "frontend.api.indexing",
    "frontend.exchange.delivery",
    "frontend.recording.gathering",
]


def run(program):
    """What it prints, as JSON, in a new process with the default settings."""
    environment = {name: x for name, x in os.environ.items() if not name.startswith("LAZYARR_") or "CACHE" in name}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def loaded_by(program, numpys="numpy"):
    """The modules beyond NumPy's: ours without their prefix, and the others."""
    names = run(f"""
import json, sys, {numpys}
before = set(sys.modules)
{program}
print(json.dumps(list(sys.modules.keys() - before)))
""")
    ours = {name for name in names if name.partition(".")[0] == "lazyarr"}
    return {name.removeprefix("lazyarr.") for name in ours}, set(names) - ours


def test_the_import_loads_no_topic_no_engine_and_no_other_library():
    ours, others = loaded_by("import lazyarr", "numpy, inspect")  # Later NumPys import that themselves.
    assert ours.isdisjoint([*TOPIC_MODULES, *ENGINE, *COMPILER, *RARE, "frontend.exchange.gpu", "graph.tape"])
    assert {name for name in others if "cython" not in name} <= {"__future__", "atexit"}


def test_a_short_script_loads_only_its_topics():
    script = """
import lazyarr as np
a, z = np.random.default_rng(0).normal(size=(9, 9)), np.zeros(9)
z[1:] = 2 * a[0, :-1]
np.sum(a[[1, 2]]) + np.dot(a, z).max()
"""
    ours, _ = loaded_by(script, "numpy.random")
    assert ours & TOPIC_MODULES == {f"routines.{topic}" for topic in ("creation", "joining", "products", "reductions")}
    assert ours.isdisjoint(["engine.evaluation", *COMPILER, *RARE])


def test_the_table_of_topics_has_just_the_names_that_each_registers():
    registered = run("""
import collections, importlib, json, pkgutil, sys
from lazyarr import routines
from lazyarr.frontend.deferring import Registry

found, register = collections.defaultdict(set), Registry.__setitem__

def note(registry, key, value):
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>":
        frame = frame.f_back
    found[frame.f_globals["__name__"].rpartition(".")[2]].add(registry._prefix + getattr(key, "__name__", key))
    register(registry, key, value)

Registry.__setitem__ = note
for module in pkgutil.iter_modules(routines.__path__):
    importlib.import_module(f"lazyarr.routines.{module.name}")
print(json.dumps({topic: sorted(names) for topic, names in found.items()}))
""")
    assert registered == {topic: sorted(names.split()) for topic, names in TOPICS.items()}


@pytest.mark.parametrize(
    "first_use",
    ["numpy.cumsum(x)", "x.cumsum()", "la.ndarray.cumsum(x)", "numpy.add.accumulate(x)", "x[x.astype(int)]"],
)
def test_the_first_use_is_recorded_whichever_way_it_comes(first_use):
    assert run(f"""
import json, numpy, lazyarr as la
from lazyarr.frontend.array import is_pending
x = la.ones(300_000)
print(json.dumps(is_pending({first_use})))
""")


def test_threads_may_make_their_first_calls_at_once():
    results = run("""
import json, sys, threading
from concurrent.futures import ThreadPoolExecutor
import lazyarr as la

def work(number):
    barrier.wait()
    x = la.ones(20_000)
    values = [x.sum(), la.std(x), x.cumsum()[-1], x[x > 0].size, la.random.default_rng(0).integers(1, 2)]
    return [*map(float, values), id(la.std), id(la.random.rand)]

barrier = threading.Barrier(8)
sys.setswitchinterval(1e-6)
with ThreadPoolExecutor(8) as pool:
    print(json.dumps(list(pool.map(work, range(8)))))
""")
    assert results == [[20_000, 0, 20_000, 20_000, 1, *results[0][-2:]]] * 8


def test_a_finalizer_may_be_the_first_to_use_a_method():
    total = run("""
import lazyarr as la

class Report:
    def __del__(self):
        print(int(self.counts.cumsum()[-1]))

report = Report()
report.counts = la.arange(4)
""")
    assert total == 6


def test_a_finalizer_may_be_the_first_to_need_a_value():
    total = run("""
import lazyarr as la

class Report:
    def __del__(self):
        print(float((self.values + 1).sum()))

report = Report()
report.values = la.zeros(3_000_000) * 2
""")
    assert total == 3_000_000
