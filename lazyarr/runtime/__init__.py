"""Runs kernels on the CPU, OpenCL and CUDA, behind one `interface`: their memory, their code and its cache."""

import time

# Our source may be edited while a process runs, and the cache must not take the old compiler for the new one.
IMPORTED_NS = time.time_ns()
