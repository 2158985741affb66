"""Identification across views: a gallery of reference rows, searched with measured rows."""

import numbers
from collections.abc import Callable, Set
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fastcross.estimators.base import Estimator, thawed
from fastcross.estimators.bridges import CCA, Bridge
from fastcross.estimators.grid_bridge import GridBridge, check_one_grid
from fastcross.estimators.matching import AnyBridge, choose, default_scores, fit_bridge, space_of
from fastcross.estimators.stacks import (
    check_images,
    check_not_one_image,
    image_shape,
    same_images,
    streamed_rows,
)
from fastcross.kernels.threads import blas_for
from fastcross.statistics.matching.gallery import Gallery, probe_points, search_rows
from fastcross.statistics.matching.scores import SCORES, as_scores
from fastcross.validation import (
    Array,
    Inputs,
    NotFiniteError,
    Rows,
    as_labels,
    check_choice,
    check_count,
    check_same_columns,
    check_same_length,
    check_width,
    cluster_for,
    column_names,
    encode_labels,
)


def as_ids(ids: Any, name: str, **rows: Rows) -> Array:
    """One identity or class for each of ``rows``."""
    labels = as_labels(ids, name)
    check_same_length(**rows, **{name: labels})
    if labels.dtype.kind == "f" and isinstance(ids, list | tuple):
        exact = np.array(ids, object).ravel()  # NumPy rounds whole numbers of 64 bits
        return exact if all(isinstance(one, numbers.Integral) for one in exact) else labels
    return labels


