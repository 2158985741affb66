import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer

from fastcross import (
    CCA,
    LMMSE,
    BranchAndBoundSelector,
    CrossClassifier,
    FisherSelector,
    GridBridge,
    LinearClassifier,
    QuadraticClassifier,
    SequentialSelector,
    load,
    save,
)
from tests.spoilt import generated

ESTIMATORS = [
    LMMSE(),
    CCA(3),
    GridBridge(),
    LinearClassifier(),
    QuadraticClassifier(),
    CrossClassifier(),
]
FAULTS = {
    "sentinel": lambda row: np.full_like(row, -999),
    "one cell": lambda row: np.r_[row[:-1], 9999],
    "unit": lambda row: row * 100,
    "huge": lambda row: row * 1e12,
}


def fitted(estimator, pairs, method="fit"):
    if hasattr(estimator, "rule"):
        return getattr(estimator, method)(pairs.measured, pairs.labels, reference=pairs.reference)
    second = pairs.labels if hasattr(estimator, "priors") else pairs.reference
    return getattr(estimator, method)(pairs.measured, second)


def answers(estimator, pairs):
    return getattr(estimator, "predict_proba", estimator.predict)(pairs.measured)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_gross_rows_change_nothing_and_are_named(estimator, fault):
    pairs, tests = generated(*((40, 50) if fault == "unit" else (120, 8)), tests=20)
    gross = [0, 17, 31]
    clean = fitted(clone(estimator), pairs.at(np.delete(np.arange(len(pairs.labels)), gross)))
    pairs.measured[gross] = list(map(FAULTS[fault], pairs.measured[gross]))
    model = fitted(clone(estimator), pairs)
    assert len(clean.outliers_) == 0
    for same in model, fitted(model.resolved(), pairs):
        assert_array_equal(same.outliers_, gross)
        assert_allclose(answers(same, tests), answers(clean, tests), atol=1e-8)


def test_a_pair_of_sentinels_in_the_breast_cancer_table(backend):
    rows, labels = load_breast_cancer(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(569), [379])
    rows[train[5]] = -999
    model = CrossClassifier().fit(rows[train, :15], labels[train], reference=rows[train, 15:])
    assert model.outliers_.tolist() == [5]
    assert model.score(rows[test, :15], labels[test]) > 0.9


def test_labelled_rows_are_screened_apart_from_the_pairs(tmp_path):
    pairs, known = generated(100, 6, tests=200)
    pairs.reference[3] = known.reference[8] = -999
    given = {"reference": pairs.reference, "labelled": (known.reference, known.labels)}
    model = CrossClassifier().fit(pairs.measured, **given)
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    for same in model, loaded, model.resolved().fit(pairs.measured, **given):
        assert (same.outliers_.tolist(), same.labelled_outliers_.tolist()) == ([3], [8])


@pytest.mark.parametrize(
    "estimator",
    [
        LMMSE(1.0),
        LMMSE(outliers=()),
        LinearClassifier(0),
        CrossClassifier(LMMSE(0.0), LinearClassifier()),
    ],
    ids=repr,
)
def test_the_textbook_method_takes_every_row(estimator):
    pairs = generated(60, 4)[0]
    pairs.measured[0] = -999
    assert len(fitted(estimator, pairs).outliers_) == 0


@pytest.mark.parametrize("size", [1, 2, 6])
def test_a_rare_class_far_away_stays_but_for_its_own_outlier(size):
    pairs = generated(200, 6)[0]
    pairs.labels[:size] = 4
    pairs.measured[:size] += 200
    pairs.measured[5] = -99999
    for estimator in [LinearClassifier(), CrossClassifier(), LMMSE()][: 2 + (size > 1)]:
        assert fitted(estimator, pairs).outliers_.tolist() == [5]


def test_heavy_tails_and_rare_indicators_are_no_outliers(rng):
    tails = rng.normal(size=(3000, 20)) / np.sqrt(rng.chisquare(3, (3000, 1)))
    for rows in tails, rng.lognormal(0, 2, (500, 9)), rng.random((300, 30)) < 0.02:
        assert len(LMMSE().fit(rows, rows[:, :2]).outliers_) == 0


