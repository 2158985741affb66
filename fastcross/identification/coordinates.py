"""Wide views in few coordinates, from one Gram matrix, so that every fold's refit is small.

The coordinates keep all inner products between rows of a view. A model that treats its features
alike, fitted on some of the rows, therefore scores the others as it would in the features.
"""

from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import lapack

from fastcross.data.arrays import Array, Rows
from fastcross.kernels.columns import partial_group_moments
from fastcross.kernels.layout import typical_row
from fastcross.linalg.moments import Moments
from fastcross.linalg.span import gram_matrix
from fastcross.linalg.tolerances import ROUNDING
from fastcross.linalg.whitening import unit_scales
from fastcross.runtime.memory import check_memory

# Of a block, which stays in cache. So many products of bytes less 128 sum exactly in float32.
_COLUMNS = 1024
_SAME_ROW = 10 * ROUNDING  # a squared distance, as a share of the squared lengths


def shares_a_unit(rows: Rows) -> bool:
    """Whether a view is taken to, so that it can be reduced: coordinates know no features.

    That is a view with over 4 times as many features as rows, whose folds would else be slow, if its
    variances are as even as those of pixels. In four sets of faces and sketches, the largest was
    under 5 times their mean, and their median over a third of it.
    """
    if rows.shape[1] <= 4 * rows.shape[0]:
        return False
    parts = partial_group_moments(np.asarray(rows), np.zeros(rows.shape[0], np.intp), 1)
    variances = reduce(add, (Moments(n, m, s, None, "diagonal") for n, m, s in parts)).squares
    return bool(variances.max() < 10 * variances.mean() < 40 * np.median(variances))


def reduce_views(views: list[Rows], together: bool) -> list[Rows]:
    """Each view as it is if it is narrow, else in coordinates that are still no fewer than its rows.

    Views that are reduced ``together`` share their axes, and so keep their common grid.
    """
    n = views[0].shape[0]
    if together:
        return [*np.split(_coordinates(views), 2)] if views[0].shape[1] > 2 * n else views
    return [_coordinates([view]) if view.shape[1] > n else view for view in views]


def _coordinates(views: list[Rows]) -> Array:
    """Rows L with LLᵀ the Gram matrix: its pivoted Cholesky factor.

    The rows are scaled to unit length for it, so that an outlier does not round the others away.
    """
    gram = _gram([np.asarray(view) for view in views])
    squares = gram.diagonal()
    scales = unit_scales(squares)
    factor, pivots, rank, _ = lapack.dpstrf(gram * scales * scales[:, None], lower=True)
    coordinates = np.zeros_like(gram)
    coordinates[pivots - 1, :rank] = np.tril(factor)[:, :rank]
    coordinates *= np.sqrt(squares)[:, None]
    lengths = squares + squares[:, None]
    first_copies = (lengths - 2 * gram <= _SAME_ROW * lengths).argmax(axis=1)
    return coordinates[first_copies]  # so that copies tie exactly


def _gram(views: list[Array]) -> Array:
    """Of the rows of all the views, each about an origin of its own that no outlier can drag."""
    n, width = views[0].shape
    size, pixels = n * len(views), all(view.dtype == np.uint8 for view in views)
    check_memory(6 * size**2, "the Gram matrices", "use fewer pairs")

    def columns(part: slice) -> Array:
        block = np.empty((len(views), n, part.stop - part.start), np.float32 if pixels else None)
        for view, centred in zip(views, block, strict=True):
            centred[:] = view[:, part]
            centred -= 128 if pixels else typical_row(centred)
        return block.reshape(size, -1)

    gram = gram_matrix(columns, size, width, _COLUMNS)
    if pixels:  # whole numbers, so the origin moves to each view's first row without rounding
        firsts = np.arange(size) // n * n
        gram -= gram[firsts]
        gram -= gram[:, firsts]
    return gram
