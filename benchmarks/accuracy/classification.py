"""Cross classification.

Each task has labelled reference rows, unlabelled pairs and up to 1,000 measured test rows, drawn with
three seeds. Figures are means over the seeds and over every ordered pair of the views. The rival is the
best of eight recipes on that task, picked with the test rows in view: RidgeCV into a classifier, or
pseudo-labels for a classifier of the measured view, each with an SVC, logistic regression, extra trees or
a shrinkage LDA. With labelled pairs, the same learners trained on those labels compete too. The confidence
gap is the size of the mean top probability less the accuracy.
"""

import numpy as np
import pandas as pd
from scipy.stats import gmean

import fastcross
from benchmarks.accuracy.recipes import recipe_errors
from benchmarks.accuracy.tasks import TASKS, directions, split

SEEDS = range(3)


def our_figures(given):
    views = {"reference": given.reference, "labelled": given.labelled}
    model = fastcross.CrossClassifier().fit(given.measured, **views)
    error = 1 - model.score(given.tests, given.test_labels)
    forecast = fastcross.forecast(model).error
    confidence = model.predict_proba(given.tests).max(axis=1).mean()
    model.fit(given.measured, given.pair_labels, **views)
    return {
        "ours": error,
        "labelled": 1 - model.score(given.tests, given.test_labels),
        "gap": abs(confidence - (1 - error)),
        "miss": abs(forecast - error),
    }


def results():
    rows = []
    for task in TASKS:
        runs = [(task, direction, seed) for direction in directions(task) for seed in SEEDS]
        ours = pd.DataFrame(our_figures(split(*run)) for run in runs).mean()
        theirs = pd.DataFrame(recipe_errors(*run) for run in runs).mean()
        unlabelled = theirs[[way != "oracle" for way, _ in theirs.index]]
        rows.append(
            [ours.ours / unlabelled.min(), ours.labelled / theirs.min(), ours.gap, ours.miss]
        )
        yield {
            "Task": str(task),
            "Our error": f"{ours.ours:.3f}",
            "Best recipe's": f"{unlabelled.min():.3f}",
            "That recipe": ", ".join(unlabelled.idxmin()),
            "Labelled pairs: ours": f"{ours.labelled:.3f}",
            "Best rival's": f"{theirs.min():.3f}",
            "Confidence gap": f"{ours.gap:.3f}",
            "Forecast's miss": f"{ours.miss:.3f}",
        }
    ratios, labelled, gaps, misses = np.transpose(rows)
    for name, value in {
        "Our error over the best recipe's, geometric mean": gmean(ratios),
        "The same with labelled pairs": gmean(labelled),
        "Confidence gap, mean": gaps.mean(),
        "Forecast's miss, mean": misses.mean(),
    }.items():
        yield {"Over all tasks": name, "Figure": f"{value:.3f}"}
