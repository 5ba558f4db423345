"""Arrays go to and come from pyopencl and pycuda."""

import gc

import numpy as np
import pytest

import lazyarr as la
from lazyarr.runtime.device import named

HOST = np.arange(600, dtype="f4").reshape(20, 30)


@pytest.fixture
def opencl(gpu):
    if not gpu.startswith("opencl"):
        pytest.skip("this is about OpenCL")


@pytest.fixture
def pycuda_context(gpu):
    if not gpu.startswith("cuda"):
        pytest.skip("this is about CUDA")
    with named(gpu).current():
        yield


@pytest.mark.on("opencl")
def test_pyopencl_arrays_on_our_queue_never_visit_the_host(opencl):
    x = la.asarray(HOST).eval()
    with la.profile() as profile:
        theirs = (x + x).to_pyopencl()
        ours = la.asarray(theirs[3:, ::-2]).eval()
    assert not profile.transfers
    np.testing.assert_array_equal(theirs.get(), 2 * HOST)
    theirs.set(HOST * 0)
    np.testing.assert_array_equal(ours.get(), 2 * HOST[3:, ::-2])


@pytest.mark.on("opencl")
def test_pyopencl_arrays_of_another_context_go_through_the_host(opencl, gpu):
    import pyopencl as cl
    from pyopencl import array

    theirs = array.to_device(cl.CommandQueue(cl.Context([named(gpu).device])), HOST)
    with la.profile() as profile:
        ours = la.asarray(theirs.T)
    assert [x.name for x in profile.transfers] == ["pyopencl to cpu", f"cpu to {gpu}"]
    np.testing.assert_array_equal(ours.get(), HOST.T)
    np.testing.assert_array_equal(la.asarray(theirs, device="cpu").get(), HOST)
    with pytest.raises(ValueError, match="Unable to avoid copy"):
        la.asarray(theirs, copy=False)


@pytest.mark.on("cuda")
def test_pycuda_arrays_never_visit_the_host(pycuda_context):
    from pycuda import gpuarray

    theirs = gpuarray.to_gpu(HOST)
    with la.profile() as profile:
        ours = la.asarray(theirs[3:, 1::2])
        theirs.set(HOST * 0)
        back = (ours + ours).T.to_pycuda()
    assert not profile.transfers
    np.testing.assert_array_equal(back.get(), 2 * HOST[3:, 1::2].T)


@pytest.mark.on("cuda")
def test_the_cuda_array_interface_is_a_snapshot_that_outlives_writes(pycuda_context):
    from pycuda import driver

    x = la.asarray(HOST) * 2
    interface = x.__cuda_array_interface__
    x += 1
    la.eval(x, x * 3)
    gc.collect()
    assert (interface["shape"], interface["typestr"], interface["strides"]) == ((20, 30), "<f4", (120, 4))
    address, read_only = interface["data"]
    assert read_only
    np.testing.assert_array_equal(driver.from_device(address, (20, 30), "f4"), 2 * HOST)
    column = x[2:, 5].__cuda_array_interface__
    assert column["strides"] == (120,)
    assert driver.from_device(column["data"][0], (1,), "f4") == 2 * HOST[2, 5] + 1


def test_an_array_elsewhere_is_not_handed_over():
    x = la.asarray(HOST, device="cpu")
    assert not hasattr(x, "__cuda_array_interface__")
    with pytest.raises(ValueError, match=r'to_device\("opencl"\)'):
        x.to_pyopencl()
