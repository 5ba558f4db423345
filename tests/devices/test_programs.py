"""Whole programs on GPUs. All workloads and traps are one command away: see docs/devices.md."""

import numpy as np
import pytest

import lazyarr as la
from benchmarks.workloads import YARDSTICK
from tests.test_traps import assert_same_outcome, cases
from tests.test_workloads import SCALE

# Their loops unroll into kernels that take PoCL seconds to compile.
SLOW = {"small_steps", "heat"}


@pytest.mark.on("opencl")
@pytest.mark.parametrize("name", YARDSTICK)
def test_workload_uploads_each_input_once_and_has_no_fallback(gpu, name, request):
    if name in SLOW and not request.config.getoption("device"):
        pytest.skip("runs with --device")
    workload = YARDSTICK[name]
    inputs = workload.inputs(SCALE)
    with la.profile() as profile:
        results = la.get(workload.run(la, *map(la.asarray, inputs)))
    workload.check(results, workload.run(np, *inputs))
    assert not profile.fallbacks
    uploads = [x.nbytes for x in profile.transfers if x.name == f"cpu to {gpu}"]
    assert sorted(uploads) == sorted(x.nbytes for x in inputs)


@pytest.mark.on("opencl")
@pytest.mark.parametrize("program", cases("semantics.txt"))
def test_trap(gpu, program):
    assert_same_outcome(program)
