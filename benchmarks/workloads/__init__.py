"""The one definition of each workload, shared by the benchmarks, asv and the tests."""

from benchmarks.workloads.pipelines import PIPELINES
from benchmarks.workloads.sweep import SWEEP
from benchmarks.workloads.yardstick import YARDSTICK

WORKLOADS = YARDSTICK | PIPELINES | SWEEP
