"""Honest scores for identification: by a protocol on pairs, or on a given gallery."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from fastcross.bridges.linear import CCA
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import without_rows
from fastcross.data.finite import Inputs, check_finite
from fastcross.data.ids import as_ids
from fastcross.data.labels import encode_labels, join_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows, as_target
from fastcross.data.schema import Schema
from fastcross.data.seeds import Seed, as_generator
from fastcross.estimator import thawed
from fastcross.evaluation.folds import CV, split
from fastcross.identification.choice import same_rows
from fastcross.identification.gallery import Gallery, probe_points
from fastcross.identification.matcher import CrossMatcher, enrolled
from fastcross.identification.matching import Matching
from fastcross.identification.protocols import Study, fold_trials, leave_pair_out, training_gallery
from fastcross.identification.results import Identification
from fastcross.identification.trials import Trial
from fastcross.linalg.ties import HiddenTieError
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_choice, check_count

PROTOCOLS = ("folds", "leave-pair-out", "training-gallery")
_MOST_IDENTITIES = {"leave-pair-out": 3_000, "training-gallery": 20_000}


def evaluate_identification(
    matcher: CrossMatcher, measured: Data, reference: Data, *, ids: Data = None, protocol: str = "folds",
    cv: CV = 5, labels: Data = None, random_state: Seed = 0,
) -> Identification:  # fmt: skip
    """Rank each pair's reference row for its measured row, under fits that never saw its identity.

    Parameters
    ----------
    matcher : CrossMatcher
        Only its parameters are used. Outliers are found once, among all the pairs. They train no
        fold, and only "folds" tests them.
    measured : array-like of shape (n_samples, n_measured_features)
        The measured view of the pairs.
    reference : array-like of shape (n_samples, n_reference_features)
        Their reference view.
    ids : array-like of shape (n_samples,), default=None
        The identity of each pair. None makes all differ; copies of a reference row then tie, and
        get a warning.
    protocol : {"folds", "leave-pair-out", "training-gallery"}, default="folds"
        Which gallery a probe is searched in.

        - "folds" searches among its fold's held-out identities.
        - "leave-pair-out" meets every other identity under a fit without both, which gives a
          gallery of full size. It takes up to 3,000 identities.
        - "training-gallery" searches among the training rows and its own, as the thesis does. That
          leaks, so the result carries the score of shuffled pairs.
    cv : int, splitter or iterable of (train, test) indices, default=5
        Identities are dealt in turn into this many groups, which are the folds of "folds". The
        other protocols take only a number, and choose each "auto" without the groups of the
        held-out identities.
    labels : array-like of shape (n_samples,), default=None
        The class of each pair, for the mean average precision.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the shuffle of "training-gallery".

    Returns
    -------
    Identification
        The ranks, and the curves that follow from them.

    See Also
    --------
    evaluate_gallery : Score a fitted matcher.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, sections 6.6 and 6.7.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CrossMatcher, evaluate_identification
    >>> rng = np.random.default_rng(0)
    >>> photos = rng.normal(size=(60, 12, 10))
    >>> sketches = 0.6 * photos + rng.normal(0, 0.5, photos.shape)
    >>> evaluate_identification(CrossMatcher(), sketches, photos, cv=2)
    Identification(folds: rank-1 100.0%, rank-5 100.0%, chance 3.3%; 60 probes, gallery of 30)
    """
    check_choice(protocol, "protocol", PROTOCOLS)
    if thawed(_checked(matcher).bridge)[1]:
        raise ValueError(
            "a frozen bridge cannot be refitted without each fold: use evaluate_gallery"
        )
    measured, reference, ids, labels = aligned(
        measured=measured, reference=reference, ids=ids, labels=labels
    )
    rows, target = as_rows(measured, "measured"), as_target(reference)[0]
    check_same_length(measured=rows, reference=target)
    schemas = Schema.of(measured, rows), Schema.of(reference, target)
    plan = Matching.of(matcher.bridge, matcher.metric, matcher.landmarks, schemas, rows, reference)
    if protocol != "folds" and plan.landmarks is None:  # a correction has no downdate
        plan = replace(plan, landmarks=0)
    n = rows.shape[0]
    codes = np.arange(n) if ids is None else by_first_row(as_ids(ids, "ids", measured=rows))
    classes = None if labels is None else encode_labels(as_ids(labels, "labels", measured=rows))[1]
    _check_size(int(codes.max()) + 1, protocol)
    dtype = None if protocol == "folds" else np.float64

    def study_of(plan: Matching, y: Rows, x: Rows) -> Study:
        return Study(plan, np.asarray(y, dtype), np.asarray(x, dtype), codes, ids is not None)

    with Inputs(measured=rows, reference=target), serial_blas(), plan.threads():
        screening = plan.screening(rows, target)
        outliers = screening.outliers if screening else np.empty(0, np.intp)
        kept = np.arange(n)
        if len(outliers) and protocol != "folds":  # their folds are downdates of one set of pairs
            kept = np.delete(kept, outliers)
            rows, target = without_rows(rows, outliers), without_rows(target, outliers)
            codes = by_first_row(codes[kept])
        study = study_of(*plan.in_coordinates(rows, target))
        check_finite(study.measured, "measured")
        check_finite(study.reference, "reference")
        groups = codes if ids is not None else _copies(study.reference)
        if protocol == "folds":
            splits = identity_splits(cv, measured, codes, groups, classes)
            splits = [(train[~np.isin(train, outliers)], test) for train, test in splits]
            run = partial(_by_folds, splits, classes)
        elif protocol == "leave-pair-out":
            run = partial(_by_pairs, check_count(cv, "cv"))
        else:
            shuffle = as_generator(random_state).permutation(len(kept))
            run = partial(_by_training_gallery, check_count(cv, "cv"), shuffle)
        try:
            result = run(study)
        except HiddenTieError:
            result = run(study_of(plan, rows, target))
    return replace(result, rows=kept[result.rows])


def _by_folds(
    splits: list[tuple[Array, Array]], classes: Array | None, study: Study
) -> Identification:
    tested = np.concatenate([test for _, test in splits])
    return _collected("folds", fold_trials(study, splits, classes), tested)


def _by_pairs(cv: int, study: Study) -> Identification:
    return _among_all("leave-pair-out", leave_pair_out(study, cv), study)


def _by_training_gallery(cv: int, shuffle: Array, study: Study) -> Identification:
    study = _allowing_trivial(study)
    true, shuffled = (
        _among_all("training-gallery", training_gallery(pairs, cv), study)
        for pairs in (study, replace(study, measured=study.measured[shuffle]))
    )
    return replace(true, shuffled=shuffled)


def _among_all(protocol: str, ranks: Array, study: Study) -> Identification:
    return Identification(protocol, ranks, np.arange(len(ranks)), np.full(len(ranks), study.size))


def evaluate_gallery(
    matcher: CrossMatcher, probes: Data, gallery: Data = None, *, ids: Data = None,
    gallery_ids: Data = None, labels: Data = None, gallery_labels: Data = None,
) -> Identification:  # fmt: skip
    """Score a fitted matcher on given probes and a given gallery.

    The matcher should not have been fitted on their identities, which this cannot check.

    Parameters
    ----------
    matcher : CrossMatcher
        A fitted matcher, which is left as it is.
    probes : array-like of shape (n_probes, n_measured_features)
        Rows of the measured view, or a stack of images.
    gallery : array-like of shape (n_entries, n_reference_features), default=None
        Rows of the reference view. None takes the gallery that the matcher has enrolled.
    ids : array-like of shape (n_probes,), default=None
        The identity of each probe. One that is not in the gallery is a stranger: it has no rank,
        and counts in verification and open-set search.
    gallery_ids : array-like of shape (n_entries,), default=None
        The identity of each row of `gallery`. Unless the identities of both probes and entries are
        known, probe i is paired with entry i.
    labels : array-like of shape (n_probes,), default=None
        The class of each probe, for the mean average precision.
    gallery_labels : array-like of shape (n_entries,), default=None
        The class of each entry. If only one of the two is given, probe i has the class of entry i.

    Returns
    -------
    Identification
        The ranks, and the curves that follow from them.

    See Also
    --------
    evaluate_identification : Refit the matcher in folds.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CrossMatcher, evaluate_gallery
    >>> rng = np.random.default_rng(0)
    >>> photos = rng.normal(size=(60, 12, 10))
    >>> sketches = 0.6 * photos + rng.normal(0, 0.5, photos.shape)
    >>> matcher = CrossMatcher().fit(sketches[:30], photos[:30])
    >>> evaluate_gallery(matcher, sketches[30:], photos[30:]).rank(1)
    1.0
    """
    of_probes = {"probes": probes, "ids": ids, "labels": labels}
    of_gallery = {"gallery": gallery, "gallery_ids": gallery_ids, "gallery_labels": gallery_labels}
    apart = ids is not None and gallery_ids is not None
    if gallery is None or (apart and (labels is None) == (gallery_labels is None)):
        inputs = aligned(**of_probes) + aligned(**of_gallery)
    else:  # probe i goes with entry i
        inputs = aligned(**of_probes, **of_gallery)
    probes, ids, labels, gallery, gallery_ids, gallery_labels = inputs
    rows, space = _checked(matcher).read_probes(probes), matcher.model_
    if gallery is not None:
        entries = matcher.read_gallery(gallery)
    elif gallery_ids is None:
        entries, gallery_ids = enrolled(matcher).points, enrolled(matcher).ids
    else:
        raise ValueError(
            "gallery_ids is given without gallery: the enrolled entries have their ids"
        )
    if ids is None and gallery_ids is None:
        gallery_ids = np.arange(entries.shape[0])
    probe_ids, entry_ids = _for_both(ids, gallery_ids, "ids", rows, entries)
    classes = None
    if labels is not None or gallery_labels is not None:
        both = _for_both(labels, gallery_labels, "labels", rows, entries)
        codes = encode_labels(join_labels(*both))[1]
        classes = codes[: len(probe_ids)], codes[len(probe_ids) :]
    with Inputs(probes=rows, gallery=entries):
        searched = enrolled(matcher) if gallery is None else Gallery.of(space, entries, entry_ids)
        trial = Trial.of(
            probe_points(space, rows), searched.here(), probe_ids, space.metric, classes
        )
    return _collected("given gallery", [trial], np.flatnonzero(trial.indices >= 0))


def _checked(matcher: object) -> CrossMatcher:
    if not isinstance(matcher, CrossMatcher):
        raise ValueError(f"matcher must be a CrossMatcher, not {matcher!r}")
    return matcher


def _for_both(
    first: Data, second: Data, name: str, probes: Rows, gallery: Rows
) -> tuple[Array, Array]:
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


def by_first_row(ids: Array) -> Array:
    """Numbers for identities that do not depend on their names."""
    codes = encode_labels(ids)[1]
    return np.argsort(np.argsort(np.unique(codes, return_index=True)[1]))[codes]


def _check_size(size: int, protocol: str) -> None:
    if size < 4:
        raise ValueError(f"evaluation needs at least 4 identities, but there are {size}")
    if size > _MOST_IDENTITIES.get(protocol, size):
        raise ValueError(
            f"protocol={protocol!r} takes at most {_MOST_IDENTITIES[protocol]:,} identities, as its "
            f"work grows with their square, but there are {size:,}: use protocol='folds'"
        )


def _copies(reference: Array) -> Array:
    """A group for each distinct row. One left in training would give its held-out copy away."""
    groups = by_first_row(same_rows(reference))
    repeats = np.flatnonzero(groups != np.arange(len(groups)))
    if len(repeats):
        warnings.warn(
            f"rows {groups[repeats[0]]} and {repeats[0]} of reference are the same, but count as two "
            "identities, which tie: pass ids to say who is who",
            stacklevel=3,
        )
    return groups


def _dealt(cv: CV, codes: Array, groups: Array) -> list[tuple[Array, Array]]:
    most, of = (int(codes.max()) + 1) // 2, "for each fold's gallery to hold two identities"
    count = check_count(cv, "cv", most, of)
    if count < 2:
        raise ValueError("cv must be at least 2, to leave identities to train on")
    folds = (groups if groups.max() + 1 >= 2 * count else codes) % count
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(count)]


def identity_splits(
    cv: CV, measured: Data, codes: Array, groups: Array, classes: Array | None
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
    if not study.plan.bridge.is_a(CCA) or any(np.any(ridge != 0) for ridge in study.plan.ridges):
        return study
    try:
        study.fit(study.codes != np.bincount(study.codes).argmax())  # the smallest training set
    except UnsolvableError:
        widths = np.array([study.measured.shape[1], study.reference.shape[1]])
        ridges = np.where(widths == widths.max(), np.finfo(np.float64).tiny, 0.0)
        return replace(study, plan=study.plan.with_ridge(tuple(ridges)))
    return study
