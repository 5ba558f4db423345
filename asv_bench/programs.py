"""Whole processes with only the import changed: under NumPy, with an empty cache, and with a filled one."""

import tempfile

from benchmarks.whole_programs import PROGRAMS, run


class Programs:
    params = (list(PROGRAMS), ["numpy", "cold", "warm"])
    param_names = ("program", "run")
    # asv calls `setup` before each repeat, so every cold run has an empty cache.
    rounds, number, repeat, warmup_time = 1, 1, 3, 0

    def setup(self, name, case):
        self.scratch = tempfile.TemporaryDirectory()
        if case == "warm":
            self.time_process(name, case)

    def teardown(self, name, case):
        self.scratch.cleanup()

    def time_process(self, name, case):
        run(PROGRAMS[name], "numpy" if case == "numpy" else "lazyarr", self.scratch.name)
