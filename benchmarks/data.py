"""Seeded inputs for the benchmarks."""

import numpy as np
import pandas as pd

LAYOUTS = {
    "float64": np.asarray,
    "float32": lambda rows: rows.astype(np.float32),
    "Fortran": np.asfortranarray,
    "frame": lambda rows: pd.DataFrame(rows).add_prefix("x"),
}


def noise(rows, features, layout="float64", seed=0):
    return LAYOUTS[layout](np.random.default_rng(seed).standard_normal((rows, features)))


def labelled(rows, features, classes, layout="float64", seed=0):
    """Overlapping Gaussian classes of correlated features, and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    X = rng.standard_normal((rows, features)) + rng.standard_normal((classes, features))[y] / 2
    X += 0.7 * np.roll(X, 1, axis=1)
    return LAYOUTS[layout](X), y


def pairs(rows, measured, reference, classes=2, layout="float64", seed=0):
    """Measured rows, their labels, and the reference rows of which they are a noisy mixture."""
    X, y = labelled(rows, reference, classes, seed=seed)
    rng = np.random.default_rng(seed + 1)
    rank = min(measured, reference, 256)
    mixed = X[:, :rank] @ rng.standard_normal((rank, measured)) / np.sqrt(rank)
    return LAYOUTS[layout](mixed + rng.standard_normal((rows, measured))), y, LAYOUTS[layout](X)
