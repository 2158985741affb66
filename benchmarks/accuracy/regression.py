"""Regression across views.

Each task has labelled reference rows and unlabelled pairs. Figures are the RMSE over the deviation of the
target, as geometric means over the runs. The rivals carry a PLS, of four components on tablets and else of
as many as five-fold cross-validation likes, by a mean offset, by chemotools' direct, piecewise or
spectral-space standardisation with their defaults, or by RidgeCV. The best of chemotools is picked for each
row of the table with the test rows in view. "Frozen" gives `CrossRegressor` that PLS and no targets. "PLS at
home" is its error on the reference view of the same test samples, and "Inside" is the share of test rows
within 1.645 deviations. Tablets have 400 labelled rows; simulated instruments 120, of 200 wavelengths, and
each has an offset too; mfeat (a morphological feature, from `kar` and `fou`) and pbmc (a protein, from the
other proteins and from RNA) have 300.
"""

import numpy as np
import pandas as pd
from chemotools import adaptation
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcross
from benchmarks.accuracy.instruments import FAULTS, simulated, tablets, views
from benchmarks.accuracy.recipes import cached

STANDARDISATIONS = {
    "direct": adaptation.DirectStandardization,
    "piecewise": adaptation.PiecewiseDirectStandardization,
    "spectral-space": adaptation.SpectralSpaceTransform,
}
TASKS = [
    *((tablets, "own", pairs, runs) for pairs, runs in [(10, 6), (30, 2)]),
    *((tablets, "random", pairs, 10) for pairs in (10, 30)),
    *((simulated, fault, pairs, 8) for fault in FAULTS for pairs in (10, 30)),
    *((views, data, pairs, 6) for data in ("mfeat", "pbmc_citeseq") for pairs in (30, 200)),
]


def error(predictions, given):
    return np.sqrt(np.mean((predictions - given.truth) ** 2)) / given.truth.std()


@cached
def rivals(make, *task):
    """The PLS, and its error after each way of carrying it."""
    given = make(*task)
    sizes = [4] if make is tablets else [2, 4, 6, 9, 13]
    search = GridSearchCV(PLSRegression(), {"n_components": sizes})
    pls, (y, x) = search.fit(*given.labelled).best_estimator_, (given.measured, given.reference)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 4, 21)))
    carried = {"RidgeCV": ridge.fit(y, x).predict(given.tests), "home": given.test_references}
    if y.shape == x.shape:
        carried["offset"] = given.tests - y.mean(axis=0) + x.mean(axis=0)
        for name, kind in STANDARDISATIONS.items():
            carried[name] = kind().fit(y, X_source=x).transform(given.tests)
    return pls, {name: error(pls.predict(rows), given) for name, rows in carried.items()}


def figures(make, *task):
    given, (pls, theirs) = make(*task), rivals(make, *task)
    pairs = {"measured": given.measured, "reference": given.reference}
    model = fastcross.CrossRegressor().fit(**pairs, labelled=given.labelled)
    predictions, deviations = model.predict(given.tests, return_std=True)
    frozen = fastcross.CrossRegressor(regressor=FrozenEstimator(pls)).fit(**pairs)
    return theirs | {
        "ours": error(predictions, given),
        "frozen": error(frozen.predict(given.tests), given),
        "inside": np.mean(np.abs(predictions - given.truth) < 1.645 * deviations),
    }


def results():
    ratios = []
    for make, name, pairs, runs in TASKS:
        table = pd.DataFrame(figures(make, name, pairs, run) for run in range(runs))
        means = table.apply(gmean)
        means["chemotools"] = means.reindex(STANDARDISATIONS).min()
        if make is tablets:
            ratios.append(means[["ours", "frozen"]] / means.chemotools)
        columns = {
            "Ours": "ours", "Ours, frozen": "frozen", "Best of chemotools": "chemotools",
            "Mean offset": "offset", "RidgeCV": "RidgeCV", "PLS at home": "home",
        }  # fmt: skip
        cells = {title: f"{means.get(key, np.nan):.3f}" for title, key in columns.items()}
        yield {
            "Task": f"tablets, {name} split" if make is tablets else name,
            "Pairs": str(pairs),
            **{title: cell.replace("nan", "") for title, cell in cells.items()},
            "Inside": f"{table.inside.mean():.0%}",
        }
    for name, column in pd.DataFrame(ratios).items():
        yield {
            "On tablets, over the best of chemotools": name.capitalize(),
            "Geometric mean": f"{gmean(column):.3f}",
            "Worst row": f"{column.max():.3f}",
        }
