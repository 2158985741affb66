import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastcross


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def data(rng):
    y = np.arange(30) % 2
    columns = {"$\\bad$": rng.random(30), "flat": 1.0, "label": y, "noise": rng.random(30)}
    return pd.DataFrame(columns), y


@pytest.mark.parametrize(
    "selector",
    [fastcross.EntropySelector(2), fastcross.FisherSelector(2), fastcross.ShapeSelector(2),
     fastcross.HierarchicalSelector(fastcross.FisherSelector(2))],
    ids=repr,
)  # fmt: skip
def test_kept_features_are_named_in_bold(selector, data, ax):
    selector.fit(*data).plot(ax).figure.draw_without_rendering()
    bold = {
        t.get_text().replace("\\$", "$") for t in ax.get_xticklabels() if t.get_weight() == "bold"
    }
    assert bold == set(selector.get_feature_names_out())


def test_a_deep_dendrogram_is_drawn_whole(rng, ax):
    selector = fastcross.ShapeSelector(3, linkage="single").fit(rng.random((40, 1500)))
    assert len(selector.plot(ax).collections[0].get_segments()) == 1499


def test_shape_scores(data, ax):
    selector = fastcross.ShapeSelector(2).fit(data[0])
    assert_allclose(
        selector.plot_scores(ax).lines[1].get_ydata(), selector.scores_[selector.support_]
    )


def test_variances(data, ax):
    pca = fastcross.PrincipalComponents(2).fit(data[0])
    assert_allclose(
        [bar.get_height() for bar in pca.plot(ax).patches], pca.explained_variance_ratio_
    )


def test_comparison(ax):
    selectors = {"$\\bad$": fastcross.FisherSelector(1), "all": "passthrough"}
    result = fastcross.compare_selectors(selectors, [fastcross.make_paper_set(1)])
    result.plot(ax).figure.draw_without_rendering()
    assert_allclose([bar.get_height() for bar in ax.patches[:2]], list(result.scores().values()))
