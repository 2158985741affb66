"""Regression across views, on spectra of the tablets' size."""

from functools import partial

import numpy as np
from chemotools.adaptation import PiecewiseDirectStandardization
from sklearn.cross_decomposition import PLSRegression
from sklearn.frozen import FrozenEstimator

import fastcross
from benchmarks.job import Contest, Job


def spectra(count, width=600):
    """Measured rows, their targets, and reference rows: mixtures of peaks on two instruments."""
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, width)
    amounts, centres = rng.normal(1, 0.25, (count, 12)), rng.random((12, 1))
    y, x = (
        amounts @ np.exp(-(((at - centres) / 0.05) ** 2)) + rng.normal(0, 0.01, (count, width))
        for at in (grid + 0.003, grid)
    )
    return 1.1 * y + grid, amounts[:, 0], x


def band(size):
    y, _, x = spectra(30)
    peer = PiecewiseDirectStandardization(25 if size == "auto" else size)
    return Contest(
        partial(fastcross.GridBridge(band=size).fit, y, x), lambda: peer.fit(y, X_source=x)
    )


def regressor(case, method):
    y, z, x = spectra(430)
    pls, standardise = PLSRegression(4).fit(x[30:], z[30:]), PiecewiseDirectStandardization()
    frozen, tests = case == "frozen", np.tile(y, (10, 1))
    model = fastcross.CrossRegressor(regressor=FrozenEstimator(pls) if frozen else None)
    fit = partial(
        model.fit, y[:30], reference=x[:30], labelled=None if frozen else (x[30:], z[30:])
    )

    def peer_fit():
        return frozen or pls.fit(x[30:], z[30:]), standardise.fit(y[:30], X_source=x[:30])

    if method == "fit":
        return Contest(fit, peer_fit)
    fit(), peer_fit()
    return Contest(partial(model.predict, tests), lambda: pls.predict(standardise.transform(tests)))


def leave_one_out(pairs, labelled, width):
    y, z, x = spectra(pairs + labelled, width)
    rest = (x[pairs:], z[pairs:]) if labelled else None
    given, views = (y[:pairs], z[:pairs]), {"reference": x[:pairs], "labelled": rest}
    model = fastcross.CrossRegressor()
    return Contest(
        partial(fastcross.leave_one_out, model, *given, **views),
        partial(model.fit, *given, **views),
        5,
    )


PIECEWISE = "chemotools' piecewise standardisation"
JOBS = [
    *(
        Job("GridBridge.fit, banded", f"30 × 600, band={size}", PIECEWISE, partial(band, size), 20, False)
        for size in (5, 25, "auto")
    ),
    *(
        Job(f"CrossRegressor.{method}", f"{case}, 30 pairs and 400 rows of 600", f"PLS after {PIECEWISE}",
            partial(regressor, case, method))
        for case, method in [("defaults", "fit"), ("frozen", "fit"), ("defaults", "predict")]
    ),
    *(
        Job("leave_one_out(CrossRegressor)", "{:,} pairs and {} rows of {}".format(*shape), "five fits",
            partial(leave_one_out, *shape), in_mean=False)
        for shape in [(10, 400, 600), (30, 400, 600), (600, 0, 600), (20_000, 0, 50)]
    ),
]  # fmt: skip
