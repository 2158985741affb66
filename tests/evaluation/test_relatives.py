import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

import fastcross as fc
from tests.spoilt import Pairs, balanced, generated, repeated

CHANNEL = fc.CrossClassifier(rule="channel")


def noise(rng, count, width):
    return Pairs(*rng.normal(size=(2, count, width)), np.arange(count) % 2)


def refitted(estimator, pairs, train, test, **more):
    if hasattr(estimator, "rule"):
        more["reference"] = pairs.reference[train]
    model = clone(estimator).fit(pairs.measured[train], pairs.labels[train], **more)
    return model.predict_proba(pairs.measured[test])


def evaluated(estimator, pairs, cv="loo", **more):
    if hasattr(estimator, "rule"):
        more["reference"] = pairs.reference
    return fc.leave_out(estimator, pairs.measured, pairs.labels, cv=cv, **more)


@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize(
    "estimator",
    [CHANNEL, fc.CrossClassifier(), fc.LinearClassifier(), fc.NeighborsClassifier(3)],
    ids=repr,
)
def test_copies_and_outliers_give_what_a_literal_refit_gives(estimator, width):
    pairs = generated(36, width)[0].at(np.r_[0:36, 3, 3, 20])
    pairs.measured[[0, 21]] *= 1000
    result = evaluated(estimator, pairs)
    assert_array_equal(result.groups[36:], result.groups[[3, 3, 20]])
    assert len(set(result.groups)) == 36
    assert_array_equal(result.labels, pairs.labels)
    assert_array_equal(result.rows, np.arange(39))
    for row in 0, 1, 3, 20, 21, 22, 37:
        expected = refitted(result.estimator, pairs, result.groups != result.groups[row], [row])
        assert_allclose(result.probabilities[[row]], expected, atol=1e-8)
    result = evaluated(estimator, pairs, KFold(3))
    for train, test in KFold(3).split(pairs.labels):
        train = train[~np.isin(result.groups[train], result.groups[test])]
        expected = refitted(result.estimator, pairs, train, test)
        assert_allclose(result.probabilities[test], expected, atol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        CHANNEL,
        fc.CrossClassifier(),
        fc.CrossClassifier(fc.CCA(2, pca=3)),
        fc.CrossClassifier(fc.GridBridge(), fc.NearestMeanClassifier()),
        fc.QuadraticClassifier(1.0),
        fc.KernelRidgeClassifier(),
    ],
    ids=repr,
)
def test_only_copies_that_differ_cost_a_refit(rng, estimator, weighted):
    pairs = generated(40, 5)[0].at(np.repeat(np.arange(40), np.arange(40) % 3 + 2))
    pairs.labels[0] = pairs.labels[pairs.labels != pairs.labels[0]][0]
    weights = rng.integers(1, 4, len(pairs.labels)) / 2 if weighted else None
    result = evaluated(estimator, pairs, sample_weight=weights)
    assert (result.path, result.recomputed) == ("rank-one", 2)
    for row in 0, 3, 6:
        train = result.groups != result.groups[row]
        more = {"sample_weight": weights[train]} if weighted else {}
        expected = refitted(result.estimator, pairs, train, [row], **more)
        assert_allclose(result.probabilities[[row]], expected, atol=1e-8)


@pytest.mark.parametrize("jitter", [0, 0.05])
@pytest.mark.parametrize(
    ("estimator", "cv"),
    [(fc.CrossClassifier(), "loo"), (CHANNEL, 4), (KNeighborsClassifier(1), 5)],
    ids=repr,
)
def test_noise_with_each_row_twice_scores_chance(rng, estimator, cv, jitter):
    result = evaluated(estimator, repeated(noise(rng, 60, 200), 2, jitter), cv)
    low, high = result.confidence_interval()
    least, most = (0.30, 0.34) if cv == "loo" else (0.22, 0.25)  # the widths for 30 and 60 tests
    assert 0.3 < result.error < 0.7 and least < high - low < most
    assert "copies held out together in 60 groups" in repr(result)


@pytest.mark.parametrize(
    "estimator",
    [fc.CrossClassifier(), CHANNEL, fc.CrossClassifier(classifier=KNeighborsClassifier(1))],
    ids=repr,
)
def test_labelled_rows_leave_with_the_row_that_they_repeat(rng, estimator):
    pairs = noise(rng, 40, 100)
    pairs.measured[:] += 3 * pairs.reference
    known = pairs.at(rng.permutation(40))
    result = evaluated(estimator, pairs, labelled=known[1:])
    assert result.error > 0.3 and result.groups is not None
    others = known.at(known.reference[:, 0] != pairs.reference[0, 0])
    expected = refitted(result.estimator, pairs, slice(1, None), [0], labelled=others[1:])
    assert_allclose(result.probabilities[:1], expected, atol=1e-8)


def test_interpolated_rows_do_not_give_their_ends_away(rng):
    pairs = noise(rng, 80, 40)._replace(labels=(np.arange(80) < 20).astype(int))
    result = evaluated(fc.NeighborsClassifier(1), more := balanced(pairs, interpolate=True))
    assert len(set(result.groups)) == 80
    assert result.probabilities[:20, 1].mean() < 0.9 and len(more.labels) == 120
    assert (fc.leave_one_out(fc.LinearClassifier(), *more[::2]).predictions[:20] == 1).mean() < 0.6


