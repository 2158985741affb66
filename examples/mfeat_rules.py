"""Rules on mfeat.

This is in neither source. Each of the 12 ordered pairs of the views kar, zer, mor and fou has 600
labelled reference rows, 400 unlabelled pairs and 1,000 tests. The baseline is scikit-learn's RidgeCV
into QDA with Ledoit–Wolf shrinkage, on standardised features. Ours are unscaled.
"""

from itertools import permutations

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

import fastcross
from examples.common import load, tables


def mean_errors(data):
    """Of the baseline, the estimate rule and the defaults."""
    labels, scores = data["labels"], []
    known, paired, tested = np.split(np.random.default_rng(0).permutation(len(labels)), [600, 1000])
    for x, y in permutations([data[view] for view in ("kar", "zer", "mor", "fou")], 2):
        ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(scale(y)[paired], scale(x)[paired])
        qda = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto").fit(
            scale(x)[known], labels[known]
        )
        scores.append([qda.score(ridge.predict(scale(y)[tested]), labels[tested])])
        for rule in ("estimate", "auto"):
            model = fastcross.CrossClassifier(rule=rule)
            model.fit(y[paired], reference=x[paired], labelled=(x[known], labels[known]))
            scores[-1].append(model.score(y[tested], labels[tested]))
    return 1 - np.mean(scores, axis=0)


def results():
    names = "RidgeCV into QDA", "the estimate rule", "defaults: the channel rule"
    for name, error in zip(names, mean_errors(load("mfeat")), strict=True):
        yield {"Method": name, "Mean error": f"{error:.3f}"}


if __name__ == "__main__":
    print(tables(results()))
