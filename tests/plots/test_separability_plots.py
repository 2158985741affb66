import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import fastcross

matplotlib.use("agg")
NAMES = np.array(["$1 to $2", "_hidden", r"$\nonsense{$"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    matplotlib.pyplot.close("all")


def test_the_heat_map_shows_the_table():
    X, y = load_iris(return_X_y=True)
    ax = fastcross.plot_separability(X, NAMES[y], "renyi", alpha=0.3)
    ax.figure.canvas.draw()
    table = fastcross.separability(X, NAMES[y], "renyi", alpha=0.3)
    assert_allclose(ax.images[0].get_array().filled(0), table)
    assert len(ax.texts) == 6


def test_the_forecast_plots_its_confusion_matrix():
    X, y = load_iris(return_X_y=True)
    result = fastcross.forecast(
        fastcross.CrossClassifier(rule="channel").fit(X[:, :2], NAMES[y], reference=X)
    )
    ax = result.plot()
    ax.figure.canvas.draw()
    assert_allclose(ax.images[0].get_array(), 100 * result.confusion)


@pytest.mark.parametrize("classifier", [fastcross.NearestMeanClassifier(), SVC(kernel="linear")])
def test_the_boundary_lies_between_two_classes(classifier):
    X = pd.DataFrame([[0, 0], [0, 1], [4, 0], [4, 1]], columns=NAMES[::2])
    y = NAMES[[0, 0, 1, 1]]
    ax = fastcross.plot_boundaries({NAMES[2]: classifier.fit(X, y)}, X, y, resolution=100)
    ax.figure.canvas.draw()
    assert_allclose(ax.collections[-1].get_paths()[0].vertices[:, 0], 2, atol=0.03)
    assert len(ax.get_legend().get_texts()) == 3


def test_bad_input_opens_no_figure():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="boundaries are drawn for 2"):
        fastcross.plot_boundaries(fastcross.LinearClassifier().fit(X, y), X, y)
    with pytest.raises(ValueError, match="must be a fitted classifier"):
        fastcross.plot_boundaries(None, X[:, :2])
    assert not matplotlib.pyplot.get_fignums()
