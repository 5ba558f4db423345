"""Runs Python in another process, on the same lazyarr as this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import lazyarr
from lazyarr.runtime.memory import pool


@pytest.fixture
def python(tmp_path):
    def run(*args, **environment):
        paths = [str(Path(lazyarr.__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))} | environment
        command = [sys.executable, *map(str, args)]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def allocated():
    """The bytes of large buffers that a call takes, recycled ones included."""

    def measure(call):
        before = pool.allocated
        call()
        return pool.allocated - before

    return measure
