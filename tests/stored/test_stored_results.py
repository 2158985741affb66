"""Results, and models in the middle of their work, that a release has pickled.

Run ``python -m tests.stored.test_stored_results VERSION`` once at each release to add its file. Never
rewrite one.
"""

import gzip
import pickle
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

import fastcross as fc
from tests.naive.models import two_views

FOLDER = Path(__file__).parent
STORED = sorted(FOLDER.glob("*.results.gz"))
MEASURED, Y, REFERENCE = two_views(16, 6, 6, classes=2)
PAIRED = {"y": Y, "reference": REFERENCE}
STACKS = MEASURED.reshape(16, 2, 3), REFERENCE.reshape(16, 2, 3)


def made():
    frozen = FrozenEstimator(fc.LMMSE().fit(MEASURED, REFERENCE))
    return {
        "held out": fc.leave_one_out(fc.CrossClassifier(rule="channel"), MEASURED, **PAIRED),
        "curves": fc.error_curves(MEASURED, **PAIRED),
        "permutations": fc.permutation_test(fc.LinearClassifier(), MEASURED, Y, n_permutations=3),
        "identification": fc.evaluate_identification(fc.CrossMatcher(), *STACKS, cv=2),
        "forecast": fc.forecast(fc.CrossClassifier(rule="channel").fit(MEASURED, **PAIRED)),
        "estimate": fc.estimate_moments(MEASURED, **PAIRED),
        "comparison": fc.compare_selectors({"a": fc.FisherSelector(2)}, {"b": (MEASURED, Y)}, cv=2),
        "significance": fc.CCA().fit(MEASURED, REFERENCE).significance(),
        "Gaussian": fc.Gaussian.of(MEASURED),
        "one row so far": fc.CrossClassifier(rule="channel").partial_fit(
            MEASURED[:1], reference=REFERENCE[:1]
        ),
        "frozen bridge": fc.CrossClassifier(frozen).fit(MEASURED, **PAIRED),
        "grid": fc.GridBridge().fit(*STACKS),
    }


QUESTIONS = {
    "held out": lambda result: [result.error, *result.confidence_interval()],
    "curves": lambda curves: curves.errors["cca_u"],
    "permutations": lambda test: test.p_value,
    "identification": lambda result: [*result.cmc, result.verification.area, result.open_set.area],
    "forecast": lambda forecast: [forecast.error, forecast.noise_model_bounds.upper],
    "estimate": lambda moments: moments.error.total().covariances,
    "comparison": lambda comparison: comparison.accuracies,
    "significance": lambda tests: tests.n_significant(),
    "Gaussian": lambda gaussian: fc.divergence(gaussian, fc.Gaussian.of(REFERENCE)),
    "grid": lambda bridge: bridge.predict(STACKS[0][:2]),
}


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request):
    """Each name's object, and its answer when it was stored."""
    return pickle.loads(gzip.decompress(request.param.read_bytes()))


def test_stored_results_answer_as_they_did(backend, stored):
    for name, question in QUESTIONS.items():
        result, expected = stored[name]
        np.testing.assert_allclose(question(result), expected, 1e-6, 1e-9, err_msg=name)


@pytest.mark.parametrize(("name", "earlier"), [("one row so far", 1), ("frozen bridge", 16)])
def test_a_stored_default_chooses_anew_with_a_batch_and_keeps_its_rows(stored, name, earlier):
    model, first = stored[name][0], {"reference": REFERENCE[:earlier]}
    fresh = model.partial_fit(MEASURED, **PAIRED).resolved()
    fresh.partial_fit(MEASURED[:earlier], Y if earlier > 1 else None, **first)
    expected = fresh.partial_fit(MEASURED, **PAIRED).predict_proba(MEASURED)
    np.testing.assert_allclose(model.predict_proba(MEASURED), expected, 1e-6, 1e-9)


@pytest.mark.parametrize(
    "name", ["held out", "curves", "permutations", "identification", "forecast"]
)
def test_stored_results_can_be_plotted(stored, name):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert stored[name][0].plot(axes).has_data()


def test_a_stored_grid_bridge_still_refuses_turned_images(stored):
    with pytest.raises(ValueError, match="images of shape"):
        stored["grid"][0].predict(STACKS[0].mT)


if __name__ == "__main__":
    results = {
        name: (result, name in QUESTIONS and QUESTIONS[name](deepcopy(result)))
        for name, result in made().items()
    }
    with open(FOLDER / f"{sys.argv[1]}.results.gz", "xb") as file:
        file.write(gzip.compress(pickle.dumps(results), mtime=0))
