"""Fitting any bridge for matching, and choosing what is "auto" by validation on training pairs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastcross.estimators.bridges import CCA, LMMSE
from fastcross.estimators.grid_bridge import GridBridge
from fastcross.kernels.ranks import own_ranks
from fastcross.kernels.threads import run_tasks, serial_blas
from fastcross.statistics.bridges import Canonical, fit_channel
from fastcross.statistics.matching.coordinates import reduce_views
from fastcross.statistics.matching.gallery import probe_points
from fastcross.statistics.matching.scores import (
    Space,
    canonical_space,
    grid_space,
    regression_space,
)
from fastcross.statistics.ridge import as_ridge, per_view
from fastcross.statistics.sample import Sample
from fastcross.statistics.views import split_views
from fastcross.statistics.whitening import UnsolvableError
from fastcross.validation import Array, Rows, check_count

AnyBridge = CCA | LMMSE | GridBridge
Candidate = tuple[int, float, str]  # the place of a bridge, a share of its ridge, and a score

# The ridge that predicts best blurs the detail that tells identities apart, so less is tried too.
_RIDGE_SHARES = (0.1, 0.01, 1.0)
_FOLDS = 3
_FEWEST_IDENTITIES = 9
_ENOUGH_PROBES = 500
_MOST_PAIRS, _PAIRS_PER_FEATURE = 3000, 20  # the larger of these is enough to choose on


def fit_bridge(bridge: Any, measured: Rows, reference: Rows, hidden: tuple[int, int]) -> Any:
    """A fitted copy. ``hidden`` counts the features of each view that coordinates leave out."""
    bridge = type(bridge)(**bridge.get_params(deep=False))
    if isinstance(bridge, GridBridge):
        return bridge._solve(measured, reference)
    bridge._flat, bridge._reference_names = False, None
    return bridge._solve(replace(Sample.of([measured, reference]), hidden=hidden))


def space_of(bridge: Any, score: str) -> Space:
    """The space of a score under a fitted bridge."""
    if isinstance(bridge, GridBridge):
        return grid_space(bridge._solution, score)
    if isinstance(bridge, CCA):
        return canonical_space(bridge._solution, score)
    if score != "likelihood":
        return regression_space(bridge._solution, score)
    ridges: tuple[Any, Any] = bridge.ridge_, "auto" if np.any(bridge.ridge_) else 0.0
    return canonical_space(
        fit_channel(bridge._solution, bridge._pairs, ridges, bridge._pca()), score
    )


def has_auto_ridge(bridge: Any) -> bool:
    return any(isinstance(ridge, str) for ridge in per_view(bridge.ridge, "ridge"))


def in_coordinates(
    bridge: Any, measured: Rows, reference: Rows, one_grid: bool
) -> tuple[Rows, Rows, tuple[int, int]]:
    """The views, with wide ones reduced where the bridge cannot tell, and the features hidden."""
    views = [measured, reference]
    if bridge is None or not any(np.ndim(ridge) for ridge in per_view(bridge.ridge, "ridge")):
        together = one_grid and (bridge is None or isinstance(bridge, GridBridge))
        with serial_blas():
            views = reduce_views(views, together)
    hidden = measured.shape[1] - views[0].shape[1], reference.shape[1] - views[1].shape[1]
    return views[0], views[1], hidden


def default_scores(bridge: Any) -> tuple[str, str]:
    """The likelihood is the best score if the model is right; the cosine forgives its scale."""
    return ("cosine", "likelihood") if isinstance(bridge, GridBridge) else ("likelihood", "cosine")


def choose(
    bridge: Any, score: str, measured: Rows, reference: Rows, codes: Array | None, one_grid: bool,
    hidden: tuple[int, int] = (0, 0),
) -> tuple[Any, str]:  # fmt: skip
    """The unfitted bridge and the score that rank held-out pairs best."""
    if bridge is not None and score != "auto" and not _tunes_ridge(bridge):
        return bridge, score
    n = measured.shape[0]
    most = max(_MOST_PAIRS, _PAIRS_PER_FEATURE * max(measured.shape[1], reference.shape[1]))
    rows = slice(None, None, max(n // most, 1))
    y, x, more = in_coordinates(
        bridge, np.asarray(measured[rows]), np.asarray(reference[rows]), one_grid
    )
    hidden = hidden[0] + more[0], hidden[1] + more[1]
    on_grid = [GridBridge(), GridBridge(np.inf)] if one_grid else []
    bridges = [*on_grid, CCA()] if bridge is None else [bridge]
    with serial_blas():
        groups = _groups(x, None if codes is None else codes[rows])
        losses = _validate(bridges, score, y, x, groups, hidden)
        usual = default_scores(bridges[-1])[0] if score == "auto" else score
        place, share, score = _winner(losses) if losses else (-1, _RIDGE_SHARES[0], usual)
        bridge = bridges[place]
        if not _tunes_ridge(bridge):
            return bridge, score
        pairs = Sample.of([y, x] if len(y) == n else [measured, reference])
        ridges = _shared_out(bridge, _views(bridge, replace(pairs, hidden=hidden)), share)
    return CCA(bridge.n_components, ridges, bridge.pca), score


def _winner(losses: dict[Candidate, Array]) -> Candidate:
    """The earliest candidate within one standard error of the best, so that luck decides less."""
    best = min(losses.values(), key=lambda loss: round(loss.sum(), 9))
    return next(
        candidate
        for candidate, loss in losses.items()
        if (loss - best).sum() <= np.linalg.norm(loss - best) + 1e-9
    )


def _tunes_ridge(bridge: Any) -> bool:
    return isinstance(bridge, CCA) and has_auto_ridge(bridge)


def _groups(reference: Array, codes: Array | None) -> Array:
    """Number the identities by their distance from the mean, which no order of rows changes.

    Without ``codes``, pairs with the same reference row are one identity.
    """
    with np.errstate(all="ignore"):
        centred = reference - reference.mean(axis=0, dtype=np.float64)
        if len(reference) > reference.shape[1]:
            centred /= np.maximum(centred.std(axis=0), np.finfo(float).tiny)
        keys = np.einsum("ij,ij->i", centred, centred)
    codes = same_rows(reference) if codes is None else np.unique(codes, return_inverse=True)[1]
    means = np.bincount(codes, keys) / np.bincount(codes)
    return np.argsort(np.argsort(means, kind="stable"))[codes]


def same_rows(rows: Array) -> Array:
    """A number from 0 for each row, which only its copies share."""
    values, codes = np.unique(rows[:, 0], return_inverse=True)
    if len(values) == len(rows):
        return codes
    rows = np.ascontiguousarray(rows + 0)  # -0.0 becomes 0.0
    return np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], return_inverse=True)[1]


def _validate(
    bridges: list[Any], score: str, y: Array, x: Array, groups: Array, hidden: tuple[int, int]
) -> dict[Candidate, Array]:
    """The log ranks of held-out pairs, under each candidate that every fold can fit."""
    if groups.max() + 1 < _FEWEST_IDENTITIES:
        return {}

    def run(task: tuple[int, int]) -> dict[Candidate, Array]:
        place, fold = task
        held = groups % _FOLDS == fold
        tested = np.flatnonzero(held)
        tested = tested[np.argsort(groups[tested])]
        tested = tested[:: max(len(tested) // _ENOUGH_PROBES, 1)]
        own = np.unique(groups[tested], return_inverse=True)[1]
        scores = default_scores(bridges[place]) if score == "auto" else (score,)
        losses = {}
        try:
            for share, space in _spaces(bridges[place], scores, y[~held], x[~held], hidden):
                entries = space.entries(x[tested], np.empty((len(tested), space.width)))
                ranks = own_ranks(probe_points(space, y[tested]), entries, own, own)[0]
                losses[place, share, space.score] = np.log(ranks)
        except UnsolvableError:
            return {}
        return losses

    folds = min(-(-_ENOUGH_PROBES * _FOLDS // len(y)), _FOLDS)
    losses: dict[Candidate, list[Array]] = {}
    for found in run_tasks(run, [(p, f) for p in range(len(bridges)) for f in range(folds)]):
        for candidate, loss in found.items():
            losses.setdefault(candidate, []).append(loss)
    return {key: np.concatenate(parts) for key, parts in losses.items() if len(parts) == folds}


def _spaces(
    bridge: Any, scores: tuple[str, ...], y: Array, x: Array, hidden: tuple[int, int]
) -> Iterator[tuple[float, Space]]:
    if not _tunes_ridge(bridge):
        fitted = fit_bridge(bridge, y, x, hidden)
        yield from ((1.0, space_of(fitted, score)) for score in scores)
        return
    views = measured, reference, cross = _views(bridge, replace(Sample.of([y, x]), hidden=hidden))
    for share in _RIDGE_SHARES:
        first, second = _shared_out(bridge, views, share)
        solution = Canonical.solve(
            replace(measured, ridge=first),
            replace(reference, ridge=second),
            cross,
            bridge.n_components,
        )
        yield from ((share, canonical_space(solution, score)) for score in scores)


def _views(bridge: CCA, pairs: Sample) -> tuple[Any, Any, Array]:
    if bridge.n_components is not None:
        check_count(bridge.n_components, "n_components")
    first, second = map(as_ridge, per_view(bridge.ridge, "ridge"), pairs.widths)
    return split_views(pairs, (first, second), bridge._pca())


def _shared_out(bridge: CCA, views: tuple[Any, Any, Array], share: float) -> tuple[Any, ...]:
    """The ridges of the two views, with a share of each that was "auto"."""
    given = per_view(bridge.ridge, "ridge")
    return tuple(
        view.ridge * share if isinstance(ridge, str) else view.ridge
        for ridge, view in zip(given, views[:2], strict=True)
    )
