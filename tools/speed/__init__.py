"""The parts of benchmark.py. Each measurement has a process of its own, so that peak memory is its own too."""
