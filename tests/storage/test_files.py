import datetime
import json
import os
import pickle
from fractions import Fraction

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter

import fastcross as fc
from fastcross.runtime.records import VERSION
from fastcross.storage.files import checksum
from tests.naive.models import two_views
from tests.storage.models import (
    TALL,
    WIDE,
    assert_same_answers,
    fit,
    public_estimators,
    results,
)

MEASURED, Y, REFERENCE = TALL
pd = pytest.importorskip("pandas")


def test_loaded_models_answer_alike_and_can_be_stored_again(models, reloaded):
    for model, rows in models:
        loaded = reloaded(model)
        for other in loaded, reloaded(loaded), pickle.loads(pickle.dumps(loaded)):
            assert_same_answers(other, model, rows)


def test_loaded_models_keep_their_fitted_attributes(models, reloaded):
    for model, rows in models:
        loaded, wide = reloaded(model), rows.shape[1] == WIDE[0].shape[1]
        for name in dir(model):
            if name.endswith("_") and name[0] != "_" and not (wide and "covariance" in name):
                value = getattr(model, name, None)
                if isinstance(value, np.ndarray | float | int | str):
                    np.testing.assert_equal(getattr(loaded, name), value, name)
                assert repr(getattr(loaded, name, None))
        assert repr(loaded.resolved()) == repr(model.resolved())
        assert type(model).__name__ in loaded._repr_html_()


def test_results_and_unfitted_estimators_are_saved_too(reloaded):
    for record in *results(*TALL), *public_estimators(), FrozenEstimator(fc.LMMSE()):
        assert repr(reloaded(record)) == repr(record)


@pytest.mark.parametrize(
    "model", [model for model in public_estimators() if hasattr(model, "partial_fit")], ids=repr
)
def test_a_loaded_model_refuses_batches_but_can_be_fitted_anew(model, reloaded):
    model = fit(clone(model), *TALL)
    loaded = reloaded(model)
    paired = {"reference": REFERENCE} if has_fit_parameter(model, "reference") else {}
    with pytest.raises(ValueError, match="pickle or joblib"):
        loaded.partial_fit(MEASURED, Y, **paired)
    assert_same_answers(loaded, model, MEASURED)
    for each in fit(loaded, *TALL), model:
        each.partial_fit(MEASURED + 1, Y, **paired)
    assert_same_answers(loaded, model, MEASURED)
    assert not hasattr(clone(loaded), "sample_")


def test_what_was_left_out_gives_a_clear_error(reloaded):
    loaded = reloaded(fc.CrossClassifier(fc.LMMSE()).fit(MEASURED, Y, reference=REFERENCE))
    with pytest.raises(ValueError, match="pickle or joblib"):
        fc.forecast(loaded)
    with pytest.raises(ValueError, match="pickle or joblib"):
        loaded.bridge_.model_.sample  # noqa: B018 (a field with a default)


def test_loaded_models_serve_as_frozen_parts(reloaded):
    bridge, classifier = fc.CCA(2).fit(MEASURED, REFERENCE), fc.LinearClassifier().fit(REFERENCE, Y)
    loaded, model = (
        fc.CrossClassifier(*map(FrozenEstimator, parts), "channel").fit(MEASURED)
        for parts in ((reloaded(bridge), reloaded(classifier)), (bridge, classifier))
    )
    assert_same_answers(loaded, model, MEASURED)


def test_batches_that_give_no_model_yet_are_not_thrown_away(path):
    with pytest.raises(ValueError, match="joblib"):
        fc.save(fc.LMMSE().partial_fit(MEASURED[:1], REFERENCE[:1]), path)


def test_a_loaded_matcher_enrolls_and_forgets(reloaded):
    matcher = fc.CrossMatcher().fit(MEASURED, REFERENCE).enroll(REFERENCE[:9]).enroll(REFERENCE[:2])
    loaded = reloaded(matcher)
    for each in matcher, loaded:
        each.enroll(REFERENCE[9:]).forget([3])
    assert_same_answers(loaded, matcher, MEASURED)


def holds_a_row(path, rows):
    """Whether any row or column of a stored array points along a row, centred or not."""
    rows = np.vstack([rows, rows - rows.mean(axis=0)])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    with np.load(path) as file:
        matrices = [m for m in file.values() if m.ndim == 2 and m.dtype.kind == "f"]
    lines = [line for m in matrices for line in (*m, *m.T) if len(line) == rows.shape[1]]
    return any(np.abs(rows @ line).max() > 0.999 * np.linalg.norm(line) for line in lines)


