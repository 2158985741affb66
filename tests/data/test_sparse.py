"""Sparse rows give the dense array's answer, and are not written out on the way."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import fastcross as fc
from fastcross.cross.ensemble import rule
from fastcross.data import sparse as door
from fastcross.data.rows import as_rows
from fastcross.kernels.screening import row_hashes
from fastcross.linalg import leading, sample, subset
from tests.data import test_public_calls as public


def documents(count, width, words=12, seed=0):
    """Word counts in two languages, and the topics."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    used = (width * rng.random((count, words)) ** 3).astype(int) // 3 * 3
    used += np.where(
        rng.random(used.shape) < 0.6, labels[:, None], rng.integers(3, size=used.shape)
    )
    rows = np.repeat(np.arange(count), words)

    def view(columns):
        values = rng.uniform(1, 2, columns.size)
        return sparse.csr_array((values, (rows, columns.ravel() % width)), (count, width))

    return view(used), labels, view(np.where(rng.random(used.shape) < 0.8, used + 7, used))


def answer(estimator, measured, y, reference, tests, method="fit"):
    views = (
        {"reference": reference}
        if isinstance(estimator, fc.CrossClassifier | fc.LMMSE | fc.CCA)
        else {}
    )
    model = getattr(estimator, method)(measured, y, **views)
    return next(getattr(model, m) for m in ("predict_proba", "transform") if hasattr(model, m))(
        tests
    )


MODELS = [
    fc.LMMSE(), fc.LMMSE(1.0, pca=5), fc.CCA(3), fc.QuadraticClassifier(), fc.QuadraticClassifier(1.0),
    fc.LinearClassifier(), fc.NearestMeanClassifier(), fc.PrincipalComponents(3), fc.CrossClassifier(),
    fc.KernelRidgeClassifier(), fc.CrossClassifier(fc.LMMSE()), fc.CrossClassifier(fc.CCA(3), rule="refit"),
    fc.CrossClassifier(fc.LMMSE(), rule="estimate"),
]  # fmt: skip
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda e: "".join(repr(e).split()))


@pytest.fixture(params=["tall", "too wide to write out"])
def corpus(request, monkeypatch):
    if request.param.startswith("too"):
        monkeypatch.setattr(door, "_DENSE_ITEMS", 500)
        monkeypatch.setattr(door, "_SLAB_CELLS", 100)
    measured, y, reference = documents(110, 24 if request.param == "tall" else 300)
    return measured[:90], y[:90], reference[:90], measured[90:]


def dense(data):
    return [part.toarray() if sparse.issparse(part) else part for part in data]


@every_model
def test_the_dense_answer(model, corpus, tmp_path):
    with fc.options(backend="c"):
        expected, fitted = answer(clone(model), *dense(corpus)), clone(model)
        assert_allclose(answer(fitted, *corpus), expected, atol=1e-6)
        fc.save(fitted, tmp_path / "model.npz")
        method = "predict_proba" if hasattr(model, "predict_proba") else "transform"
        for stored in fc.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted)):
            assert_allclose(getattr(stored, method)(corpus[3].toarray()), expected, atol=1e-6)


@pytest.mark.parametrize("frozen", [False, True])
def test_pairs_without_labels(corpus, frozen):
    def probabilities(measured, y, reference, tests):
        labelled = reference[50:], y[50:]
        teacher = FrozenEstimator(fc.LinearClassifier().fit(*labelled)) if frozen else None
        model = fc.CrossClassifier(classifier=teacher)
        model.fit(measured[:50], reference=reference[:50], labelled=None if frozen else labelled)
        return np.c_[model.predict_proba(tests), model.score_samples(tests)]

    with fc.options(backend="c"):
        assert_allclose(probabilities(*corpus), probabilities(*dense(corpus)), atol=1e-6)


@pytest.mark.parametrize(
    "parts",
    [
        {}, {"rule": "estimate"}, {"rule": "refit"}, {"rule": "channel"}, {"bridge": fc.CCA(3)},
        {"regressor": Ridge()},
    ],
    ids=str,
)  # fmt: skip
def test_the_dense_regression(corpus, parts):
    def answers(measured, y, reference, tests):
        model, rows, others = fc.CrossRegressor(**parts), measured[:40], reference[:40, 1:]
        model.fit(rows, y[:40] + 0.5, reference=others)
        held_out = fc.leave_out(
            model, rows, y[:40] + 0.5, reference=others, cv=2 if parts else "loo"
        )
        return np.hstack([*model.predict(tests, return_std=True), held_out.predictions])

    with fc.options(backend="c"):
        assert_allclose(answers(*corpus), answers(*dense(corpus)), atol=1e-6)


