"""Choosing what a matcher leaves to "auto", by validation within the training pairs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import CCA
from fastcross.bridges.part import BridgePart
from fastcross.bridges.regression import Canonical
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import take
from fastcross.identification.gallery import entry_points, probe_points
from fastcross.identification.matching import Matching, bridge_space
from fastcross.identification.metrics import Space
from fastcross.kernels.ranks import own_ranks
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.choice import Judged, first_within_error
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.subset import Subset
from fastcross.linalg.ties import HiddenTieError
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.threads import run_tasks

Candidate = tuple[int, float, str]  # the index of a bridge, a share of its ridge, and a metric

_GRID_BRIDGES = BridgePart.of(GridBridge()), BridgePart.of(GridBridge(np.inf))
# The ridge that predicts best blurs the detail that tells identities apart, so less is tried too.
_RIDGE_SHARES = (0.1, 0.01, 1.0)
_FOLDS = 3
_FEWEST_IDENTITIES = 9
_ENOUGH_PROBES = 500
_MOST_PAIRS, _PAIRS_PER_FEATURE = 3000, 20  # the larger of these is enough to choose on


def choose(plan: Matching, measured: Rows, reference: Rows, codes: Array | None) -> Matching:
    """The plan with the bridge and the metric that rank held-out pairs best.

    ``codes`` are the pairs' identities, if they are known.
    """
    if plan.bridge.frozen or (plan.metric != "auto" and not _tunes_ridge(plan)):
        return replace(plan, metric=plan.metrics[0])
    count, width = measured.shape[0], max(measured.shape[1], reference.shape[1])
    most = max(_MOST_PAIRS, _PAIRS_PER_FEATURE * width)
    rows = (
        np.arange(count) if count <= most else np.sort(np.argsort(row_hashes([reference]))[:most])
    )
    some = [
        np.asarray(view) if count <= most else take(view, rows) for view in (measured, reference)
    ]

    def choose_on(given: Matching, y: Rows, x: Rows) -> Matching:
        y, x = np.asarray(y), np.asarray(x)
        named = _identities(x, None if codes is None else codes[rows])
        grids = _GRID_BRIDGES if plan.open_kind and plan.may_share_grid else ()
        plans = [replace(given, bridge=part, open_kind=False) for part in (*grids, plan.bridge)]
        ridges: tuple[Ridge, ...] = ()
        if _tunes_ridge(plan):
            pairs = (y, x, named) if count <= most else (measured, reference, codes)
            ridges = tuple(view.ridge for view in plans[-1].canonical_views(*pairs)[:2])
        judged = Subset.at(np.arange(len(y)), [y, x], None, named, 0).ordered().judged
        losses = _validate(plans, ridges, judged.views[0], judged.views[1], _by_distance(judged))
        index, share, metric = (
            _winner(losses) if losses else (-1, _RIDGE_SHARES[0], plan.metrics[0])
        )
        best = plans[index]
        if _tunes_ridge(best):
            best = best.with_ridge(_with_share(best, ridges, share))
        return replace(best, metric=metric, hidden=plan.hidden)

    with serial_blas(), plan.threads():
        try:
            return choose_on(*plan.in_coordinates(*some))
        except HiddenTieError:
            return choose_on(plan, *some)


def _winner(losses: dict[Candidate, Array]) -> Candidate:
    """The earliest candidate within one standard error of the best, so that luck decides less."""
    return list(losses)[first_within_error(np.array(list(losses.values())))]


def _tunes_ridge(plan: Matching) -> bool:
    return plan.bridge.is_a(CCA) and plan.has_auto_ridge


def _identities(reference: Array, codes: Array | None) -> Array | None:
    """Without ``codes``, pairs with the same reference row are one identity. None if all differ."""
    codes = same_rows(reference) if codes is None else codes
    return codes if len(np.unique(codes)) < len(codes) else None


def _by_distance(judged: Judged) -> Array:
    """Number the groups by their distance from the mean, which no order of rows changes."""
    reference = judged.views[1]
    if len(reference) > reference.shape[1]:
        return judged.groups
    centred = reference - reference.mean(axis=0)  # in one unit, as the view may be in coordinates
    means = np.bincount(judged.codes, np.vecdot(centred, centred)) / np.bincount(judged.codes)
    return np.argsort(np.argsort(means, kind="stable"))[judged.codes]


def same_rows(rows: Array) -> Array:
    """A number from 0 for each row, which only its copies share."""
    values, codes = np.unique(rows[:, 0], return_inverse=True)
    if len(values) == len(rows):
        return codes
    rows = np.ascontiguousarray(rows + 0)  # -0.0 becomes 0.0
    return np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], return_inverse=True)[1]


def _validate(
    plans: list[Matching], ridges: tuple[Ridge, ...], y: Array, x: Array, groups: Array
) -> dict[Candidate, Array]:
    """The log ranks of held-out pairs, under each candidate that every fold can fit."""
    if groups.max() + 1 < _FEWEST_IDENTITIES:
        return {}

    def run(task: tuple[int, int]) -> dict[Candidate, Array]:
        index, fold = task
        held = groups % _FOLDS == fold
        tested = np.flatnonzero(held)
        tested = tested[np.argsort(groups[tested])]
        tested = tested[:: max(len(tested) // _ENOUGH_PROBES, 1)]
        own = np.unique(groups[tested], return_inverse=True)[1]
        probes, entries, losses = y[tested], x[tested], {}
        too_few_pairs = UnsolvableError if plans[index].bridge.native else ValueError
        try:
            for share, space in _spaces(plans[index], ridges, y[~held], x[~held]):
                ranks = own_ranks(
                    probe_points(space, probes), entry_points(space, entries), own, own
                )
                losses[index, share, space.metric] = np.log(ranks[0])
        except too_few_pairs:
            return {}
        return losses

    folds = min(-(-_ENOUGH_PROBES * _FOLDS // len(y)), _FOLDS)
    losses: dict[Candidate, list[Array]] = {}
    for found in run_tasks(run, list(product(range(len(plans)), range(folds)))):
        for candidate, loss in found.items():
            losses.setdefault(candidate, []).append(loss)
    return {key: np.concatenate(parts) for key, parts in losses.items() if len(parts) == folds}


def _spaces(
    plan: Matching, ridges: tuple[Ridge, ...], y: Array, x: Array
) -> Iterator[tuple[float, Space]]:
    """The space of each metric to try, under each share of the ``ridges`` that predict best."""
    if not _tunes_ridge(plan):
        model = plan.solve(y, x)
        yield from ((1.0, bridge_space(model, metric)) for metric in plan.metrics)
        return
    *views, cross = plan.with_ridge(ridges).canonical_views(y, x)
    for share in _RIDGE_SHARES:
        shares = _with_share(plan, ridges, share)
        measured, reference = (replace(v, ridge=r) for v, r in zip(views, shares, strict=True))
        model = Canonical.solve(measured, reference, cross, plan.bridge.estimator.n_components)
        yield from ((share, bridge_space(model, metric)) for metric in plan.metrics)


def _with_share(plan: Matching, ridges: tuple[Ridge, ...], share: float) -> tuple[Ridge, ...]:
    """A share of each ridge that was "auto"."""
    return tuple(
        ridge * share if isinstance(given, str) else ridge
        for given, ridge in zip(plan.ridges, ridges, strict=True)
    )