def test_a_saved_wide_model_holds_no_training_row(path):
    measured, reference = np.random.default_rng(0).standard_normal((2, 16, 60))
    for model in (
        fc.LMMSE(1.0), fc.CCA(2), fc.GridBridge(), fc.QuadraticClassifier(), fc.LinearClassifier(),
        fc.NearestMeanClassifier(), fc.PrincipalComponents(2), fc.CrossClassifier(fc.LMMSE()),
        fc.CrossClassifier(fc.CCA(2)), fc.CrossClassifier(fc.LMMSE(), rule="refit"),
    ):  # fmt: skip
        fc.save(fit(model, measured, WIDE[1], reference), path)
        assert not (holds_a_row(path, measured) or holds_a_row(path, reference)), model
    fc.save(fc.CrossMatcher().fit(measured, reference), path)
    assert not (holds_a_row(path, measured) or holds_a_row(path, reference))
    fc.save(fc.NeighborsClassifier().fit(measured, WIDE[1]), path)
    assert holds_a_row(path, measured)


def test_a_saved_tall_model_holds_neither_its_subset_nor_its_outliers(path, reloaded):
    measured, y, reference = two_views(200, 5, 5)
    measured[7] *= 1e4
    for model in fc.LMMSE(), fc.QuadraticClassifier(), fc.CrossClassifier():
        loaded = reloaded(fit(model, measured, y, reference))
        stored = path.read_bytes()
        assert not any(row.tobytes() in stored for row in (*measured, *reference))
        assert loaded.outliers_.tolist() == [7]
        with pytest.raises(ValueError, match="pickle or joblib"):
            loaded.resolved()


def test_a_saved_model_is_no_larger_than_prediction_needs(path):
    measured, y, reference = two_views(60, 2000, 2000)
    fc.save(fc.CCA(2).fit(measured, reference), path)
    assert path.stat().st_size < measured.nbytes / 4
    fc.save(fc.LinearClassifier().fit(measured, y), path)
    assert path.stat().st_size < measured.nbytes / 4


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["", "é\0x", "\ud800"]),
        np.array(["a\0", "b", "c"], object),
        np.array([b"a", b"b", b"\xff"]),
        np.array([2**53 + 1, 2**63, 2**64 - 1], np.uint64),
        np.array([-(2**70), 1, 2**70 + 1], object),
        np.array([Fraction(1, 3), Fraction(1, 2), 1], object),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[D]"),
        np.array([1, 2, 3], "datetime64[ns]"),
        np.array([1, 2, 3], "timedelta64[s]"),
        np.array([False, True, True]),
        np.array([1, 2, 3], np.float32),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_are_kept_exactly(classes, reloaded):
    model = fc.LinearClassifier().fit(MEASURED, classes[Y])
    found, expected = reloaded(model).predict(MEASURED), model.predict(MEASURED)
    assert found.dtype == expected.dtype and repr(found.tolist()) == repr(expected.tolist())


