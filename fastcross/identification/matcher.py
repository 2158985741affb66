"""Identification across views: a gallery of reference rows, searched with measured rows."""

from collections.abc import Set
from functools import partial
from numbers import Real
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.metadata_routing import UNUSED

from fastcross.bridges.linear import CCA
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch
from fastcross.data.finite import Inputs
from fastcross.data.ids import as_ids, or_nobody
from fastcross.data.labels import encode_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_target, streamed_rows
from fastcross.data.schema import Schema
from fastcross.data.sources import source_of
from fastcross.estimator import Estimator, from_model, is_native, thawed
from fastcross.identification.choice import choose
from fastcross.identification.gallery import Gallery, entry_points, probe_points, search_rows
from fastcross.identification.matching import Matching
from fastcross.identification.metrics import Space, as_scores
from fastcross.runtime.blas import blas_for
from fastcross.runtime.checks import check_count


class CrossMatcher(Estimator):
    """Find who a measured row shows, in a gallery of reference rows.

    Rows may be stacks of images. Whatever is left to "auto" is chosen by validation within the
    training pairs.

    Parameters
    ----------
    bridge : `CCA`, `GridBridge`, `LMMSE` or any scikit-learn regressor, optional
        The default is `GridBridge` or `CCA`, whichever matches better. The "auto" ridge of a CCA
        is chosen for matching. Wrap a fitted bridge in ``FrozenEstimator`` to keep it as it is.
    metric : "auto", "euclidean", "estimate", "likelihood", "cosine" or "neighbors"
        With CCA: ‖u - v‖, ‖u - ρv‖, Σ(v - ρu)² / (1 - ρ²), 1 - cos(ρu, ρv), and the length of v - ρu
        in the reference view, which also keeps that view's own neighbours. Lower is always better.
        "auto" is the likelihood or the cosine, or without a ``bridge`` also "neighbors". Another
        library's regressor has no likelihood, and gets the estimate or the cosine.
    landmarks : "auto" or a count
        Under "neighbors", the most pairs on which a Gaussian kernel corrects CCA's estimate. The
        model holds their measured rows. 0 keeps it linear, and "auto" takes up to 6,000 if they help.

    Attributes
    ----------
    bridge_, metric_, landmarks_
    outliers_ : the indices of the pairs that were left out, as the bridge's ``outliers`` asks
    ids_ : the identity of each gallery entry
    """

    __metadata_request__fit: ClassVar = {"reference": True, "ids": True, "measured": UNUSED}
    __metadata_request__transform: ClassVar = {"probes": UNUSED}
    __metadata_request__score: ClassVar = {"reference": True, "measured": UNUSED}

    _input = "measured"
    _next_number: int | None  # for an entry without an id; None once ids have been given
    model_: Space
    gallery_: Gallery | None
    metric_ = from_model("metric")
    outliers_: Array = np.empty(0, np.intp)
    landmarks_ = 0

    def __init__(
        self, bridge: BaseEstimator | None = None, metric: str = "auto", *,
        landmarks: int | Literal["auto"] = "auto",
    ) -> None:  # fmt: skip
        self.bridge = bridge
        self.metric = metric
        self.landmarks = landmarks

    def set_params(self, **params: object) -> Self:
        """As in scikit-learn; ``bridge__pca`` and the like make the default bridge a `CCA`."""
        nested = any(name.startswith("bridge__") for name in params)
        if nested and params.get("bridge", self.bridge) is None:
            params["bridge"] = CCA()
        return super().set_params(**params)

    def fit(
        self, measured: Data, y: Data = None, *, reference: Data = None, ids: Data = None
    ) -> Self:
        """Learn from pairs, ``fit(measured, reference)``, and start with an empty gallery.

        Give ``ids`` if an identity has several pairs, so that validation keeps them together.
        It finds copies by itself.
        """
        reference = y if reference is None else reference
        measured, reference, ids = aligned(measured=measured, reference=reference, ids=ids)
        with self._fitting():
            rows, target = self._training_rows(measured), as_target(reference)[0]
            check_same_length(measured=rows, reference=target)
            codes = None if ids is None else encode_labels(as_ids(ids, "ids", measured=rows))[1]
            self.reference_schema_ = Schema.of(reference, target)
            schemas = self.schema_, self.reference_schema_
            with Inputs(measured=rows, reference=target), blas_for(Batch(rows, target).size):
                plan = Matching.of(
                    self.bridge, self.metric, self.landmarks, schemas, rows, reference
                )
                screening, pairs = plan.screening(rows, target), Batch(rows, target, groups=codes)
                self.outliers_ = screening.outliers if screening else np.empty(0, np.intp)
                pairs = pairs.without(self.outliers_, self.outliers_[:0])
                kept = (
                    pairs.measured,
                    pairs.reference,
                    None if codes is None else np.asarray(pairs.groups),
                )
                plan = choose(plan, *kept)
                bridge = plan.solve(*kept)
                if screening and screening.faults:
                    plan = plan.with_bridge(outliers=screening.faults)
                self.model_ = plan.space(bridge, *kept[:2])
                self.landmarks_ = min(plan.landmarks or 0, pairs.measured.shape[0])
            given, frozen = thawed(self.bridge)
            self.bridge_ = given if frozen else plan.bridge.fitted(bridge, schemas)
            return self.forget()

    def _choices(self) -> dict[str, object]:
        if thawed(self.bridge)[1] or not is_native(self.bridge_):
            return {"metric": self.metric_}
        choices = {"bridge": self.bridge_.resolved(), "metric": self.metric_}
        automatic = self.metric_ == "neighbors" and self.landmarks == "auto"
        return choices | {"landmarks": self.landmarks_} if automatic else choices

    def read_probes(self, probes: Data) -> Rows:
        """Checked rows like the measured rows that the matcher was fitted on."""
        self._check_fitted()
        rows = streamed_rows(probes, "probes")
        self.schema_.check(probes, rows, "probes", "the fitted measured view")
        return rows

    def read_gallery(self, gallery: Data) -> Rows:
        """Checked rows like the reference rows that the matcher was fitted on."""
        self._check_fitted()
        may_be_flat = self.reference_schema_.width == 1 and gallery is not None
        rows = as_target(gallery)[0] if may_be_flat else streamed_rows(gallery, "gallery")
        self.reference_schema_.check(gallery, rows, "gallery", "the fitted reference view")
        return rows

    def transform(self, probes: Data) -> Array:
        """Measured rows as points of the matcher's space, for faiss or a vector database.

        Their Euclidean distances to the points of `transform_reference` are in the order of `search`.
        """
        rows = self._rows(probes)
        return self._apply(partial(probe_points, self.model_), rows, 0, "probes")

    def transform_reference(self, gallery: Data) -> Array:
        """Reference rows as points of the matcher's space."""
        rows = self.read_gallery(gallery)
        return self._apply(partial(entry_points, self.model_), rows, 0, "gallery")

    def fit_transform(
        self, measured: Data, y: Data = None, *, reference: Data = None, ids: Data = None
    ) -> Array:
        """`fit`, then `transform`."""
        return self.fit(measured, y, reference=reference, ids=ids).transform(measured)

    def score(
        self, measured: Data, y: Data = None, sample_weight: Data = None, *, reference: Data = None
    ) -> float:
        """The rank-1 rate among some pairs, ``score(measured, reference)``."""
        reference = y if reference is None else reference
        measured, reference, weights = aligned(
            measured=measured, reference=reference, sample_weight=sample_weight
        )
        probes, entries = self._rows(measured), self.read_gallery(reference)
        check_same_length(measured=probes, reference=entries)
        pairs = np.arange(probes.shape[0])
        with Inputs(measured=probes, reference=entries):
            gallery = Gallery.of(self.model_, entries, pairs).here()
            first = gallery.ranks(probe_points(self.model_, probes), pairs)[0] == 1
        return float(accuracy_score(np.ones_like(first), first, sample_weight=weights))

    def enroll(self, gallery: Data, ids: Data = None) -> Self:
        """Add reference rows to the gallery. An identity may have several, now or later.

        Without ``ids``, entries are numbered from 0 in the order of their enrolment. A memory map
        or a chunked array is read a block at a time; only its projection is kept.
        """
        gallery, ids = aligned(gallery=gallery, ids=ids)
        rows, first = self.read_gallery(gallery), self._next_number
        if ids is not None:
            names, following = as_ids(ids, "ids", gallery=rows), None
        elif first is None:
            raise ValueError("ids is missing, but the gallery's entries have ids: give them too")
        else:
            following = first + rows.shape[0]
            names = np.arange(first, following)
        with Inputs(gallery=rows):
            self.gallery_ = Gallery.of(self.model_, rows, names, self.gallery_)
        self._next_number = following
        return self

    def forget(self, ids: Data = None) -> Self:
        """Remove every entry of these identities; by default, empty the gallery."""
        self._check_fitted()
        if ids is None:
            self.gallery_, self._next_number = None, 0
            return self
        listed = list(ids) if isinstance(ids, Set) else ids if np.asarray(ids).ndim else [ids]
        gallery, names = enrolled(self), as_ids(listed, "ids")
        if len(names):
            indices = gallery.indices(names)
            if indices.min() < 0:
                stranger = names.tolist()[indices.argmin()]
                raise ValueError(f"ids has {stranger!r}, who is not in the gallery")
            kept = ~np.isin(gallery.identities[1], indices)
            self.gallery_ = Gallery(gallery.points[kept], gallery.ids[kept]) if kept.any() else None
        return self

    @property
    def ids_(self) -> Array:
        self._check_fitted()
        return self.gallery_.ids.copy() if self.gallery_ else np.empty(0, np.int64)

    def search(
        self, probes: Data, k: int = 1, *, threshold: float | None = None, nobody: object = None,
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
        rows, gallery, space = self.read_probes(probes), enrolled(self), self.model_
        if check_count(k, "k") > 1:  # counting the identities sorts the gallery's ids
            most, of = (gallery.size, "identities") if distinct else (len(gallery.ids), "entries")
            k = check_count(k, "k", most, f"the number of {of} in the gallery")
        if threshold is not None and not (isinstance(threshold, Real) and threshold == threshold):
            raise ValueError(f"threshold must be a score or None, not {threshold!r}")
        find = gallery.nearest_identities if distinct else gallery.nearest_entries

        def matches(first_row: int, rows: Rows) -> tuple[Array, Array]:
            with Inputs(first_row, probes=rows):
                distances, entries = search_rows(find, space, rows, k)
            scores, ids = as_scores(distances, space.metric), gallery.ids[entries]
            return scores, ids if threshold is None else or_nobody(ids, scores > threshold, nobody)

        return source_of(rows).beside(gallery.points).mapped(matches)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.transformer_tags = TransformerTags()
        return tags


def enrolled(matcher: CrossMatcher) -> Gallery:
    if matcher.gallery_ is None:
        raise ValueError("the gallery is empty: call enroll first")
    return matcher.gallery_
