"""How much of an index's own answer survives when the queries come from another view."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from fastcross.bridges.base import Bridge
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import take
from fastcross.data.finite import Inputs, check_finite, check_result
from fastcross.data.ids import as_ids
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows, as_target, streamed_rows
from fastcross.data.schema import Schema
from fastcross.data.tables import framed
from fastcross.estimator import is_native, thawed
from fastcross.evaluation.folds import CV
from fastcross.identification.choice import same_rows, shared_neighbors
from fastcross.identification.evaluate import by_first_row, identity_splits
from fastcross.identification.gallery import Gallery, search_rows
from fastcross.identification.matcher import CrossMatcher
from fastcross.kernels.search import Transform, top_k
from fastcross.linalg.whitening import unit_scales
from fastcross.part import kind_of
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.progress import progress
from fastcross.runtime.records import Record

_SAME_ROW = 2e-3  # of a row's distance from the mean; an index may round its rows to float16


@dataclass(frozen=True, eq=False, repr=False)
class Recall(Record):
    """The share of an index's own k nearest entries that queries from the measured view find.

    Attributes
    ----------
    recall : float
        The mean share over the queries.
    recalls : ndarray of shape (n_queries,)
        That of each query.
    rows : ndarray of shape (n_queries,)
        The pair that each query is from.
    k : int
        The number of neighbours that were compared.
    gallery_size : int
        The number of entries that were searched.

    See Also
    --------
    evaluate_recall : Returns this.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import LMMSE, evaluate_recall
    >>> rng = np.random.default_rng(0)
    >>> old = rng.normal(size=(200, 8))
    >>> new = old @ rng.normal(size=(8, 16)) + rng.normal(0, 0.1, (200, 16))
    >>> result = evaluate_recall(LMMSE(), new, old, k=5)
    >>> low, high = result.interval()
    >>> 0.9 < low < result.recall < high
    True
    """

    k: int
    recalls: Array
    rows: Array
    gallery_size: int

    @property
    def recall(self) -> float:
        return float(self.recalls.mean())

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return a normal confidence interval for `recall`, over the queries.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low : float
            The lower end.
        high : float
            The upper end.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}")
        half = float(ndtri((1 + level) / 2) * self.recalls.std() / np.sqrt(len(self.recalls)))
        return max(self.recall - half, 0.0), min(self.recall + half, 1.0)

    def __repr__(self) -> str:
        low, high = self.interval()
        return (
            f"Recall@{self.k} {self.recall:.3f} (95% interval {low:.3f} to {high:.3f}), "
            f"of {len(self.recalls):,} queries among {self.gallery_size:,} entries"
        )


def evaluate_recall(
    model: BaseEstimator, measured: Data, reference: Data, gallery: Data = None, *, k: int = 10,
    distance: str = "euclidean", ids: Data = None, cv: CV = 5,
) -> Recall:  # fmt: skip
    """Measure the recall@k that an index of reference rows keeps when its queries are measured rows.

    Each held-out pair searches the gallery twice, with its reference row and with its measured row,
    and the two answers are compared. If its own reference row is an entry, that one counts in
    neither.

    Parameters
    ----------
    model : CrossMatcher or regressor
        A matcher, or a bridge or scikit-learn regressor whose prediction is the query. It is
        refitted without each fold. In a ``FrozenEstimator`` it is used as it is, and must not have
        been fitted on these pairs.
    measured : array-like of shape (n_samples, n_measured_features)
        The measured view of the pairs.
    reference : array-like of shape (n_samples, n_reference_features)
        Their reference view.
    gallery : array-like of shape (n_entries, n_reference_features), default=None
        The rows of the index, which may be a memory map. Recall depends on its size, so give the
        real one. None takes `reference`.
    k : int, default=10
        The number of neighbours to compare.
    distance : {"euclidean", "cosine"}, default="euclidean"
        The distance of the index. A matcher's queries search by its own metric.
    ids : array-like of shape (n_samples,), default=None
        The identity of each pair. Pairs that share one share a fold.
    cv : int, splitter or iterable of (train, test) indices, default=5
        The folds.

    Returns
    -------
    Recall
        The recall of each query, and their mean.

    See Also
    --------
    LMMSE : Make queries for an index that cannot be changed.
    CrossMatcher : Map the stored rows too.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import LMMSE, evaluate_recall
    >>> rng = np.random.default_rng(0)
    >>> old = rng.normal(size=(200, 8))
    >>> new = old @ rng.normal(size=(8, 16)) + rng.normal(0, 0.1, (200, 16))
    >>> evaluate_recall(LMMSE(), new[:50], old[:50], gallery=old).recall > 0.9
    True
    """
    check_choice(distance, "distance", ("euclidean", "cosine"))
    model, frozen = thawed(model)
    measured, reference, ids = aligned(measured=measured, reference=reference, ids=ids)
    y, x = as_rows(measured, "measured"), as_target(reference)[0]
    check_same_length(measured=y, reference=x)
    schemas = Schema.of(measured, y), Schema.of(reference, x)
    entries = x if gallery is None else streamed_rows(gallery, "gallery")
    if gallery is not None:
        schemas[1].check(gallery, entries, "gallery", "reference")
    size = entries.shape[0]
    k = check_count(k, "k", size - 1, "the gallery's entries less one")
    _check_model(model, frozen, reference)
    y, x = np.asarray(y), np.asarray(x)
    check_finite(y, "measured")
    check_finite(x, "reference")
    codes = by_first_row(same_rows(x) if ids is None else as_ids(ids, "ids", measured=y))
    pairs = np.arange(len(y))
    splits = [(pairs, pairs)] if frozen else identity_splits(cv, measured, codes, codes, None)
    scale, recalls = _unit_length if distance == "cosine" else None, []

    def fitted_on(train: Array) -> BaseEstimator:
        keyword = "ids" if isinstance(model, CrossMatcher) else "groups"
        named = {keyword: codes[train]} if ids is not None and is_native(model) else {}
        return clone(model).fit(
            _as_given(y[train], schemas[0]), _as_given(x[train], schemas[1]), **named
        )

    with Inputs(gallery=entries), progress(len(splits), "recall") as bar:
        nearest = top_k(x, entries, k + 1, scale)[1]
        own = _own_entries(x, entries, nearest[:, 0], scale)
        for train, test in splits:
            queries = _as_given(y[test], schemas[0])
            found = _search(model if frozen else fitted_on(train), queries, entries, k + 1, scale)
            recalls.append(
                shared_neighbors(_others(found, own[test]), _others(nearest[test], own[test]))
            )
            bar.update(1)
    tested = np.concatenate([test for _, test in splits])
    order = np.argsort(tested, kind="stable")
    return Recall(k, np.concatenate(recalls)[order], tested[order], size)


def _check_model(model: BaseEstimator, frozen: bool, reference: Data) -> None:
    if not (isinstance(model, CrossMatcher) or kind_of(model) == "regressor"):
        raise ValueError(f"model must be a CrossMatcher, a bridge or a regressor, not {model!r}")
    if frozen and isinstance(model, CrossMatcher):
        model.read_gallery(reference)
    elif frozen and isinstance(model, Bridge):
        check_is_fitted(model)
        model.read_reference(reference)


def _as_given(rows: Array, schema: Schema) -> Data:
    """For a model that reads the names of columns, or the shape of images."""
    return rows.reshape(-1, *schema.images) if schema.images else framed(rows, schema.names)


def _search(
    model: BaseEstimator, probes: Data, entries: Rows, k: int, scale: Transform | None
) -> Array:
    if isinstance(model, CrossMatcher):
        gallery = Gallery.of(model.model_, entries, np.arange(entries.shape[0]))
        return search_rows(gallery.nearest_entries, model.model_, model.read_probes(probes), k)[1]
    queries = as_target(model.predict(probes))[0]
    check_finite(queries, "the model's prediction")
    if queries.shape[1] != entries.shape[1]:
        raise ValueError(
            f"the model predicts {queries.shape[1]} features, but reference has {entries.shape[1]}"
        )
    return top_k(queries, entries, k, scale)[1]


def _unit_length(rows: Rows) -> Array:
    rows = check_result(np.asarray(rows, np.float64))
    return np.asarray(rows * unit_scales(np.vecdot(rows, rows))[:, None])


def _own_entries(x: Array, entries: Rows, nearest: Array, scale: Transform | None) -> Array:
    """Each reference row's entry in the gallery, or -1."""
    distinct, which = np.unique(nearest, return_inverse=True)
    x, near = (
        scale(rows) if scale else np.asarray(rows, np.float64)
        for rows in (x, take(entries, distinct))
    )
    gaps = np.linalg.norm(x - near[which], axis=1)
    return np.where(gaps <= _SAME_ROW * np.linalg.norm(x - x.mean(axis=0), axis=1), nearest, -1)


def _others(found: Array, own: Array) -> Array:
    """Each row of entries without the query's own, or else without its last."""
    kept = found != own[:, None]
    kept[kept.all(axis=1), -1] = False
    return found[kept].reshape(len(found), -1)
