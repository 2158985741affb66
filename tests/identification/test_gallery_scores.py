import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from examples.pose import pose_pairs
from fastcross import CCA, CrossMatcher, GridBridge, evaluate_gallery, evaluate_identification
from tests.naive import identification as naive


@pytest.fixture(params=["cosine", "euclidean", "likelihood"])
def case(request, rng):
    """A matcher, probes of whom some are strangers, a gallery, their ids, and all the scores."""
    y, x = naive.pairs(rng, 700, 7, 5, noise=0.5)
    matcher = CrossMatcher(CCA(ridge=1.0), request.param).fit(y[600:], x[600:])
    ids = rng.permutation(600)
    gallery_ids = (
        rng.permutation(500) if request.param == "euclidean" else rng.integers(500, size=900)
    )
    gallery = x[gallery_ids] + 0.1 * rng.standard_normal((len(gallery_ids), 5))
    scores = naive.cca_scores(y[600:], x[600:], y[ids], gallery, request.param, ridge=1.0)
    return matcher, y[ids], gallery, ids, gallery_ids, scores


def test_ranks_and_precision(backend, case):
    matcher, probes, gallery, ids, gallery_ids, scores = case
    result = evaluate_gallery(matcher, probes, gallery, ids=ids, gallery_ids=gallery_ids)
    known = np.isin(ids, gallery_ids)
    np.testing.assert_array_equal(result.rows, np.flatnonzero(known))
    np.testing.assert_array_equal(result.ranks, naive.ranks(scores[known], ids[known], gallery_ids))
    np.testing.assert_allclose(
        result.average_precisions, naive.average_precisions(scores, ids, gallery_ids)
    )
    labels, gallery_labels = (ids % 7).astype(str), (gallery_ids % 6).astype(str)
    by_class = evaluate_gallery(
        matcher.enroll(gallery, gallery_ids),
        probes,
        ids=ids,
        labels=labels,
        gallery_labels=gallery_labels,
    )
    expected = naive.average_precisions(scores, labels, gallery_labels).mean()
    assert by_class.mean_average_precision == pytest.approx(expected)


def test_verification_is_the_roc_of_every_claim(backend, case):
    matcher, probes, gallery, ids, gallery_ids, scores = case
    curve = evaluate_gallery(
        matcher, probes, gallery, ids=ids, gallery_ids=gallery_ids
    ).verification
    names, best = naive.by_identity(scores, gallery_ids)
    genuine = ids[:, None] == names
    false, true, _ = roc_curve(genuine.ravel(), -best.ravel())
    assert curve.area == pytest.approx(roc_auc_score(genuine.ravel(), -best.ravel()))
    assert curve.equal_error_rate == pytest.approx(np.interp(1, false + true, false))
    assert curve.true_accepts(0.01) == pytest.approx(true[false <= 0.01].max())
    assert np.mean(best[~genuine] < curve.threshold(0.01) * (1 - 1e-9)) <= 0.01


def test_open_set_threshold_does_in_search_what_it_says(backend, case):
    matcher, probes, gallery, ids, gallery_ids, _ = case
    curve = evaluate_gallery(matcher.enroll(gallery, gallery_ids), probes, ids=ids).open_set
    found = matcher.search(probes, threshold=curve.threshold(0.2), nobody=-1)[1][:, 0]
    known = np.isin(ids, gallery_ids)
    assert 0.18 < np.mean(found[~known] >= 0) <= 0.2
    assert np.mean(found[known] == ids[known]) == pytest.approx(curve.true_accepts(0.2))


def test_without_strangers_each_probe_stands_in_for_one(rng):
    y, x = naive.pairs(rng, 150, 6, 5, noise=0.3)
    matcher = CrossMatcher(CCA(ridge=1.0), "likelihood").fit(y[50:], x[50:])
    curve = evaluate_gallery(matcher, y[:50], x[:50]).open_set
    scores = naive.cca_scores(y[50:], x[50:], y[:50], x[:50], "likelihood", ridge=1.0)
    rivals = np.sort((scores + np.diag([np.inf] * 50)).min(axis=1))
    assert curve.threshold(0.1) == pytest.approx(rivals[5])


