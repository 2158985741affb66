"""Identification across views: a gallery of reference rows, searched with measured rows."""

from collections.abc import Callable, Set
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fastcross.bridges.linear import CCA
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs, NotFiniteError
from fastcross.data.ids import as_ids, or_nobody
from fastcross.data.labels import encode_labels
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import as_target
from fastcross.data.sources import cluster_for
from fastcross.data.stacks import (
    check_like,
    image_shape,
    streamed_rows,
)
from fastcross.data.tables import column_names
from fastcross.estimator import Estimator, thawed
from fastcross.identification.choice import choose
from fastcross.identification.gallery import Gallery, probe_points, search_rows
from fastcross.identification.matching import Matching, fit_bridge, space_of
from fastcross.identification.scores import as_scores
from fastcross.runtime.checks import check_count
from fastcross.runtime.threads import blas_for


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

    def fit(self, measured: Any, y: Any = None, *, reference: Any = None, ids: Any = None) -> Self:
        """Learn from pairs, ``fit(measured, reference)``, and start with an empty gallery.

        Give ``ids`` if an identity has several pairs, so that validation keeps them together.
        """
        with self._fitting():
            given = y if reference is None else reference
            rows, target = self._training_rows(measured), as_target(given)[0]
            check_same_length(measured=rows, reference=target)
            codes = None if ids is None else encode_labels(as_ids(ids, "ids", measured=rows))[1]
            plan = Matching.of(self.bridge, self.score, measured, given, rows, target)
            names, images = column_names(given), image_shape(given)
            size = min(rows.shape[0], max(rows.shape[1], target.shape[1]))
            with Inputs(measured=rows, reference=target), blas_for(size):
                if plan.frozen:
                    plan.bridge._rows(measured)  # these refuse views that it was not fitted for
                    plan.bridge._reference_rows(given)
                    self.bridge_, self.score_ = plan.bridge, plan.scores(plan.bridge)[0]
                else:
                    bridge, self.score_ = choose(plan, rows, target, codes)
                    self.bridge_ = fit_bridge(bridge, rows, target)
                    self.bridge_._share_inputs(self, names, images)
                self._space = space_of(self.bridge_, self.score_)
            self._reference_names, self._images = names, (self.schema_.images, images)
            return self.forget()

    def _choices(self) -> dict[str, Any]:
        bridge = self.bridge if thawed(self.bridge)[1] else self.bridge_.resolved()
        return {"bridge": bridge, "score": self.score_}

    def _probe_rows(self, probes: Any) -> Rows:
        self._check_fitted()
        rows = streamed_rows(probes, "probes")
        if rows is not probes or rows.shape[1] != self.n_features_in_:  # else nothing can differ
            names = list(getattr(self, "feature_names_in_", ())) or None
            known = self.n_features_in_, names, self._images[0]
            check_like(probes, rows, "probes", "the fitted measured view", *known)
        return rows

    def _gallery_rows(self, gallery: Any) -> Rows:
        self._check_fitted()
        if self.bridge_.n_reference_features_ == 1 and np.ndim(gallery) == 1:
            gallery = np.asarray(gallery)[:, None]  # as `fit` takes it
        rows, width = streamed_rows(gallery, "gallery"), self.bridge_.n_reference_features_
        known = width, self._reference_names, self._images[1]
        check_like(gallery, rows, "gallery", "the fitted reference view", *known)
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
            raise ValueError("ids is missing, but the gallery's entries have ids: give them too")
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
                stranger = ids.tolist()[places.argmin()]
                raise ValueError(f"ids has {stranger!r}, who is not in the gallery")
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
        if threshold is not None and not (isinstance(threshold, Real) and threshold == threshold):
            raise ValueError(f"threshold must be a score or None, not {threshold!r}")
        find = gallery.nearest_identities if distinct else gallery.nearest_entries

        def matches(first_row: int, rows: Rows) -> tuple[Array, Array]:
            try:
                distances, entries = search_rows(find, space, rows, k)
            except NotFiniteError:  # entering `Inputs` first would cost a one-row search a tenth
                with Inputs(first_row, probes=rows):
                    raise
            scores, ids = as_scores(distances, space.score), gallery.ids[entries]
            return scores, ids if threshold is None else or_nobody(ids, scores > threshold, nobody)

        if (cluster := cluster_for(rows)) and not cluster_for(gallery.points):
            return cluster.mapped(matches, rows)
        return matches(0, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
