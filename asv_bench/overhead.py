"""What lazyarr costs apart from its kernels: for each operation, for planning, and to import."""

import lazyarr as la
from benchmarks.checks import planning_ms
from benchmarks.timing import microseconds
from benchmarks.workloads.sweep import OPERATIONS, inputs_of_size

from .contenders import ON_DEVICES, prepare


def track_per_operation(engine):
    """On 100 elements, with everything compiled and `get` included."""
    call = prepare(engine, "ten_operations", inputs_of_size(100))
    with la.config(eager_size=0):
        return microseconds(call)[0] / OPERATIONS


track_per_operation.params = [*ON_DEVICES, "numpy", "numexpr"]
track_per_operation.param_names = ["engine"]
track_per_operation.unit = "microseconds"


def track_planning(operations):
    return planning_ms(operations)


track_planning.params = [1000, 3000, 10_000]
track_planning.param_names = ["operations"]
track_planning.unit = "ms"


def timeraw_import(module):
    return f"import {module}"


timeraw_import.params = ["lazyarr", "numpy", "numexpr"]
timeraw_import.param_names = ["module"]