def test_ridge_regression_against_its_formula(backend, corpus):
    measured, _, reference, tests = dense(corpus)
    y, x = measured - measured.mean(axis=0), reference - reference.mean(axis=0)
    gain = np.linalg.solve(y.T @ y + 2 * np.eye(y.shape[1]), y.T @ x)
    bridge = fc.LMMSE(2.0).fit(corpus[0], corpus[2])
    expected = reference.mean(axis=0) + (tests - measured.mean(axis=0)) @ gain
    assert_allclose(bridge.predict(corpus[3]), expected, atol=1e-9)
    assert_allclose(bridge.coef_, gain.T, atol=1e-9)


@pytest.mark.parametrize(
    "model", [fc.CrossClassifier(), fc.CrossClassifier(rule="channel")], ids=repr
)
def test_batches_dask_and_folds(model, corpus):
    measured, y, reference, tests = corpus
    with fc.options(backend="c"):
        expected, batched = answer(clone(model), *dense(corpus)), clone(model)
        batched.partial_fit(measured[:40], y[:40], reference=reference[:40].toarray())
        found = answer(batched, measured[40:], y[40:], reference[40:], tests, "partial_fit")
        assert_allclose(found, expected, atol=1e-6)
        lazy = da.from_array(sparse.csr_matrix(reference), (50, -1), asarray=False)
        assert_allclose(answer(clone(model), measured, y, lazy, tests), expected, atol=1e-6)
        for cv in "loo", 3:
            results = [
                fc.leave_out(model, rows, y, reference=other, cv=cv).probabilities
                for rows, _, other, _ in (corpus, dense(corpus))
            ]
            assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize(
    "name", [n for n in public.CALLS if not n.endswith(("score", "partial_fit"))]
)
def test_every_public_call(name):
    arrays = {key: public.INPUTS[key].to_numpy() for key in public.INPUTS}
    arrays = {
        key: rows * (abs(rows) > 0.5) if rows.ndim == 2 else rows for key, rows in arrays.items()
    }
    held = {key: sparse.csr_array(rows) if rows.ndim == 2 else rows for key, rows in arrays.items()}
    with fc.options(backend="c"):
        found, expected = (public.CALLS[name](public.Given(**given)) for given in (held, arrays))
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, bool])
def test_any_format(backend, form, dtype):
    matrix = documents(20, 30)[0].astype(dtype)
    rows = as_rows(sparse.csr_matrix(matrix).asformat(form), "X")
    assert_array_equal(np.asarray(rows), matrix.toarray())
    assert_array_equal(
        row_hashes([rows, rows - 1.5]), row_hashes([matrix.toarray(), matrix.toarray() - 1.5])
    )


def test_weighted_diagonal_moments_add_over_slabs(monkeypatch):
    monkeypatch.setattr(door, "_SLAB_CELLS", 50)
    rows, weights, labels = documents(30, 40)[0], np.arange(30) % 4, np.arange(30) // 10
    moments = fc.Moments.of(rows, labels, weights=weights, form="diagonal")
    repeated = rows.toarray()[10:20].repeat(weights[10:20], axis=0)
    assert_allclose(moments.means[1], repeated.mean(axis=0), atol=1e-12)
    assert_allclose(moments.scatter[1], len(repeated) * repeated.var(axis=0), atol=1e-12)


def test_repeated_cells_add_up_and_the_input_is_left_alone():
    matrix = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3, 3]), (2, 3))
    assert_array_equal(np.asarray(as_rows(matrix, "X") ** 2), [[4, 0, 25], [0, 0, 0]])
    assert matrix.indices.tolist() == [2, 0, 2]


