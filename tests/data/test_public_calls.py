"""Every public call, given shuffled indexes, reordered columns and each kind of missing value."""

import re
from functools import cache, partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge

import fastcross as fc

N, COLUMNS = 36, ["a", "b", "c"]
# Inputs that go row by row with the first of their group. The second group comes after a fit.
GROUPS = [("X", "y", "R", "groups", "ids"), ("X2", "y2", "R2", "ids2"), ("L", "Ly")]


@pytest.fixture(autouse=True)
def _quickly():
    with fc.options(backend="c"), dask.config.set(scheduler="synchronous"):
        yield


def make_inputs():
    rng, inputs = np.random.default_rng(0), {}
    index = pd.Index([f"row {row:02}" for row in range(N)])
    for measured, labels, reference, *_ in ("X", "y", "R"), ("X2", "y2", "R2"), ("_", "Ly", "L"):
        classes = rng.permutation(N) % 2
        rows = rng.normal(size=(N, 3)) * (1, 2, 3) + 2 * classes[:, None]
        inputs[measured] = pd.DataFrame(rows + rng.normal(size=(N, 3)), index, COLUMNS)
        inputs[reference] = pd.DataFrame(rows, index, COLUMNS)
        inputs[labels] = pd.Series(classes, index)
    inputs["ids"] = inputs["ids2"] = pd.Series(np.arange(N) // 2, index)
    return inputs | {"groups": pd.Series(np.arange(N) // 6, index)}


INPUTS = make_inputs()


class Given:
    """The inputs, with some replaced. It notes which ones a call takes."""

    def __init__(self, **changed):
        self.inputs, self.used = INPUTS | changed, set()

    def __getattr__(self, name):
        self.used.add(name)
        return self.inputs[name]


def classifier_calls(model):
    yield "fit", lambda d: clone(model).fit(d.X, d.y).predict(d.X2)
    yield "score", lambda d: clone(model).fit(d.X, d.y).score(d.X2, d.y2)
    if hasattr(model, "partial_fit"):
        yield "partial_fit", lambda d: clone(model).fit(d.X, d.y).partial_fit(d.X2, d.y2).means_


def bridge_calls(model):
    def fitted(d):
        return clone(model).fit(d.X, d.R)

    yield "predict", lambda d: fitted(d).predict(d.X2)
    yield "transform", lambda d: clone(model).fit(d.X, reference=d.R).transform(d.X2)
    yield "score", lambda d: fitted(d).score(d.X2, d.R2)
    yield "partial_fit", lambda d: fitted(d).partial_fit(d.X2, d.R2).predict(d.X)


def selector_calls(model):
    takes_labels = model.__sklearn_tags__().target_tags.required

    def fitted(d):
        return clone(model).fit(d.X, d.y if takes_labels else None)

    yield "transform", lambda d: np.asarray(fitted(d).transform(d.X2), float)


def cross(d, **parts):
    return fc.CrossClassifier(**parts).fit(d.X, d.y, reference=d.R)


def matcher(d):
    return fc.CrossMatcher(fc.CCA(2, ridge=1.0)).fit(d.X, d.R, ids=d.ids)


def frozen(model, *data):
    return FrozenEstimator(model.fit(*data))


def search():
    return fc.LeaveOneOutSearch(fc.CrossClassifier(fc.LMMSE()), {"bridge__ridge": [1.0, 9.0]})


def held_out(call, model, d, **more):
    return call(model, d.X, d.y, reference=d.R, **more).probabilities


def drawn(plot, *arguments):
    ax = plot(*arguments, ax=Figure().subplots())
    return [len(ax.texts), *(np.sum(points.get_offsets()) for points in ax.collections)]


def two_columns(rows):
    if isinstance(rows, list):
        return [row[:2] for row in rows]
    return rows.select([0, 1]) if isinstance(rows, pa.Table) else getattr(rows, "iloc", rows)[:, :2]


CROSS, FOREIGN = fc.CrossClassifier(fc.LMMSE()), fc.CrossClassifier(Ridge(), LogisticRegression())
CALLS = {
    f"{type(model).__name__}.{method}": call
    for calls, models in [
        (classifier_calls, [
            fc.QuadraticClassifier(), fc.LinearClassifier(), fc.NearestMeanClassifier(),
            fc.NeighborsClassifier(), fc.LVQClassifier(), fc.KernelRidgeClassifier(),
        ]),
        (bridge_calls, [fc.LMMSE(), fc.CCA(2), fc.GridBridge()]),
        (selector_calls, [
            fc.EntropySelector(2), fc.FisherSelector(2), fc.ShapeSelector(2), fc.PrincipalComponents(2),
            fc.SequentialSelector(2), fc.BranchAndBoundSelector(2),
            fc.HierarchicalSelector(fc.FisherSelector(1), group_size=2),
        ]),
    ]
    for model in models
    for method, call in calls(model)
} | {
    "SequentialSelector.cross": lambda d: fc.SequentialSelector(2)
        .fit(d.X, d.y, reference=d.R).history_[-1].log_likelihood,
    "CCA.transform_reference": lambda d: fc.CCA(2).fit(d.X, d.R).transform_reference(d.R2),
    "CrossClassifier.fit": lambda d: cross(d).predict_proba(d.X2),
    "CrossClassifier.foreign": lambda d: cross(d, **FOREIGN.get_params(False)).predict_proba(d.X2),
    "CrossClassifier.score": lambda d: cross(d, bridge=fc.LMMSE()).score(d.X2, d.y2),
    "CrossClassifier.partial_fit": lambda d: cross(d, bridge=fc.LMMSE())
        .partial_fit(d.X2, d.y2, reference=d.R2).predict_proba(d.X),
    "CrossClassifier.labelled": lambda d: clone(CROSS)
        .fit(d.X, reference=d.R, labelled=(d.L, d.Ly)).predict_proba(d.X2),
    "CrossClassifier.frozen bridge": lambda d: fc.CrossClassifier(frozen(fc.LMMSE(), d.X, d.R))
        .fit(d.X2, d.y2, reference=d.R2).predict_proba(d.X2),
    "CrossClassifier.frozen classifier": lambda d: fc
        .CrossClassifier(fc.LMMSE(), frozen(fc.LinearClassifier(), d.L, d.Ly))
        .fit(d.X, reference=d.R).predict_proba(d.X),
    "CrossRegressor.fit": lambda d: fc.CrossRegressor()
        .fit(d.X, d.y, reference=d.R, labelled=(d.L, d.Ly), groups=d.groups).predict(d.X2, True),
    "CrossRegressor.score": lambda d: fc.CrossRegressor().fit(d.X, d.y, reference=d.R).score(d.X2, d.y2),
    "leave_one_out.regression": lambda d: fc.leave_one_out(
        fc.CrossRegressor(fc.LMMSE()), d.X, d.y, reference=d.R, labelled=(d.L, d.Ly)).predictions,
    "CrossMatcher.search": lambda d: matcher(d).enroll(d.R2).search(d.X2)[0].sum(),
    "CrossMatcher.enroll": lambda d: matcher(d).enroll(d.L, d.Ly).search(d.X)[1],
    "CrossMatcher.score": lambda d: matcher(d).score(d.X2, d.R2),
    "CrossMatcher.transform": lambda d: matcher(d).transform(d.X2),
    "CrossMatcher.transform_reference": lambda d: matcher(d).transform_reference(d.R2),
    "evaluate_recall": lambda d: fc.evaluate_recall(
        fc.LMMSE(1.0), d.X, d.R, d.L, k=3, ids=d.ids, cv=2).recalls,
    "evaluate_identification": lambda d: fc.evaluate_identification(
        fc.CrossMatcher(fc.CCA(2, ridge=1.0)), d.X, d.R, ids=d.ids, labels=d.y, cv=2).ranks,
    "evaluate_gallery.pairs": lambda d: fc.evaluate_gallery(matcher(d), d.X2, d.R2).ranks,
    "evaluate_gallery.ids": lambda d: fc.evaluate_gallery(
        matcher(d), d.X2, d.L, ids=d.y2, gallery_ids=d.Ly).ranks,
    "leave_one_out": lambda d: held_out(fc.leave_one_out, CROSS, d, labelled=(d.L, d.Ly)),
    "leave_out": lambda d: held_out(fc.leave_out, CROSS, d, cv=2, groups=d.groups),
    "leave_out.foreign": lambda d: held_out(
        fc.leave_out, FOREIGN, d, cv=2, groups=d.groups, labelled=(d.L, d.Ly)),
    "permutation_test": lambda d: fc.permutation_test(
        CROSS, d.X, d.y, reference=d.R, groups=d.groups, cv=2, shuffle="pairs", n_permutations=1,
    ).null_errors,
    "LeaveOneOutSearch.fit": lambda d: search()
        .fit(d.X, d.y, reference=d.R, labelled=(d.L, d.Ly)).predict_proba(d.X2),
    "LeaveOneOutSearch.score": lambda d: search().fit(d.X, d.y, reference=d.R).score(d.X2, d.y2),
    "LeaveOneOutSearch.nested": lambda d: search()
        .nested_estimate(d.X, d.y, cv=2, reference=d.R, groups=d.groups).probabilities,
    "error_curves": lambda d: list(
        fc.error_curves(d.X, d.y, reference=d.R, cv=2, groups=d.groups).errors.values()),
    "estimate_moments": lambda d: fc.estimate_moments(d.X, d.y, reference=d.R).error.means,
    "forecast": lambda d: fc.forecast(cross(d, bridge=fc.LMMSE()), labelled=(d.L, d.Ly), samples=64).error,
    "forecast.measured": lambda d: fc.forecast(
        cross(d, bridge=fc.LMMSE()), labelled_measured=(d.X2, d.y2), samples=64).error,
    "compare_selectors": lambda d: fc.compare_selectors(
        [fc.FisherSelector(2)], [(d.X, d.y, d.groups)], [fc.LinearClassifier()], cv=2).accuracies,
    "separability": lambda d: fc.separability(d.X, d.y),
    "divergence": lambda d: fc.divergence(fc.Gaussian.of(d.X), fc.Gaussian.of(d.X2)),
    "bhattacharyya_terms": lambda d: fc.bhattacharyya_terms(fc.Gaussian.of(d.X), fc.Gaussian.of(d.X2)),
    "jensen_shannon": lambda d: fc.jensen_shannon(fc.Gaussian.of(d.X), fc.Gaussian.of(d.X2), samples=64)[0],
    "Moments": lambda d: fc.Moments.of(d.X, d.y, weights=d.ids).means,
    "nearest": lambda d: fc.nearest(d.X2, d.X)[0],
    "SearchIndex": lambda d: fc.SearchIndex(d.X).search(d.X2)[0],
    "pairwise_mahalanobis": lambda d: fc.pairwise_mahalanobis(d.X2, d.X),
    "plot_separability": lambda d: drawn(fc.plot_separability, d.X, d.y),
    "plot_boundaries": lambda d: drawn(
        partial(fc.plot_boundaries, resolution=8), fc.LinearClassifier().fit(two_columns(d.X), d.y),
        two_columns(d.X2), d.y2),
}  # fmt: skip
TAKE_NO_TABLE = {
    "options", "backend_info", "save", "load", "make_paper_set", "selection_score", "error_bounds",
    "Gaussian", "align_face", "downsample",
}  # fmt: skip


@cache
def used_by(name):
    given = Given()
    return CALLS[name](given), given.used


def test_the_table_has_every_public_name():
    assert {name.split(".")[0] for name in CALLS} | TAKE_NO_TABLE == set(fc.__all__)


def refusal(name, **changed):
    """The message of the call's `ValueError`, or else what it did."""
    try:
        dask.compute(CALLS[name](Given(**changed)))
    except ValueError as error:
        return str(error)
    return "accepted"


@pytest.mark.parametrize("name", CALLS)
def test_rows_pair_by_id(name):
    expected, used = used_by(name)
    followers = [key for first, *others in GROUPS if first in used for key in others if key in used]
    shuffled = {key: INPUTS[key].sample(frac=1, random_state=i) for i, key in enumerate(followers)}
    assert_allclose(CALLS[name](Given(**shuffled)), expected, atol=1e-12)
    plain = {key: INPUTS[key].reset_index(drop=True) for key in followers}
    assert_allclose(CALLS[name](Given(**plain)), expected, atol=1e-12)
    for key in set(followers) - ({"R2"} if name == "CrossMatcher.search" else set()):
        if (name, key) != ("CCA.transform_reference", "R2"):
            stray = INPUTS[key].rename(index={"row 03": "another"})
            assert "1 ids are only in" in refusal(name, **{key: stray}), key


TABLES = {
    "integers": lambda frame: frame.rename(columns=COLUMNS.index),
    "pyarrow": partial(pa.Table.from_pandas, preserve_index=False),
    "polars": pl.from_pandas,
    "Dask": lambda frame: dd.from_pandas(frame, 2),
}
ON_DASK = [
    "LinearClassifier.score", "LMMSE.score", "FisherSelector.transform", "CrossMatcher.search",
    "permutation_test", "compare_selectors", "nearest",
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in CALLS for kind in TABLES if kind != "Dask" or name in ON_DASK],
)
def test_reordered_columns_are_refused(name, kind):
    expected, used = used_by(name)
    tables = {key: TABLES[kind](INPUTS[key]) for key in used if INPUTS[key].ndim == 2}
    assert_allclose(np.asarray(CALLS[name](Given(**tables)), float), expected, atol=1e-9)
    for key in used & {"X2", "R2", "L"}:
        swapped = TABLES[kind](INPUTS[key][["b", "a", "c"]])
        assert "order" in refusal(name, **tables | {key: swapped}), key


def masked(data):
    mask = np.zeros(data.shape, bool)
    mask[5, ...] = True
    return np.ma.array(data.to_numpy(), mask=mask)


def arrow_categories(labels):
    return pa.chunked_array([pa.array(masked(labels)).dictionary_encode()])


GAPS_IN_ROWS = {
    "mask": masked,
    "masked rows in a list": lambda rows: list(masked(rows)),
    "pandas' NA": lambda rows: rows.astype("Float64").mask(masked(rows).mask),
    "null category": lambda rows: pa.table({name: arrow_categories(rows[name]) for name in rows}),
}
GAPS_IN_LABELS = {
    "mask": masked,
    "masked column": lambda labels: masked(labels)[:, None],
    "Dask's mask": lambda labels: da.from_array(masked(labels), 20, asarray=False),
    "pandas' NA": lambda labels: labels.astype("Int64").mask(masked(labels).mask),
    "polars' null": lambda labels: pl.Series(masked(labels).tolist()),
    "null category": arrow_categories,
}


FILLED, UNLABELLED = {"X", "X2", "R", "R2", "L"}, {"y", "y2"}
TAKE_GAPS = (
    "Classifier|Regressor|LMMSE|CCA|GridBridge|leave_|LeaveOneOut|permutation|forecast|boundaries"
)


def takes_gaps(name, key):
    """A score needs its truth, and a picture its points."""
    if key not in FILLED | UNLABELLED:
        return (name, key) == ("CrossClassifier.frozen classifier", "Ly")
    truth = key in ("y2", "R2") and name.endswith("score")
    drawn = name == "plot_boundaries" and key in ("X2", "y2")
    forecast_from = name.startswith("forecast") and key in ("L", "X2", "y2")
    shuffled = (name, key) in [("permutation_test", "y"), ("LeaveOneOutSearch.nested", "y")]
    return bool(re.search(TAKE_GAPS, name)) and not (truth or drawn or forecast_from or shuffled)


@pytest.mark.filterwarnings("ignore:.*feature names", "ignore:A column-vector")
@pytest.mark.parametrize("name", CALLS)
def test_missing_values_are_taken_as_nan_or_refused(name):
    messages = {}
    for key in sorted(used_by(name)[1]):
        data, taken = INPUTS[key], takes_gaps(name, key)
        expected = CALLS[name](Given(**{key: data.mask(masked(data).mask)})) if taken else None
        kinds = list((GAPS_IN_ROWS if data.ndim == 2 else GAPS_IN_LABELS).items())
        if taken:  # each such call is a whole fit, so the calls share the kinds out
            kinds = kinds[list(CALLS).index(name) % 3 :: 3]
        for kind, gap in kinds:
            if taken:
                answer = CALLS[name](Given(**{key: gap(data)}))
                assert_allclose(
                    np.ravel(answer), np.ravel(expected), atol=1e-9, err_msg=f"{key}, {kind}"
                )
            else:
                messages[key, kind] = refusal(name, **{key: gap(data)})
    said = "row 5|weights must hold one number per row"
    assert {
        case: message for case, message in messages.items() if not re.search(said, message)
    } == {}


@pytest.mark.parametrize("model", [fc.FisherSelector(2), fc.PrincipalComponents(2)])
def test_reordered_columns_are_not_transformed_back(model):
    table = model.set_output(transform="pandas").fit_transform(INPUTS["X"], INPUTS["y"])
    assert model.inverse_transform(table).shape == (N, 3)
    with pytest.raises(ValueError, match="another order"):
        model.inverse_transform(table.iloc[:, ::-1])