@pytest.mark.parametrize(
    ("count", "edges"), [(150, [1, 2, 3, 9, 40, 41]), (5000, [30, 2500, 4000, 4001])]
)
@pytest.mark.parametrize("estimator", [LMMSE(), LinearClassifier(), CrossClassifier()], ids=repr)
def test_batches_and_dask_find_the_same_outliers(estimator, count, edges):
    pairs, tests = generated(count, 5, tests=20)
    gross = [1, edges[-2], count - 1]
    pairs.measured[gross] *= 1000
    whole, model = fitted(clone(estimator), pairs), clone(estimator)
    for rows in np.split(np.arange(count), edges):
        fitted(model, pairs.at(rows), "partial_fit")
    lazy = type(pairs)(*(da.from_array(part, count // 3) for part in pairs))
    for same in whole, model, fitted(clone(estimator), lazy):
        assert_array_equal(same.outliers_, gross)
        assert_allclose(answers(same, tests), answers(whole, tests), atol=1e-8)


def test_rows_set_aside_return_once_they_prove_ordinary():
    pairs, tests = generated(3200, 5, tests=20)
    pairs.measured[2600:] *= 200
    model = LMMSE()
    assert len(fitted(model, pairs.at(slice(2620)), "partial_fit").outliers_) == 20
    assert len(fitted(model, pairs.at(slice(2620, None)), "partial_fit").outliers_) == 0
    assert_allclose(answers(model, tests), answers(fitted(LMMSE(), pairs), tests), atol=1e-8)


def test_a_large_memory_map_is_read_around_its_outliers(tmp_path, rng):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (70_000, 64))
    rows[:] = rng.random(rows.shape, np.float32)
    rows[54_321] = -999
    labels = np.arange(70_000) % 2
    model = LinearClassifier().fit(rows, labels)
    assert model.outliers_.tolist() == [54_321]
    assert_allclose(model.means_[1], np.delete(rows[1::2], 54_321 // 2, 0).mean(0, float))


@pytest.mark.parametrize("outliers", [None, "all", 3, [3, 4], [["a"] * 4]])
def test_other_values_of_the_parameter_are_refused(rng, outliers):
    with pytest.raises(ValueError, match="outliers must be 'auto', or a list of the rows"):
        LMMSE(outliers=outliers).fit(*rng.normal(size=(2, 20, 4)))


def test_groups_of_another_length_are_refused(rng):
    with pytest.raises(ValueError, match="measured has 20, groups has 19"):
        LMMSE().fit(*rng.normal(size=(2, 20, 4)), groups=np.arange(19))


@pytest.mark.parametrize("kind", [FisherSelector, SequentialSelector, BranchAndBoundSelector])
def test_a_selector_chooses_as_without_its_outliers(kind):
    pairs = generated(120, 12)[0]
    clean = kind(3).fit(pairs.measured[1:], pairs.labels[1:])
    pairs.measured[0] = -999
    selector = kind(3).fit(pairs.measured, pairs.labels)
    assert (selector.outliers_.tolist(), clean.outliers_.tolist()) == ([0], [])
    assert_array_equal(selector.support_, clean.support_)
    assert len(kind(3, outliers=()).fit(pairs.measured, pairs.labels).outliers_) == 0


def test_clean_blocks_are_read_twice(rng):
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    rows = da.from_array(rng.normal(size=(6000, 4)), (1500, 4)).map_blocks(
        read, meta=np.empty((0, 0))
    )
    LinearClassifier().fit(rows, np.arange(6000) % 2)
    assert sum(reads) == 2 * 6000


def test_a_column_of_row_numbers_does_not_round_the_shared_unit_away(rng):
    latent = rng.normal(size=(400, 3))
    rows = np.c_[latent + 0.3 * rng.normal(size=(400, 3)), 0.01 * rng.normal(size=(400, 40))]
    numbered = np.c_[rows, 1e5 * rng.permutation(400)]
    scores = [LMMSE().fit(x[:60], latent[:60]).score(x[60:], latent[60:]) for x in (rows, numbered)]
    assert scores[1] > scores[0] - 0.01
