"""Leave-one-out as an expert would write it: downdate the scatter in NumPy, and solve with LAPACK."""

import numpy as np
from scipy.linalg import lapack, svd
from threadpoolctl import ThreadpoolController


def cca_folds(measured, y, reference, components, quadratic):
    """A function that runs the first few folds; the moments of all rows are not timed."""
    n, q = measured.shape
    z = np.hstack([measured, reference])
    z -= z.mean(axis=0)
    scatter, x, counts = z.T @ z, z[:, q:], np.bincount(y)
    means = np.array([x[y == c].mean(axis=0) for c in range(len(counts))])
    scatters = np.array([np.cov(x[y == c].T) * (count - 1) for c, count in enumerate(counts)])
    blas = ThreadpoolController()

    def fold(i):
        left = scatter - n / (n - 1) * np.outer(z[i], z[i])
        fy, fx = (
            lapack.dtrtri(lapack.dpotrf(s, lower=1)[0], lower=1)[0]
            for s in (left[:q, :q], left[q:, q:])
        )
        b, rho, a = svd(fy @ left[:q, q:] @ fx.T, full_matrices=False, check_finite=False)
        a, b = fx.T @ a[:components].T, fy.T @ b[:, :components]
        estimate = n / (n - 1) * z[i, :q] @ b * rho[:components] - x[i] @ a / (n - 1)
        own, deviation = y[i], (x[i] - means[y[i]]) @ a
        gaps = estimate - means @ a
        gaps[own] += deviation / (counts[own] - 1)
        if not quadratic:
            return (gaps**2).sum(axis=1).argmin()
        kept = counts - (np.arange(len(counts)) == own)
        covariances = a.T @ scatters @ a
        covariances[own] -= counts[own] / kept[own] * np.outer(deviation, deviation)
        factors = np.linalg.cholesky(covariances / (kept - 1)[:, None, None])
        white = np.linalg.solve(factors, gaps[..., None])[..., 0]
        return (
            np.log(kept)
            - (white**2).sum(axis=1) / 2
            - np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
        ).argmax()

    def run(folds):
        with blas.limit(limits=1):
            return [fold(i) for i in range(folds)]

    return run