def test_chance_repeats_and_class_prototypes_are_left_alone(rng):
    labels = np.arange(90) % 3
    table, prototypes = rng.integers(3, size=(90, 3)), rng.normal(size=(3, 8))
    assert fc.leave_one_out(fc.LinearClassifier(), table, labels).groups is None
    pairs = Pairs(rng.normal(size=(90, 8)) + prototypes[labels], prototypes[labels], labels)
    estimator = fc.CrossClassifier(classifier=fc.NearestMeanClassifier(), rule="estimate")
    assert evaluated(estimator, pairs, labelled=(prototypes, np.arange(3))).groups is None


def test_a_splitter_whose_folds_are_copies_of_each_other_is_refused():
    with pytest.raises(ValueError, match="is a copy of one of its tests: give cv a number"):
        evaluated(fc.LinearClassifier(), repeated(generated(20, 5)[0], 2), KFold(2))


@pytest.mark.parametrize("count", [200, 2600])
def test_dask_and_long_tables_find_the_same_copies_and_outliers(count):
    pairs = generated(count, 4)[0].at(np.r_[0:count, 0:30])
    pairs.measured[77] = -999
    local = evaluated(CHANNEL, pairs)
    lazy = evaluated(CHANNEL, Pairs(*(da.from_array(part, count // 2) for part in pairs)))
    assert_array_equal(local.groups[count:], local.groups[:30])
    assert (local.recomputed, lazy.error, lazy.confidence_interval()) == (
        0, local.error, local.confidence_interval()
    )  # fmt: skip
    assert_allclose(np.asarray(lazy.probabilities), local.probabilities, atol=1e-8)


def test_searches_curves_and_permutations_keep_copies_together(rng):
    pairs = repeated(noise(rng, 24, 30), 2)
    pairs.measured[5] = -999
    views = {"X": pairs.measured, "y": pairs.labels, "reference": pairs.reference}
    grid = {"bridge__ridge": [1.0, "auto"]}
    search = fc.LeaveOneOutSearch(CHANNEL, grid).fit(**views)
    singly = [evaluated(clone(CHANNEL).set_params(**c), pairs).error for c in search.candidates_]
    assert_allclose(search.errors_, singly)
    search = fc.LeaveOneOutSearch(fc.QuadraticClassifier(), {"ridge": [1.0, 9.0]})
    assert search.fit(pairs.reference, pairs.labels).best_error_ > 0.3
    curves = fc.error_curves(*pairs[::2], reference=pairs.reference, n_features=2, cv=4)
    assert min(errors[-1] for errors in curves.errors.values()) > 0.25
    test = fc.permutation_test(fc.NearestMeanClassifier(), *pairs[1:], n_permutations=9)
    assert test.null_errors.mean() > 0.35
    assert_allclose(test.null_errors * 24 % 1, 0, atol=1e-9)  # both copies err, or neither


def test_the_interval_counts_a_group_once_as_far_as_its_errors_go_together(rng):
    def width(pairs, groups):
        return np.ptp(
            evaluated(fc.LinearClassifier(), pairs, 5, groups=groups).confidence_interval()
        )

    groups, labels = np.arange(400) // 10, np.arange(400) // 10 % 2
    people = rng.normal(size=(40, 1))[groups] + 0.1 * rng.normal(size=(400, 1))
    assert 0.24 < width(Pairs(people, None, labels), groups) < 0.31  # 0.30 for 40 tests
    assert width(Pairs(rng.normal(size=(400, 1)), None, labels), groups) < 0.13  # 0.10 for 400


def test_a_sequential_search_counts_copies_once():
    pairs = generated(60, 10)[0]
    once, twice = (fc.SequentialSelector(3).fit(*some[::2]) for some in (pairs, repeated(pairs, 2)))
    assert (twice.score_, twice.support_.tolist()) == (once.score_, once.support_.tolist())


def test_near_copies_are_found_beyond_the_subset(rng):
    pairs = repeated(noise(rng, 1300, 12), 2, noise=0.01)
    groups = evaluated(
        fc.NearestMeanClassifier(), pairs, KFold(2, shuffle=True, random_state=0)
    ).groups
    assert (groups[:1300] == groups[1300:]).mean() > 0.99
    assert len(set(groups)) > 1280


def test_a_fold_loses_the_labelled_copies_of_its_tests():
    pairs = generated(400, 3)[0]
    labelled = pairs.reference[::2], pairs.labels[::2]
    estimator, cv = fc.CrossClassifier(fc.LMMSE(1.0), fc.QuadraticClassifier(1.0)), KFold(20)
    result = evaluated(estimator, pairs, cv, labelled=labelled)
    train, test = next(cv.split(pairs.labels))
    kept = train[train % 2 == 0]
    expected = refitted(
        estimator, pairs, train, test, labelled=(pairs.reference[kept], pairs.labels[kept])
    )
    assert_allclose(result.probabilities[test], expected, atol=1e-8)