def test_an_offset_column_costs_no_accuracy(backend):
    measured, y, reference = documents(40, 200)
    column = np.arange(40.0)[:, None] % 5
    near, far = (sparse.hstack([measured, column + offset]) for offset in (0, 1e9))
    found, expected = (answer(fc.LMMSE(1.0), rows, y, reference, rows) for rows in (far, near))
    assert_allclose(found, expected, atol=1e-6)


def test_infinity_is_located(backend):
    measured, y, _ = documents(40, 200)
    model, bad = fc.LinearClassifier().fit(measured, y), measured.tolil()
    bad[7, 150] = np.inf
    for call in model.predict, lambda rows: model.fit(rows, y):
        with pytest.raises(ValueError, match="infinity at row 7, column 150"):
            call(bad)


def test_equal_components_are_all_found(backend):
    rows = sparse.kron(sparse.eye_array(3), documents(300, 210)[0])
    found, expected = (fc.PrincipalComponents(6).fit(x) for x in (rows, rows.toarray()))
    assert_allclose(found.components_, expected.components_, atol=1e-7)


def test_the_channel_on_the_span_of_some_pairs(monkeypatch):
    monkeypatch.setattr(rule, "_SPAN_LANDMARKS", 20)
    measured, y, reference = data = documents(45, 90)
    with fc.options(backend="c"):
        model = fc.CrossClassifier().fit(measured, y, reference=reference).resolved()
        assert len(model.settings["reference span: landmarks"]) == 20
        model.settings["weights"]["channel"] = 1.0
        found = fc.leave_one_out(model, measured, y, reference=reference).probabilities[:1]
        others = [part[1:] for part in dense(data)]
        assert_allclose(found, answer(model, *others, measured[:1]), atol=1e-6)


def test_partly_labelled_rows_stay_sparse(monkeypatch):
    measured, y, _ = documents(40, 200)
    y, sizes = np.where(np.arange(40) % 4, y, np.nan), []
    with fc.options(backend="c"):
        expected = fc.leave_out(fc.LinearClassifier(1.0), measured.toarray(), y, cv=2)
        monkeypatch.setattr(
            door, "check_memory", lambda items, what, _: sizes.append((what, items))
        )
        monkeypatch.setattr(door, "_DENSE_ITEMS", 500)
        found = fc.leave_out(fc.LinearClassifier(1.0), measured, y, cv=2)
    assert_allclose(found.probabilities, expected.probabilities, atol=1e-6)
    assert all(items < 40 * 200 for what, items in sizes if "dense array" in what)


@pytest.mark.parametrize("shape", [(150, 60), (50, 120)])
@pytest.mark.parametrize(
    "model",
    [
        fc.LMMSE(pca=3), fc.LMMSE(1.0, pca=(3, None)), fc.CCA(2, pca=3),
        fc.CrossClassifier(fc.LMMSE(pca=3)), fc.CrossClassifier(fc.CCA(2, pca=3)),
        fc.CrossClassifier(fc.LMMSE(pca=3), rule="estimate"),
    ],
    ids=lambda e: "".join(repr(e).split()),
)  # fmt: skip
def test_a_bridge_on_leading_axes_alone(model, shape, monkeypatch):
    monkeypatch.setattr(leading, "LANCZOS_SIZE", 10)
    measured = (data := documents(*shape, words=6))[0]
    fitted, whole = clone(model), clone(model)
    with fc.options(backend="c"):
        found, expected = answer(fitted, *data, measured), answer(whole, *dense(data), measured)
        assert_allclose(found, expected, atol=1e-6)
        if isinstance(model, fc.CrossClassifier):
            assert isinstance(fitted.model_.bridge.measured.span, leading.LeadingSpan)
            assert fc.forecast(fitted).error == pytest.approx(fc.forecast(whole).error)
            result, exact = (
                fc.leave_one_out(model, rows, y, reference=other)
                for rows, y, other in (data, dense(data))
            )
            assert result.path == exact.path
            assert_allclose(result.probabilities, exact.probabilities, atol=1e-6)
        else:
            assert isinstance(fitted.model_.measured.span, leading.LeadingSpan)
            assert_allclose(fitted.error_covariance_, whole.error_covariance_, atol=1e-8)
            more = documents(*shape, words=6, seed=1)
            found = answer(fitted, *more, measured, "partial_fit")
            assert_allclose(found, answer(whole, *dense(more), measured, "partial_fit"), atol=1e-6)


