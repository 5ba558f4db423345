"""Every benchmark workload gives NumPy's result from kernels alone."""

import numpy as np
import pytest

import lazyarr as la
from benchmarks.workloads import WORKLOADS

# Large enough for several tasks to a kernel, and odd enough to leave partial vectors and tiles.
SCALE = 0.0131


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_agrees_with_numpy_without_fallback(name):
    workload = WORKLOADS[name]
    inputs = workload.inputs(SCALE)
    arrays = [la.asarray(x) for x in inputs]
    with la.profile() as profile:
        results = la.get(workload.run(la, *arrays))
    workload.check(results, workload.run(np, *inputs))
    assert profile.launches
    assert not profile.fallbacks
    for array, original in zip(arrays, inputs):
        np.testing.assert_array_equal(array.get(), original)
