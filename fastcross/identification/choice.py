"""Choosing what a matcher leaves to "auto", by validation within the training pairs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import CCA
from fastcross.bridges.part import BridgePart
from fastcross.bridges.regression import Canonical
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import take
from fastcross.data.finite import check_result
from fastcross.identification.correction import MOST_LANDMARKS, error_left
from fastcross.identification.gallery import entry_points, probe_points
from fastcross.identification.matching import Matching, bridge_space
from fastcross.identification.metrics import Space
from fastcross.kernels.ranks import own_ranks
from fastcross.kernels.screening import row_hashes
from fastcross.kernels.search import top_k
from fastcross.linalg.choice import Judged, first_within_error
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.subset import Subset
from fastcross.linalg.ties import HiddenTieError
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.threads import run_tasks

_GRID_BRIDGES = BridgePart.of(GridBridge()), BridgePart.of(GridBridge(np.inf))
# The ridge that predicts best blurs the detail that tells identities apart, so less is tried too.
_RIDGE_SHARES = (0.1, 0.01, 1.0)
_FOLDS = 3
_FEWEST_IDENTITIES = 9
_ENOUGH_PROBES = 500
_MOST_PAIRS, _PAIRS_PER_FEATURE = 3000, 20  # the larger of these is enough to choose on
_NEIGHBORS = 10
# A kernel correction slows the fit and each probe, so a small trial of it must remove 5% of the error.
# On sentence embeddings the trial removed 12 to 18%. There it added no recall at 2.6 pairs a feature,
# where the linear fit leaves little to learn from.
_MOST_ERROR_LEFT, _PAIRS_TO_CORRECT = 0.95, 4
_TRIAL_LANDMARKS = 1500


class Candidate(NamedTuple):
    bridge: int  # its index among those tried
    share: float  # of its ridge
    metric: str


class Losses(NamedTuple):
    """Of each held-out pair."""

    log_rank: Array
    missed: Array  # the share of its nearest reference rows, if "neighbors" competes; else 0
    identity: Array  # whose pairs count as one observation


def choose(plan: Matching, measured: Rows, reference: Rows, codes: Array | None) -> Matching:
    """The plan with the bridge and the metric that rank held-out pairs best.

    ``codes`` are the pairs' identities, if they are known.
    """
    may_correct = plan.metric == "neighbors" and plan.landmarks is None
    if plan.bridge.frozen or not (plan.metric == "auto" or _tunes_ridge(plan) or may_correct):
        return replace(plan, metric=plan.metrics[0])
    count, width = measured.shape[0], max(measured.shape[1], reference.shape[1])
    most = max(_MOST_PAIRS, _PAIRS_PER_FEATURE * width)
    rows = np.arange(count) if count <= most else _evenly_spread(reference, most)
    some = [
        np.asarray(view) if count <= most else take(view, rows) for view in (measured, reference)
    ]
    for view in some:
        check_result(view)

    def choose_on(given: Matching, y: Rows, x: Rows) -> Matching:
        """On the rows in features or in coordinates, with the ``given`` plan for that form."""
        y, x = np.asarray(y), np.asarray(x)
        named = _identities(x, None if codes is None else codes[rows])
        on_grid = plan.no_bridge_given and plan.may_share_grid and plan.metric != "neighbors"
        grids = _GRID_BRIDGES if on_grid else ()
        plans = [
            replace(given, bridge=part, no_bridge_given=False) for part in (*grids, plan.bridge)
        ]
        ridges: tuple[Ridge, ...] = ()
        if _tunes_ridge(plan):
            pairs = (y, x, named) if count <= most else (measured, reference, codes)
            ridges = tuple(view.ridge for view in plans[-1].canonical_views(*pairs)[:2])
        judged = Subset.at(np.arange(len(y)), [y, x], None, named, 0).ordered().judged
        trial = judged.views[0], judged.views[1], _by_distance(judged)  # the views, and groups
        # Where an identity has several reference rows, those are a row's neighbours, and rank judges them.
        one_row_each = named is None or len(np.unique(named)) > same_rows(x).max()
        neighbors = plan.no_bridge_given and plan.metric == "auto" and one_row_each
        if plan.metric == "neighbors":
            index, share, metric = -1, 1.0, plan.metric
        elif losses := _validate(plans, ridges, *trial, neighbors):
            index, share, metric = _winner(losses)
        else:
            index, share, metric = -1, _RIDGE_SHARES[0], plan.metrics[0]
        best = plans[index]
        if _tunes_ridge(best):
            best = best.with_ridge(_with_share(best, ridges, share))
        enough = count >= _PAIRS_TO_CORRECT * plan.schemas[0].width
        if best.landmarks is None and metric == "neighbors" and enough and _is_curved(best, *trial):
            best = replace(best, landmarks=min(count, MOST_LANDMARKS))
        return replace(best, metric=metric, hidden=plan.hidden)

    with serial_blas(), plan.threads():
        try:
            return choose_on(*plan.in_coordinates(*some))
        except HiddenTieError:
            return choose_on(plan, *some)


def _evenly_spread(rows: Rows, count: int) -> Array:
    """So many indices, evenly along the first feature. No unit, origin or order of rows changes them."""
    order = np.lexsort((row_hashes([rows]), np.asarray(rows[:, :1])[:, 0]))
    return np.sort(order[np.linspace(0, len(order) - 1, count).astype(np.intp)])


def _winner(losses: dict[Candidate, Losses]) -> Candidate:
    """The earliest candidate whose log rank is within one standard error of the best.

    "neighbors" takes its place if that is better by more, once missed neighbours count too.
    """
    rivals = [candidate for candidate in losses if candidate.metric != "neighbors"]
    identities = np.unique(losses[rivals[0]].identity, return_inverse=True)[1]
    log_ranks = np.array([losses[rival].log_rank for rival in rivals])
    best = rivals[first_within_error(log_ranks, identities)]
    last = [best, *(candidate for candidate in losses if candidate not in rivals)]
    both = np.array([losses[candidate].log_rank + losses[candidate].missed for candidate in last])
    return last[first_within_error(both, identities)]


def _is_curved(plan: Matching, y: Array, x: Array, groups: Array) -> bool:
    """Whether a kernel correction pays, on a third of the pairs."""
    if groups.max() + 1 < _FEWEST_IDENTITIES:
        return False
    held = groups % _FOLDS == 0
    pairs = y[~held], x[~held]
    try:
        bridge = plan.solve(*pairs)
    except UnsolvableError:
        return False
    assert isinstance(bridge, Canonical)
    return error_left(bridge, pairs, (y[held], x[held]), _TRIAL_LANDMARKS) < _MOST_ERROR_LEFT


def shared_neighbors(found: Array, wanted: Array) -> Array:
    """The share of each row of distinct indices that the same row of ``found`` has too."""
    both = np.sort(np.hstack([found, wanted]), axis=1)
    return np.asarray((both[:, 1:] == both[:, :-1]).sum(axis=1) / wanted.shape[1])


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
        return replace(judged, views=(reference,)).groups  # a pipeline may ignore measured features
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
    plans: list[Matching], ridges: tuple[Ridge, ...], y: Array, x: Array, groups: Array,
    neighbors: bool,
) -> dict[Candidate, Losses]:  # fmt: skip
    """The losses of held-out pairs, under each candidate that every fold can fit."""
    if groups.max() + 1 < _FEWEST_IDENTITIES:
        return {}

    def run(task: tuple[int, int]) -> dict[Candidate, Losses]:
        index, fold = task
        held = groups % _FOLDS == fold
        tested = np.flatnonzero(held)
        tested = tested[np.argsort(groups[tested])]
        tested = tested[:: max(len(tested) // _ENOUGH_PROBES, 1)]
        own = np.unique(groups[tested], return_inverse=True)[1]
        probes, entries, losses = y[tested], x[tested], {}
        too_few_pairs = UnsolvableError if plans[index].bridge.native else ValueError
        k = min(_NEIGHBORS, len(tested) // 4) if neighbors else 0
        wanted = top_k(entries, entries, k)[1] if k else None
        try:
            for share, space in _spaces(plans[index], ridges, y[~held], x[~held], neighbors):
                points = probe_points(space, probes), entry_points(space, entries)
                log_ranks, missed = np.log(own_ranks(*points, own, own)[0]), np.zeros(len(own))
                if wanted is not None:
                    missed = 1 - shared_neighbors(top_k(*points, k)[1], wanted)
                candidate = Candidate(index, share, space.metric)
                losses[candidate] = Losses(log_ranks, missed, groups[tested])
        except too_few_pairs:
            return {}
        return losses

    folds = min(-(-_ENOUGH_PROBES * _FOLDS // len(y)), _FOLDS)
    losses: dict[Candidate, list[Losses]] = {}
    for found in run_tasks(run, list(product(range(len(plans)), range(folds)))):
        for candidate, loss in found.items():
            losses.setdefault(candidate, []).append(loss)
    return {key: Losses(*np.hstack(parts)) for key, parts in losses.items() if len(parts) == folds}


def _spaces(
    plan: Matching, ridges: tuple[Ridge, ...], y: Array, x: Array, neighbors: bool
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
        metrics = (*plan.metrics, "neighbors") if neighbors and share == 1 else plan.metrics
        yield from ((share, bridge_space(model, metric)) for metric in metrics)


def _with_share(plan: Matching, ridges: tuple[Ridge, ...], share: float) -> tuple[Ridge, ...]:
    """A share of each ridge that was "auto"."""
    return tuple(
        ridge * share if isinstance(given, str) else ridge
        for given, ridge in zip(plan.ridges, ridges, strict=True)
    )