def test_the_ridge_of_leading_axes_of_tall_views(monkeypatch):
    monkeypatch.setattr(leading, "LANCZOS_SIZE", 10)
    measured, _, reference = documents(150, 100, words=6)
    reference, model = reference[:, :8].toarray(), fc.CCA(2, pca=3)
    with fc.options(backend="c"):
        expected = model.fit(measured.toarray(), reference).transform(measured)
        assert_allclose(model.fit(measured, reference).transform(measured), expected, atol=1e-6)
    assert isinstance(model.model_.measured.span, leading.LeadingSpan)


def test_folds_of_leading_axes_train_on_more_than_the_subset(monkeypatch):
    monkeypatch.setattr(leading, "LANCZOS_SIZE", 10)
    monkeypatch.setattr(subset, "_LEAST_ROWS", 60)
    monkeypatch.setattr(subset, "_ROWS_PER_FEATURE", 0)
    measured, y, reference = documents(150, 100, words=6)
    reference, model = reference[:, :8].toarray(), fc.CrossClassifier(fc.CCA(2, pca=3))
    with fc.options(backend="c"):
        found, expected = (
            clone(model).fit(rows, y, reference=reference)
            for rows in (measured, measured.toarray())
        )
        assert isinstance(found.model_.bridge.measured.span, leading.LeadingSpan)
        assert_allclose(found.predict_proba(measured), expected.predict_proba(measured), atol=1e-6)
        assert_allclose(fc.forecast(found).confusion, fc.forecast(expected).confusion)


def test_wide_pairs_beside_enough_labelled_rows_for_moments():
    (measured, y, reference), (_, names, rows) = documents(30, 40), documents(60, 40, seed=1)
    with fc.options(backend="c"):
        found, expected = (
            fc.CrossClassifier(rule="channel")
            .fit(kind(measured), y, reference=kind(reference), labelled=(kind(rows), names))
            .predict_proba(measured)
            for kind in (sparse.csr_array, sparse.csr_array.toarray)
        )
    assert_allclose(found, expected, atol=1e-6)


def test_a_matrix_that_was_not_copied_must_not_change(monkeypatch):
    monkeypatch.setattr(sample, "_COPIED_CELLS", 10)
    monkeypatch.setattr(leading, "LANCZOS_SIZE", 10)
    measured, _, reference = documents(80, 60, words=6)
    with fc.options(backend="c"):
        bridge = (
            fc.LMMSE(1.0, pca=2).partial_fit(measured, reference).partial_fit(measured, reference)
        )
        bridge.fit(measured, reference)
        measured.data[0] += 1
        with pytest.raises(ValueError, match="changed in place"):
            bridge.partial_fit(measured, reference)


def test_few_components_of_many_rows(backend):
    rows = documents(900, 700)[0]
    centred = rows.toarray() - rows.mean(axis=0)
    values, axes = np.linalg.eigh(centred.T @ centred)
    model = fc.PrincipalComponents(4).fit(rows)
    assert_allclose(model.explained_variance_ratio_, values[:-5:-1] / values.sum())
    assert_allclose(abs(model.components_ @ axes[:, :-5:-1]), np.eye(4), atol=1e-7)


@pytest.mark.parametrize(
    "model", [fc.CrossClassifier(), fc.LMMSE(), fc.LinearClassifier()], ids=repr
)
def test_neither_the_rows_nor_their_span_is_written_out(model):
    measured, y, reference = documents(400, 100_000, words=40)
    tracemalloc.start()
    with fc.options(backend="c"):
        answer(model, measured, y, reference, measured[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * 100_000 / 2


@pytest.mark.parametrize("estimator", [fc.LMMSE(), fc.CrossClassifier()], ids=repr)
def test_an_outlier_among_unlabelled_pairs(estimator):
    measured, y, reference = documents(60, 30)
    measured.data[: measured.indptr[1]] *= 1e6
    more = {"labelled": (reference[:30] * 1.5, y[:30])} if hasattr(estimator, "rule") else {}
    model = clone(estimator).fit(measured, reference=reference, **more)
    assert model.outliers_.tolist() == [0]
    assert model.resolved().fit(measured, reference=reference, **more).outliers_.tolist() == [0]
