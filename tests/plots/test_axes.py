import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import fastcross
from fastcross.plots.class_table import plot_class_table

X, y = load_iris(return_X_y=True)


def ticks_in_view(axis):
    low, high = axis.get_view_interval()
    return [tick for tick in axis.get_majorticklocs() if low <= tick <= high]


@pytest.mark.parametrize(
    "result",
    [
        lambda: fastcross.CCA().fit(X[:, :1], X[:, 1:]).significance(),
        lambda: fastcross.error_curves(X[:, :1], y, reference=X[:, 1:]),
        lambda: fastcross.PrincipalComponents(1).fit(X),
    ],
)
def test_one_component_has_one_tick(result):
    assert ticks_in_view(result().plot(Figure().subplots()).xaxis) == [1]


def test_the_first_rank_has_a_tick(rng):
    views = rng.standard_normal((2, 200, 3))
    result = fastcross.evaluate_identification(fastcross.CrossMatcher(), *views)
    assert ticks_in_view(result.plot(Figure().subplots()).xaxis)[:3] == [1, 5, 10]


def test_an_infinite_cell_is_darkest_and_not_blank():
    table = np.array([[np.nan, np.inf], [3, np.nan]])
    ax = plot_class_table(table, np.arange(2), "", "{:.3g}", Figure().subplots())
    assert ax.images[0].get_array().tolist() == [[None, 3], [3, None]]
    assert [text.get_text() for text in ax.texts] == ["inf", "3"]


def test_help_needs_no_extras():
    script = (
        "import sys; sys.modules.update(matplotlib=None, skimage=None, dask=None)\n"
        "import fastcross; help(fastcross)"
    )
    root = Path(__file__).parents[2]
    assert b"plot_boundaries(" in subprocess.check_output([sys.executable, "-c", script], cwd=root)
