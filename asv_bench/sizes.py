"""Ten operations on 100 to 100 million elements, with the default settings."""

from benchmarks.workloads.sweep import SIZES, inputs_of_size

from .contenders import CONTENDERS, prepare


class TenOperations:
    params = (SIZES, CONTENDERS)
    param_names = ("size", "engine")
    rounds, repeat = 1, (3, 5, 5.0)

    def setup(self, size, engine):
        self.call = prepare(engine, "ten_operations", inputs_of_size(size))
        self.call()

    def time_call(self, size, engine):
        self.call()

    def peakmem_call(self, size, engine):
        self.call()