@pytest.mark.parametrize(
    "value",
    [
        {datetime.date(2020, 1, 2): np.inf, datetime.datetime(2020, 1, 2, 3): np.nan, (1, 2): -0.0},
        [{1}, range(3), slice(2), b"\xff", datetime.timedelta(1, 2), np.float32(1), np.str_(""), 1e300],
        np.array([["a", "b"]], "T"),
        np.empty((0, 2), object),
        np.arange(12.0).reshape(3, 4).T[::2],
        pd.Series([0.5, 0.5], ["a", "b"]),
        pd.Index(["a", "b"]),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_parameters_are_kept_exactly(value, reloaded):
    assert repr(reloaded(fc.LinearClassifier(priors=value)).priors) == repr(value)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_goes_on_where_it_was(make, reloaded):
    model = fc.LVQClassifier(random_state=make(3))
    model.random_state.standard_normal()
    assert reloaded(model).random_state.standard_normal() == model.random_state.standard_normal()


def test_column_names_and_settings_of_scikit_learn_survive(reloaded):
    frame = pd.DataFrame(MEASURED, columns=list("abcde"))
    loaded = reloaded(fc.CCA(2).set_output(transform="pandas").fit(frame, REFERENCE))
    assert list(loaded.transform(frame)) == ["cca0", "cca1"]
    with pytest.raises(ValueError, match=r"names|columns"):
        loaded.predict(frame[list("edcba")])


def test_a_repeated_object_is_stored_once(reloaded, path):
    ridge = np.ones(10_000)
    loaded = reloaded(fc.CCA(ridge=(ridge, ridge)))
    assert loaded.ridge[0] is loaded.ridge[1] and path.stat().st_size < 1.1 * ridge.nbytes


class Subclass(fc.LMMSE):
    pass


@pytest.mark.parametrize(
    "model",
    [
        fc.CrossClassifier(classifier=LogisticRegression()),
        fc.CrossClassifier(classifier=FrozenEstimator(LogisticRegression())),
        make_pipeline(fc.LinearClassifier()),
        Subclass(),
        np.ones(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_what_is_not_ours_is_refused(model, path):
    with pytest.raises(ValueError, match="joblib"):
        fc.save(model, path)
    assert not list(path.parent.iterdir())


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    fc.save(fc.CCA(1), path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        fc.save(fc.CCA(2), path)
    assert fc.load(path).n_components == 1 and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="links and permissions")
def test_saving_again_keeps_the_name_the_link_and_the_permissions(tmp_path):
    file, link = tmp_path / "no suffix", tmp_path / "link"
    fc.save(fc.CCA(1), str(file))
    file.chmod(0o600)
    link.symlink_to(file)
    fc.save(fc.CCA(2), link)
    assert fc.load(file).n_components == 2 and file.stat().st_mode & 0o777 == 0o600


def test_mistaken_paths(tmp_path):
    with pytest.raises(ValueError, match="model first"):
        fc.save(tmp_path / "model", fc.CCA())
    with pytest.raises(FileNotFoundError, match="no folder"):
        fc.save(fc.CCA(), tmp_path / "missing" / "model")
    with pytest.raises(FileNotFoundError):
        fc.load(tmp_path / "missing")


def test_damage_is_refused_or_harmless(path, rng):
    model = fc.LinearClassifier().fit(MEASURED, Y)
    fc.save(model, path)
    whole = path.read_bytes()
    for place in rng.integers(len(whole), size=100):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match=r"cut short|not written by"):
            fc.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            loaded = fc.load(path)
        except ValueError as error:
            assert "damaged" in str(error) or "not written by" in str(error)
        else:  # a byte that nothing reads, such as a date
            assert_same_answers(loaded, model, MEASURED)


def test_files_of_other_kinds_are_refused(path):
    for write in (
        lambda: joblib.dump(fc.CCA(), path),
        lambda: np.savez(path, rows=MEASURED),
        lambda: np.savez(path, document=np.array([{}], object)),
        lambda: path.write_bytes(b""),
    ):
        write()
        with pytest.raises(ValueError, match=r"not written by fastcross\.save"):
            fc.load(path)


def rewrite(path, arrays, *, matching_checksum):
    arrays = dict(arrays)
    stated = arrays.pop("checksum")
    np.savez(path, **arrays, checksum=checksum(arrays) if matching_checksum else stated)


def test_an_array_of_another_shape_or_type_is_refused(path):
    fc.save(fc.QuadraticClassifier().fit(MEASURED, Y), path)
    arrays = dict(np.load(path))
    for name, array in arrays.items():
        for changed in (array[1:], array[None], array.view("u1")) if array.ndim == 1 else ():
            if name != "document" and array.size:
                rewrite(path, arrays | {name: changed}, matching_checksum=False)
                with pytest.raises(ValueError, match="checksum"):
                    fc.load(path)


@pytest.mark.parametrize(
    "model",
    [
        fc.LMMSE(1.0),
        fc.LinearClassifier(1.0),
        fc.QuadraticClassifier(1.0),
        fc.NeighborsClassifier(),
    ],
    ids=repr,
)
def test_no_kernel_gets_an_array_that_was_cut_even_if_the_checksum_fits(backend, model, path):
    expected = fit(model, *TALL).predict(MEASURED)
    fc.save(model, path)
    arrays, refused = dict(np.load(path)), 0
    for name, array in arrays.items():
        if array.ndim and array.dtype.kind == "f":
            rewrite(path, arrays | {name: array[..., 1:]}, matching_checksum=True)
            try:
                found = fc.load(path).predict(MEASURED)
            except ValueError:
                refused += 1
            else:  # an array that prediction does not read
                np.testing.assert_array_equal(found, expected)
    assert refused


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": VERSION + 1}, "newer release"),
        ({"version": 0}, "damaged"),
        ({"entries": [["Unheard", {}]]}, "no stored class 'Unheard'"),
        ({"entries": [["tuple", []], ["builtins.object", [0]]]}, "no stored class"),
        ({"entries": [["list", [[5]]]]}, "damaged"),
    ],
)
def test_a_document_that_this_release_did_not_write_is_refused(path, change, message):
    fc.save(fc.CCA(), path)
    arrays = dict(np.load(path))
    document = json.dumps(json.loads(arrays["document"].tobytes()) | change).encode()
    rewrite(path, arrays | {"document": np.frombuffer(document, "u1")}, matching_checksum=True)
    with pytest.raises(ValueError, match=message):
        fc.load(path)


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_arrays_come_back_whole_and_their_damage_is_found(path, rng, order):
    model = fc.LMMSE(np.asarray(rng.random((500, 400)), order=order))
    fc.save(model, path)
    ridge = fc.load(path).ridge
    np.testing.assert_array_equal(ridge, model.ridge)
    assert ridge.flags.writeable and ridge.strides == model.ridge.strides
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        fc.load(path)
