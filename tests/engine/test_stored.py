"""A process plans nothing that an earlier one has planned, and whatever happens to the cache costs a plan at worst."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import lazyarr as la
from lazyarr.core.evaluation import spent
from lazyarr.core.fingerprint import Graph
from lazyarr.core.recording import located
from lazyarr.engine import evaluation, stored
from lazyarr.engine.runnable import Runnable
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from lazyarr.runtime import cache, cpu, disk, identity, jit

pytestmark = pytest.mark.cpu_only

PROGRAM = """
import hashlib, json, sys
import numpy as np, lazyarr as la
from lazyarr.engine.runnable import Runnable

x = la.array(np.linspace(0.1, 1, 40_000))
with la.profile() as profile:
    results = [np.asarray(la.sin(x))]  # by a kernel of one operation
    results += la.get([la.exp(-x * x).sum(), la.cumsum(x), la.bincount((x * 9).astype(int), x)])
    results += [(x[k:] * 2).get() for k in range(20)]  # more variants than are taken on trust
    u = la.array(np.linspace(0, 1, 2000 * 2000).reshape(2000, 2000))
    for _ in range(4):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
    results.append(u.get())
    for _ in range(1000):  # It is cut several times.
        u = u[:600] * 0.5 + 1
    results.append(u.get())
    try:
        x[la.arange(40_000) + 1].get()
    except IndexError as error:
        fault = str(error)
print(json.dumps({
    "made": Runnable.made,
    "compiles": len(profile.compiles),
    "compiler": [name for name in sys.modules if name.startswith(tuple(sys.argv[1:]))],
    "seen": [[(x.name, *x[3:]) for x in profile.launches], fault, hashlib.sha256(b"".join(results)).hexdigest()],
}))
"""
COMPILER = [
    f"lazyarr.{name}" for name in "fusion codegen ops.expansions ops.elementary ops.reducers ir.kernel ir.ssa".split()
]


def test_a_second_process_plans_compiles_and_imports_nothing_and_has_the_same_bits(tmp_path):
    def run(seed):
        environment = os.environ | {"LAZYARR_CACHE_DIR": str(tmp_path), "LAZYARR_DEVICE": "cpu", "PYTHONHASHSEED": seed}
        return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, *COMPILER], env=environment))

    cold, warm = run("1"), run("2")
    assert cold["made"] > 8 and cold["compiles"] and cold["compiler"]
    assert warm == {"made": 0, "compiles": 0, "compiler": [], "seen": cold["seen"]}


@pytest.fixture(autouse=True)
def plans_in_memory_only(tmp_path, monkeypatch):
    """Here they are stored."""
    jit.host(), identity.compiler()  # These have records of their own, which stay out of the folder under test.
    monkeypatch.setenv("LAZYARR_CACHE_DIR", str(tmp_path))


@pytest.fixture
def restart(monkeypatch):
    def forget():
        monkeypatch.setattr(stored, "index", disk.Index(stored.index.name))
        monkeypatch.setattr(cache, "_loaded", type(cache._loaded)())
        evaluation.plans.clear()
        spent.clear()

    return forget


@pytest.fixture
def outcome(restart):
    """How a process that has only the disk cache computes a graph."""

    def run(earned=True, **settings):
        restart()
        before, host = Runnable.made, np.arange(1_200_000.0)
        with la.config(eager_size=0 if earned else DEFAULT_EAGER_SIZE, **settings), la.profile() as profile:
            np.testing.assert_array_equal(np.asarray(la.array(host) * 2 + 1), host * 2 + 1)
        return "unfused" if profile.unfused else "planned" if Runnable.made > before else "stored"

    return run


def test_a_stored_plan_need_not_be_earned_again(outcome):
    assert [outcome(earned=False), outcome(), outcome(earned=False)] == ["unfused", "planned", "stored"]


@pytest.mark.parametrize("mode", [{"checked": True}, {"fusion": False}])
def test_each_mode_has_its_own_plans(outcome, mode):
    assert [outcome(), outcome(**mode), outcome(**mode), outcome()] == ["planned", "planned", "stored", "stored"]


@pytest.mark.parametrize(
    ("module", "name", "change"),
    [
        (identity, "compiler", lambda old: old + b"edited"),
        (jit, "host", lambda old: old._replace(features="")),
        (cpu, "available_cores", lambda old: old + 1),
    ],
)
def test_a_plan_serves_one_compiler_processor_and_core_count(outcome, monkeypatch, module, name, change):
    outcome()
    other = change(getattr(module, name)())
    monkeypatch.setattr(module, name, lambda: other)
    assert [outcome(earned=False), outcome(), outcome()] == ["unfused", "planned", "stored"]


def test_a_plan_serves_one_set_of_roots_and_one_way_out(restart):
    host, before = np.arange(20_000.0), Runnable.made
    for _ in range(2):
        for ask in (lambda y, z: z.eval(), lambda y, z: z.get(), lambda y, z: la.eval(z, y)):
            restart()
            y = la.array(host) * 2
            ask(y, z := y + 1)
        np.testing.assert_array_equal(la.get([y, z]), [host * 2, host * 2 + 1])
        assert Runnable.made - before == 3


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(path.read_bytes()[:-1])])
@pytest.mark.parametrize("shelf", ["", disk.RECORDS])
def test_a_plan_that_is_lost_or_has_lost_a_kernel_is_a_miss(outcome, tmp_path, shelf, damage):
    outcome()
    (entry,) = (tmp_path / shelf).glob("*" + disk.SUFFIX)
    damage(entry)
    assert [outcome(earned=False), outcome(), outcome(earned=False)] == ["unfused", "planned", "stored"]


@pytest.mark.parametrize("junk", [b"", b"\xff\0 12", b"1" * disk.MAX_INDEX_BYTES], ids=["empty", "torn", "full"])
def test_a_damaged_index_mends_itself_within_its_cap(outcome, tmp_path, junk):
    outcome()
    (index := tmp_path / disk.RECORDS / stored.index.name).write_bytes(junk)
    assert [outcome(earned=False), outcome(), outcome(earned=False)] == ["unfused", "stored", "stored"]
    assert index.stat().st_size < 99


def test_a_shelf_that_cannot_be_written_costs_a_plan(outcome, tmp_path):
    (tmp_path / disk.RECORDS).write_text("a file in the way")
    assert [outcome(), outcome(), outcome(earned=False)] == ["planned", "planned", "unfused"]


def test_ever_new_graphs_do_not_go_to_the_disk(outcome, monkeypatch):
    assert [outcome(), outcome(earned=False)] == ["planned", "stored"]
    for name in "directory", "digest":
        monkeypatch.delattr(disk, name)
    with la.config(eager_size=DEFAULT_EAGER_SIZE), la.profile() as profile:
        x = la.array(np.arange(1_200_000.0))
        assert [np.asarray(x[k:] * 2 + 0)[0] for k in range(200)] == list(range(0, 400, 2))
    assert len(profile.unfused) == 200


def test_the_digest_tells_operations_layouts_and_reducers_apart():
    x = la.array(np.ones((30, 30)))
    arrays = [x + x, x * x, x.sum(0), x.sum(1), x.max(0), *(x[k : k + 9] + 1 for k in range(20))]
    assert len({Graph([located(y)[0]]).digest for y in arrays}) == len(arrays)
