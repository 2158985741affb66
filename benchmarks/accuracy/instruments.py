"""Tasks of regression across views: real and simulated instruments, and other real views."""

from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.tasks import view_of
from examples.common import load

FAULTS = (
    "offset",
    "gain",
    "uneven gain",
    "shift",
    "broadening",
    "all of those",
    "noise",
    "other grid",
)


class Transfer(NamedTuple):
    labelled: tuple[np.ndarray, np.ndarray]
    measured: np.ndarray
    reference: np.ndarray
    tests: np.ndarray
    test_references: np.ndarray
    truth: np.ndarray


def transfer(y, x, z, known, paired, tested):
    return Transfer((x[known], z[known]), y[paired], x[paired], y[tested], x[tested], z[tested])


@cache
def _tablets():
    return load("tablets")


def tablets(split, pairs, run):
    """Even runs go from instrument 1 to 2. On its own split, ten pairs are every third of the 30."""
    data, (draw, direction) = _tablets(), divmod(run, 2)
    x, y = (data[f"instrument{k}"].astype(float) for k in (1 + direction, 2 - direction))
    if split == "own":
        known, paired, tested = (
            np.flatnonzero(data["split"] == s) for s in ("cal", "trans", "test")
        )
        paired = paired[draw :: 30 // pairs]
    else:
        known, paired, tested = np.split(
            np.random.default_rng(draw).permutation(len(x)), [400, 430]
        )
    return transfer(y, x, data["assay"].astype(float), known, paired[:pairs], tested)


def simulated(fault, pairs, run):
    """Mixtures of 5 or 12 compounds of five peaks each, on a sloping baseline, with white noise."""
    rng, count = np.random.default_rng(run), 120 + pairs + 300
    compounds, noise = (5, 12)[run % 2], (0.003, 0.02)[run // 2 % 2]
    centres, widths, heights = (
        rng.uniform(*span, (compounds, 5, 1)) for span in [(0, 1), (0.015, 0.08), (0.2, 1)]
    )
    amounts, baselines = rng.normal(1, 0.25, (count, compounds)), rng.normal(0, 0.05, (count, 2))

    def spectra(at, blur=0.0):
        spread = np.hypot(widths, blur)
        peaks = heights * widths / spread * np.exp(-(((at - centres) / spread) ** 2) / 2)
        return amounts @ peaks.sum(axis=1) + baselines @ [np.ones(len(at)), at]

    grid = np.linspace(0, 1, 200)
    x = spectra(grid) + rng.normal(0, noise, (count, len(grid)))
    y = {
        "offset": lambda: spectra(grid),
        "gain": lambda: 1.3 * spectra(grid),
        "uneven gain": lambda: (1 + 0.2 * np.sin(5 * grid)) * spectra(grid),
        "shift": lambda: spectra(grid + 0.008),
        "broadening": lambda: spectra(grid, 0.015),
        "all of those": lambda: (1.1 + 0.1 * np.sin(5 * grid)) * spectra(1.01 * grid + 0.002, 0.01),
        "noise": lambda: spectra(grid) + rng.normal(0, 8 * noise, x.shape),
        "other grid": lambda: spectra(np.linspace(0.05, 0.9, 130), 0.005),
    }[fault]()
    y += 0.2 * np.sin(np.linspace(1, 5, y.shape[1])) + rng.normal(0, noise, y.shape)
    z = amounts[:, 0] + rng.normal(0, 0.01, count)
    return transfer(y, x, z, *np.split(np.arange(count), [120, 120 + pairs]))


def views(data, pairs, run):
    """Even and odd runs go opposite ways. Each two have another target."""
    draw, direction = divmod(run, 2)
    if data == "mfeat":
        x, y, z = view_of(data, "kar"), view_of(data, "fou"), view_of(data, "mor")[:, 3 + draw % 3]
    else:
        proteins = view_of(data, "protein")
        x, y, z = np.delete(proteins, draw, 1), view_of(data, "rna"), proteins[:, draw]
    rows = np.split(np.random.default_rng(run).permutation(len(z)), np.cumsum([300, pairs, 500]))
    return transfer(*(y, x)[:: 1 - 2 * direction], z, *rows[:3])
