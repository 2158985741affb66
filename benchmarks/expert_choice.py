"""What "auto" does, as an expert would write it in NumPy: the peers of the default fits.

Outliers go in one pass. The choice is made on 2,048 distinct rows, in as few folds as test 400 of
them, and one eigendecomposition serves every shrinkage. Near copies, units, scales and tails, which
"auto" also weighs, are left out. BLAS is held to one thread, which is quicker at these sizes.
"""

import numpy as np
from scipy.linalg import lapack

from fastcross.runtime.blas import serial_blas

SHRINKAGES = np.array([1e-6, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.9])
MULTIPLES = np.logspace(-12, 2, 57)


def ordinary(*views):
    """The rows that lie within five times the usual distance of each view's median."""
    kept = True
    for view in map(np.asarray, views):
        centre = np.median(view[:64], axis=0)
        weights = np.median(abs(view[:64] - centre), axis=0) ** -2
        squares = np.concatenate(
            [np.square(view[at : at + 2048] - centre) @ weights for at in range(0, len(view), 2048)]
        )
        kept &= squares < 25 * np.sort(squares[:2048])[min(len(view), 2048) * 9 // 10]
    return slice(None) if kept.all() else kept


def some_distinct(X, least):
    return np.unique(np.asarray(X)[: max(2048, least)].sum(axis=1), return_index=True)[1]


def covariances_with(scatter, counts, shrinkage, own):
    pooled = scatter.sum(axis=0) / (counts - 1).sum()
    blend = own * scatter / (counts - 1)[:, None, None] + (1 - own) * pooled
    return (1 - shrinkage) * blend + shrinkage * pooled.diagonal().mean() * np.eye(len(pooled))


def class_scatter(X, y):
    groups = np.split(X[np.argsort(y, kind="stable")], np.bincount(y).cumsum()[:-1])
    means = np.array([group.mean(axis=0) for group in groups])
    centred = [group - mean for group, mean in zip(groups, means, strict=True)]
    return means, np.array([rows.T @ rows for rows in centred]), np.bincount(y)


@serial_blas()
def best_shrinkage(X, y, owns=(0,), densities=False):
    """The shrinkage, and then the share of each class's own covariance, of least held-out loss.

    That is the log loss, or with ``densities`` the surprise of each row under its own class.
    """
    rows = some_distinct(X, 4 * X.shape[1] * (y.max() + 1 if any(owns) else 1))
    rows = rows[np.argsort(y[rows], kind="stable")]
    X, y, step = np.float64(np.asarray(X)[rows]), y[rows], max(min(len(rows) // 400, 12), 5)
    folds = []
    for fold in range(min(-(-400 * step // len(y)), step)):
        tested = np.arange(len(y)) % step == fold
        folds.append((X[tested], y[tested], *class_scatter(X[~tested], y[~tested])))

    def loss(distances, y):
        """From (..., classes, rows)."""
        odds = np.exp((distances.min(axis=-2, keepdims=True) - distances).clip(-60) / 2)
        return -np.log(odds[..., y, np.arange(len(y))] / odds.sum(axis=-2) + 1e-3).sum(axis=-1)

    def pooled(X, y, means, scatter, counts):
        values, axes = np.linalg.eigh(scatter.sum(axis=0) / (counts - 1).sum())
        precisions = 1 / (values + SHRINKAGES[:, None] * (values.mean() - values))
        if densities:
            squares = np.square((X - means[y]) @ axes).sum(axis=0)
            return precisions @ squares - len(y) * np.log(precisions).sum(axis=1)
        weighted = (means @ axes) * precisions[:, None]
        return loss(np.vecdot(weighted, means @ axes)[..., None] - 2 * weighted @ (X @ axes).T, y)

    def separate(own, X, y, means, scatter, counts):
        distances = []
        for label, covariance in enumerate(covariances_with(scatter, counts, shrinkage, own)):
            factor = lapack.dtrtri(lapack.dpotrf(covariance)[0])[0]
            whitened = ((X[y == label] if densities else X) - means[label]) @ factor
            distances.append(np.vecdot(whitened, whitened) - 2 * np.log(factor.diagonal()).sum())
        return np.concatenate(distances).sum() if densities else loss(np.array(distances), y)

    losses = sum(pooled(*fold) for fold in folds)
    shrinkage = SHRINKAGES[losses.argmin()]
    losses = [sum(separate(own, *fold) for fold in folds) if own else losses.min() for own in owns]
    return shrinkage, owns[np.argmin(losses)]


@serial_blas()
def best_ridge(X, targets):
    """By generalised cross-validation, as a share of the way to the identity."""
    rows = some_distinct(X, 4 * X.shape[1])
    X, targets = (np.float64(np.asarray(view)[rows]) for view in (X, targets))
    X, targets = X - X.mean(axis=0), targets - targets.mean(axis=0)
    values, axes = np.linalg.eigh(X.T @ X)
    explained = np.square(axes.T @ (X.T @ targets)).sum(axis=1) / values
    ridges = MULTIPLES * values.mean()
    left = ridges[:, None] / (values + ridges[:, None])
    residuals = np.vdot(targets, targets) - (1 - left**2) @ explained
    ridge = ridges[(residuals / (len(X) - 1 - (1 - left).sum(axis=1)) ** 2).argmin()]
    return float(ridge / (ridge + len(X)))
