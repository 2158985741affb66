"""The ensemble's members, each solved in all its features from the settings alone."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax


def kernel(a, b):
    return np.exp(-cdist(a, b, "sqeuclidean"))


def ridge_regression(inputs, outputs, ridge):
    """The coefficients and the intercept."""
    centred = inputs - inputs.mean(axis=0)
    gain = np.linalg.solve(
        centred.T @ centred + ridge * np.eye(inputs.shape[1]), centred.T @ outputs
    )
    return gain, outputs.mean(axis=0) - inputs.mean(axis=0) @ gain


def kernel_ridge(rows, targets, ridge, queries):
    """By the bordered system, whose last unknown is the intercept."""
    n = len(rows)
    system = np.block([[kernel(rows, rows) + ridge * np.eye(n), np.ones((n, 1))], [np.ones(n), 0]])
    solution = np.linalg.solve(system, np.vstack([targets, 0 * targets[0]]))
    return kernel(queries, rows) @ solution[:n] + solution[n]


def embedded(rows, queries, landmarks=None):
    """Features whose inner products are the kernel, or its projection on the landmarks."""
    both = np.vstack([rows, queries])
    if landmarks is None:
        values, vectors = np.linalg.eigh(kernel(both, both))
        features = vectors * np.sqrt(values.clip(0))
    else:
        root = np.linalg.cholesky(kernel(landmarks, landmarks) + 1e-4 * np.eye(len(landmarks)))
        features = np.linalg.solve(root, kernel(landmarks, both)).T
    return features[: len(rows)], features[len(rows) :]


def distances(queries, mean, covariance):
    return ((queries - mean) * np.linalg.solve(covariance, (queries - mean).T).T).sum(axis=1)


def discriminant(rows, codes, ridge, queries):
    means = np.array([rows[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
    within = (rows - means[codes]).T @ (rows - means[codes]) + ridge * np.eye(rows.shape[1])
    return -np.array([distances(queries, mean, within / len(rows)) for mean in means]).T


def spreads(rows, codes, ridge, variance, dimensions, queries):
    counts = np.bincount(codes)
    ratios = [
        rows[codes == code].var(axis=0, ddof=1).sum() / variance for code in range(len(counts))
    ]
    scales = ratios ** (1 - 1 / counts)
    return discriminant(rows, codes, ridge, queries) / scales - dimensions * np.log(scales)


def channel(measured, reference, codes, labelled, gain_ridge, noise_ridge, queries):
    gain, intercept = ridge_regression(reference, measured, gain_ridge)
    residuals = measured - reference @ gain - intercept
    noise = (residuals.T @ residuals + gain_ridge * gain.T @ gain) / len(measured)
    rows, every = np.vstack([reference, labelled[0]]), np.append(codes, labelled[1])
    means = np.array([rows[every == code].mean(axis=0) for code in range(every.max() + 1)])
    pooled, scores = (rows - means[every]).T @ (rows - means[every]) / len(rows), []
    for code, mean in enumerate(means):
        values, vectors = np.linalg.eigh(np.cov(labelled[0][labelled[1] == code].T))
        own = (vectors * values)[:, -16:] @ vectors[:, -16:].T
        covariance = gain.T @ (pooled + own) @ gain / 2 + noise + noise_ridge * np.eye(len(noise))
        volume = np.linalg.slogdet(covariance)[1]
        scores.append(-distances(queries, mean @ gain + intercept, covariance) - volume)
    return np.array(scores).T


def probabilities(settings, measured, codes, reference, labelled, queries, teacher):
    """Of labelled pairs, further ``labelled`` rows, and a frozen ``teacher``."""

    def scaled(rows, view=""):
        bounds = settings[view + "bounds"]
        return (rows if bounds is None else rows.clip(*bounds)) * settings[view + "scales"]

    y, new, targets = scaled(measured), scaled(queries), np.eye(codes.max() + 1)[codes]
    landmarks = scaled(settings["landmarks"]) if "landmarks" in settings else None
    features, new_features = embedded(y, new, landmarks)
    gain, intercept = ridge_regression(features, targets, settings["kernel ridge: ridge"])
    identity, ridge = settings["estimate: gain and ridge"]
    grid, new_grid = (identity * rows / settings["scales"] if identity else 0 for rows in (y, new))
    bridge, offset = ridge_regression(y, reference - grid, ridge)
    scores = {
        "linear discriminant": discriminant(y, codes, settings["linear discriminant: ridge"], new),
        "kernel discriminant": discriminant(
            features, codes, settings["kernel discriminant: ridge"], new_features
        ),
        "spreads": spreads(
            y, codes, settings["linear discriminant: ridge"], *settings["spreads: variance and dimensions"], new
        ),
        "kernel ridge": new_features @ gain + intercept - targets.mean(axis=0),
        "channel": channel(
            y, scaled(reference, "reference: "), codes, (scaled(labelled[0], "reference: "), labelled[1]),
            settings["channel: gain ridge"], settings["channel: noise ridge"], new,
        ),
        "estimate": np.log(teacher.predict_proba(new @ bridge + offset + new_grid) + 1e-4),
    }  # fmt: skip
    total = settings["offsets"][1]
    for name, score in scores.items():
        if softening := settings.get(f"{name}: softening"):
            score = -np.log1p((score.max(axis=1, keepdims=True) - score) / softening)
        total = total + settings["weights"][name] * score
    return softmax(total, axis=1)
