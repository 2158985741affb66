"""Iris (thesis 6.1).

Versicolor is told from virginica by the petal (measured), knowing the sepal (reference). As in the
thesis, the classifier is quadratic and the errors are on the training rows.
"""

import numpy as np
from sklearn.datasets import load_iris

import fastcross
from examples.common import beside, save, tables

_iris = load_iris()
SEPALS, PETALS = _iris.data[50:, :2], _iris.data[50:, 2:]
SPECIES = _iris.target_names[_iris.target[50:]]


def quadratic(rows):
    return fastcross.QuadraticClassifier(ridge=0).fit(rows, SPECIES)


def cross(rule):
    parts = fastcross.LMMSE(ridge=0), fastcross.QuadraticClassifier(ridge=0)
    return fastcross.CrossClassifier(*parts, rule).fit(PETALS, SPECIES, reference=SEPALS)


def coefficients():
    moments = fastcross.estimate_moments(
        PETALS, SPECIES, reference=SEPALS, bridge=fastcross.LMMSE(ridge=0)
    )
    found = {}
    for name in ("reference", "measured", "estimate"):
        view = getattr(moments, name)
        a, b = map(fastcross.Gaussian, view.means, view.covariances)
        found[name] = fastcross.divergence(a, b, "bhattacharyya-coefficient")
    distance = fastcross.forecast(cross("estimate")).noise_model_distances[0, 1]
    return found | {"noise model": np.exp(-distance)}


def errors():
    return {
        "reference alone": 1 - quadratic(SEPALS).score(SEPALS, SPECIES),
        "measured alone": 1 - quadratic(PETALS).score(PETALS, SPECIES),
        "refit rule": 1 - cross("refit").score(PETALS, SPECIES),
        "estimate rule": 1 - cross("estimate").score(PETALS, SPECIES),
    }


def plots():
    estimates = cross("estimate").bridge_.predict(PETALS)
    both = {"trained on estimates": quadratic(estimates), "trained on sepals": quadratic(SEPALS)}
    for name, part, classifier, rows in [
        ("reference", "sepal", quadratic(SEPALS), SEPALS),
        ("measured", "petal", quadratic(PETALS), PETALS),
        ("estimate", "estimated sepal", both, estimates),
    ]:
        ax = fastcross.plot_boundaries(classifier, rows, SPECIES)
        ax.set(xlabel=f"{part} length (cm)", ylabel=f"{part} width (cm)")
        save(ax, f"iris_{name}")


def results():
    theirs = "0.84", "0.24", "0.24", ""
    for (name, ours), figure in zip(coefficients().items(), theirs, strict=True):
        yield {"Classes of the": name, "Bhattacharyya coefficient": beside(f"{ours:.3f}", figure)}
    theirs = "0.29", "0.03", "0.03", "0.15"
    for (name, ours), figure in zip(errors().items(), theirs, strict=True):
        yield {"Classifier": name, "Error": beside(f"{ours:.2f}", figure)}
    unpaired = cross("estimate").fit(PETALS, reference=SEPALS, labelled=(SEPALS, SPECIES))
    for name, model in [("the pairs", cross("estimate")), ("the sepals alone", unpaired)]:
        error = fastcross.forecast(model).error
        yield {"Labels on": name, "Forecast for the estimate rule": f"{error:.2f}"}
    plots()


if __name__ == "__main__":
    print(tables(results()))
