"""Every test compiles into a cache of its own run, and compiles everything unless it says otherwise."""

import os

import pytest

import lazyarr as la


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    os.environ.setdefault("LAZYARR_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))


@pytest.fixture(autouse=True)
def compile_everything():
    with la.config(eager_size=0):
        yield
