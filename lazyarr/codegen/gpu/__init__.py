"""Kernels for GPUs: one schedule and one emitter for OpenCL and CUDA.

`program` takes each stage through `schedule`, which cuts it into `passes`, and `signature`, which places
a pass's buffers and parts its code from its numbers. `lowering` builds the SSA function, and `c` spells it.
"""
