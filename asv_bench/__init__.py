"""Benchmarks for airspeed velocity, over the workloads and engines of `benchmarks`."""

import sys
from pathlib import Path

# Last, so that `benchmarks` comes from this checkout but lazyarr from the commit that asv installed.
sys.path.append(str(Path(__file__).parents[1]))