@pytest.mark.parametrize("score", ["cosine", "likelihood"])
@pytest.mark.parametrize("bridge", [CCA(), GridBridge()])
def test_equal_scores_are_the_worst_case(backend, rng, bridge, score):
    y, x = naive.pairs(rng, 100, 5, 5)
    result = evaluate_gallery(CrossMatcher(bridge, score).fit(y, x), y, np.tile(x[0], (100, 1)))
    assert (result.ranks == 100).all()
    assert result.mean_average_precision == pytest.approx(0.01)
    assert result.verification.equal_error_rate == pytest.approx(0.5)
    assert result.open_set.true_accepts(1) == 0


def test_cosines_of_one_component_tie_exactly(every_kernel, rng):
    y, x = naive.pairs(rng, 200, 5, 4, noise=0.1)
    matcher = CrossMatcher(CCA(1), "cosine").fit(y, x)
    assert len(np.unique(evaluate_gallery(matcher, y, x).ranks)) <= 3  # either half, or all


def test_folds_pool_their_scores(rng):
    y, x = naive.pairs(rng, 60, 6, 5)
    matcher, labels = CrossMatcher(CCA(ridge=1.0), "cosine"), rng.integers(3, size=60)
    result = evaluate_identification(matcher, y, x, cv=2, labels=labels)
    halves = slice(0, None, 2), slice(1, None, 2)
    scores = [
        naive.cca_scores(y[b], x[b], y[a], x[a], "cosine", 1.0) for a, b in (halves, halves[::-1])
    ]
    precisions = [
        naive.average_precisions(s, labels[a], labels[a])
        for s, a in zip(scores, halves, strict=True)
    ]
    assert result.mean_average_precision == pytest.approx(np.mean(precisions))
    assert result.verification.area == pytest.approx(
        roc_auc_score(np.ravel([np.eye(30)] * 2), -np.ravel(scores))
    )


def test_bad_input(rng):
    y, x = naive.pairs(rng, 30, 4, 3)
    matcher = CrossMatcher().fit(y, x)
    for arguments, message in [
        ({"gallery": x[:9]}, "give both ids and gallery_ids"),
        ({"gallery": None}, "call enroll"),
        ({"ids": range(30), "gallery_ids": range(30, 60)}, "no probe's identity"),
        ({"ids": range(30), "gallery_ids": ["a"] * 30}, "mix text and numbers"),
        ({"labels": [1, 2]}, "labels has 2"),
        ({"probes": y * np.nan}, "probes contains NaN"),
        ({"gallery": x * np.inf}, "gallery contains infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate_gallery(matcher, **{"probes": y, "gallery": x} | arguments)
    with pytest.raises(ValueError, match="only one identity"):
        _ = evaluate_gallery(matcher, y, x, ids=[0] * 30).verification
    with pytest.raises(ValueError, match="from 0 to 1"):
        evaluate_gallery(matcher, y, x).verification.threshold(5)


def test_sketches_on_the_standard_split(dataset, rng):
    data = dataset("cufs_students")
    train, photos = data["is_train"], data["photos"]
    scrambled = rng.permutation(data["sketches"].reshape(188, -1), axis=1).reshape(photos.shape)
    for sketches, least in [(data["sketches"], 0.99), (scrambled, 0.83)]:
        matcher = CrossMatcher().fit(sketches[train], photos[train])
        assert evaluate_gallery(matcher, sketches[~train], photos[~train]).rank(1) >= least


def test_wikipedia_retrieval_beats_the_best_ridge_cca(dataset):
    zoo = pytest.importorskip("cca_zoo.linear")
    from scipy.spatial.distance import cdist

    data = dataset("wikipedia_crossmodal")
    train, views = data["is_train"], [data["image"], data["text"]]
    labels = data["labels"][~train]
    # These did best on the test rows, of 3 to 9 components and shrinkages from 1e-6 to 0.5.
    peer = zoo.RidgeCCA(5, shrinkage=1e-4).fit([view[train] for view in views])
    scores = cdist(*peer.transform([view[~train] for view in views]), "cosine")
    for (y, x), theirs in [(views, scores), (views[::-1], scores.T)]:
        result = evaluate_gallery(
            CrossMatcher().fit(y[train], x[train]), y[~train], x[~train], labels=labels
        )
        assert (
            result.mean_average_precision >= naive.average_precisions(theirs, labels, labels).mean()
        )


def test_people_with_several_images_are_matched_for_rank(dataset):
    dataset("cmu_faces")
    left, front, people, _ = pose_pairs()
    result = evaluate_identification(
        CrossMatcher(), left, front, ids=people, protocol="leave-pair-out"
    )
    assert result.rank(1) > 0.95
