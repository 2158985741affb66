"""Choosing what a matcher leaves to "auto", by validation within the training pairs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import CCA
from fastcross.bridges.regression import Canonical
from fastcross.data.arrays import Array, Rows
from fastcross.identification.gallery import probe_points
from fastcross.identification.matching import Matching, fit_bridge, has_auto_ridge, space_of
from fastcross.identification.scores import (
    Space,
    canonical_space,
)
from fastcross.kernels.ranks import own_ranks
from fastcross.linalg.ridge import as_ridge, per_view
from fastcross.linalg.sample import Sample
from fastcross.linalg.views import View, split_views
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.checks import check_count
from fastcross.runtime.threads import run_tasks, serial_blas

Candidate = tuple[int, float, str]  # the place of a bridge, a share of its ridge, and a score

# The ridge that predicts best blurs the detail that tells identities apart, so less is tried too.
_RIDGE_SHARES = (0.1, 0.01, 1.0)
_FOLDS = 3
_FEWEST_IDENTITIES = 9
_ENOUGH_PROBES = 500
_MOST_PAIRS, _PAIRS_PER_FEATURE = 3000, 20  # the larger of these is enough to choose on


def choose(plan: Matching, measured: Rows, reference: Rows, codes: Array | None) -> tuple[Any, str]:
    """The unfitted bridge and the score that rank held-out pairs best. ``codes`` are identities."""
    if plan.bridge is not None and plan.score != "auto" and not _tunes_ridge(plan.bridge):
        return plan.bridge, plan.score
    n = measured.shape[0]
    most = max(_MOST_PAIRS, _PAIRS_PER_FEATURE * max(measured.shape[1], reference.shape[1]))
    rows = slice(None, None, max(n // most, 1))
    plan, y, x = plan.in_coordinates(np.asarray(measured[rows]), np.asarray(reference[rows]))
    on_grid = [GridBridge(), GridBridge(np.inf)] if plan.one_grid else []
    bridges = [*on_grid, CCA()] if plan.bridge is None else [plan.bridge]
    with serial_blas():
        losses = _validate(plan, bridges, y, x, _groups(x, None if codes is None else codes[rows]))
        usual = -1, _RIDGE_SHARES[0], plan.scores(bridges[-1])[0]
        place, share, score = _winner(losses) if losses else usual
        bridge = bridges[place]
        if not _tunes_ridge(bridge):
            return bridge, score
        every_pair = (y, x) if len(y) == n else (measured, reference)
        first, second, _ = _views(bridge, *every_pair, plan.hidden)
    ridges = tuple(view.ridge for view in _with_share(bridge, first, second, share))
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
    plan: Matching, bridges: list[Any], y: Array, x: Array, groups: Array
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
        losses = {}
        try:
            for share, space in _spaces(plan, bridges[place], y[~held], x[~held]):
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


def _spaces(plan: Matching, bridge: Any, y: Array, x: Array) -> Iterator[tuple[float, Space]]:
    """The space of each score to try, under each share of the bridge's ridge."""
    scores = plan.scores(bridge)
    if not _tunes_ridge(bridge):
        fitted = fit_bridge(bridge, y, x, plan.hidden)
        yield from ((1.0, space_of(fitted, score)) for score in scores)
        return
    measured, reference, cross = _views(bridge, y, x, plan.hidden)
    for share in _RIDGE_SHARES:
        first, second = _with_share(bridge, measured, reference, share)
        solution = Canonical.solve(first, second, cross, bridge.n_components)
        yield from ((share, canonical_space(solution, score)) for score in scores)


def _views(bridge: CCA, y: Rows, x: Rows, hidden: tuple[int, int]) -> tuple[View, View, Array]:
    if bridge.n_components is not None:
        check_count(bridge.n_components, "n_components")
    pairs = replace(Sample.of([y, x]), hidden=hidden)
    first, second = map(as_ridge, per_view(bridge.ridge, "ridge"), pairs.widths)
    return split_views(pairs, (first, second), bridge._pca())


def _with_share(bridge: CCA, measured: View, reference: View, share: float) -> list[View]:
    """The two views, with a share of each ridge that was "auto"."""
    return [
        replace(view, ridge=view.ridge * share) if isinstance(given, str) else view
        for given, view in zip(per_view(bridge.ridge, "ridge"), (measured, reference), strict=True)
    ]
