"""The kernel façade: it picks a backend, checks dtype and layout, cuts blocks and runs threads.

docs/kernels.md states the contract that the two backends keep.
"""
