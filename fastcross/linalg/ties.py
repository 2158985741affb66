"""Choosing among eigenvectors whose values are equal.

Any rotation of such vectors is as good, and the one that LAPACK returns depends on rounding: on the
order of the rows, on batches, on whether moments were subtracted. So a fit takes the vectors that it
would find if each feature had slightly more variance than the one after it.
"""

from collections.abc import Iterator

import numpy as np

from fastcross.data.arrays import Array


class HiddenTieError(Exception):
    """A tie decides what is kept, and the view is in coordinates that hide its features."""


def runs(tied: Array, count: int) -> Iterator[slice]:
    """The runs of equal values that start among the first ``count``. ``tied[j]`` joins j to j + 1."""
    stop = 0
    for start in np.flatnonzero(tied[:count]).tolist():
        if start >= stop:
            stop = start + 1 + int(np.append(tied[start:], False).argmin())
            yield slice(start, stop)


def earliest_first(loadings: Array) -> Array:
    """The rotation of some vectors that brings those of the earliest features to the front.

    ``loadings`` is (features, vectors). The rotation diagonalises LᵀDL for a falling diagonal D.
    No rational sum of these powers of e is 0, so whole numbers do not tie again.
    """
    weights = np.exp(-np.arange(len(loadings)) / len(loadings))
    return np.linalg.eigh((loadings.T * weights) @ loadings)[1][:, ::-1]
