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
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_count


class CrossMatcher(Estimator):
    """Find who a measured row shows, in a gallery of reference rows.

    `fit` learns from pairs how the two views are related, `enroll` fills the gallery, and `search`
    looks in it. The gallery's identities need not be among the pairs. Rows may be stacks of images.
    Each "auto" is chosen by validation within the pairs.

    Parameters
    ----------
    bridge : regressor, default=None
        `CCA`, `GridBridge`, `LMMSE` or any scikit-learn regressor. None is `GridBridge` or `CCA`,
        whichever matches better. The "auto" ridge of a `CCA` is chosen for matching. Wrap a fitted
        bridge in scikit-learn's ``FrozenEstimator`` to keep it as it is.
    metric : {"auto", "euclidean", "estimate", "likelihood", "cosine", "neighbors"}, default="auto"
        The score of a match, for which lower is always better. With `CCA`, for the entry's variates
        u, the probe's v, and their correlations ρ:

        - "euclidean" is ‖u - v‖.
        - "estimate" is ‖u - ρv‖.
        - "likelihood" is Σ(v - ρu)² / (1 - ρ²).
        - "cosine" is 1 - cos(ρu, ρv).
        - "neighbors" measures v - ρu in the reference view, and so also keeps that view's own
          neighbours.

        Other bridges compare the entry with the probe's estimate. "auto" is the likelihood or the
        cosine, or without a `bridge` also "neighbors". Another library's regressor has no
        likelihood, and gets the estimate or the cosine.
    landmarks : "auto" or int, default="auto"
        For "neighbors": the most pairs on which a Gaussian kernel corrects the estimate. The model
        keeps their measured rows. 0 keeps it linear, and "auto" takes up to 6,000 if they help.

    Attributes
    ----------
    bridge_ : regressor
        The fitted bridge.
    metric_ : str
        The metric in use.
    landmarks_ : int
        The number of landmarks in use.
    ids_ : ndarray of shape (n_entries,)
        The identity of each entry of the gallery.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the pairs that were left out, as the bridge's `outliers` asks.
    n_features_in_ : int
        The number of features of the measured view.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    evaluate_identification : Score its parameters on held-out identities.
    evaluate_gallery : Score a fitted matcher, and find a threshold.
    evaluate_recall : How many of an index's neighbours it keeps.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, sections 6.6 and 6.7.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CrossMatcher
    >>> rng = np.random.default_rng(0)
    >>> photos = rng.normal(size=(60, 12, 10))
    >>> sketches = 0.6 * photos + rng.normal(0, 0.5, photos.shape)
    >>> matcher = CrossMatcher().fit(sketches[3:], photos[3:])
    >>> matcher = matcher.enroll(photos[:3], ["Ada", "Bo", "Cem"])
    >>> scores, ids = matcher.search(sketches[[2, 0]])
    >>> ids.tolist()
    [['Cem'], ['Ada']]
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
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params : dict
            The new values. If `bridge` is None, a nested name such as ``bridge__pca`` makes it a
            `CCA`.

        Returns
        -------
        self
            The estimator.
        """
        nested = any(name.startswith("bridge__") for name in params)
        if nested and params.get("bridge", self.bridge) is None:
            params["bridge"] = CCA()
        return super().set_params(**params)

    def fit(
        self, measured: Data, y: Data = None, *, reference: Data = None, ids: Data = None
    ) -> Self:
        """Learn from pairs, ``fit(measured, reference)``, and empty the gallery.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs: rows, or a stack of images.
        y : array-like of shape (n_samples, n_reference_features), default=None
            Their reference view. Ignored if `reference` is given.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view by keyword, for a pipeline that passes its labels as `y`.
        ids : array-like of shape (n_samples,), default=None
            The identity of each pair. Give it if one has several, so that validation keeps them
            together. Copies of a pair are found without it.

        Returns
        -------
        self
            The fitted estimator.
        """
        reference = y if reference is None else reference
        measured, reference, ids = aligned(measured=measured, reference=reference, ids=ids)
        with self._fitting():
            rows, target = self._training_rows(measured), as_target(reference)[0]
            check_same_length(measured=rows, reference=target)
            codes = None if ids is None else encode_labels(as_ids(ids, "ids", measured=rows))[1]
            self.reference_schema_ = Schema.of(reference, target)
            schemas = self.schema_, self.reference_schema_
            with Inputs(measured=rows, reference=target), serial_blas():
                plan = Matching.of(
                    self.bridge, self.metric, self.landmarks, schemas, rows, reference
                )
                screening, pairs = plan.screening(rows, target), Batch(rows, target, groups=codes)
                self.outliers_ = screening.outliers if screening else np.empty(0, np.intp)
                pairs = pairs.without(self.outliers_, self.outliers_[:0])
                views = pairs.measured, pairs.reference
                codes = None if codes is None else np.asarray(pairs.groups)
                plan = choose(plan, *views, codes)
                bridge = plan.solve(*views, codes)
                if screening and screening.faults:
                    plan = plan.with_bridge(outliers=screening.faults)
                self.model_ = plan.space(bridge, *views)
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
        """Map measured rows to points of the matcher's space, for faiss or a vector database.

        Their Euclidean distances to the points of `transform_reference` are in the order of
        `search`, under every metric.

        Parameters
        ----------
        probes : array-like of shape (n_probes, n_measured_features)
            Rows of the measured view, or a stack of images.

        Returns
        -------
        ndarray of shape (n_probes, n_dimensions)
            The queries.
        """
        rows = self._rows(probes)
        return self._apply(partial(probe_points, self.model_), rows, 0, "probes")

    def transform_reference(self, gallery: Data) -> Array:
        """Map reference rows to points of the matcher's space.

        Parameters
        ----------
        gallery : array-like of shape (n_entries, n_reference_features)
            Rows of the reference view, or a stack of images.

        Returns
        -------
        ndarray of shape (n_entries, n_dimensions)
            The points to index.
        """
        rows = self.read_gallery(gallery)
        return self._apply(partial(entry_points, self.model_), rows, 0, "gallery")

    def fit_transform(
        self, measured: Data, y: Data = None, *, reference: Data = None, ids: Data = None
    ) -> Array:
        """Fit on the pairs, and transform their measured rows.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs: rows, or a stack of images.
        y : array-like of shape (n_samples, n_reference_features), default=None
            Their reference view. Ignored if `reference` is given.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view by keyword, for a pipeline that passes its labels as `y`.
        ids : array-like of shape (n_samples,), default=None
            The identity of each pair. Give it if one has several, so that validation keeps them
            together. Copies of a pair are found without it.

        Returns
        -------
        ndarray of shape (n_samples, n_dimensions)
            What `transform` gives for `measured`.
        """
        return self.fit(measured, y, reference=reference, ids=ids).transform(measured)

    def score(
        self, measured: Data, y: Data = None, sample_weight: Data = None, *, reference: Data = None
    ) -> float:
        """Return the share of some pairs whose measured row finds its own reference row first.

        The search is among those pairs. The enrolled gallery is not used.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs: rows, or a stack of images.
        y : array-like of shape (n_samples, n_reference_features), default=None
            Their reference view. Ignored if `reference` is given.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each pair counts.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view by keyword, for a pipeline that passes its labels as `y`.

        Returns
        -------
        float
            The rank-1 rate, from 0 to 1.
        """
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
        """Add reference rows to the gallery.

        Only their projection is kept. A memory map or a chunked array is read a block at a time.

        Parameters
        ----------
        gallery : array-like of shape (n_entries, n_reference_features)
            Rows of the reference view, or a stack of images.
        ids : array-like of shape (n_entries,), default=None
            The identity of each row. One may have several, now or later. None numbers the entries
            from 0 in the order of their enrolment.

        Returns
        -------
        self
            The matcher.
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
        """Remove every entry of some identities from the gallery.

        Parameters
        ----------
        ids : id, or array-like or set of ids, default=None
            The identities, which must be in the gallery. None empties it.

        Returns
        -------
        self
            The matcher.
        """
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
        """Find the k best identities for each measured row, each scored by its best entry.

        Parameters
        ----------
        probes : array-like of shape (n_probes, n_measured_features)
            Rows of the measured view, or a stack of images.
        k : int, default=1
            The number of matches for each probe.
        threshold : float, default=None
            A match that scores above this is answered with `nobody`. Take it from the `open_set` of
            `evaluate_gallery`. None accepts every match.
        nobody : object, default=None
            The id that stands for no match.
        distinct : bool, default=True
            False gives the k best entries, among which an identity may recur.

        Returns
        -------
        scores : ndarray of shape (n_probes, k)
            The scores, lowest and so best first. Ties go to the earliest entry.
        ids : ndarray of shape (n_probes, k)
            The identity of each match.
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
