"""Subset search on sonar and genes.

The paper cites floating search and branch and bound, but gives no figures for them. Features are
always chosen on the training rows of a split, and judged on its test rows.

mlxtend takes seconds for one search with scikit-learn's QDA, and one split says little about
accuracy. So on all the splits mlxtend searches with the same five-fold QDA accuracy worked out in
NumPy; on the first it also runs with scikit-learn's QDA, to show that it chooses the same features.
"""

import numpy as np
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import fastcross
from examples.common import load, save, tables

SIZE = 10


def quadratic():
    return QuadraticDiscriminantAnalysis(tol=1e-12)  # its default refuses sonar's small variances


def five_fold_accuracy(X, y):
    """A scorer for mlxtend, whose rows hold only the numbers of the columns to score."""
    folds = list(StratifiedKFold(5).split(X, y))
    classes = [[X[train][y[train] == label] for label in np.unique(y)] for train, _ in folds]
    log_priors = np.log([[len(rows) for rows in fold] for fold in classes])[..., None]
    covariances = np.array([[np.cov(rows.T, bias=True) for rows in fold] for fold in classes])
    offsets = X - np.array([[rows.mean(axis=0) for rows in fold] for fold in classes])[:, :, None]
    tested = np.array([np.isin(np.arange(len(y)), test) for _, test in folds])

    def scorer(_estimator, numbers, _labels):
        columns = numbers[0]
        P, z = covariances[:, :, columns[:, None], columns], offsets[..., columns]
        distances = np.einsum("fcij,fcij->fci", z @ np.linalg.inv(P), z)
        scores = log_priors - (distances + np.linalg.slogdet(P)[1][..., None]) / 2
        return (scores.argmax(axis=1) == y).mean(axis=1, where=tested).mean()

    return scorer


class Unfitted(DummyClassifier):
    def fit(self, X, y):
        return self


def mlxtend_choice(X, y):
    scorer = five_fold_accuracy(X, y)
    search = SequentialFeatureSelector(Unfitted(), SIZE, floating=True, scoring=scorer, cv=0)
    return search.fit(np.arange(X.shape[1])[None], y[:1]).k_feature_idx_


def sonar_results():
    data = load("sonar")
    X, y = data["X"], data["labels"]
    splits = list(RepeatedStratifiedKFold(n_repeats=10, random_state=0).split(X, y))
    accuracies = []
    for train, test in splits:
        ours = fastcross.SequentialSelector(SIZE).fit(X[train], y[train]).get_support(True)
        theirs = mlxtend_choice(X[train], y[train])
        accuracies.append([
            100 * quadratic().fit(X[train][:, kept], y[train]).score(X[test][:, kept], y[test])
            for kept in (ours, theirs)
        ])  # fmt: skip
    ours, theirs = np.transpose(accuracies)
    what = f"Sonar, {SIZE} of 60: QDA's held-out accuracy over {len(splits)} splits"
    yield {"Quantity": f"{what}, on our features", "Result": f"{ours.mean():.1f}%"}
    yield {"Quantity": "The same on mlxtend's features", "Result": f"{theirs.mean():.1f}%"}
    outcomes = " / ".join(str(np.sum(np.sign(ours - theirs) == sign)) for sign in (1, 0, -1))
    yield {"Quantity": "Splits on which ours are better / equal / worse", "Result": outcomes}

    train = splits[0][0]
    slow = SequentialFeatureSelector(quadratic(), SIZE, floating=True, cv=5).fit(X[train], y[train])
    same = slow.k_feature_idx_ == mlxtend_choice(X[train], y[train])
    what = "mlxtend chooses the same with scikit-learn's QDA, first split"
    yield {"Quantity": what, "Result": "yes" if same else "no"}

    selector = fastcross.SequentialSelector(SIZE).fit(X, y)
    save(selector.plot_history(), "subset_search_sonar")
    what = "Sonar: the search's own leave-one-out accuracy, which flatters it"
    yield {"Quantity": what, "Result": f"{1 - selector.score_:.1%}"}

    best = fastcross.BranchAndBoundSelector(SIZE).fit(X[:, :30], y)
    floating = fastcross.SequentialSelector(SIZE, "bhattacharyya").fit(X[:, :30], y)
    what = f"Sonar's first 30: Bhattacharyya distance of the best {SIZE} / of floating search's"
    proof = f"{'proved' if best.optimal_ else 'unproved'} in {best.n_nodes_:,} nodes"
    yield {"Quantity": what, "Result": f"{best.score_:.3f} / {floating.score_:.3f}, {proof}"}


def results():
    yield from sonar_results()
    data = load("prostate_ge")
    folds = RepeatedStratifiedKFold(n_repeats=4, random_state=0)
    for criterion in ("loo", "bhattacharyya"):
        selector = fastcross.SequentialSelector(5, criterion)
        pipeline = make_pipeline(selector, fastcross.QuadraticClassifier())
        accuracy = cross_val_score(pipeline, data["X"], data["labels"], cv=folds).mean()
        what = f"Prostate, 5 of 5,966 genes by {criterion!r}: held-out accuracy"
        yield {"Quantity": what, "Result": f"{accuracy:.1%}"}


if __name__ == "__main__":
    print(tables(results()))
