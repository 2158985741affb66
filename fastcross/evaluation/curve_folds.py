"""All seven error curves, at every number of features, in one leave-one-out pass."""

from collections.abc import Callable

import numpy as np

from fastcross.bridges.downdates import Base, PrincipalBase, canonical_folds
from fastcross.classifiers.class_folds import Counts
from fastcross.classifiers.class_models import GaussianModel, Scatters
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.projected_folds import ProjectedFolds
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.evaluation.curve_spaces import CURVES, Spaces, mapped_back
from fastcross.linalg.downdates import along
from fastcross.linalg.moments import Moments
from fastcross.linalg.tolerances import NoDowndateError

Named = dict[str, Array]
# By space, the folds' weights and the left-out rows in its base; by curve, the points; stability.
Block = tuple[Named, Named, Named, Array | bool]


def curve_scorer(
    batch: Batch, spaces: Spaces, models: dict[str, ClassifierModel], frozen: bool
) -> Scorer:
    """The variants are curve by curve, and within a curve by number of features."""
    counts = {s: Counts(m.statistics) for s, m in models.items() if type(m) is GaussianModel}
    if not counts:
        raise NoDowndateError
    size, classes = spaces.size, models["x"].classes
    bases, block_of = (_frozen if frozen else _refitted)(batch, spaces)
    folds = {}
    for space, rows in bases.items():
        moments = Moments.of(rows, batch.labels, form="pooled" if counts[space].pooled else "full")
        ridge = counts[space].model.ridge
        folds[space] = ProjectedFolds(
            counts[space], Scatters(moments.means, moments.scatter, ridge)
        )

    def score(rows: slice) -> FoldScores:
        weights, sources, points, stable = block_of(rows)
        loss, sizes, best = counts["x"].loss(batch, rows), range(1, size + 1), []
        for curve, s in CURVES.items():
            scores, kept = folds[s].scores(weights[s], points[curve], sources[s], loss, sizes)
            best.append(scores.argmax(axis=2))
            stable = stable & kept
        return FoldScores(None, np.concatenate(best), np.asarray(stable))

    widest = max(rows.shape[1] for rows in bases.values())
    return Scorer(score, size * (8 * widest + size * len(classes)))


def _frozen(batch: Batch, spaces: Spaces) -> tuple[Named, Callable[[slice], Block]]:
    def block_of(rows: slice) -> Block:
        points = spaces.points(batch.measured[rows], batch.reference[rows])
        same = np.tile(np.eye(spaces.size), (len(points["x"]), 1, 1))
        return dict.fromkeys("xyuv", same), points, points, True

    return spaces.training(batch.measured, batch.reference), block_of


def _refitted(batch: Batch, spaces: Spaces) -> tuple[Named, Callable[[slice], Block]]:
    size = spaces.size
    if size > batch.count - 2:
        raise NoDowndateError
    bridges = canonical_folds(spaces.bridge, batch, size)

    def leading(base: Base, columns: Array) -> Callable[[Array], Array]:
        """Each fold's weights, on the base, of a view's first features or principal components."""
        if isinstance(base, PrincipalBase):
            return lambda z: base.axes(z)[1][:, :, :size]
        weights = base.view.directions(base.directions)[columns].T
        return lambda z: np.tile(weights, (len(z), 1, 1))

    x_leading = leading(bridges.reference, spaces.columns[0])
    y_leading = leading(bridges.measured, spaces.columns[1])

    def block_of(rows: slice) -> Block:
        fold = bridges(rows)
        to_v = fold.estimate_weights() / np.sqrt(fold.squared_correlations)[:, None]
        x, y = fold.removal.root * fold.x, fold.removal.root * fold.y
        weights = {"x": x_leading(x), "y": y_leading(y), "u": fold.weights, "v": to_v}
        sources = {"x": fold.x, "y": fold.y, "u": fold.x, "v": fold.y}
        points = {space: along(sources[space], weights[space]) for space in weights}
        x_mean, u_mean = (-fold.removal.step * points[space] for space in "xu")
        points["lmmse_x"] = x_mean + along(fold.regressed, weights["x"])
        points["cca_u"] = u_mean + fold.estimate
        points["cca_x"] = x_mean + mapped_back(fold.estimate, fold.loadings().mT @ weights["x"])
        return weights, sources, points, fold.stable

    x, y = bridges.reference[:], bridges.measured[:]
    return {"x": x, "y": y, "u": x, "v": y}, block_of
