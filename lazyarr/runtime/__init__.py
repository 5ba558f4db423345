"""Runs kernels on the CPU: memory, threads, machine code and its cache."""