class _ScoreName(str):
    """The parameter ``score``, which scikit-learn also expects to be a method."""

    method: Callable[..., float]

    def __call__(self, X: Any, y: Any) -> float:
        return self.method(X, y)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class CrossMatcher(Estimator):
    """Find who a measured row shows, in a gallery of reference rows.

    Rows may be stacks of images. Whatever is left to "auto" is chosen by validation within the
    training pairs.

    Parameters
    ----------
    bridge : `CCA`, `GridBridge` or `LMMSE`, optional
        The default is `GridBridge` or `CCA`, whichever matches better. The "auto" ridge of a CCA
        is chosen for matching. Wrap a fitted bridge in ``FrozenEstimator`` to keep it as it is.
    score : "auto", "euclidean", "estimate", "likelihood" or "cosine"
        With CCA: ‖u - v‖, ‖u - ρv‖, Σ(v - ρu)² / (1 - ρ²), and 1 - cos(ρu, ρv). Lower is always
        better. "auto" is the likelihood or the cosine. For scikit-learn's model selection,
        ``score(measured, reference)`` is also the rank-1 rate among those pairs.

    Attributes
    ----------
    bridge_, score_
    ids_ : the identity of each gallery entry
    """

    _input = "measured"
    __metadata_request__fit: ClassVar = {"reference": True, "ids": True, "measured": UNUSED}

    def __init__(self, bridge: Any = None, score: str = "auto") -> None:
        self.bridge = bridge
        self.score = score

    @property
    def score(self) -> Any:
        """The parameter. Called as ``score(measured, reference)``, the rank-1 rate on those pairs."""
        name = _ScoreName(self.__dict__["score"])
        name.method = self._rank_one
        return name

    @score.setter
    def score(self, name: Any) -> None:
        self.__dict__["score"] = name

    def _rank_one(self, measured: Any, reference: Any) -> float:
        self._rows(measured)
        probes, entries = self._probe_rows(measured), self._gallery_rows(reference)
        check_same_length(measured=probes, reference=entries)
        pairs = np.arange(probes.shape[0])
        with Inputs(measured=probes, reference=entries):
            gallery = Gallery.of(self._space, entries, pairs)
            return float(np.mean(gallery.ranks(probe_points(self._space, probes), pairs)[0] == 1))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {"score": self.__dict__["score"]}

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn; ``bridge__pca`` and the like make the default bridge a `CCA`."""
        nested = any(name.startswith("bridge__") for name in params)
        if nested and params.get("bridge", self.bridge) is None:
            params["bridge"] = CCA()
        return super().set_params(**params)

    def _plan(
        self, measured: Any, reference: Any, rows: Rows, target: Rows
    ) -> tuple[Any, bool, str, bool]:
        """The bridge, whether it is frozen, the score, and whether the views may share a grid."""
        bridge, frozen = thawed(self.bridge)
        if not (bridge is None or isinstance(bridge, AnyBridge)):
            raise ValueError(f"bridge must be a CCA, a GridBridge or an LMMSE, not {bridge!r}")
        if isinstance(bridge, GridBridge):
            check_one_grid(measured, reference, rows, target)
        score = check_choice(self.score, "score", ("auto", *SCORES))
        alike = same_images(image_shape(measured), image_shape(reference))
        return bridge, frozen, score, alike and rows.shape[1] == target.shape[1]

    def fit(self, measured: Any, y: Any = None, *, reference: Any = None, ids: Any = None) -> Self:
        """Learn from pairs, ``fit(measured, reference)``, and start with an empty gallery.

        Give ``ids`` if an identity has several pairs, so that validation keeps them together.
        """
        with self._fitting():
            given = y if reference is None else reference
            rows, target = self._training_rows(measured), Bridge._target(given)[0]
            check_same_length(measured=rows, reference=target)
            codes = None if ids is None else encode_labels(as_ids(ids, "ids", measured=rows))[1]
            bridge, frozen, score, one_grid = self._plan(measured, given, rows, target)
            size = min(rows.shape[0], max(rows.shape[1], target.shape[1]))
            with Inputs(measured=rows, reference=target), blas_for(size):
                if frozen:
                    _check_frozen(bridge, measured, given, target)
                    score = default_scores(bridge)[0] if score == "auto" else score
                else:
                    bridge, score = choose(bridge, score, rows, target, codes, one_grid)
                    bridge = fit_bridge(bridge, rows, target, (0, 0))
                    if hasattr(self, "feature_names_in_"):
                        bridge.feature_names_in_ = self.feature_names_in_
                    bridge._reference_names, bridge._images = (
                        column_names(given),
                        image_shape(measured),
                    )
                self.bridge_, self.score_, self._space = bridge, score, space_of(bridge, score)
            self._reference_names = column_names(given)
            self._images = image_shape(measured), image_shape(given)
            return self.forget()

    def _choices(self) -> dict[str, Any]:
        bridge = self.bridge if thawed(self.bridge)[1] else self.bridge_.resolved()
        return {"bridge": bridge, "score": self.score_}

    def _probe_rows(self, probes: Any) -> Rows:
        self._check_fitted()
        rows, source = streamed_rows(probes, "probes"), "the fitted measured view"
        if rows is not probes or rows.shape[1] != self.n_features_in_:
            check_images(probes, "probes", self._images[0], source)
            check_not_one_image(rows, "probes", self._images[0])
            check_width(rows, "probes", self.n_features_in_, source)
            names = getattr(self, "feature_names_in_", None)
            expected = None if names is None else list(names)
            check_same_columns(column_names(probes), "probes", expected, source)
        return rows

    def _gallery_rows(self, gallery: Any) -> Rows:
        self._check_fitted()
        if self.bridge_.n_reference_features_ == 1 and np.ndim(gallery) == 1:
            gallery = np.asarray(gallery)[:, None]  # as `fit` takes it
        rows, source = streamed_rows(gallery, "gallery"), "the fitted reference view"
        check_images(gallery, "gallery", self._images[1], source)
        check_not_one_image(rows, "gallery", self._images[1])
        check_width(rows, "gallery", self.bridge_.n_reference_features_, source)
        check_same_columns(column_names(gallery), "gallery", self._reference_names, source)
        return rows

    def enroll(self, gallery: Any, ids: Any = None) -> Self:
        """Add reference rows to the gallery. An identity may have several, now or later.

        Without ``ids``, entries are numbered from 0 in the order of their enrolment. A memory map
        or a chunked array is read a block at a time; only its projection is kept.
        """
        rows, first = self._gallery_rows(gallery), self._next_number
        if ids is not None:
            ids, following = as_ids(ids, "ids", gallery=rows), None
        elif first is None:
            raise ValueError(
                "ids is missing, but the gallery's entries have ids: give them here too"
            )
        else:
            following = first + rows.shape[0]
            ids = np.arange(first, following)
        with Inputs(gallery=rows):
            self._gallery: Gallery | None = Gallery.of(self._space, rows, ids, self._gallery)
        self._next_number: int | None = following
        return self

    def forget(self, ids: Any = None) -> Self:
        """Remove every entry of these identities; by default, empty the gallery."""
        self._check_fitted()
        if ids is None:
            self._gallery, self._next_number = None, 0
            return self
        ids = list(ids) if isinstance(ids, Set) else [ids] if np.ndim(ids) == 0 else ids
        gallery, ids = self._enrolled(), as_ids(ids, "ids")
        if len(ids):
            places = gallery.places(ids)
            if places.min() < 0:
                raise ValueError(
                    f"ids has {ids.tolist()[places.argmin()]!r}, who is not in the gallery"
                )
            kept = ~np.isin(gallery.identities[1], places)
            self._gallery = Gallery(gallery.points[kept], gallery.ids[kept]) if kept.any() else None
        return self

    @property
    def ids_(self) -> Array:
        self._check_fitted()
        return self._gallery.ids.copy() if self._gallery else np.empty(0, np.int64)

    def _enrolled(self) -> Gallery:
        if self._gallery is None:
            raise ValueError("the gallery is empty: call enroll first")
        return self._gallery

    def search(
        self, probes: Any, k: int = 1, *, threshold: float | None = None, nobody: Any = None,
        distinct: bool = True,
    ) -> tuple[Array, Array]:  # fmt: skip
        """The k best identities for each measured row, each scored by its best entry.

        Parameters
        ----------
        threshold : a score, optional
            Makes the search open-set: a match that scores above it is answered with ``nobody``.
        distinct : bool
            False gives the k best entries, among which an identity may recur.

        Returns
        -------
        scores, ids : (probes, k) each, best first. Ties go to the earliest entry.
        """
        rows, gallery, space = self._probe_rows(probes), self._enrolled(), self._space
        if type(k) is not int or k != 1:
            most, of = (gallery.size, "identities") if distinct else (len(gallery.ids), "entries")
            k = check_count(k, "k", most, f"the number of {of} in the gallery")
        if not (
            threshold is None or (isinstance(threshold, numbers.Real) and threshold == threshold)
        ):
            raise ValueError(f"threshold must be a score or None, not {threshold!r}")
        find = gallery.nearest_identities if distinct else gallery.nearest_entries

        def matches(first_row: int, rows: Rows) -> tuple[Array, Array]:
            try:
                distances, entries = search_rows(find, space, rows, k)
            except NotFiniteError:  # entering `Inputs` first would cost a one-row search a tenth
                with Inputs(first_row, probes=rows):
                    raise
            scores, ids = as_scores(distances, space.score), gallery.ids[entries]
            return scores, ids if threshold is None else _or_nobody(ids, scores > threshold, nobody)

        if (cluster := cluster_for(rows)) and not cluster_for(gallery.points):
            return cluster.mapped(matches, rows)
        return matches(0, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _check_frozen(bridge: Any, measured: Any, reference: Any, target: Rows) -> None:
    bridge._rows(measured)
    check_width(target, "reference", bridge.n_reference_features_, "the frozen bridge")
    names = getattr(bridge, "_reference_names", None)
    check_same_columns(column_names(reference), "reference", names, "the frozen bridge")


def _or_nobody(ids: Array, rejected: Array, nobody: Any) -> Array:
    """The ids keep their type if ``nobody`` is of its kind; otherwise they become objects."""
    stand_in = np.asarray(nobody)
    if stand_in.ndim or stand_in.dtype.kind != ids.dtype.kind:
        ids, stand_in = ids.astype(object), np.empty((), object)
        stand_in[()] = nobody
    return np.where(rejected, stand_in, ids)
