"""Feature selection (the paper).

Two features are selected from each of the paper's four sets, and classified by Gaussian Bayes and
5-NN, trained on the second half of each class and tested on the first. The paper states neither its
split nor its k; these reproduce its entropy figures on iris. Sets 2 to 4 are drawn from its
descriptions in words by `make_paper_set`, so only the pattern of their figures can agree. Our copy has
lost the digits 1 and 2, which were restored from the sums of its tables 4.1 to 4.3.

Its steel textures (table 4.4), on which Fisher and shape are the best two, are not to be had. The UCI
steel plate faults stand in, with seven classes where it had two, and are reduced by hierarchical
selection, except for PCA; rounding alone moves LVQ's figure for PCA by about half a point. The paper has
no experiment on genes. Those last two tables use five folds.
"""

import numpy as np

import fastcross
from examples.common import beside, load, save, tables

# Bayes and k-NN on each of the four sets, and the two scores.
ACCURACIES = {
    "entropy": [[80.00, 77.33], [44.00, 64.44], [79.00, 69.00], [50.50, 47.50]],
    "Fisher": [[97.33, 94.67], [45.33, 59.56], [79.00, 69.00], [100.00, 100.00]],
    "shape": [[94.67, 97.33], [45.33, 59.56], [73.00, 94.50], [100.00, 100.00]],
    "PCA": [[89.33, 94.67], [39.56, 57.11], [53.00, 100.00], [58.50, 54.00]],
}
SCORES = {
    "independent": {"entropy": 63.61, "Fisher": 80.34, "shape": 82.66, "PCA": 67.53},
    "dependent": {"entropy": 68.49, "Fisher": 83.97, "shape": 87.85, "PCA": 77.57},
}


def methods(count):
    return {
        "entropy": fastcross.EntropySelector(count),
        "Fisher": fastcross.FisherSelector(count),
        "shape": fastcross.ShapeSelector(count),
        "PCA": fastcross.PrincipalComponents(count),
    }


def halves(y):
    """One split, which trains on the second half of each class."""
    first, second = zip(
        *(np.array_split(np.flatnonzero(y == c), 2) for c in np.unique(y)), strict=True
    )
    return [(np.concatenate(second), np.concatenate(first))]


def pair(accuracies):
    return " / ".join(f"{value:.2f}" for value in accuracies)


def four_sets():
    sets = {f"set {number}": fastcross.make_paper_set(number) for number in (1, 2, 3, 4)}
    splits = {name: halves(y) for name, (_, y) in sets.items()}
    classifiers = [fastcross.QuadraticClassifier(ridge=0), fastcross.NeighborsClassifier(5)]
    comparison = fastcross.compare_selectors(methods(2), sets, classifiers, cv=splits)
    for place, name in enumerate(sets):
        yield {"Bayes / k-NN, %": name} | {
            method: beside(pair(ours[place]), pair(theirs[place]))
            for (method, theirs), ours in zip(
                ACCURACIES.items(), comparison.accuracies, strict=True
            )
        }
    for kind, theirs in SCORES.items():
        yield {"Score": f"classifier-{kind}"} | {
            method: beside(f"{ours:.2f}", f"{theirs[method]:.2f}")
            for method, ours in comparison.scores(kind == "dependent").items()
        }
        yield {"Score": "the same, from the paper's accuracies"} | {
            # The paper rounds 68.485 up.
            method: f"{fastcross.selection_score(accuracies, kind == 'dependent') + 1e-9:.2f}"
            for method, accuracies in ACCURACIES.items()
        }
    save(comparison.plot(), "selection_comparison")


def steel_plates():
    data = load("steel_plates")
    selectors = {
        name: method if name == "PCA" else fastcross.HierarchicalSelector(method, group_size=9)
        for name, method in methods(3).items()
    }
    comparison = fastcross.compare_selectors(
        selectors | {"no selection": "passthrough"},
        {"steel": (data["X"], data["labels"])},
        [fastcross.LVQClassifier()],
    )
    scores = {name: f"{accuracy:.2f}" for name, accuracy in comparison.scores().items()}
    yield {"LVQ, %": "3 features of steel plates", **scores}
    save(fastcross.ShapeSelector(3).fit(data["X"], data["labels"]).plot(), "selection_dendrogram")


def prostate_genes():
    data = load("prostate_ge")
    comparison = fastcross.compare_selectors(methods(10), {"genes": (data["X"], data["labels"])})
    scores = dict(zip(comparison.selectors, map(pair, comparison.accuracies[:, 0]), strict=True))
    yield {"Bayes / k-NN, %": "10 of 5,966 prostate genes", **scores}
    save(fastcross.FisherSelector(10).fit(data["X"], data["labels"]).plot(), "selection_genes")


def results():
    yield from four_sets()
    yield from steel_plates()
    yield from prostate_genes()


if __name__ == "__main__":
    print(tables(results()))
