"""The comparison of four feature selection methods by Ünsalan and Erçil (1998).

Two features are selected from each of the paper's four sets, and classified by Gaussian Bayes and
5-NN, trained on the second half of each class and tested on the first. The paper states neither its
split nor its k; these reproduce its entropy figures on iris. Sets 2 to 4 are drawn from its
descriptions in words, so only the pattern of their figures can agree. Its steel textures are not to
be had: the UCI steel plate faults stand in, with seven classes where it had two, reduced to three
features (by hierarchical selection, except for PCA) for LVQ. It has no experiment on genes. Those
last two use five folds. Our copy has lost the digits 1 and 2, which were restored from its tables' sums.
"""

import numpy as np

import fastcross
from examples.common import Figure, load, save, table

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
        for (method, theirs), ours in zip(ACCURACIES.items(), comparison.accuracies, strict=True):
            what = f"{name.capitalize()}, {method}: Bayes / k-NN, %"
            yield Figure("Paper table 4.1", what, pair(theirs[place]), pair(ours[place]))
    for section, (kind, scores) in zip(("4.2", "4.3"), SCORES.items(), strict=True):
        for method, ours in comparison.scores(kind == "dependent").items():
            again = fastcross.selection_score(ACCURACIES[method], kind == "dependent")
            again += 1e-9  # the paper rounds 68.485 up
            what = f"Classifier-{kind} score of {method}"
            ours = f"{ours:.2f} ({again:.2f} from the paper's accuracies)"
            yield Figure(f"Paper table {section}", what, f"{scores[method]:.2f}", ours)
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
    scores = comparison.scores()
    for name, accuracy in scores.items():
        yield Figure("Paper table 4.4", f"Steel plates, {name}: LVQ, %", "", f"{accuracy:.2f}")
    best = sorted(selectors, key=scores.get, reverse=True)[:2]
    yield Figure(
        "Paper table 4.4", "The two best methods on steel", "Fisher, shape", ", ".join(best)
    )
    save(fastcross.ShapeSelector(3).fit(data["X"], data["labels"]).plot(), "selection_dendrogram")


def prostate_genes():
    data = load("prostate_ge")
    comparison = fastcross.compare_selectors(methods(10), {"genes": (data["X"], data["labels"])})
    for name, accuracies in zip(comparison.selectors, comparison.accuracies, strict=True):
        what = f"10 of 5,966 prostate genes, {name}: Bayes / k-NN, %"
        yield Figure("Beyond the paper", what, "", pair(accuracies[0]))
    save(fastcross.FisherSelector(10).fit(data["X"], data["labels"]).plot(), "selection_genes")


def results():
    yield from four_sets()
    yield from steel_plates()
    yield from prostate_genes()


if __name__ == "__main__":
    print(table(results()))
