"""Every workload at its full size: warm time, peak memory, and the cost of the first call."""

import lazyarr as la
from benchmarks.timing import empty_cache, timed
from benchmarks.workloads import PIPELINES, WORKLOADS, YARDSTICK

from .contenders import CONTENDERS, ON_DEVICES, prepare


class _Workloads:
    params = ([*YARDSTICK, *PIPELINES], CONTENDERS)
    param_names = ("workload", "engine")

    def setup(self, name, engine):
        self.call = prepare(engine, name, WORKLOADS[name].inputs())


class Warm(_Workloads):
    rounds, repeat, warmup_time = 1, (3, 5, 5.0), 0

    def setup(self, name, engine):
        super().setup(name, engine)
        self.call()

    def time_call(self, name, engine):
        self.call()


class Cold(_Workloads):
    """asv gives each of these a new process."""

    def peakmem_first_call(self, name, engine):
        with empty_cache():
            self.call()

    def track_first_call(self, name, engine):
        with empty_cache():
            return timed(self.call)[1]

    track_first_call.unit = "ms"


class Compiler(_Workloads):
    params = (_Workloads.params[0], list(ON_DEVICES))

    def profile(self):
        with empty_cache(), la.profile() as profile:
            self.call()
        return profile

    def track_compile_time(self, name, engine):
        return sum(event.seconds for event in self.profile().compiles) * 1e3

    track_compile_time.unit = "ms"

    def track_launches(self, name, engine):
        return len(self.profile().launches)

    track_launches.unit = "launches"
