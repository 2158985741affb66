"""The members that learn the classes from one view: three discriminants and a kernel ridge regression."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from fastcross.classifiers.blend.judge import Judge, Settings, best_ridge, descend, fold_codes
from fastcross.classifiers.blend.members import DiscriminantMember, RidgeMember
from fastcross.classifiers.blend.model import Blend, Candidates, weigh
from fastcross.classifiers.blend.pooling import tempered_loss
from fastcross.classifiers.blend.quadratic import quadratic_and_scores
from fastcross.classifiers.blend.spectrum import Clip, LinearFeatures, Spectrum
from fastcross.classifiers.blend.spreads import spread_candidate
from fastcross.data.arrays import Array
from fastcross.kernels.radial import gaussian
from fastcross.linalg.units import deviation_scales
from fastcross.linalg.whitening import unit_scales

Kind = TypeVar("Kind", RidgeMember, DiscriminantMember)

LANDMARKS = 1024
_SCREENING_RIDGE = 0.3  # of the mean eigenvalue
_SCREENED_ROWS = 400  # on which units and widths are compared, at the cost of their cube each


def unit_candidates(rows: Array) -> list[Array]:
    """Scales for one unit that all features share, and for a unit of each feature's own.

    A feature's own is the fourth root of its fourth moment: by its standard deviation, a rare indicator
    would outweigh all else in its rows. A feature that varies in one row or none is left out, unless
    most rows have such features. Under both, the median squared distance from the mean is 1.
    """
    centred = rows - rows[0]
    centred -= centred.mean(axis=0)
    own = np.sqrt(deviation_scales(centred)) * np.sqrt(unit_scales((centred**2).sum(axis=0)))
    deviates = rows != np.median(rows, axis=0)
    counts = deviates.sum(axis=0)
    if deviates[:, counts == 1].any(axis=1).mean() > 0.5:  # as words do
        own[counts == 0] = np.median(own[counts == 1])
    else:
        own[counts < 2] = 0
    candidates = []
    for scales in np.full(len(own), 1 / (np.abs(centred).max() or 1)), own:
        norms = ((centred * scales) ** 2).sum(axis=1)
        candidates.append(scales / np.sqrt(max(np.median(norms), norms.mean() / 10) or 1))
    return candidates


def kernel_scales(judge: Judge, view: int = 0) -> Array:
    """The scales of the best Gaussian kernel: its units and its width.

    With G the inverse of the ridged kernel matrix, the held-out errors of targets T are GT / diag(G).
    One ridge serves to compare kernels, which spares an eigendecomposition of each.
    """
    few = judge.representatives(_SCREENED_ROWS)
    rows, targets, count = few.views[view] - few.views[view][0], few.targets, few.count
    means = (targets.sum(axis=0) - targets) / max(count - 1, 1)  # of the other rows

    def best_width(scales: Array) -> tuple[float, float]:
        points = rows * scales
        norms = np.diag(gram := points @ points.T)
        squared = np.maximum(norms + norms[:, None] - 2 * gram, 0)

        def loss(gamma: float) -> float:
            kernel = gaussian(squared, gamma / 2)
            kernel[np.diag_indices(len(kernel))] += _SCREENING_RIDGE * (1 - kernel.mean()) + 1e-6
            root = lapack.dtrtri(lapack.dpotrf(kernel.T, overwrite_a=True)[0], overwrite_c=True)[0]
            solved = root @ (root.T @ np.c_[targets, np.ones(count)])
            ones = solved[:, -1:]  # G1: the intercept takes G11ᵀG / 1ᵀG1 from G
            solved = solved[:, :-1] - ones * solved[:, :-1].sum(axis=0) / ones.sum()
            diagonal = np.vecdot(root, root)[:, None] - ones**2 / ones.sum()
            scores = targets - solved / np.maximum(diagonal, 1e-12) - means
            return tempered_loss(scores, targets, judge.log_priors)[0]

        return descend(loss, 0, -0.5, 1, (0.5,), judge.margin)

    shared, own = unit_candidates(judge.rows.views[view])
    (gamma, error), (own_gamma, own_error) = best_width(shared), best_width(own)
    better = own_error < error - judge.margin
    return own * np.sqrt(own_gamma / 2) if better else shared * np.sqrt(gamma / 2)


def linear_features(rows: Array, view: int, scales: Array, settings: Settings) -> LinearFeatures:
    """The view's features under these scales, with bounds if each has a unit of its own.

    Without the bounds, a feature that barely varied in training could decide a new row's class.
    """
    if len(scales) != rows.shape[1]:
        raise ValueError(
            f"the settings are for a view of {len(scales)} features, not {rows.shape[1]}: "
            "use settings='auto'"
        )
    low, high = rows.min(axis=0), rows.max(axis=0)
    spans = (high - low) * scales
    usual = np.median(spans[spans > 0]) if spans.any() else 0.0
    reach = np.where(spans > 0, (high - low) / 2, usual / np.where(scales > 0, scales, np.inf))
    bounds = settings(
        "bounds", lambda: np.array([low - reach, high + reach]) if np.ptp(scales) else None
    )
    return LinearFeatures(view, rows[0] + (rows - rows[0]).mean(axis=0), scales, Clip(bounds))


def landmarks_of(judge: Judge, settings: Settings, rows: Array, most: int) -> Array | None:
    """The kernel's landmarks: the first ``most`` of a fair sample; None if every row can be one.

    With fewer than two for each class and for each feature, they could follow no class's shape, and
    would span little more than the features do. Then there are none, and no kernel members.
    """
    if judge.sources[0].count <= most and "landmarks" not in settings:
        return None
    too_few = most < 2 * min(len(judge.log_priors), rows.shape[1])
    return settings(
        "landmarks",
        lambda: np.empty((0, rows.shape[1])) if too_few else rows[:most].astype(np.float64),
    )


@dataclass(frozen=True, eq=False)
class OneView:
    """The spectra of the first view, for each of a judge's sources."""

    features: LinearFeatures
    linear: list[Spectrum]
    radial: list[Spectrum]
    settings: Settings

    @classmethod
    def of(cls, judge: Judge, settings: Settings) -> "OneView":
        rows = judge.rows.views[0]
        features = linear_features(
            rows, 0, settings("scales", lambda: kernel_scales(judge)), settings
        )
        whole, *folds = judge.sources
        landmarks, radial = landmarks_of(judge, settings, rows, LANDMARKS), []
        if landmarks is None or len(landmarks):
            radial = [Spectrum.radial(whole, features, landmarks)]
            radial += [Spectrum.radial(fold, features, None) for fold in folds]
        return cls(
            features, [Spectrum.linear(s, features) for s in judge.sources], radial, settings
        )

    def candidates(self, judge: Judge) -> Candidates:
        linear, radial = (
            list(map(Spectrum.class_sums, s, judge.sources)) for s in (self.linear, self.radial)
        )
        discriminant = self._candidate(
            "linear discriminant", judge, DiscriminantMember, self.linear, linear
        )
        candidates: Candidates = {"linear discriminant": discriminant}
        if self.radial:
            name = "kernel discriminant"
            candidates[name] = self._candidate(name, judge, DiscriminantMember, self.radial, radial)
            name = "kernel ridge"
            candidates[name] = self._candidate(name, judge, RidgeMember, self.radial, radial)
        spreads = spread_candidate(judge, discriminant, self.settings.of("spreads"))
        return candidates | ({"spreads": spreads} if spreads else {})

    def _candidate(
        self, name: str, judge: Judge, kind: type[Kind],
        spectra: list[Spectrum], sums: list[tuple[Array, Array]],
    ) -> list[Kind]:  # fmt: skip
        def members(ridge: float) -> list[Kind]:
            return [kind(spectrum, *s, ridge) for spectrum, s in zip(spectra, sums, strict=True)]

        def best() -> float:
            return best_ridge(
                lambda ridge: judge.loss(members(ridge)), spectra[-1].mean_value, judge.margin
            )[0]

        return members(self.settings.of(name)("ridge", best))


def blend_of_labelled(judge: Judge, classes: Array, settings: Settings) -> Blend:
    """The default teacher: a calibrated blend of all the members, fitted to labelled rows."""
    view = OneView.of(judge, settings)
    candidates = view.candidates(judge)
    scores = {name: judge.scores(candidate) for name, candidate in candidates.items()}
    # It learns from the judged rows alone. If they are a sample, it must show each class's shape.
    least = 1 if judge.sources[0].count == judge.rows.count else 2 * len(classes)
    if judge.rows.count > least and len(view.linear[0].values):
        folds = fold_codes(judge.rows, judge.groups)
        ridge = settings.of("linear discriminant")["ridge"]
        member, held_out = quadratic_and_scores(
            view.linear[0], judge.rows, folds, ridge, judge.drawn
        )
        candidates["quadratic"] = [member]
        scores["quadratic"] = held_out[np.concatenate(judge.folds)]
    verdict = weigh(candidates, scores, judge, judge.targets, classes, settings)
    return verdict.panel.blend(classes, view.features.clip)
