"""Drawing from plain arrays, on matplotlib (the ``plots`` extra). Results call it in ``plot()``."""
