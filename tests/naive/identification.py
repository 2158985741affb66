"""Identification by literal refits and full matrices of scores."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist


def _whitener(centred, ridge, pca):
    if np.ndim(ridge) and pca is None:
        return _whitener(centred / np.sqrt(ridge), 1.0, None) / np.sqrt(ridge)[:, None]
    n, width = centred.shape
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    values = singular[singular > 1e-7 * singular[0]] ** 2
    if isinstance(pca, float):
        pca = np.searchsorted(values.cumsum(), pca * values.sum()) + 1
    axes = np.eye(width) if pca is None and n > width else axes[: len(values)][:pca].T
    scatter = axes.T @ (centred.T @ centred + np.eye(width) * ridge) @ axes
    return axes @ np.linalg.inv(np.linalg.cholesky(scatter)).T


def _spread(centred, weights, ridge, pca):
    """For a ridge that is one number, if there is PCA."""
    assert pca is None or not np.ndim(ridge)
    loadings = centred.T @ centred @ weights + np.reshape(ridge, (-1, 1)) * weights
    _, singular, axes = np.linalg.svd(loadings / np.sqrt(len(centred) - 1), full_matrices=False)
    return axes.T * singular**0.8


def corrected_scores(y, x, probes, gallery, ridge, landmarks):
    """The metric "neighbors", with a kernel ridge regression of u - ρv on some pairs."""
    yc, xc = y - y.mean(0), x - x.mean(0)
    wy, wx = _whitener(yc, ridge, None), _whitener(xc, ridge, None)
    left, rho, right = np.linalg.svd((yc @ wy).T @ xc @ wx, full_matrices=False)
    b, a = (w * np.sqrt(len(y) - 1) for w in (wy @ left, wx @ right.T))
    count = min(landmarks, len(y))
    rows = np.argsort(np.abs(yc @ b[:, 0]))[np.arange(count) * len(y) // count]
    gamma, asked = 1 / (yc[rows] ** 2).sum(axis=1).mean(), probes - y.mean(0)
    own, new = (np.exp(-gamma * cdist(z, yc[rows], "sqeuclidean")) for z in (yc[rows], asked))
    correction = new @ np.linalg.solve(own + 0.1 * np.eye(count), (xc @ a - rho * (yc @ b))[rows])
    spread = _spread(xc, wx @ right.T, ridge, None)
    entries = (gallery - x.mean(0)) @ a * rho**0.75
    return cdist((asked @ b * rho**0.25 + correction) @ spread, entries @ spread)


def sharpened_estimates(y, x, probes, ridge, gain, sharpening):
    yc, xc, one = y - y.mean(0), x - x.mean(0), np.eye(x.shape[1])
    toward = gain * np.eye(y.shape[1], x.shape[1]) * x.std(0) / y.std(0)[:, None]
    ridged = yc.T @ yc + ridge * np.eye(y.shape[1])
    matrix = toward + np.linalg.solve(ridged, yc.T @ (xc - yc @ toward))
    scatter = xc.T @ xc
    middle = np.trace(scatter @ scatter) / np.trace(scatter)
    contrast = (middle * one - scatter) @ np.linalg.inv(middle * one + scatter)
    return (probes - y.mean(0)) @ matrix @ (one + sharpening * contrast) + x.mean(0)


def recalls(scores, true_scores, k, own=None):
    """``own`` is each query's entry that counts in neither search."""
    out = []
    for query, rows in enumerate(zip(scores, true_scores, strict=True)):
        orders = (np.argsort(row, kind="stable").tolist() for row in rows)
        found, wanted = (
            [e for e in order if own is None or e != own[query]][:k] for order in orders
        )
        out.append(len(set(found) & set(wanted)) / k)
    return np.array(out)


def embeddings(rng, n, measured, reference, curve=0.0):
    """Two views of unit length, of hidden rows with a falling spectrum."""
    hidden = rng.standard_normal((n, 24)) / np.sqrt(np.arange(1, 25))
    views = [hidden @ rng.standard_normal((24, width)) for width in (measured, reference)]
    views[1] += curve * np.abs(hidden[:, :4]) @ rng.standard_normal((4, reference))
    views = [view + 0.5 * rng.standard_normal(view.shape) + 0.5 for view in views]
    return [view / np.linalg.norm(view, axis=1, keepdims=True) for view in views]


