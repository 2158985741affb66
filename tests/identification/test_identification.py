import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, KFold

import fastcross
from fastcross import CCA, LMMSE, CrossMatcher, GridBridge, evaluate_identification
from fastcross.identification import protocols
from tests.naive import identification as naive

SCORES = ["euclidean", "estimate", "likelihood", "cosine", "neighbors"]
PROTOCOLS = ["folds", "leave-pair-out", "training-gallery"]
CCA_CASES = {
    "wide, pca": (40, 30, {"ridge": 0.0, "pca": 4}),
    "wide, unequal pca": (40, 30, {"ridge": 2.0, "pca": (3, 6), "n_components": 2}),
    "wide, share": (40, 30, {"ridge": 0.5, "pca": 0.6}),
    "wide, whole": (40, 30, {"ridge": (5.0, 9.0)}),
    "tall": (3, 5, {"ridge": 0.0}),
    "tall, ridge by feature": (4, 3, {"ridge": (np.arange(1.0, 5), 0.3)}),
    "tall, pca": (6, 5, {"ridge": 0.0, "pca": 3}),
    "one wide": (3, 40, {"ridge": 1.0}),
    "as wide as a fold": (12, 13, {"ridge": 3.0}),
    "wide, ridge by feature": (20, 30, {"ridge": (np.arange(1.0, 21), 3.0)}),
}


def refitting(matcher):
    def scores(y, x, probes, gallery):
        found, entries = clone(matcher).fit(y, x).enroll(gallery).search(probes, len(gallery))
        return np.take_along_axis(found, np.argsort(entries), axis=1)

    return scores


def assert_literal(matcher, scorer, y, x, which=PROTOCOLS, ids=None):
    for protocol in which:
        result = evaluate_identification(matcher, y, x, protocol=protocol, cv=3, ids=ids)
        expected = naive.protocol_ranks(scorer, y, x, protocol, ids, cv=3)
        np.testing.assert_array_equal(result.ranks, expected, protocol)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("case", CCA_CASES)
def test_cca_folds_equal_literal_refits(backend, rng, case, score):
    measured, reference, options = CCA_CASES[case]
    y, x = naive.pairs(rng, 14, measured, reference)
    scorer = partial(naive.cca_scores, score=score, **options)
    assert_literal(CrossMatcher(CCA(**options), score), scorer, y, x)


@pytest.mark.parametrize("score", SCORES[1:])
@pytest.mark.parametrize(
    ("width", "ridge"), [(3, 0.5), (3, 0.0), (20, 30.0), (50, (90.0, 200.0)), (50, np.inf)]
)
def test_grid_folds_equal_literal_refits(backend, rng, width, ridge, score):
    y, x = naive.pairs(rng, 14, width, width, noise=np.sqrt(width) / 2)
    scorer = partial(naive.grid_scores, score=score, ridge=ridge)
    assert_literal(CrossMatcher(GridBridge(ridge), score), scorer, y, x)


@pytest.mark.parametrize("bridge", [CCA(ridge=0, pca=8), CCA(ridge=9.0), GridBridge(150.0)])
@pytest.mark.parametrize("score", ["likelihood", "cosine"])
def test_ordinary_folds_are_downdated(backend, rng, monkeypatch, bridge, score):
    refits, fit = [], protocols.Study.fit
    monkeypatch.setattr(protocols.Study, "fit", lambda *given: refits.append(1) or fit(*given))
    y, x = naive.pairs(rng, 40, 90, 90)
    evaluate_identification(CrossMatcher(bridge, score), y, x, protocol="leave-pair-out")
    assert len(refits) < 8  # of 780


@pytest.mark.parametrize("bridge", [None, CCA(pca=4), LMMSE(), GridBridge()])
def test_auto_is_chosen_within_each_fold(rng, bridge):
    y, x = naive.pairs(rng, 11, 30, 30, noise=3)
    assert_literal(CrossMatcher(bridge), refitting(CrossMatcher(bridge)), y, x, PROTOCOLS[1:])
    y, x = naive.pairs(rng, 36, 80, 80, noise=4)
    assert_literal(CrossMatcher(bridge), refitting(CrossMatcher(bridge)), y, x, ["folds"])


