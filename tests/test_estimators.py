"""What holds for every bridge and classifier."""

import pickle
from copy import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import fastcross as fc
from tests.naive.models import two_views
from tests.twins import CLASSIFIERS, assert_close

ESTIMATORS = [
    fc.LMMSE(),
    fc.CCA(),
    *CLASSIFIERS.values(),
    fc.KernelRidgeClassifier(),
    fc.CrossClassifier(),
    fc.CrossClassifier(rule="pseudo-label"),
    fc.CrossClassifier(rule="channel"),
    fc.CrossClassifier(fc.CCA(), fc.NearestMeanClassifier()),
    fc.CrossClassifier(classifier=fc.LinearClassifier(), rule="refit"),
]
every_estimator = pytest.mark.parametrize(
    "estimator", ESTIMATORS, ids=lambda e: "".join(repr(e).split())
)
streaming = pytest.mark.parametrize(
    "estimator",
    [e for e in ESTIMATORS if hasattr(e, "partial_fit")],
    ids=lambda e: "".join(repr(e).split()),
)
tall_and_wide = pytest.mark.parametrize("shape", [(60, 4, 5), (18, 25, 30)], ids=["tall", "wide"])


def learn(estimator, measured, y, reference, method="fit"):
    if isinstance(estimator, fc.LMMSE | fc.CCA):
        return getattr(estimator, method)(measured, reference)
    views = {"reference": reference} if isinstance(estimator, fc.CrossClassifier) else {}
    return getattr(estimator, method)(measured, y, **views)