def cca_scores(y, x, probes, gallery, score, ridge=0.0, pca=None, n_components=None):
    ridge, pca = (v if isinstance(v, tuple) else (v, v) for v in (ridge, pca))
    yc, xc = y - y.mean(0), x - x.mean(0)
    wy, wx = _whitener(yc, ridge[0], pca[0]), _whitener(xc, ridge[1], pca[1])
    left, rho, right = np.linalg.svd((yc @ wy).T @ xc @ wx, full_matrices=False)
    rho, unit = rho[:n_components], np.sqrt(len(y) - 1)
    v = (probes - y.mean(0)) @ wy @ left[:, :n_components] * unit
    u = (gallery - x.mean(0)) @ wx @ right[:n_components].T * unit
    if score == "likelihood":
        return ((v[:, None] - rho * u) ** 2 / (1 - rho**2)).sum(axis=2)
    if score == "neighbors":
        spread = _spread(xc, wx @ right[:n_components].T, ridge[1], pca[1])
        return cdist(v @ spread, rho * u @ spread)
    if score == "cosine":
        return cdist(rho * v, rho * u, "cosine")
    return cdist(v if score == "euclidean" else rho * v, u)


def grid_fit(y, x, ridge):
    """The matrix of the estimate, and the precision matrix."""
    yc, xc, one = y - y.mean(0), x - x.mean(0), np.eye(y.shape[1])
    alpha = (xc * yc).sum() / (yc * yc).sum()
    d = xc - alpha * yc
    if ridge == "auto":
        ridge = y.var(0, ddof=1).sum(), d.var(0, ddof=1).sum()
    first, second = ridge if isinstance(ridge, tuple) else (ridge, ridge)
    if first == np.inf:
        return alpha * one, one
    gain = alpha * one + np.linalg.solve(yc.T @ yc + first * one, yc.T @ d)
    return gain, np.linalg.inv((d.T @ d + second * one) / (len(y) - 1))


def grid_scores(y, x, probes, gallery, score, ridge="auto"):
    gain, precision = grid_fit(y, x, ridge)
    estimates, entries = (probes - y.mean(0)) @ gain, gallery - x.mean(0)
    if score in ("euclidean", "estimate", "neighbors"):
        return cdist(estimates, entries)
    factor = np.linalg.cholesky(precision)
    return cdist(
        estimates @ factor, entries @ factor, "cosine" if score == "cosine" else "sqeuclidean"
    )


def by_identity(scores, gallery_ids):
    """The identities, and each probe's best score for each."""
    names = np.unique(gallery_ids)
    return names, np.column_stack([scores[:, gallery_ids == name].min(axis=1) for name in names])


def ranks(scores, ids, gallery_ids):
    names, best = by_identity(scores, gallery_ids)
    own = best[np.arange(len(ids)), np.searchsorted(names, ids)]
    return (best <= own[:, None]).sum(axis=1)


def average_precisions(scores, labels, gallery_labels):
    out = []
    for row, label in zip(scores, labels, strict=True):
        relevant = gallery_labels == label
        places = np.flatnonzero(relevant[np.lexsort((relevant, row))]) + 1
        if len(places):
            out.append(np.mean(np.arange(1, len(places) + 1) / places))
    return np.array(out)


def protocol_ranks(scorer, y, x, protocol, ids=None, cv=5):
    """``scorer(y, x, probes, gallery)`` is fitted anew in every fold. ids count from 0."""
    ids = np.arange(len(y)) if ids is None else ids
    people = np.unique(ids)
    folds = {
        "folds": [people[fold::cv] for fold in range(cv)],
        "leave-pair-out": combinations(people, 2),
        "training-gallery": people[:, None],
    }[protocol]
    out = np.ones(len(y), int)
    for fold in folds:
        held = np.isin(ids, fold)
        shown = np.ones(len(y), bool) if protocol == "training-gallery" else held
        scores = scorer(y[~held], x[~held], y[held], x[shown])
        out[held] += ranks(scores, ids[held], ids[shown]) - 1
    return out


def pairs(rng, n, measured, reference, noise=1.0):
    """Two noisy views of the same hidden rows; of equal width, they share a grid."""
    x = rng.standard_normal((n, reference)) * np.linspace(2, 0.5, reference)
    mix = rng.standard_normal((reference, measured)) / np.sqrt(reference)
    y = x @ mix if measured != reference else 0.7 * x + 0.3 * x @ mix
    return y + noise * rng.standard_normal((n, measured)) + 3, x - 1
