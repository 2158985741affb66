"""Plots, on matplotlib (the ``plots`` extra). Results reach them through ``plot()``."""
