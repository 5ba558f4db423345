"""The workloads rewritten for the engines that cannot take NumPy code as it is."""
