"""Honest scores for identification: by a protocol on pairs, or on a given gallery."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastcross.bridges.linear import CCA
from fastcross.data.arrays import Array
from fastcross.data.finite import Inputs, check_finite
from fastcross.data.ids import as_ids
from fastcross.data.labels import encode_labels, join_labels
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import as_rows, as_target
from fastcross.data.seeds import as_generator
from fastcross.evaluation.folds import split
from fastcross.identification.choice import same_rows
from fastcross.identification.gallery import Gallery, probe_points
from fastcross.identification.matcher import CrossMatcher
from fastcross.identification.matching import Matching
from fastcross.identification.protocols import Study, fold_trials, leave_pair_out, training_gallery
from fastcross.identification.results import Identification
from fastcross.identification.trials import Trial
from fastcross.linalg.ridge import per_view
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.threads import serial_blas

PROTOCOLS = ("folds", "leave-pair-out", "training-gallery")
_MOST_IDENTITIES = {"leave-pair-out": 3_000, "training-gallery": 20_000}


def evaluate_identification(
    matcher: CrossMatcher, measured: Any, reference: Any, *, ids: Any = None, protocol: str = "folds",
    cv: Any = 5, labels: Any = None, random_state: Any = 0,
) -> Identification:  # fmt: skip
    """Rank each pair's reference row for its measured row, under fits that never saw its identity.

    Parameters
    ----------
    matcher : `CrossMatcher`
        Only its parameters are used.
    measured, reference : the pairs, as rows or stacks of images
    ids : the identity of each pair
        By default all differ. Copies of a reference row then tie, share a fold, and get a warning.
    protocol : "folds", "leave-pair-out" or "training-gallery"
        "folds" searches among each fold's held-out identities. "leave-pair-out" meets every other
        identity under a fit without both, which gives a full-size gallery. "training-gallery" is
        the thesis's protocol: it leaks, and its result carries the score of shuffled pairs.
    cv : a count, or for "folds" a scikit-learn splitter or a list of (train, test) rows
        Identities are dealt into this many groups in turn. Under the other two protocols,
        whatever is "auto" is chosen without the groups of the held-out identities.
    labels : the class of each pair, for the mean average precision
    random_state : seeds the shuffle of "training-gallery"
    """
    check_choice(protocol, "protocol", PROTOCOLS)
    rows, target = as_rows(measured, "measured"), as_target(reference)[0]
    check_same_length(measured=rows, reference=target)
    plan = Matching.of(_checked(matcher).bridge, matcher.score, measured, reference, rows, target)
    if plan.frozen:
        raise ValueError(
            "a frozen bridge cannot be refitted without each fold: use evaluate_gallery"
        )
    n = rows.shape[0]
    codes = np.arange(n) if ids is None else _by_first_row(as_ids(ids, "ids", measured=rows))
    classes = None if labels is None else encode_labels(as_ids(labels, "labels", measured=rows))[1]
    size = _check_size(int(codes.max()) + 1, protocol)
    if protocol != "folds":
        cv = check_count(cv, "cv")
    with Inputs(measured=rows, reference=target), serial_blas():
        plan, y, x = plan.in_coordinates(rows, target)
        y, x = (np.asarray(view, None if protocol == "folds" else np.float64) for view in (y, x))
        check_finite(y, "measured")
        check_finite(x, "reference")
        study = Study(plan, y, x, codes, named=ids is not None)
        groups = codes if ids is not None else _copies(x)
        if protocol == "folds":
            splits = _splits(cv, measured, codes, groups, classes)
            tested = np.concatenate([test for _, test in splits])
            return _collected(protocol, fold_trials(study, splits, classes), tested)
        whole = partial(Identification, protocol, rows=np.arange(n), gallery_sizes=np.full(n, size))
        if protocol == "leave-pair-out":
            return whole(leave_pair_out(study, cv))
        study = _allowing_trivial(study)
        shuffled = replace(study, measured=y[as_generator(random_state).permutation(n)])
        return whole(training_gallery(study, cv), shuffled=whole(training_gallery(shuffled, cv)))


def evaluate_gallery(
    matcher: CrossMatcher, probes: Any, gallery: Any = None, *, ids: Any = None,
    gallery_ids: Any = None, labels: Any = None, gallery_labels: Any = None,
) -> Identification:  # fmt: skip
    """Score a fitted matcher on probes and a gallery, whose identities it should not have trained on.

    Parameters
    ----------
    probes : measured rows
    gallery : reference rows; by default, the gallery that the matcher has enrolled
    ids, gallery_ids : the identities of the probes and of the entries
        Unless both are known, probe i is paired with entry i. A probe whose identity is not in
        the gallery is a stranger: it has no rank, and counts in verification and open-set search.
    labels, gallery_labels : classes for the mean average precision, paired in the same way
    """
    rows, space = _checked(matcher)._probe_rows(probes), matcher._space
    if gallery is None:
        if gallery_ids is not None:
            raise ValueError(
                "gallery_ids is given without gallery: the enrolled entries have their ids"
            )
        enrolled = matcher._enrolled()
        entries, gallery_ids = enrolled.points, enrolled.ids
    else:
        entries = matcher._gallery_rows(gallery)
    if ids is None and gallery_ids is None:
        gallery_ids = np.arange(entries.shape[0])
    ids, gallery_ids = _for_both(ids, gallery_ids, "ids", rows, entries)
    classes = None
    if labels is not None or gallery_labels is not None:
        both = _for_both(labels, gallery_labels, "labels", rows, entries)
        codes = encode_labels(join_labels(*both))[1]
        classes = codes[: len(ids)], codes[len(ids) :]
    with Inputs(probes=rows, gallery=entries):
        if gallery is not None:
            enrolled = Gallery.of(space, entries, gallery_ids)
        trial = Trial.of(probe_points(space, rows), enrolled.here(), ids, space.score, classes)
    return _collected("given gallery", [trial], np.flatnonzero(trial.places >= 0))


def _checked(matcher: Any) -> CrossMatcher:
    if not isinstance(matcher, CrossMatcher):
        raise ValueError(f"matcher must be a CrossMatcher, not {matcher!r}")
    return matcher


def _for_both(first: Any, second: Any, name: str, probes: Any, gallery: Any) -> tuple[Array, Array]:
    """Labels of the probes and of the entries, either of which may stand for both."""
    if (first is None or second is None) and probes.shape[0] != gallery.shape[0]:
        raise ValueError(
            f"probes has {probes.shape[0]} rows and gallery has {gallery.shape[0]}, so they are "
            f"not pairs: give both {name} and gallery_{name}"
        )
    return (
        as_ids(second if first is None else first, name, probes=probes),
        as_ids(first if second is None else second, f"gallery_{name}", gallery=gallery),
    )


def _collected(protocol: str, trials: list[Trial], rows: Array) -> Identification:
    ranks = np.concatenate([trial.ranks for trial in trials])
    sizes = np.concatenate([np.full(len(trial.ranks), trial.gallery.size) for trial in trials])
    order = np.argsort(rows, kind="stable")
    return Identification(protocol, ranks[order], rows[order], sizes[order], None, tuple(trials))


def _by_first_row(ids: Array) -> Array:
    """Numbers for identities that do not depend on their names."""
    codes = encode_labels(ids)[1]
    return np.argsort(np.argsort(np.unique(codes, return_index=True)[1]))[codes]


def _check_size(size: int, protocol: str) -> int:
    if size < 4:
        raise ValueError(f"evaluation needs at least 4 identities, but there are {size}")
    if size > _MOST_IDENTITIES.get(protocol, size):
        raise ValueError(
            f"protocol={protocol!r} takes at most {_MOST_IDENTITIES[protocol]:,} identities, as its "
            f"work grows with their square, but there are {size:,}: use protocol='folds'"
        )
    return size


def _copies(reference: Array) -> Array:
    """A group for each distinct row. One left in training would give its held-out copy away."""
    groups = _by_first_row(same_rows(reference))
    repeats = np.flatnonzero(groups != np.arange(len(groups)))
    if len(repeats):
        warnings.warn(
            f"rows {groups[repeats[0]]} and {repeats[0]} of reference are the same, but count as two "
            "identities, which tie: pass ids to say who is who",
            stacklevel=3,
        )
    return groups


def _dealt(cv: Any, codes: Array, groups: Array) -> list[tuple[Array, Array]]:
    most, of = (int(codes.max()) + 1) // 2, "for each fold's gallery to hold two identities"
    if check_count(cv, "cv", most, of) < 2:
        raise ValueError("cv must be at least 2, to leave identities to train on")
    folds = (groups if groups.max() + 1 >= 2 * cv else codes) % cv
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(cv)]


def _splits(
    cv: Any, measured: Any, codes: Array, groups: Array, classes: Array | None
) -> list[tuple[Array, Array]]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        return _dealt(cv, codes, groups)
    routing = getattr(cv, "get_metadata_routing", None)
    # scikit-learn's splitters warn of groups that they do not use.
    takes_groups = routing is None or routing().consumes("split", ["groups"])
    labels = codes if classes is None else classes
    folds = split(cv, measured, labels, groups if takes_groups else None)
    splits = [(fold.training_rows(len(codes)), fold.test) for fold in folds]
    for fold, (train, test) in enumerate(splits):
        shared = test[np.isin(codes[test], codes[train])]
        if len(shared):
            raise ValueError(
                f"cv puts the identity of row {shared[0]} on both sides of fold {fold}: "
                "use a count, or a splitter of groups such as GroupKFold"
            )
        if len(np.unique(codes[test])) < 2 or len(train) < 2:
            raise ValueError(
                f"fold {fold} of cv needs two identities to search among and two pairs to train on"
            )
    return splits


def _allowing_trivial(study: Study) -> Study:
    """The thesis keeps every component, where `CCA` refuses ridge=0. The least ridge is the same fit.

    It goes only where it is needed: in a tall view it would blow up a feature that is constant in
    a fold.
    """
    bridge = study.plan.bridge
    if not isinstance(bridge, CCA) or any(np.any(r != 0) for r in per_view(bridge.ridge, "ridge")):
        return study
    try:
        study.fit(study.codes != np.bincount(study.codes).argmax())  # the smallest training set
    except UnsolvableError:
        widths = np.array([study.measured.shape[1], study.reference.shape[1]])
        ridges = np.where(widths == widths.max(), np.finfo(np.float64).tiny, 0.0)
        bridge = CCA(bridge.n_components, tuple(ridges), bridge.pca)
        return replace(study, plan=replace(study.plan, bridge=bridge))
    return study
