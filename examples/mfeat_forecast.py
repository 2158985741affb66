"""How far off the forecast is on mfeat's handwritten digits, whose classes are not Gaussian.

This is no experiment of the thesis. For each of the 12 ordered pairs of the views kar, zer, mor
and fou there are 400 pairs and 1,000 test rows. The labels are either those of 600 other reference
rows, or those of the pairs.
"""

from itertools import permutations

import numpy as np

import fastcross
from examples.common import Figure, load, save, table

VIEWS = ("kar", "zer", "mor", "fou")
TRIALS = [
    ("channel", False),
    ("estimate", False),
    ("channel", True),
    ("estimate", True),
    ("refit", True),
]


def trials(data, rule, pairs_labelled):
    """The two views' names, the forecast, and the error on the test rows."""
    y = data["labels"]
    pairs, labelled, test = np.split(np.random.default_rng(0).permutation(len(y)), [400, 1000])
    for names in permutations(VIEWS, 2):
        measured, reference = (data[name] for name in names)
        classes = {"labelled": (reference[labelled], y[labelled])}
        model = fastcross.CrossClassifier(rule=rule).fit(
            measured[pairs],
            reference=reference[pairs],
            **({"y": y[pairs]} if pairs_labelled else classes),
        )
        yield names, fastcross.forecast(model), 1 - model.score(measured[test], y[test])


def results():
    data = load("mfeat")
    for rule, pairs_labelled in TRIALS:
        names, forecasts, errors = zip(*trials(data, rule, pairs_labelled), strict=True)
        forecast, errors = np.array([each.error for each in forecasts]), np.array(errors)
        lower, upper = np.array([each.noise_model_bounds for each in forecasts]).T
        misses, inside = 100 * np.abs(forecast - errors), (lower <= errors) & (errors <= upper)
        lines = [
            ("mean forecast / mean test error", f"{forecast.mean():.1%} / {errors.mean():.1%}"),
            ("mean and worst miss, in points", f"{misses.mean():.1f}, {misses.max():.1f}"),
            ("correlation of forecast and error", f"{np.corrcoef(forecast, errors)[0, 1]:.2f}"),
            ("errors within the noise-model bounds", f"{inside.sum()} of {len(inside)}"),
            ("mean noise-model bounds", f"{lower.mean():.1%} to {upper.mean():.1%}"),
        ]
        if rule == "channel" and not pairs_labelled:
            lines += [
                (f"{a} measured, {b} reference: forecast / test error", f"{f:.1%} / {e:.1%}")
                for (a, b), f, e in zip(names, forecast, errors, strict=True)
            ]
            save(forecasts[0].plot(), "mfeat_forecast")
        case = f"{rule} rule, labelled {'pairs' if pairs_labelled else 'reference rows'}"
        for what, ours in lines:
            yield Figure("mfeat forecast", f"{case}, {what}", "", ours)
    save(fastcross.plot_separability(data["zer"], data["labels"]), "mfeat_separability")


if __name__ == "__main__":
    print(table(results()))