def test_held_out_identities_never_help_to_choose(rng, monkeypatch):
    seen, met = {}, []
    settle, losses = protocols.Study.resolved_on, protocols._PairFolds.losses

    def resolved_on(study, train):
        settled = settle(study, train)
        seen[settled] = set(study.codes[train])
        return settled

    def spy(folds, first, others, advance):
        assert not seen[folds.study] & {first, *others}
        met.extend(frozenset((first, other)) for other in others)
        return losses(folds, first, others, advance)

    monkeypatch.setattr(protocols.Study, "resolved_on", resolved_on)
    monkeypatch.setattr(protocols._PairFolds, "losses", spy)
    evaluate_identification(CrossMatcher(), *naive.pairs(rng, 23, 5, 5), protocol="leave-pair-out")
    assert len(met) == len(set(met)) == 23 * 22 // 2


@pytest.mark.parametrize("bridge", [CCA(ridge=1.0, pca=3), CCA(ridge=2.0), GridBridge(5.0)])
@pytest.mark.parametrize("width", [4, 30])
@pytest.mark.filterwarnings("ignore:rows 2 and 7 of reference")
@pytest.mark.parametrize("kind", ["offset", "copies", "constant", "outlier"])
def test_hard_rows_equal_literal_refits(backend, rng, bridge, width, kind):
    y, x = naive.pairs(rng, 10, width, width)
    if kind == "offset":
        y, x = y + 1e9, x - 1e9
    elif kind == "copies":
        x[7], y[5] = x[2], y[4]
    elif kind == "constant":
        x[:, 1], y[:, 0] = 0.1, y[:, 2]
    else:
        y[3], x[3] = 1e9 * y[3], 1e9 * x[3]
    matcher = CrossMatcher(bridge, "likelihood")
    if kind != "outlier":
        return assert_literal(matcher, refitting(matcher), y, x, PROTOCOLS[1:])
    # Only the folds that leave the outlier out are well posed. Its own rank sums just those.
    for protocol in PROTOCOLS[1:]:
        held = np.arange(10) == 3
        ranks = evaluate_identification(matcher, y, x, protocol=protocol).ranks
        folds = [held | (np.arange(10) == j) for j in range(10) if j != 3]
        scores = [refitting(matcher)(y[~f], x[~f], y[held], x[f]) for f in folds]
        losses = sum(s.min() < s[0, int(j < 3)] for j, s in enumerate(scores))
        whole = refitting(matcher)(y[~held], x[~held], y[held], x)[0]
        assert ranks[3] == (
            1 + losses if protocol == "leave-pair-out" else (whole <= whole[3]).sum()
        )


@pytest.mark.parametrize("score", SCORES)
def test_a_feature_that_only_the_held_out_row_has(rng, score):
    y, x = naive.pairs(rng, 11, 4, 4)
    y[:, 0], x[:, 1] = np.arange(11) == 3, np.arange(11) == 5
    matcher = CrossMatcher(CCA(ridge=0), score)
    assert_literal(matcher, refitting(matcher), y, x, PROTOCOLS[1:])


@pytest.mark.parametrize("width", [40, 300])
@pytest.mark.parametrize("cv", [5, GroupKFold(5)])
def test_copies_of_a_reference_row_share_a_fold(rng, width, cv):
    y, x = np.tile(rng.standard_normal((2, 51, width)), (1, 2, 1))  # unrelated views
    y += 0.3 * rng.standard_normal(y.shape)
    with pytest.warns(UserWarning, match="rows 0 and 51 of reference are the same"):
        result = evaluate_identification(CrossMatcher(), y, x, cv=cv)
    assert result.rank(1) == 0 and result.rank(2) < 0.3  # chance is 0.1


def test_several_pairs_of_one_identity(backend, rng):
    ids = np.r_[np.arange(8), rng.integers(8, size=12)]
    y, x = (
        view[ids] + rng.standard_normal(view[ids].shape) for view in naive.pairs(rng, 8, 30, 25)
    )
    matcher = CrossMatcher(CCA(ridge=1.0, pca=4), "cosine")
    assert_literal(
        matcher, partial(naive.cca_scores, score="cosine", ridge=1.0, pca=4), y, x, ids=ids
    )
    named = evaluate_identification(matcher, y, x, ids=np.array(list("hgfedcba"))[ids], cv=3)
    np.testing.assert_array_equal(
        named.ranks, evaluate_identification(matcher, y, x, ids=ids, cv=3).ranks
    )
    assert evaluate_identification(matcher, y, x, ids=ids, cv=GroupKFold(2)).gallery_size >= 4
    with pytest.raises(ValueError, match="both sides of fold 0"):
        evaluate_identification(matcher, y, x, ids=ids, cv=KFold(2))


