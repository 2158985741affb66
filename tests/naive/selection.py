"""The selection methods and LVQ, as their formulas read."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.special import xlogy


def shares(X, shift="absolute"):
    X = np.asarray(X, np.float64)
    shifted = X + (np.abs(X.min(axis=0)) if shift == "absolute" else -X.min(axis=0))
    return shifted / shifted.sum(axis=0)


def entropy(X, shift="absolute"):
    s = shares(X, shift)
    return -xlogy(s, s).sum(axis=0)


def fisher(X, y):
    X = np.asarray(X, np.float64)
    classes = [X[y == label] for label in np.unique(y)]
    between = sum(len(c) * (c.mean(axis=0) - X.mean(axis=0)) ** 2 for c in classes)
    return between / sum(((c - c.mean(axis=0)) ** 2).sum(axis=0) for c in classes)


def shapes(X, window=None, shift="absolute"):
    """One row per feature."""
    s = shares(X, shift).T
    if window is None:
        return s.cumsum(axis=1)
    return np.array([np.convolve(row, np.ones(window) / window, "valid") for row in s])


def shape_tree(X, method="average", **settings):
    return linkage(shapes(X, **settings), method)


def class_order(X, y):
    levels = ((X - X.min(axis=0)) / np.ptp(X, axis=0)).sum(axis=1)
    return sorted(range(len(X)), key=lambda i: (levels[y == y[i]].mean(), levels[i]))


def principal_components(X, count):
    _, values, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    axes = np.array([axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes[:count]])
    return values[:count] ** 2 / (len(X) - 1), axes


def lvq(prototypes, owners, X, y, rates, steepness):
    """The prototypes after each row has been shown once; a steepness of 0 is LVQ1."""
    w = prototypes.copy()
    for x, label, rate in zip(X, y, rates, strict=True):
        d = ((x - w) ** 2).sum(axis=1)
        if not steepness:
            k = d.argmin()
            w[k] += (rate if owners[k] == label else -rate) * (x - w[k])
            continue
        j, k = (np.where(side, d, np.inf).argmin() for side in (owners == label, owners != label))
        f = 1 / (1 + np.exp(-steepness * (d[j] - d[k]) / (d[j] + d[k])))
        step = rate * 4 * f * (1 - f) / (d[j] + d[k])
        w[j] += step * d[k] * (x - w[j])
        w[k] -= step * d[j] * (x - w[k])
    return w
