"""Distances, neighbours and moments, straight from their definitions."""

import numpy as np


def squared_distances(A, B, covariance=None):
    A, B = np.asarray(A, np.float64), np.asarray(B, np.float64)
    if covariance is None:
        return np.array([((B - a) ** 2).sum(axis=1) for a in A])
    precision = np.linalg.inv(covariance)
    return np.array([((B - a) @ precision * (B - a)).sum(axis=1) for a in A])


def nearest(queries, gallery, k, covariance=None):
    squares = squared_distances(queries, gallery, covariance)
    indices = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(squares, indices, axis=1)), indices


def moments(rows, labels, form="full"):
    groups = [np.asarray(rows, np.float64)[labels == label] for label in np.unique(labels)]
    means = np.array([group.mean(axis=0) for group in groups])
    scatter = np.array([(g - mean).T @ (g - mean) for g, mean in zip(groups, means, strict=True)])
    forms = {
        "full": scatter,
        "pooled": scatter.sum(axis=0)[None],
        "diagonal": scatter.diagonal(0, 1, 2),
    }
    return np.array([len(group) for group in groups]), means, forms[form]


def quadratic_scores(rows, means, factors, offsets):
    norms = [(((rows - m) @ f.T) ** 2).sum(axis=1) for m, f in zip(means, factors, strict=True)]
    return offsets - np.transpose(norms) / 2


def weighted_moments(rows, labels, weights, form="full"):
    groups = [(labels == label) & (weights > 0) for label in np.unique(labels[weights > 0])]
    means = np.array([np.average(rows[g], axis=0, weights=weights[g]) for g in groups])
    centred = [rows[g] - mean for g, mean in zip(groups, means, strict=True)]
    scatter = np.array([(c.T * weights[g]) @ c for g, c in zip(groups, centred, strict=True)])
    forms = {
        "full": scatter,
        "pooled": scatter.sum(axis=0)[None],
        "diagonal": scatter.diagonal(0, 1, 2),
    }
    return [g.sum() for g in groups], [weights[g].sum() for g in groups], means, forms[form]


def radial_sums(rows, origin, scales, landmarks, coefficients, offset):
    scaled = (np.asarray(rows, np.float64) - origin) * scales
    values = np.array([np.exp(-((row - landmarks) ** 2).sum(axis=1)) for row in scaled])
    return values @ coefficients + offset