@pytest.mark.parametrize("protocol", PROTOCOLS[:2])
@pytest.mark.parametrize(
    "matcher", [CrossMatcher(), CrossMatcher(CCA(ridge=0, pca=15), "euclidean")]
)
def test_unrelated_views_and_shuffled_pairs_score_chance(protocol, matcher):
    places = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        y, x = naive.pairs(rng, 40, 100, 100)
        y = rng.permutation(y) if seed % 2 else rng.standard_normal(y.shape)
        result = evaluate_identification(matcher, y, x, protocol=protocol, cv=3)
        assert result.rank(1) < result.chance + 0.15
        places.extend((result.ranks - 1) / (result.gallery_sizes - 1))
    assert abs(np.mean(places) - 0.5) < 0.07  # about three standard errors


def test_the_thesis_protocol_identifies_noise_and_says_so(backend, rng):
    y, x = rng.standard_normal((2, 60, 800)) / np.sqrt(np.arange(1, 801))
    matcher = CrossMatcher(CCA(ridge=0, pca=58), "euclidean")
    result = evaluate_identification(matcher, y, x, protocol="training-gallery")
    assert result.rank(1) > 0.9 and result.shuffled.rank(1) > 0.9
    assert "shuffled pairs get" in repr(result)
    with pytest.raises(ValueError, match="trivially 1"):
        evaluate_identification(matcher, y, x, protocol="leave-pair-out")
    with pytest.raises(ValueError, match="use protocol='folds'"):
        _ = result.verification


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_threads_and_layout_do_not_matter(rng, protocol):
    y, x = (
        np.round(20 * view + 128).clip(0, 255) for view in naive.pairs(rng, 20, 48, 48, noise=3)
    )
    with fastcross.options(threads=1, backend="c"):
        expected = evaluate_identification(CrossMatcher(), y, x, protocol=protocol, cv=3)
    stacks = y.astype(np.uint8).reshape(20, 6, 8), np.asfortranarray(x, np.float32)
    with fastcross.options(threads=3, backend="numba"):
        result = evaluate_identification(CrossMatcher(), *stacks, protocol=protocol, cv=3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).ranks, expected.ranks)
    assert result.cmc[0] == result.rank(1) and result.cmc[-1] == 1
    assert len(result.cmc) == result.gallery_size == (7 if protocol == "folds" else 20)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"protocol": "loo"}, "protocol must be one of"),
        ({"cv": 11}, "cv is 11, but can be at most 10"),
        ({"cv": 1}, "at least 2"),
        ({"cv": "five"}, "whole number"),
        ({"cv": [([0, 1, 2], [3])]}, "two identities"),
        ({"cv": [([0, 1, 2], [3, 99])]}, "among the 20 rows"),
        ({"cv": 2, "protocol": "leave-pair-out"}, "at least 3"),
        ({"ids": [1, 2]}, "ids has 2"),
        ({"ids": [1, 2] * 10}, "at least 4 identities"),
        ({"matcher": CCA()}, "must be a CrossMatcher"),
        ({"matcher": CrossMatcher(FrozenEstimator(CCA()))}, "use evaluate_gallery"),
        ({"measured": np.where(np.eye(20, 50, 7), np.nan, 1)}, "measured contains NaN at row 0, column 7"),
        ({"reference": np.where(np.eye(20, 3, -9), np.inf, 1)}, "reference contains infinity at row 9"),
        ({"measured": np.ones((20, 50))}, "no feature"),
        ({"measured": np.eye(3001, 2), "reference": np.eye(3001, 2), "protocol": PROTOCOLS[1]}, "3,000"),
    ],
)  # fmt: skip
def test_bad_input(rng, change, message):
    y, x = naive.pairs(rng, 20, 4, 3)
    with pytest.raises(ValueError, match=message):
        evaluate_identification(
            **{"matcher": CrossMatcher(), "measured": y, "reference": x} | change
        )
