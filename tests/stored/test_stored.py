"""Models that a release has pickled must open, and answer as they did, in every later one.

Run ``python -m tests.stored.test_stored`` once at each release to add its file. Never rewrite one.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastcross as fc
from tests.naive.models import two_views

FOLDER = Path(__file__).parent


def answer(model, rows):
    if isinstance(model, fc.CrossMatcher):
        return model.search(rows, 2)[0]
    method = next(
        name for name in ("predict_proba", "predict", "transform") if hasattr(model, name)
    )
    return getattr(model, method)(rows)


def fitted(measured, y, reference):
    for bridge in (fc.LMMSE(), fc.CCA(2, pca=3), fc.GridBridge()):
        yield bridge.fit(measured, reference)
    for model in (
        fc.CrossClassifier(rule="channel"),
        fc.CrossClassifier(fc.CCA(2), fc.NearestMeanClassifier()),
    ):
        yield model.fit(measured, y, reference=reference)
    yield fc.CrossMatcher().fit(measured, reference).enroll(reference)
    for model in (
        fc.QuadraticClassifier(), fc.LinearClassifier(), fc.NeighborsClassifier(), fc.LVQClassifier(),
        fc.EntropySelector(2), fc.FisherSelector(2), fc.ShapeSelector(2), fc.PrincipalComponents(2),
        fc.HierarchicalSelector(fc.FisherSelector(2)), fc.SequentialSelector(2), fc.BranchAndBoundSelector(2),
        fc.LeaveOneOutSearch(fc.LinearClassifier(), {"ridge": [1, 2]}),
    ):  # fmt: skip
        yield model.fit(measured, y)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle.gz")), ids=lambda path: path.name)
def test_stored_models_answer_as_they_did(backend, path):
    stored = pickle.loads(gzip.decompress(path.read_bytes()))
    assert stored
    for model, rows, expected in stored:
        np.testing.assert_allclose(answer(model, rows), expected, rtol=1e-6, atol=1e-9)


if __name__ == "__main__":
    tall_and_wide = two_views(24, 4, 4), two_views(12, 13, 13)
    models = [
        (m, data[0][:3], answer(m, data[0][:3])) for data in tall_and_wide for m in fitted(*data)
    ]
    with open(FOLDER / f"{fc.__version__}.pickle.gz", "xb") as file:
        file.write(gzip.compress(pickle.dumps(models), mtime=0))
