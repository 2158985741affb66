"""Leave-one-out of a classifier whose space is the same in every fold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcross.classifiers.class_folds import Carried, Change, Counts, GaussianFolds, SphericalFolds
from fastcross.classifiers.class_models import GaussianModel
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.kernel_ridge import KernelRidgeModel
from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.neighbors import Neighbors
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.kernels.projection import Chain
from fastcross.linalg.tolerances import NoDowndateError

TrainingRows = Callable[[slice], Rows]  # some of the rows that a classifier was trained on
# Scores one point in each fold of a block. The points are the left-out rows, unless those are given.
Downdate = Callable[[slice, Array, TrainingRows | None], FoldScores]


def own_rows_scorer(model: ClassifierModel, batch: Batch, training_rows: TrainingRows) -> Scorer:
    """Each fold tests the very row that the classifier loses."""
    downdate = downdate_of(model, batch)
    items = batch.measured.shape[1] + 2 * len(model.classes)
    return Scorer(lambda rows: downdate(rows, np.asarray(training_rows(rows)), None), items)


def downdate_of(model: ClassifierModel, batch: Batch) -> Downdate:
    if type(model) not in _DOWNDATES:
        raise NoDowndateError
    return _DOWNDATES[type(model)](model, batch)


def _gaussian(model: GaussianModel, batch: Batch) -> Downdate:
    classes, counts = model.statistics, Counts(model.statistics)
    folds: GaussianFolds | SphericalFolds
    if classes.spherical:
        front, remainder, folds = Chain(), None, SphericalFolds(counts, classes.means)
    else:
        front, scatters, remainder = classes.in_support()
        outside = remainder.features if remainder else 0
        folds = GaussianFolds(counts, lambda drop: Carried(scatters), outside=outside)

    def downdate(rows: slice, points: Array, training_rows: TrainingRows | None) -> FoldScores:
        inside = np.asarray(front(points), np.float64)
        left_out = np.asarray(front(training_rows(rows))) if training_rows else inside
        outside = remainder.squares(points, inside) if remainder else None
        change = Change(inside, left_out, outside=outside)
        return FoldScores.of(*folds.scores(change, counts.loss(batch, rows)))

    return downdate


def _neighbors(model: Neighbors, batch: Batch) -> Downdate:
    """Find one neighbour more, and drop the left-out row, or else the farthest."""
    k = model.k
    if k >= len(model.gallery):
        raise NoDowndateError

    def downdate(rows: slice, points: Array, training_rows: TrainingRows | None) -> FoldScores:
        found = model.nearest(points, k + 1, batch.count)
        others = found != np.arange(rows.start, rows.stop)[:, None]
        others[others.all(axis=1), k] = False
        shares = model.vote(found[others].reshape(-1, k))[None]
        alone = np.broadcast_to(batch.leaving(rows)[1], len(points)) == 1
        return FoldScores(shares, shares.argmax(axis=2), alone)

    return downdate


_DOWNDATES: dict[type, Callable[[Any, Batch], Downdate]] = {
    GaussianModel: _gaussian,
    KernelRidgeModel: KernelRidgeModel.downdate,
    Neighbors: _neighbors,
}
