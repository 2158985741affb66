"""Subset criteria and searches by their definitions."""

from itertools import combinations

import numpy as np


def held_out(fit, X, y):
    """The error rate and mean log-likelihood. ``fit(rows that are kept)`` gives a classifier."""
    wrong, likelihood = [], []
    for row in range(len(y)):
        fitted = fit(np.arange(len(y)) != row)
        shares = fitted.predict_proba(X[[row]])[0]
        wrong.append(fitted.classes_[shares.argmax()] != y[row])
        likelihood.append(np.log(max(shares[fitted.classes_ == y[row]].sum(), 2.0**-52)))
    return np.mean(wrong), np.mean(likelihood)


def scatter(rows, ridge):
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred + np.eye(rows.shape[1]) * ridge


def gaussians(X, y, ridge=0.0, ridge_rows=0.0):
    groups = [X[y == label] for label in np.unique(y)]
    return [(g.mean(axis=0), scatter(g, ridge) / (len(g) - 1 + ridge_rows)) for g in groups]


class Bayes:
    """The quadratic classifier; with a reference view, by the channel rule at ``noise, gain``."""

    def __init__(self, X, y, ridge, reference=None, noise=0.0, gain=0.0):
        self.classes_, self.counts = np.unique(y, return_counts=True)
        self.models = gaussians(X if reference is None else reference, y, ridge)
        if reference is not None:
            cross = (X - X.mean(axis=0)).T @ (reference - reference.mean(axis=0))
            H = cross @ np.linalg.inv(scatter(reference, gain))
            R = (scatter(X, noise) - H @ cross.T) / (len(X) - 1)
            b = X.mean(axis=0) - H @ reference.mean(axis=0)
            self.models = [(H @ mean + b, H @ P @ H.T + R) for mean, P in self.models]

    def predict_proba(self, X):
        (row,) = X
        scores = np.log(self.counts) - [
            ((row - mean) @ np.linalg.solve(P, row - mean) + np.linalg.slogdet(P)[1]) / 2
            for mean, P in self.models
        ]
        shares = np.exp(scores - scores.max())
        return shares[None] / shares.sum()


def separation(models, subsets, criterion="bhattacharyya"):
    """The mean distance over the pairs of classes, on each row of ``subsets``."""
    subsets = np.asarray(subsets)
    block = subsets[:, :, None], subsets[:, None]
    cut = [(mean[subsets], P[block], np.linalg.slogdet(P[block])[1]) for mean, P in models]
    distances = []
    for (mean_a, P_a, log_a), (mean_b, P_b, log_b) in combinations(cut, 2):
        gap, P = mean_a - mean_b, (P_a + P_b) / 2
        squares = (gap * np.linalg.solve(P, gap[..., None])[..., 0]).sum(axis=1)
        distances.append(squares / 8 + np.linalg.slogdet(P)[1] / 2 - (log_a + log_b) / 4)
    distances = np.array(distances)
    return (distances if criterion == "bhattacharyya" else 2 - 2 * np.exp(-distances)).mean(axis=0)


def exhaustive(models, size, criterion="bhattacharyya", fixed=()):
    """The best subset, and its distance."""
    everything = combinations(range(len(models[0][0])), size)
    subsets = [subset for subset in everything if set(fixed) <= set(subset)]
    values = separation(models, subsets, criterion)
    return subsets[values.argmax()], values.max()


def stepwise(merit, groups, wanted, forward, floating, fixed=()):
    """The subsets that a sequential search visits; ``fixed`` holds places in ``groups``."""

    def features(chosen):
        return tuple(sorted(feature for place in chosen for feature in groups[place]))

    def value(chosen):
        return merit(features(chosen))

    def best_step(chosen, adding):
        places = [p for p in range(len(groups)) if (p in chosen) != adding and p not in fixed]
        return max((chosen ^ {place} for place in places), key=value)

    def take(chosen):
        visited.append(features(chosen))
        records[len(chosen)] = max(records.get(len(chosen), chosen), chosen, key=value)
        return records[len(chosen)]

    visited, records = [], {}
    current = start = set(fixed) if forward else set(range(len(groups)))
    if start:
        take(start)
    while len(current) != wanted:
        current = take(best_step(current, forward))
        while floating and abs(len(current) - len(start)) > 2:
            back = best_step(current, not forward)
            if value(back) <= value(records[len(back)]):
                break
            current = take(back)
    return visited, features(current)
