"""Workloads, the engines that they are timed on, and the reports. Run `python -m benchmarks --help`."""