def output(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def answer(estimator, measured, y, reference):
    return output(learn(clone(estimator), measured, y, reference), measured)


@every_estimator
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks(estimator):
    check_estimator(estimator)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@every_estimator
@tall_and_wide
def test_data_as_users_hold_it(backend, tmp_path, estimator, shape):
    measured, y, reference = two_views(*shape)
    views = [np.round(10 * view + 120) for view in (measured, reference)]
    expected = answer(estimator, views[0], y, views[1])

    def mapped(rows):
        np.save(tmp_path / f"{rows.shape[1]}.npy", rows)
        return np.load(tmp_path / f"{rows.shape[1]}.npy", mmap_mode="r")

    for hold in [
        np.ndarray.tolist,
        np.asfortranarray,
        mapped,
        lambda rows: rows.astype(np.uint8)[:, None],
        lambda rows: rows.astype(np.float32),
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        lambda rows: pd.DataFrame(rows).add_prefix("x").convert_dtypes(),
        lambda rows: pl.DataFrame(rows, orient="row"),
    ]:
        held = [hold(view) for view in views]
        assert_close(
            answer(estimator, held[0], pd.Series(np.array(["a", "b", "c"])[y]), held[1]), expected
        )
        assert np.array_equal(np.asarray(held[0]).reshape(views[0].shape), views[0])
    truths = [view > 120 + 10 * centre for view, centre in zip(views, (5, -3), strict=True)]
    assert_close(
        answer(estimator, truths[0], y, truths[1]),
        answer(estimator, 1.0 * truths[0], y, 1.0 * truths[1]),
    )


@every_estimator
@tall_and_wide
def test_what_should_not_matter_does_not(rng, estimator, shape):
    measured, y, reference = two_views(*shape)
    measured = np.round(measured * 64) / 64  # so that the offsets round nothing away
    expected = answer(estimator, measured, y, reference)
    assert_close(answer(estimator, measured + 1e9, y, reference), expected, 1e-5)
    assert_close(answer(estimator, (measured + 1e4).astype(np.float32), y, reference), expected)
    assert_close(answer(estimator, measured * 1e-40, y, reference), expected)
    rows, columns = rng.permutation(shape[0]), rng.permutation(shape[1])
    assert_close(
        answer(estimator, measured[rows][:, columns], y[rows], reference[rows]), expected[rows]
    )
    model = learn(clone(estimator), measured, y, reference)
    assert_close(np.vstack([output(model, row[None]) for row in measured]), expected, 1e-12)
    assert_close(output(learn(model.resolved(), measured, y, reference), measured), expected)
    assert_close(output(pickle.loads(pickle.dumps(model)), measured), expected, 0)
    if hasattr(model, "classes_"):
        assert (
            learn(clone(estimator), measured, -y, reference).predict(measured)
            == -model.predict(measured)
        ).all()


@every_estimator
@tall_and_wide
def test_bad_rows_are_located_and_change_nothing(backend, estimator, shape):
    measured, y, reference = two_views(*shape)
    model = learn(clone(estimator), measured, y, reference)
    before, bad = output(model, measured), measured.copy()
    for earlier in 0.0, np.nan:
        bad[3, 1], bad[7, 2] = earlier, -np.inf
        for call in (model.predict, lambda rows: learn(model, rows[:, :3], y, reference)):
            with pytest.raises(
                ValueError, match=r"(X|measured) contains infinity at row 7, column 2"
            ):
                call(bad)
    with pytest.raises(ValueError, match="has 3 features"):
        model.predict(measured[:, :3])
    assert_close(output(model, measured), before, 0)


@streaming
@tall_and_wide
@pytest.mark.parametrize("seed", range(3))
def test_any_batches_give_one_fit(backend, estimator, shape, seed):
    measured, y, reference = two_views(*shape)
    edges = np.unique([1, *np.random.default_rng(seed).integers(1, shape[0], 4)])
    model = clone(estimator)
    for batch in np.split(np.argsort(y), edges):  # the classes arrive one by one
        learn(model, measured[batch], y[batch], reference[batch], "partial_fit")
    assert_close(output(model, measured), answer(estimator, measured, y, reference))


@streaming
def test_a_refused_batch_leaves_the_model_as_it_was(estimator):
    measured, y, reference = two_views(60, 4, 5)
    model = learn(clone(estimator), measured[:30], y[:30], reference[:30])
    for bad in (measured[30:] * np.inf, measured[30:, :3], measured[31:]):
        with pytest.raises(ValueError):
            learn(model, bad, y[30:], reference[30:], "partial_fit")
    learn(model, measured[30:], y[30:], reference[30:], "partial_fit")
    assert_close(output(model, measured), answer(estimator, measured, y, reference))


def test_batches_that_give_no_model_yet_are_kept():
    measured, y, reference = two_views(60, 4, 5)
    model = fc.CrossClassifier().partial_fit(measured[:30], reference=reference[:30])
    with pytest.raises(NotFittedError, match="after the batches so far, no row has a label"):
        model.predict(measured)
    model.partial_fit(measured[30:], reference=reference[30:], labelled=(reference, y))
    assert_close(
        model.predict_proba(measured), answer(fc.CrossClassifier(), measured, y, reference)
    )
    with pytest.raises(ValueError, match="with every batch"):
        model.partial_fit(measured, y)
    with pytest.raises(ValueError, match="changed between batches"):
        copy(model).set_params(rule="refit").partial_fit(measured, y, reference=reference)
    with pytest.raises(ValueError, match="not among classes"):
        model.partial_fit(measured, y, [0, 1], reference=reference)


@every_estimator
def test_images_of_another_shape_are_refused(rng, estimator):
    stack, y, reference = rng.normal(size=(40, 3, 2)), np.arange(40) % 2, rng.normal(size=(40, 4))
    model = learn(clone(estimator), stack, y, reference)
    assert_close(output(model, stack.reshape(40, 6)), output(model, stack[..., None]))
    with pytest.raises(ValueError, match=r"images of shape \(2, 3\), but .* \(3, 2\)"):
        model.predict(stack.transpose(0, 2, 1))
    with pytest.raises(ValueError, match="one image"):
        model.predict(stack[0])


def test_reference_images_of_another_shape_are_refused(rng):
    measured, y, stack = rng.normal(size=(40, 4)), np.arange(40) % 2, rng.normal(size=(40, 3, 2))
    turned, bridge = stack.transpose(0, 2, 1), fc.CCA().fit(measured, stack)
    frozen = FrozenEstimator(fc.LinearClassifier().fit(turned, y))
    for call in (
        lambda: bridge.transform_reference(turned),
        lambda: bridge.partial_fit(measured, turned),
        lambda: fc.CrossClassifier().fit(measured, reference=stack, labelled=(turned, y)),
        lambda: fc.CrossClassifier(FrozenEstimator(bridge)).fit(measured, labelled=(turned, y)),
        lambda: fc.CrossClassifier(classifier=frozen).fit(measured, reference=stack),
    ):
        with pytest.raises(ValueError, match="images of shape"):
            call()


def test_cca_names_its_outputs():
    measured, _, reference = two_views(30, 4, 5)
    cca = fc.CCA(2).set_output(transform="pandas").fit(measured, reference)
    assert cca.transform(measured).columns.tolist() == ["cca0", "cca1"]
