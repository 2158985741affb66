"""The banded bridge and the rules of cross regression, with whole matrices and plain loops."""

import numpy as np


def centre(rows):
    return rows - rows.mean(axis=0)


def band_matrix(y, x, band, ridge):
    """B, with x ≈ y @ B for centred rows."""
    y, x, width, size = centre(y), centre(x), y.shape[1], 2 * band + 1
    near = [np.clip(np.arange(j - band, j + band + 1), 0, width - 1) for j in range(width)]
    stacked, wanted = np.vstack([y[:, columns] for columns in near]), x.T.ravel()
    gain = np.eye(size)[band] * (x * y).sum() / (y * y).sum()
    pull = 1e-4 * (y * y).sum() * np.eye(size)
    shared = gain + np.linalg.solve(
        stacked.T @ stacked + pull, stacked.T @ (wanted - stacked @ gain)
    )
    matrix = np.zeros((width, width))
    for j, columns in enumerate(near):
        own, taps = y[:, columns], shared
        if band and ridge < np.inf:
            left = own.T @ (x[:, j] - own @ shared)
            taps = shared + np.linalg.solve(own.T @ own + ridge * np.eye(size), left)
        np.add.at(matrix[:, j], columns, taps)
    return matrix


def ridge_regression(rows, targets, ridge):
    """The function that predicts."""
    centred = centre(rows)
    scatter = centred.T @ centred + ridge * np.eye(rows.shape[1])
    weights = np.linalg.solve(scatter, centred.T @ centre(targets))
    return lambda new: (new - rows.mean(axis=0)) @ weights + targets.mean(axis=0)


def grid_bridge(y, x, ridge, band, band_ridge):
    matrix = band_matrix(y, x, band, band_ridge)
    rest = ridge_regression(y, x - y @ matrix, ridge)
    return lambda new: new @ matrix + rest(new)


def channel(y, x, rows, targets, ridge, band, band_ridge):
    gain = band_matrix(x, y, band, band_ridge)
    residuals, seen = centre(y) - centre(x) @ gain, (rows - x.mean(axis=0)) @ gain + y.mean(axis=0)
    noise, left, whole = np.cov(residuals.T), residuals.var(axis=0, ddof=1), y.var(axis=0, ddof=1)
    diagonal = left + whole * (left / whole).mean() / len(y)
    covariance = np.cov(seen.T) + noise + ridge * np.diag(diagonal)
    weights = np.linalg.solve(covariance, centre(seen).T @ centre(targets) / (len(rows) - 1))
    return lambda new: (new - seen.mean(axis=0)) @ weights + targets.mean(axis=0)


def spectra(rng, count, width, shift=0.01, noise=0.003):
    """Mixtures of four peaks on two instruments, and the amounts of two of them."""
    amounts, grid = rng.normal(1, 0.25, (count, 4)), np.linspace(0, 1, width)

    def seen(at):
        peaks = np.exp(-(((at - np.array([[0.2], [0.4], [0.5], [0.8]])) / 0.12) ** 2))
        return amounts @ peaks + noise * rng.normal(size=(count, width))

    return (
        1.2 * seen(grid + shift) + grid,
        seen(grid),
        amounts[:, 1:3] + 0.01 * rng.normal(size=(count, 2)),
    )
