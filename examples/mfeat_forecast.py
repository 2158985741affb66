"""Forecasts on mfeat.

This is in neither source. The handwritten digits of mfeat are not Gaussian, and each view shows
something of the class that the others do not. Forecasts, errors and bounds are means over the 12 ordered
pairs of the views kar, zer, mor and fou, each with 400 pairs and 1,000 test rows. The labels are those of
the pairs, or of 600 other reference rows. The forecasts come from held-out pairs.
"""

from itertools import permutations

import numpy as np

import fastcross
from examples.common import load, save, tables

VIEWS = ("kar", "zer", "mor", "fou")
TRIALS = [
    ("channel", False),
    ("estimate", False),
    ("channel", True),
    ("estimate", True),
    ("refit", True),
]


def trials(data, rule, pairs_labelled):
    """For each two views, the forecast and the error on the test rows."""
    y = data["labels"]
    pairs, labelled, test = np.split(np.random.default_rng(0).permutation(len(y)), [400, 1000])
    for measured, reference in permutations([data[view] for view in VIEWS], 2):
        classes = {"labelled": (reference[labelled], y[labelled])}
        model = fastcross.CrossClassifier(rule=rule).fit(
            measured[pairs],
            reference=reference[pairs],
            **({"y": y[pairs]} if pairs_labelled else classes),
        )
        yield fastcross.forecast(model), 1 - model.score(measured[test], y[test])


def results():
    data = load("mfeat")
    for rule, pairs_labelled in TRIALS:
        forecasts, errors = zip(*trials(data, rule, pairs_labelled), strict=True)
        forecast, errors = np.array([each.error for each in forecasts]), np.array(errors)
        lower, upper = np.array([each.noise_model_bounds for each in forecasts]).T
        misses, inside = 100 * np.abs(forecast - errors), (lower <= errors) & (errors <= upper)
        yield {
            "Labels on": "the pairs" if pairs_labelled else "other rows",
            "Rule": rule,
            "Forecast": f"{forecast.mean():.1%}",
            "Test error": f"{errors.mean():.1%}",
            "Mean and worst miss, points": f"{misses.mean():.1f}, {misses.max():.1f}",
            "Correlation": f"{np.corrcoef(forecast, errors)[0, 1]:.2f}",
            "Noise-model bounds": f"{lower.mean():.1%} to {upper.mean():.1%}",
            "Errors within them": f"{inside.sum()} of {len(inside)}",
        }
        if rule == "channel" and not pairs_labelled:
            save(forecasts[0].plot(), "mfeat_forecast")
    save(fastcross.plot_separability(data["zer"], data["labels"]), "mfeat_separability")


if __name__ == "__main__":
    print(tables(results()))
