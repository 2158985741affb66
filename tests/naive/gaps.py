"""Conditioning a mixture of Gaussians on the cells of one row, from the covariance itself."""

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal


def conditional(weights, means, covariance, row):
    """The row with its gaps at their mean, and the sum of their variances within a component."""
    gaps = np.isnan(row)
    seen, across = covariance[np.ix_(~gaps, ~gaps)], covariance[np.ix_(gaps, ~gaps)]
    logs = [multivariate_normal(mean[~gaps], seen).logpdf(row[~gaps]) for mean in means]
    gain = across @ np.linalg.inv(seen)
    fills = [mean[gaps] + gain @ (row - mean)[~gaps] for mean in means]
    filled = row.copy()
    filled[gaps] = softmax(np.log(weights) + logs) @ fills
    return filled, np.trace(covariance[np.ix_(gaps, gaps)] - gain @ across.T)
