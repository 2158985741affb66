"""Models that a release has stored with joblib go on with their work: batches, enrolment, forecasts.

Their ridges are given, so that the answers do not depend on what "auto" chooses. Run
``python -m tests.stored.test_stored_work VERSION`` once at each release. Never rewrite a file.
"""

import subprocess
import sys
from copy import deepcopy
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import fastcross as fc
from tests.naive.models import two_views

pd = pytest.importorskip("pandas")
FOLDER = Path(__file__).parent
STORED = sorted(FOLDER.glob("*.joblib.xz"))
MEASURED, Y, REFERENCE = two_views(16, 4, 4, classes=2)
DATA = {
    "wide": two_views(6, 7, 7, classes=2),
    "frames": (
        pd.DataFrame(MEASURED, columns=list("abcd")),
        np.array(["no", "yes"], object)[Y],
        pd.DataFrame(REFERENCE, columns=list("efgh")),
    ),
    "images": (MEASURED.reshape(16, 2, 2), Y, REFERENCE.reshape(16, 2, 2)),
}


class UsersBridge(fc.LMMSE):
    pass


def made(measured, y, reference):
    yield "transform", fc.PrincipalComponents(2).fit(measured)  # first, as its module has not moved
    bridges = fc.LMMSE(1.0), fc.CCA(2, 1.0, pca=3)
    quadratic, cross = fc.QuadraticClassifier(1.0), {"channel_ridge": 1.0}
    for bridge in (*bridges, UsersBridge(1.0)):
        yield "pairs", clone(bridge).partial_fit(measured[:1], reference[:1])
        yield "pairs", clone(bridge).fit(measured, reference)
    for bridge in (*bridges, fc.GridBridge(1.0)):
        frozen = FrozenEstimator(clone(bridge).fit(measured, reference))
        yield "freeze", frozen
        for part in bridge, frozen:
            yield (
                "enroll",
                fc.CrossMatcher(part, "cosine").fit(measured, reference).enroll(reference, y),
            )
    yield "rows", clone(quadratic).partial_fit(measured[:1], y[:1])
    yield "rows", fc.NearestMeanClassifier().fit(measured, y)
    for bridge, rule in product(bridges, ["estimate", "refit", "channel"]):
        model = fc.CrossClassifier(bridge, quadratic, rule, **cross)
        yield "batch", model.fit(measured, y, reference=reference)
        yield "resolved", model
    parts = clone(bridges[0]).fit(measured, reference), clone(quadratic).fit(reference, y)
    for bridge, classifier in product(*((part, FrozenEstimator(part)) for part in parts)):
        model = fc.CrossClassifier(bridge, classifier, "channel", **cross)
        yield "batch", clone(model).partial_fit(measured[:1], reference=reference[:1])
        yield "batch", model.fit(measured, y, reference=reference)
    model = fc.CrossClassifier(bridges[0], fc.LinearClassifier(1.0), "estimate")
    yield "forecast", model.fit(measured, y, reference=reference)
    model = fc.CrossClassifier(bridges[1], fc.LVQClassifier(1, epochs=1), "estimate")
    yield "predict", model.fit(measured, y, reference=reference)
    matcher = fc.CrossMatcher(bridges[1], "cosine").fit(measured, reference)
    yield "precision", fc.evaluate_gallery(matcher, measured, reference, labels=y)


def answer(task, model, measured, y, reference):
    new, known = measured * 1.1, reference * 1.1
    match task:
        case "transform":
            return model.transform(new)
        case "predict":
            return model.predict_proba(new)
        case "pairs":
            return model.partial_fit(new, known).predict(measured)
        case "rows":
            return model.partial_fit(new, y).predict_proba(measured)
        case "batch":
            return model.partial_fit(new, y, reference=known).predict_proba(measured)
        case "resolved":
            return model.resolved().fit(new, y, reference=known).predict_proba(measured)
        case "freeze":
            return fc.CrossMatcher(model, "cosine").fit(new, known).enroll(known).search(new)[0]
        case "enroll":
            return model.enroll(known, y[::-1]).forget(y[:1]).search(new)[0]
        case "forecast":
            return fc.forecast(model).confusion
    return np.array([model.mean_average_precision, model.verification.area])


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_stored_models_go_on_with_their_work(path):
    for data, task, model, expected in joblib.load(path):
        found = answer(task, deepcopy(model), *DATA[data])
        np.testing.assert_allclose(found, expected, 1e-6, 1e-9, err_msg=f"{data} {task} {model}")


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_stored_models_still_know_their_columns(path):
    turned = DATA["frames"][0].iloc[:, ::-1], DATA["frames"][1], DATA["frames"][2].iloc[:, ::-1]
    for data, task, model, _ in joblib.load(path):
        if data == "frames" and task in ("pairs", "batch", "enroll"):
            for views in (turned[0], *DATA[data][1:]), (*DATA[data][:2], turned[2]):
                with pytest.raises(ValueError, match=r"names|columns"):
                    answer(task, deepcopy(model), *views)


def test_a_fresh_process_opens_them_with_no_import_of_its_own():
    script = "import joblib, sys; assert all(map(joblib.load, sys.argv[1:]))"
    files = *STORED, *FOLDER.glob("*.gz")
    subprocess.run([sys.executable, "-c", script, *files], cwd=FOLDER.parents[1], check=True)


if __name__ == "__main__":
    from tests.stored.test_stored_work import made  # so that the subclass has this module's name

    stored = [
        (name, task, model, answer(task, deepcopy(model), *data))
        for name, data in DATA.items()
        for task, model in made(*data)
    ]
    with open(FOLDER / f"{sys.argv[1]}.joblib.xz", "xb") as file:
        joblib.dump(stored, file, compress="xz")
