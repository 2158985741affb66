import copy
import pickle
import pickletools
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cached_property

import joblib
import numpy as np
import pytest

import fastcross as fc
from fastcross.runtime.records import VERSION, VERSION_KEY, Record
from tests.storage.models import TALL, assert_same_answers, results

MEASURED, Y, REFERENCE = TALL


def our_modules(pickled):
    words = (word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str))
    return {word for word in words if word.startswith("fastcross")}


def test_pickles_name_one_module_and_answer_alike(models):
    for model, rows in models:
        pickled = pickle.dumps(model)
        assert our_modules(pickled) == {"fastcross.storage"}, model
        assert_same_answers(pickle.loads(pickled), model, rows)


def test_results_name_one_module():
    for result in results(*TALL):
        pickled = pickle.dumps(result)
        assert our_modules(pickled) == {"fastcross.storage"}, result
        assert repr(pickle.loads(pickled)) == repr(result)


def test_copies_and_memory_maps_answer_alike(models, tmp_path):
    joblib.dump(models, tmp_path / "models")
    mapped = joblib.load(tmp_path / "models", mmap_mode="r")
    for (model, rows), (read_only, _) in zip(models, mapped, strict=True):
        for other in copy.copy(model), copy.deepcopy(model), read_only:
            assert_same_answers(other, model, rows)


def test_a_copy_shares_the_model_but_not_later_batches():
    bridge = fc.LMMSE().fit(MEASURED[:20], REFERENCE[:20])
    before, other = bridge.predict(MEASURED), copy.copy(bridge)
    assert other.model_ is bridge.model_
    other.partial_fit(MEASURED[20:], REFERENCE[20:])
    np.testing.assert_array_equal(bridge.predict(MEASURED), before)


def test_a_fresh_process_finds_each_class_and_imports_no_more_than_it_needs(models):
    cloudpickle = pytest.importorskip("cloudpickle")
    script = """if True:
        import pickle, sys
        assert pickle.load(sys.stdin.buffer).count == 40 and "sklearn" not in sys.modules
        pickle.load(sys.stdin.buffer)
        pickle.load(sys.stdin.buffer)
    """
    inner = fc.LinearClassifier().fit(MEASURED, Y).model_
    pickled = b"".join(map(cloudpickle.dumps, (fc.Moments.of(MEASURED), inner, models)))
    assert b"cloudpickle" not in pickled  # no function went by value
    subprocess.run([sys.executable, "-c", script], input=pickled, check=True)


class LinearClassifier(fc.LinearClassifier):
    """A user's subclass, which may even take the name of ours."""


class WithItsOwnState(fc.LinearClassifier):
    def __getstate__(self):
        return super().__getstate__() | {"note": "stored"}


@pytest.mark.parametrize("cls", [LinearClassifier, WithItsOwnState])
def test_a_users_subclass_pickles(cls):
    model = cls().fit(MEASURED, Y)
    model.itself = model
    other = pickle.loads(pickle.dumps(model))
    assert_same_answers(other, model, MEASURED)
    assert other.itself is other and hasattr(other, "note") == (cls is WithItsOwnState)


@dataclass(frozen=True)
class Grown(Record):
    old: int
    new: int = 2
    newer: list = field(default_factory=list)

    @cached_property
    def double(self):
        return 2 * self.old


def with_state(cls, state):
    record = cls.__new__(cls)
    record.__setstate__({VERSION_KEY: VERSION} | state)
    return record


def test_new_fields_and_parameters_take_their_defaults():
    assert vars(with_state(Grown, {"old": 1})) == vars(Grown(1))
    assert with_state(fc.CCA, {"pca": 3}).get_params() == fc.CCA(pca=3).get_params()


def test_caches_are_not_stored():
    record = Grown(1)
    assert record.double == 2 and "double" not in vars(pickle.loads(pickle.dumps(record)))


def test_a_pickle_of_a_newer_release_is_refused():
    with pytest.raises(ValueError, match="newer release"):
        with_state(fc.CCA, {VERSION_KEY: VERSION + 1})
    with pytest.raises(ValueError, match="no stored class 'XYZ': upgrade"):
        pickle.loads(pickle.dumps(fc.CCA()).replace(b"CCA", b"XYZ"))


def test_two_of_our_classes_cannot_share_a_name():
    with pytest.raises(TypeError, match="already has a stored class"):
        type(fc.Moments.__name__, (Record,), {"__module__": "fastcross.elsewhere"})
